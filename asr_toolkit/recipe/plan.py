"""The steps of stages 1 to 4. Each name ends with a fingerprint of all that shapes its content."""

import json
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.first_defaults import departures
from asr_toolkit.recipe.data import DUMP, Data
from asr_toolkit.recipe.experiments import DESCRIPTION, EXP, Description
from asr_toolkit.recipe.fingerprints import digest, file_digest
from asr_toolkit.recipe.flags import Flags, Forwarded, as_flags, as_words, changed
from asr_toolkit.recipe.routing import LM_WORKERS
from asr_toolkit.recipe.runners import Runners, job_count
from asr_toolkit.recipe.sets import DATA
from asr_toolkit.recipe.steps import Parts, Step
from asr_toolkit.text.settings import SUBWORDS

_HASH_LENGTH = 8
_LEAST_FOR_FEATURES = 400  # fewer utterances are done sooner than another job starts
_STORE_SUFFIXES = {"mat": "ark", "hdf5": "h5", "sound": "pcm"}


class Plan:
    def __init__(self, flags: Flags, runners: Runners, data: Data) -> None:
        self.flags, self._recipe, self.runners = flags, flags.recipe, runners
        self.data, units = data, flags.units
        self._unit = units.unit + (str(units.nbpe) if units.unit in SUBWORDS else "")
        self._unit_flags, self._inherited = as_flags(units), []
        if source := flags.units_from:
            self._unit = source.tokenizer.unit
            self._unit_flags = ["--extend", str(source.path)]
            self._inherited = [source.tokenizer.to_spec()]
        self._feature_flags = as_flags(flags.features, flags.store)
        self._feature_changes = as_words(departures(flags.features, flags.store))
        self._references: dict[str, dict[str, bytes]] = {}
        self._text_digests: dict[Path, str] = {}

    def features(self, name: str) -> Step:
        content = self.data.fingerprint(name)
        key = digest(self._feature_changes, content.audio)
        folder = DUMP / name / named(f"fbank{self.flags.features.n_mels}", key)
        options = self._feature_flags + ([] if self._is_scored(name) else ["--skip-unreadable"])
        size = content.utterances
        count = job_count(self.runners.train_cmd, self._recipe.nj, size, _LEAST_FOR_FEATURES)
        store = f"feats.{{}}.{_STORE_SUFFIXES[self.flags.store.filetype]}"
        return Step(
            1,
            folder,
            key,
            ["features_step", DATA / name, folder, *options],
            outputs=("feats.scp", "utt2num_frames", "features.json"),
            data_set=name,
            tables=("wav.scp", "segments", "utt2speed"),
            family=digest(self._feature_changes),
            parts=Parts(count, "log/features.{}.log", ("feats.{}.json", store)),
            holds_paths=True,
        )

    def require_inputs(self, name: str) -> None:
        """Refuse here what a job would only find after its wait in the queue."""
        content = self.data.fingerprint(name)
        if self._recipe.stop_stage >= 2:
            self._transcripts(name)
        spared = 0 if self._is_scored(name) else content.utterances // 2
        if len(content.absent) > spared and not self.features(name).is_done():
            raise UserError(
                f"{DATA / name / 'wav.scp'} names files that aren't there: "
                f"{some_of(content.absent, 3)}. `asrtk data check {DATA / name}` lists every fault."
            )

    def cmvn(self) -> Step:
        features = self.features(self.data.base)
        out = features.target / "cmvn.ark"
        return Step(1, out, features.key, ["cmvn_step", features.target, out], needs=[features])

    def units(self) -> Step:
        base = self.data.base
        key = digest(base, self._unit, self._transcripts(base), *self._inherited)
        folder, file = DATA / named(f"lang_{self._unit}", key), f"{base}_units.txt"
        return Step(
            2,
            folder,
            key,
            ["dictionary_step", DATA / base, folder / file, *self._unit_flags],
            outputs=(file, f"{base}_units.tokenizer.json"),
            data_set=base,
            family=digest(base, self._unit, *self._inherited),
            editable=file,
        )

    def manifest(self, name: str) -> Step:
        features, cmvn, units = self.features(name), self.cmvn(), self.units()
        content = self._manifest_content(name)
        out = DUMP / name / f"{named(f'data_{self._unit}', content)}.json"
        return Step(
            2,
            out,
            # It holds offsets into the feature files, which differ each time that those are made.
            digest(content, features.record().get("run")),
            ["manifest_step", DATA / name, features.target, out, units.editable_path, cmvn.target],
            needs=[features, cmvn, units],
            data_set=name,
            family=digest(units.family, features.family),
        )

    def language_model(self) -> Step | None:
        if not (lm := self.flags.lm):
            return None
        base, dev, units = self.data.base, self._recipe.train_dev, self.units()
        of_words = "vocabsize" in lm.options
        form = changed(self.flags.normalize)
        content = [self._transcripts(base), self._transcripts(dev)]
        content += [self._text_digest(path) for _, path in lm.texts]
        content += [] if of_words else [units.key, units.edits()]
        key = digest(departures(self.flags.normalize) | lm.shaping, *content)
        folder = EXP / named(f"{base}_lm_{'word' if of_words else self._unit}", key)
        workers = {k: v for k, v in changed(self.flags.training.run).items() if k in LM_WORKERS}
        options: list[Any] = as_words(form | lm.options | workers)
        options += ["--train-text", DATA / base, *(word for text in lm.texts for word in text)]
        options += ["--valid-text", DATA / dev, "--outdir", folder / "results"]
        options += [] if of_words else ["--dict", units.editable_path]
        return Step(
            3,
            folder,
            digest(key, [*lm.setup.length.values()]),
            ["lm_step", folder, *options],
            outputs=(f"results/{lm.setup.final_model}",),
            needs=[] if of_words else [units],
        )

    def ngram_model(self) -> Step | None:
        if not (ngram := self.flags.ngram):
            return None
        base, form, texts = self.data.base, self.flags.normalize, self.flags.lm_text
        key = digest(
            departures(ngram, form), self._transcripts(base), *map(self._text_digest, texts)
        )
        folder, file = EXP / named(f"{base}_lm_{ngram.order}gram", key), "words.arpa"
        call = ["ngram_step", folder, DATA / base, *texts, folder / file, *as_flags(ngram, form)]
        return Step(3, folder, key, call, outputs=(file,), data_set=base, tables=("text",))

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting that changes the model or its data."""
        flags = self.flags
        features = asdict(flags.features) | asdict(flags.store) | asdict(flags.normalize)
        others = {"unit": self._unit, "train_dev": self._recipe.train_dev}
        return flags.training.identity() | features | others

    def description(self) -> Description:
        recipe = self._recipe
        data = digest(*map(self._manifest_content, (recipe.train_set, recipe.train_dev)))
        return Description(recipe.train_set, recipe.tag, self.settings, data)

    def experiment(self) -> Path:
        recipe, training = self._recipe, self.flags.training
        key = digest(training.departures(), recipe.train_dev, self.description().data)
        name = named(f"{recipe.train_set}_{training.model.encoder.etype}_{self._unit}", key)
        return EXP / (f"{name}_{recipe.tag}" if recipe.tag else name)

    def training(self) -> Step:
        setup, folder, units = self.flags.training, self.experiment(), self.units()
        train, valid = map(self.manifest, (self._recipe.train_set, self._recipe.train_dev))
        options, files = frozen(self.flags.to_train, folder / "conf")
        options += ["--train-json", train.target, "--valid-json", valid.target]
        options += ["--dict", units.editable_path, "--outdir", folder / "results"]
        return Step(
            4,
            folder,
            digest(setup.identity(), [*setup.length.values()]),
            ["train_step", folder, *options],
            outputs=(f"results/{setup.final_model}",),
            needs=[*train.needs, *valid.needs, train, valid],
            files=files | {folder / DESCRIPTION: as_record(self.description())},
        )

    def references(self, name: str) -> dict[str, bytes]:
        """What a set is scored against, as it was when first asked for."""
        if name not in self._references:
            self.data.fingerprint(name)
            self.data.require_unchanged(name)
            files = [DATA / name / "text", DATA / name / "utt2spk"]
            self._references[name] = {f.name: f.read_bytes() for f in files if f.is_file()}
        return self._references[name]

    def _text_digest(self, path: Path) -> str:
        if path not in self._text_digests:  # such a text can be gigabytes
            self._text_digests[path] = file_digest(path / "text" if path.is_dir() else path)
        return self._text_digests[path]

    def _is_scored(self, name: str) -> bool:
        """A clip that is validated on or decoded is never left out."""
        return name in (self._recipe.train_dev, *self._recipe.recog_sets)

    def _manifest_content(self, name: str) -> str:
        units, speakers = self.units(), self.data.fingerprint(name).speakers
        made_from = (self.features(name).key, self.cmvn().key, units.key, units.edits())
        return digest(*made_from, self._transcripts(name), speakers)

    def _transcripts(self, name: str) -> str:
        if not (content := self.data.fingerprint(name)).has_text:
            raise UserError(f"there is no {DATA / name / 'text'}. Every set needs transcripts.")
        return content.text


def named(readable: str, key: str) -> str:
    return f"{readable}_{key[:_HASH_LENGTH]}"


def frozen(forwarded: Forwarded, folder: Path) -> tuple[list[Any], dict[Path, bytes]]:
    """A step's options, with its config files replaced by copies in `folder`."""
    copies = {option: folder / f"{option[2:]}.yaml" for option in forwarded.files}
    options = [word for pair in copies.items() for word in pair]
    files = {copies[option]: content for option, content in forwarded.files.items()}
    return [*options, *forwarded.flags], files


def as_record(note: Any) -> bytes:
    return json.dumps({"version": 1, **asdict(note)}, indent=2).encode() + b"\n"
