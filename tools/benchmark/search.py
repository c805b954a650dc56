"""Seconds to decode a set, with the same weights on both sides."""

import json
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import kaldialign
import torch

from asr_toolkit.espnet.weights import our_name
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.storage.model_file import ModelFile
from benchmark.dumps import available, dump
from benchmark.measuring import ASRTK, Bench, Cost, less_start_up
from benchmark.training import training_flags

# Only AN4 is small enough to be learnt here. Elsewhere weights are random, and so the length is
# set, to about that of the real transcripts. With equal ratios, ESPnet would end no hypothesis.
_LEARNT = "AN4"
_SET_LENGTH = ["--minlenratio", 0.15, "--maxlenratio", 0.16]
_SCHEDULE = ["--lr", 0.001, "--schedule", "cosine", "--warmup-steps", 200, "--batch-size", 8]


def _weights(bench: Bench, name: str) -> Path:
    """A folder with `ours/model.last`, `espnet/model.loss.best`, and the same with `-lm`."""
    data, folder, learns = dump(bench, name), bench.work / "models" / name, name == _LEARNT
    if (folder / "ready").exists():
        return folder
    model, text = "blstmp 4 x 320" if learns else "vggblstmp 4 x 320", data / "one.txt"
    flags = training_flags(model, data, "train" if learns else "one", folder / "ours")
    flags += [*_SCHEDULE, "--epochs", 12] if learns else ["--initializer", "espnet", "--epochs", 0]
    bench.run(*ASRTK, "train", *flags, "--ngpu", bench.ngpu)
    if not learns:
        _sharpen(folder / "ours/model.last")
    flags = training_flags(model, data, "one", folder / "espnet")
    bench.run(*bench.espnet("asr_train"), *flags, "--epochs", 1, "--ngpu", 0, "--batch-size", 1)
    lm = ["--dict", data / "units.txt", "--valid-label", text, "--layer", 2, "--unit", 650]
    flags = ["--train-label", data / "train.txt" if learns else text, "--epoch", 2 * learns]
    bench.run(*ASRTK, "lm-train", *lm, *flags, "--outdir", folder / "ours-lm")
    flags = ["--train-label", text, "--epoch", 1, "--ngpu", 0, "--batchsize", 1]
    (folder / "espnet-lm").mkdir(exist_ok=True)
    bench.run(*bench.espnet("lm_train"), *lm, *flags, "--outdir", folder / "espnet-lm")
    _overwrite(folder / "espnet/model.loss.best", ModelFile.load(folder / "ours/model.last").model)
    _overwrite(
        folder / "espnet-lm/rnnlm.model.best", LmFile.load(folder / "ours-lm/model.last").model
    )
    (folder / "ready").touch()
    return folder


def _sharpen(path: Path) -> None:
    """Or all utterances would get one hypothesis, and a search that shares work would gain."""
    stored = ModelFile.load(path)
    for weight in stored.model.parameters():
        weight.detach().mul_(2)
    stored.save(path)


def _overwrite(checkpoint: Path, model: Any) -> None:
    ours, theirs = model.state_dict(), torch.load(checkpoint)
    for name, value in theirs.items():
        if match := our_name(name, model.settings):
            value.copy_(ours[match].view_as(value))
    torch.save(theirs, checkpoint)


def _decode(bench: Bench, data: Path, command: list[Any], is_scored: bool) -> Cost:
    result = bench.work / "result.json"
    one, whole = (
        bench.run(*command, "--recog-json", data / f"{name}.json", "--result-label", result)
        for name in ("one", "test")
    )
    errors = tokens = 0
    for utterance in json.loads(result.read_text())["utts"].values():
        best = utterance["output"][0]
        reference, found = best["token"].split(), best["rec_token"].replace("<eos>", "").split()
        errors += kaldialign.edit_distance(reference, found)["total"]
        tokens += len(reference)
    return replace(less_start_up(whole, one), note=f"CER {100 * errors / tokens:.1f}" * is_scored)


def time_search(bench: Bench) -> None:
    for name, beam, with_lm in product(available(bench), (10, 20), (False, True)):
        if not bench.wants(title := f"search, beam {beam}, {'an' if with_lm else 'no'} LM, {name}"):
            continue
        folder = _weights(bench, name)
        flags = ["--beam-size", beam, "--ctc-weight", 0.3, "--lm-weight", 0.3, "--ngpu", bench.ngpu]
        flags += [] if name == _LEARNT else _SET_LENGTH
        espnet = [*bench.espnet("asr_recog"), *flags, "--model", folder / "espnet/model.loss.best"]
        ours = [*ASRTK, "recog", *flags, "--model", folder / "ours/model.last"]
        if with_lm:
            espnet += ["--rnnlm", folder / "espnet-lm/rnnlm.model.best"]
            ours += ["--rnnlm", folder / "ours-lm/model.last"]
        timed = partial(_decode, bench, dump(bench, name), is_scored=name == _LEARNT)
        bench.compare(title, partial(timed, [*espnet, "--batchsize", 1]), partial(timed, ours))
