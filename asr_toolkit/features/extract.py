"""Computing a data directory's features in parts, and joining the parts into one dump."""

import heapq
import logging
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from asr_toolkit.corpus.audio import AudioError, by_recording, map_audio
from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.corpus.faults import Fault, listing
from asr_toolkit.corpus.samples import joined
from asr_toolkit.corpus.screening import are_too_many
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.features import dump
from asr_toolkit.features.cmvn import empty_stats, stats_of
from asr_toolkit.features.fbank import fbank, stream_fbank
from asr_toolkit.features.settings import FeatureSettings, StoreSettings
from asr_toolkit.features.sound import locate
from asr_toolkit.features.stores import SUFFIXES, open_store
from asr_toolkit.files import atomic_path, write_json
from asr_toolkit.text.tables import read_table, write_table

logger = logging.getLogger(__name__)

_TOO_MANY = "That is too many to leave out. Mend them, or drop them with `asrtk data fix`."
_LISTED_FAULTS = 100


def read_durations(datadir: Path) -> dict[str, float]:
    """The seconds in Kaldi's optional `utt2dur`. It only guides the split, so faults pass."""
    table = read_table(datadir / "utt2dur") if (datadir / "utt2dur").exists() else {}
    return {name: float(text) for name, text in table.items() if re.fullmatch(r"\d+\.?\d*", text)}


def split_work(
    utterances: Sequence[Utterance], count: int, durations: Mapping[str, float]
) -> list[list[Utterance]]:
    """`count` parts with like amounts of audio, some perhaps empty. No recording is in two."""
    seconds = {
        each.id: (each.end - each.start) / each.speed if each.end else durations[each.id]
        for each in utterances
        if each.end or each.id in durations
    }
    typical = math.fsum(seconds.values()) / len(seconds) if seconds else 1.0
    groups = [
        (math.fsum(seconds.get(each.id, typical) for each in group), group)
        for group in by_recording(utterances).values()
    ]
    parts: list[list[Utterance]] = [[] for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]  # a heap, with the lightest part first
    for work, group in sorted(groups, key=lambda weighed: -weighed[0]):
        load, index = loads[0]
        parts[index] += group
        heapq.heapreplace(loads, (load + work, index))
    return parts


def extract_part(
    utterances: Sequence[Utterance],
    outdir: Path,
    part: tuple[int, int],
    features: FeatureSettings,
    store: StoreSettings,
    skip_unreadable: bool = False,
) -> None:
    """Store the features of `utterances` as part K of N, with a record for `merge_parts`."""
    number, count = part
    record_path = _part_record(outdir, number)
    store_path = record_path.with_suffix(SUFFIXES[store.filetype])
    # Once a block this large is freed, glibc keeps freed memory instead of unmapping it after
    # each utterance, which saves a tenth of the time in page faults.
    np.empty(30 << 20, np.uint8)
    stats = empty_stats(features.n_mels)
    rows, unreadable, damaged = [], {}, []

    def stream(blocks: Iterator[np.ndarray]) -> np.ndarray:
        return np.concatenate(list(stream_fbank(blocks, features)))

    compute = joined if store.filetype == "sound" else stream
    with _open_part(store_path, features, store) as keep:
        for utterance, result, loss in map_audio(utterances, features.sample_rate, compute):
            # A clip that lacks some of its words can be scored, but would mislead training.
            if isinstance(result, AudioError) or (loss and skip_unreadable):
                cause = loss or str(result).removeprefix(f"{utterance.id}: ")
                unreadable[utterance.id] = " ".join(cause.split())
                continue
            if loss:
                damaged.append(Fault(utterance.id, loss))
            position, matrix = keep(utterance, result)
            stats += stats_of(matrix)
            rows.append((utterance.id, position, len(matrix)))
        if damaged:
            logger.warning(f"Using what is there of these clips:\n{listing(damaged)}")
        if unreadable and not skip_unreadable:
            advice = "Mend them, or give --skip-unreadable to leave them out of a training set."
            raise _unreadable_error(unreadable, len(utterances), advice)
        # As when a disk isn't mounted. The part must fail, or a rerun would skip it as done.
        lost = {each.audio for each in utterances if each.id in unreadable}
        if are_too_many(len(lost), len({each.audio for each in utterances}), share=0.5):
            raise _unreadable_error(unreadable, len(utterances), _TOO_MANY)
        # What pointed into the file that is about to be replaced must not outlive it.
        for stale in (outdir / dump.INDEX, outdir / dump.RECORD):
            stale.unlink(missing_ok=True)
        _remove_part(outdir, number)
    results = {"parts": count, "stats": stats.tolist(), "unreadable": unreadable, "rows": rows}
    write_json(record_path, dump.new_record(features, store) | results)


