"""Lhotse's cuts, as rows of a table."""

from typing import Any

_SIDES = ("left", "right")
_OF_A_SUPERVISION = {
    *("id", "recording_id", "start", "duration", "channel", "text", "language"),
    *("speaker", "gender", "custom", "alignment"),
}


def is_lhotse(item: dict[str, Any]) -> bool:
    """Whether it is a cut, a recording or a supervision."""
    return (
        str(item.get("type")).endswith("Cut")
        or item.keys() >= {"sources", "sampling_rate"}
        or {"recording_id", "start", "duration", "channel"} <= item.keys() <= _OF_A_SUPERVISION
    )


def flatten_cut(cut: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each supervision, whose times count from the cut's start."""
    try:
        recording = cut["recording"]
        if not recording.get("transforms"):
            return [_row(cut, each, recording["sources"]) for each in cut["supervisions"]]
    except (LookupError, TypeError, ValueError, AttributeError):
        pass
    raise ValueError(
        "of Lhotse's manifests, only cuts of plain audio files are read, with their recordings "
        "and supervisions, and not mixed, padded or perturbed"
    )


def _row(cut: dict[str, Any], supervision: dict[str, Any], sources: list[Any]) -> dict[str, Any]:
    channel = supervision.get("channel", cut["channel"])
    wanted = set(channel) if isinstance(channel, list) else {channel}
    [source] = (each for each in sources if wanted <= set(each["channels"]))
    if source["type"] != "file":
        raise ValueError(source["type"])
    places = [place for place, each in enumerate(source["channels"]) if each in wanted]
    side = ""
    if len(places) < len(source["channels"]):
        [place] = places
        side = _SIDES[place] if place < len(_SIDES) else str(place)
    return {
        "id": supervision["id"],
        "audio": source["source"],
        "text": supervision.get("text"),
        "speaker": supervision.get("speaker"),
        "start": round(float(cut["start"]) + float(supervision["start"]), 6),
        "duration": supervision["duration"],
        "channel": side,
    }
