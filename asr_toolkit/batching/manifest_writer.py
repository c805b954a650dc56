"""Writing ESPnet's `data.json`, one utterance a line."""

import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from asr_toolkit.batching.manifest import MANIFEST_VERSION
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.features.cmvn import mean_and_std, read_stats
from asr_toolkit.features.dump import Dump
from asr_toolkit.files import atomic_path
from asr_toolkit.text.normalize import split_words
from asr_toolkit.text.tables import read_table
from asr_toolkit.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def write_manifest(
    path: Path, datadir: Path, dump: Dump, tokenizer: Tokenizer, cmvn: Path | None = None
) -> None:
    """Join a data directory's transcripts and speakers with their features."""
    if not datadir.is_dir():
        raise UserError(f"there is no data directory {datadir}. Run a recipe's stage 0 first.")
    texts = read_table(datadir / "text") if (datadir / "text").exists() else None
    speakers = read_table(datadir / "utt2spk") if (datadir / "utt2spk").exists() else {}
    names = _utterances_with_features(texts or speakers or dump.locations, datadir, dump)
    header = {
        "version": MANIFEST_VERSION,
        "features": dump.settings,
        "cmvn": _normalisation(cmvn, dump) if cmvn else None,
        "tokenizer": tokenizer.to_spec(),
    }
    counts: Counter[str] = Counter()
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(f'{{"asr_toolkit": {_to_json(header)},\n"utts": {{')
        for index, name in enumerate(names):
            utterance = {
                "input": [_input(name, dump)],
                "output": [_output(name, texts[name], tokenizer, counts)] if texts else [],
                "utt2spk": speakers.get(name) or name,
            }
            file.write(f"{',' if index else ''}\n{_to_json(name)}: {_to_json(utterance)}")
        file.write("\n}}\n")
    share = counts["unknown"] / max(1, counts["tokens"])
    logger.info(
        f"{path}: {len(names)} utterances, {counts['tokens']} tokens, "
        f"of which {counts['unknown']} ({share:.2%}) are <unk>."
    )


def _utterances_with_features(listed: dict[str, str], datadir: Path, dump: Dump) -> list[str]:
    """Only clips that were knowingly left out may be absent: a test set never shrinks silently."""
    absent = [name for name in listed if name not in dump.locations]
    if missing := [name for name in absent if name not in dump.unreadable]:
        raise UserError(
            f"{dump.index} has no features for {some_of(missing)}. "
            f"Run `asrtk features` on {datadir} again (a recipe's stage 1)."
        )
    if absent:
        logger.warning(f"Left out, since their audio was unreadable: {some_of(absent)}.")
    if unlisted := [name for name in dump.locations if name not in listed]:
        logger.warning(f"Left out, since {datadir} doesn't list them: {some_of(unlisted)}.")
    return sorted(name for name in listed if name in dump.locations)


def _normalisation(cmvn: Path, dump: Dump) -> dict[str, list[float]]:
    mean, std = mean_and_std(read_stats(cmvn))
    if len(mean) != dump.bins:
        raise UserError(
            f"{cmvn} is for {len(mean)} values a frame, but {dump.index} has {dump.bins}. "
            "Make every set's features with the same settings, then run `asrtk cmvn` again."
        )
    return {"mean": mean.tolist(), "std": std.tolist()}


def _input(name: str, dump: Dump) -> dict[str, Any]:
    entry = {"feat": dump.location(name), "name": "input1", "shape": [dump.frames(name), dump.bins]}
    filetype = dump.filetype(name)
    return entry if filetype == "mat" else entry | {"filetype": filetype}


def _output(name: str, text: str, tokenizer: Tokenizer, counts: Counter[str]) -> dict[str, Any]:
    try:
        ids = tokenizer.encode(text)
    except UserError as error:
        raise UserError(f"{name}: {error}") from None
    counts["tokens"] += len(ids)
    counts["unknown"] += ids.count(tokenizer.unknown_id or 0)
    return {
        "name": "target1",
        "shape": [len(ids), len(tokenizer.tokens)],
        "text": " ".join(split_words(text)),
        "token": " ".join([tokenizer.tokens[number] for number in ids]),
        "tokenid": " ".join(map(str, ids)),
    }