@contextmanager
def _open_part(
    path: Path, features: FeatureSettings, store: StoreSettings
) -> Iterator[Callable[[Utterance, np.ndarray], tuple[str, np.ndarray]]]:
    """A function from an utterance's features (for `sound`, samples) to its position and features.

    A position is what follows `path:` in a location, or a whole one if it starts with a slash.
    """
    if store.filetype == "sound":
        with atomic_path(path) as partial, partial.open("wb") as copies:
            yield lambda each, audio: (
                locate(each, audio, features, copies),
                fbank(audio, features),
            )
    else:
        with open_store(path, store) as write:
            yield lambda each, matrix: (write(each.id, matrix), matrix)


def merge_parts(utterances: Sequence[Utterance], outdir: Path, count: int) -> None:
    """Index the `count` parts in `outdir`, which together must cover `utterances`."""
    parts = _read_parts(outdir, count)
    features, store = FeatureSettings(**parts[0]["features"]), StoreSettings(**parts[0]["store"])
    store_paths = [
        _part_record(outdir.resolve(), number).with_suffix(SUFFIXES[store.filetype])
        for number in range(1, count + 1)
    ]
    rows = sorted(
        (name, position if position.startswith("/") else f"{path}:{position}", frames)
        for path, part in zip(store_paths, parts, strict=True)
        for name, position, frames in part["rows"]
    )
    unreadable = {name: cause for part in parts for name, cause in part["unreadable"].items()}
    if sorted([*(row[0] for row in rows), *unreadable]) != sorted(each.id for each in utterances):
        raise UserError(
            f"the parts in {outdir} don't hold the data directory's utterances, so it changed "
            "after some of them were made. Run every part again."
        )
    if not rows or are_too_many(len(unreadable), len(utterances)):
        raise _unreadable_error(unreadable, len(utterances), _TOO_MANY)

    if unreadable:
        write_table(outdir / dump.UNREADABLE, sorted(unreadable.items()))
        logger.warning(
            f"Left out as unreadable: {some_of(sorted(unreadable))}. "
            f"The causes are in {outdir / dump.UNREADABLE}."
        )
    else:
        (outdir / dump.UNREADABLE).unlink(missing_ok=True)
    stats = np.sum([part["stats"] for part in parts], axis=0)
    results = {"utterances": len(rows), "stats": stats.tolist()}
    write_json(outdir / dump.RECORD, dump.new_record(features, store) | results)
    write_table(outdir / dump.FRAME_COUNTS, ((name, frames) for name, _, frames in rows))
    write_table(outdir / dump.INDEX, ((name, location) for name, location, _ in rows))
    while _remove_part(outdir, count + 1):  # left by a run with more parts
        count += 1

    if too_short := [name for name, _, frames in rows if not frames]:
        logger.warning(f"Shorter than one window, so with no frames: {some_of(too_short)}.")
    logger.info(f"{outdir / dump.INDEX}: {len(rows)} utterances, {stats[0, -1]:.0f} frames.")


def _part_record(outdir: Path, number: int) -> Path:
    return outdir / f"feats.{number}.json"


def _read_parts(outdir: Path, count: int) -> list[dict[str, Any]]:
    paths = [_part_record(outdir, number) for number in range(1, count + 1)]
    if missing := [f"{n}/{count}" for n, path in enumerate(paths, start=1) if not path.exists()]:
        raise UserError(f"{outdir} lacks some parts. First run --part {some_of(missing)}.")
    parts = [dump.read_record(path) for path in paths]
    for path, part in zip(paths, parts, strict=True):
        if part["parts"] != count:
            raise UserError(
                f"{path} is one of {part['parts']} parts, not of {count}. "
                "Give --part and --merge the same number."
            )
        if (part["features"], part["store"]) != (parts[0]["features"], parts[0]["store"]):
            raise UserError(
                f"{path} and {paths[0]} were made with different settings. Run every part again."
            )
    return parts


def _remove_part(outdir: Path, number: int) -> bool:
    """Delete an earlier run's part, if there is one. Other programs' arks have no record."""
    record = _part_record(outdir, number)
    if found := record.exists():
        for suffix in (record.suffix, *SUFFIXES.values()):
            record.with_suffix(suffix).unlink(missing_ok=True)
    return found


def _unreadable_error(unreadable: Mapping[str, str], total: int, advice: str) -> UserError:
    lines = [f"  {name}: {cause}" for name, cause in sorted(unreadable.items())[:_LISTED_FAULTS]]
    if len(unreadable) > _LISTED_FAULTS:
        lines.append(f"  and {len(unreadable) - _LISTED_FAULTS} more: see `asrtk data check`.")
    return UserError(
        "\n".join([f"{len(unreadable)} of {total} clips can't be read:", *lines, advice])
    )
