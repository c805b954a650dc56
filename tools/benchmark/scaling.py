"""Each command on a small input and on one ten times larger, once each and with no peer."""

import shutil
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from benchmark import speech
from benchmark.measuring import ASRTK, Bench, Cost
from benchmark.scaling_models import MODELS, time_update

Row = tuple[str, Callable[[int], Cost]]  # a title, and the cost at so many times its size

_HEADER = (
    "| Work, and the small input | 1x, s | 10x, s | Growth | 1x, MB | 10x, MB |\n|" + "---|" * 6
)
_CLIPS, _FILES, _MINUTES, _SCORED, _SENTENCES = 400, 100, 3, 2000, 500
_STAGES = ("data preparation", "features", "manifests", "LM", "an epoch", "decoding and scoring")
_LM = "layer: 1\nunit: 128\nbatchsize: 32\nepoch: 1\n"


class _Commands:
    """Start-up is counted, since users wait for it. Inputs are made when first needed."""

    def __init__(self, bench: Bench, folder: Path) -> None:
        self.bench, self.folder = bench, folder
        self.table = cache(self._table)
        self.stage = cache(self._stage)

    def rows(self) -> Iterator[Row]:
        for number, work in enumerate(_STAGES):
            yield f"run.sh, stage {number}, {work}, {_CLIPS} clips", partial(self.stage, number)
        yield f"run.sh, nothing to do, {_CLIPS} clips", partial(self.stage, len(_STAGES))
        yield f"data import, {_CLIPS} clips", self.data_import
        yield f"data check, {_CLIPS} clips", self.data_check
        yield f"score, {_SCORED} sentences", self.score
        yield f"transcribe, {_FILES} files", self.transcribe_files
        yield f"transcribe, one file of {_MINUTES} minutes", partial(self.hear, "transcribe")
        yield f"align, one file of {_MINUTES} minutes", partial(self.hear, "align")
        yield f"lm-train, an epoch, {_SENTENCES} sentences", self.lm_train

    def _table(self, scale: int) -> Path:
        path = self.folder / f"clips-{scale}/utterances.tsv"
        return speech.write_table(path, speech.some_clips(scale * _CLIPS))

    def _stage(self, number: int, scale: int) -> Cost:
        """One stage of the demo's recipe, after those before it. Past the last, all of them."""
        recipe = self.folder / f"recipe-{scale}"
        if number:
            self.stage(number - 1, scale)
        else:
            self.bench.run(*ASRTK, "new-recipe", recipe, "--from", "demo")
            shutil.copy(self.table(scale), recipe / "corpus")
            (recipe / "conf/lm.yaml").write_text(_LM)
        bounds = ["--stage", number, "--stop-stage", number] if number < len(_STAGES) else []
        return self.bench.run(recipe / "run.sh", "--epochs", 1, *bounds)

    def data_import(self, scale: int) -> Cost:
        out = self.folder / f"imported-{scale}"
        return self.bench.run(*ASRTK, "data", "import", self.table(scale), out)

    def data_check(self, scale: int) -> Cost:
        self.stage(0, scale)
        return self.bench.run(*ASRTK, "data", "check", self.folder / f"recipe-{scale}/data/train")

    def score(self, scale: int) -> Cost:
        ref, hyp = (
            speech.write_sentences(self.folder / name, scale * _SCORED, errors, ids=True)
            for name, errors in (("ref", 0), ("hyp", 0.1))
        )
        return self.bench.run(*ASRTK, "score", ref, hyp, "--outdir", self.folder / "scored")

    def model(self) -> Path:
        self.stage(5, 10)
        return next(self.folder.glob("recipe-10/exp/*/model.asr"))

    def transcribe_files(self, scale: int) -> Cost:
        files = sorted(self.table(10).parent.glob("*.wav"))[: scale * _FILES]
        return self.bench.run(*ASRTK, "transcribe", self.model(), *files)

    def hear(self, command: str, scale: int) -> Cost:
        audio, text = speech.write_recording(self.folder / "long.wav", scale * _MINUTES)
        return self.bench.run(*ASRTK, command, self.model(), audio, *[text] * (command == "align"))

    def lm_train(self, scale: int) -> Cost:
        train = speech.write_sentences(self.folder / "lm-train", scale * _SENTENCES)
        valid = speech.write_sentences(self.folder / "lm-valid", scale * _SENTENCES // 10)
        (config := self.folder / "lm.yaml").write_text(f"{_LM}vocabsize: 300\n")
        files = ["--train-text", train, "--valid-text", valid, "--outdir", f"{train}-{scale}"]
        return self.bench.run(*ASRTK, "lm-train", "--config", config, *files)


def time_scaling(bench: Bench) -> None:
    folder = bench.work / "scaling"
    updates = [(title, partial(time_update, bench, folder, flags)) for title, flags in MODELS]
    every = [*_Commands(bench, folder).rows(), *updates]
    if not (rows := [(title, cost) for title, cost in every if bench.wants(f"scaling, {title}")]):
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    print(f"\n{_HEADER}", flush=True)
    for title, cost in rows:
        small, large = cost(1), cost(10)
        times = f"{small.seconds:.3g} | {large.seconds:.3g} | {large.seconds / small.seconds:.1f}"
        print(f"| {title} | {times} | {small.megabytes:.0f} | {large.megabytes:.0f} |", flush=True)
