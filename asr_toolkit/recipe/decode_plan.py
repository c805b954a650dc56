"""The steps of stage 5. They are only asked for once training has ended."""

import logging
import re
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from asr_toolkit import __version__
from asr_toolkit.first_defaults import departures
from asr_toolkit.options import read_yaml
from asr_toolkit.recipe.experiments import PACKED
from asr_toolkit.recipe.fingerprints import UNKNOWN, digest, file_digest
from asr_toolkit.recipe.flags import as_flags, as_words, changed
from asr_toolkit.recipe.plan import Plan, as_record, frozen, named
from asr_toolkit.recipe.results import DECODE_NOTE, SCORE, DecodeNote
from asr_toolkit.recipe.runners import job_count
from asr_toolkit.recipe.settings import base_of
from asr_toolkit.recipe.steps import Parts, Step
from asr_toolkit.training.folder import finished_length, other_length, planned_epochs

logger = logging.getLogger(__name__)

_LEAST_FOR_DECODING = 50  # fewer utterances are done sooner than another job starts
_TUNED = "tuned.yaml"
_TUNED_NOTE = "The search's weights were tuned on this set, so its error rates are optimistic."


class DecodePlan:
    def __init__(self, plan: Plan, command: str) -> None:
        self._plan, self._flags, self._recipe = plan, plan.flags, plan.flags.recipe
        self._data, self._command = plan.data, command

    def model(self) -> Path:
        file = self._recipe.recog_model or self._flags.training.final_model
        return self._plan.experiment() / "results" / file

    def language_model(self) -> Step | None:
        """Stage 3's, unless the search is given another or has no use for one."""
        files, search = self._flags.decoding.files, self._flags.decoding.search
        is_unused = (
            files.rnnlm or files.word_rnnlm or not search.lm_weight or search.search == "greedy"
        )
        return None if is_unused else self._plan.language_model()

    def ngram_model(self) -> Step | None:
        """Likewise."""
        return self._plan.ngram_model() if self._uses_own_ngram else None

    def language_models(self) -> list[Step]:
        return [step for step in (self.language_model(), self.ngram_model()) if step]

    @cached_property
    def tunes(self) -> bool:
        """Unasked, only for stage 3's n-gram model, and only on a development set."""
        if self._recipe.tune is not None:
            return self._recipe.tune
        if not self._uses_own_ngram or "ngram_weight" in self._flags.decoding.search_given:
            return False
        name = self._recipe.train_dev
        is_test = re.search("test|eval", name, re.IGNORECASE) and "dev" not in name.lower()
        if is_test or base_of(name) == base_of(self._recipe.train_set):
            logger.warning(
                f"Note: the n-gram model's weight isn't tuned, since {name} seems to be no "
                "development set. Name one with --train-dev, or pass --tune true."
            )
            return False
        return True

    def lm_check(self) -> list[Any]:
        """The arguments of `asrtk check-lm`, if stage 5 will use files that may not suit."""
        units, files = self._plan.units(), as_flags(self._flags.decoding.files)
        if "word_rnnlm" in self._files and self.language_model():
            files += ["--word-rnnlm", str(self._files["word_rnnlm"])]
        if self.ngram_model():
            files += ["--ngram-model", str(self._files["ngram_model"])]
        return [units.editable_path, *files] if files and self._recipe.runs(5) else []

    def tuning(self) -> Step:
        manifest, model = self._plan.manifest(self._recipe.train_dev), self.model()
        made_from = digest(self._search(tuned=False), model.name, self._recipe.train_dev)
        folder = self._plan.experiment() / named("tune", made_from)
        options, files = frozen(self._flags.to_decode, folder / "conf")
        options += as_words(self._files)
        return Step(
            5,
            folder,
            digest(made_from, self._contents, manifest.target.name),
            ["tune_step", model, manifest.target, folder / _TUNED, *options],
            outputs=(_TUNED,),
            needs=[*manifest.needs, manifest],
            files=files,
        )

    def decoding(self, name: str) -> Step:
        manifest, model, search = self._plan.manifest(name), self.model(), self._search()
        settings = self._flags.decoding.search
        method = settings.search + ("" if settings.search == "greedy" else str(settings.beam_size))
        label = named(f"decode_{name}_{method}", digest(search, model.name))
        folder = self._plan.experiment() / label
        options, files = frozen(self._flags.to_decode, folder / "conf")
        options += as_words(self._files | self._tuned())
        note = DecodeNote(
            name, manifest.target.name, model.name, self._digests, search, self._true_command()
        )
        files[folder / DECODE_NOTE] = as_record(note)
        references = self._plan.references(name)
        files |= {folder / "conf" / file: text for file, text in references.items()}
        remark, size = self._data.speaker_note(name), self._data.fingerprint(name).utterances
        is_tuned_on = self.tunes and base_of(name) == base_of(self._recipe.train_dev)
        remarks = f"{remark} {_TUNED_NOTE}".strip() if is_tuned_on else remark
        count = job_count(self._plan.runners.decode_cmd, self._recipe.nj, size, _LEAST_FOR_DECODING)
        return Step(
            5,
            folder,
            # Another release may search or score differently.
            digest(search, self._contents, note.manifest, remark, __version__),
            ["decode_step", model, manifest.target, folder, remarks, *options],
            outputs=("ref.trn", "hyp.trn", "result.txt", SCORE),
            needs=[*manifest.needs, manifest],
            parts=Parts(count, "log/decode.{}.log", ("data.{}.json",)),
            files=files,
        )

    def packing(self) -> Step:
        out, search = self._plan.experiment() / PACKED, self._search()
        options = as_words(changed(self._flags.decoding.search) | search)
        call = ["pack_step", self.model(), out, *options]
        return Step(5, out, digest(search, self._contents), call)

    def report(self) -> Step:
        experiment = self._plan.experiment()
        decodes = [self.decoding(name) for name in self._recipe.recog_sets]
        options = ["--embed-audio"] * self._recipe.embed_audio
        key = digest(options, *(step.key for step in decodes))
        call = ["report_step", experiment, *(step.target for step in decodes), *options]
        return Step(5, experiment / "report.html", key, call)

    def _search(self, tuned: bool = True) -> dict[str, Any]:
        files = {name: str(path) for name, path in self._files.items()}
        return departures(self._flags.decoding.search) | files | (self._tuned() if tuned else {})

    def _true_command(self) -> str:
        """run.sh's command line, with the length of the training that was really done."""
        setup, results = self._flags.training, self.model().parent
        if not (length := finished_length(results)):
            return f"{self._command}  # before training had finished"
        command = " ".join([self._command, *as_words(other_length(length, setup))])
        earlier = planned_epochs(results)[:-1]
        if any(earlier) and setup.optimizer.schedule == "cosine":
            lengths = ", then ".join(map(str, earlier))
            return f"{command}  # continuing a run with --epochs {lengths}"
        return command

    def _tuned(self) -> dict[str, float]:
        """Nothing in a dry run that would have to tune first."""
        if not (self.tunes and (step := self.tuning()).is_done()):
            return {}
        values = read_yaml(step.target / _TUNED) or {}
        return {name.replace("-", "_"): float(value) for name, value in values.items()}

    @property
    def _uses_own_ngram(self) -> bool:
        files, search = self._flags.decoding.files, self._flags.decoding.search
        is_unused = files.ngram_model or not search.ngram_weight or search.search == "greedy"
        return bool(self._flags.ngram) and not is_unused

    @cached_property
    def _files(self) -> dict[str, Path]:
        """The language models and phrases, by their settings."""
        files = {name: path for name, path in asdict(self._flags.decoding.files).items() if path}
        if self._flags.lm and (step := self.language_model()):
            name = "word_rnnlm" if "vocabsize" in self._flags.lm.options else "rnnlm"
            files[name] = step.target / step.outputs[0]
        if step := self.ngram_model():
            files["ngram_model"] = step.target / step.outputs[0]
        return files

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {str(path): file_digest(path) for path in (self.model(), *self._files.values())}

    @property
    def _contents(self) -> str:
        return digest(*(value or UNKNOWN for value in self._digests.values()))
