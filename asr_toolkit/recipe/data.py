"""Stages -1 and 0, and perturbation: whether data/ is current, and what each set holds."""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from asr_toolkit.corpus.datadir import FILES
from asr_toolkit.corpus.speakers import voices_note
from asr_toolkit.errors import UserError, did_you_mean, some_of
from asr_toolkit.first_defaults import departures
from asr_toolkit.recipe import fingerprints
from asr_toolkit.recipe.fingerprints import SetFingerprint, digest, table_digests
from asr_toolkit.recipe.flags import Flags, as_flags, as_words
from asr_toolkit.recipe.locks import Locks
from asr_toolkit.recipe.sets import DATA, SetFolder, existing_sets
from asr_toolkit.recipe.settings import base_of
from asr_toolkit.recipe.shell import run_step

logger = logging.getLogger(__name__)

DUMP = Path("dump")
_DOWNLOADS = Path("downloads")
_GIVEN_DATADIR = DATA / ".datadir"


class Data:
    def __init__(self, flags: Flags, locks: Locks, datadir: str, watch: str) -> None:
        """`datadir` is the recipe's default; a change to `watch`, under it, is a new corpus."""
        self._recipe, self._locks, self._watch = flags.recipe, locks, watch
        settings = flags.normalize, flags.screening, flags.splitting
        self._options, self._chosen = as_flags(*settings), as_words(departures(*settings))
        remembered = fingerprints.read_record(_GIVEN_DATADIR).get("datadir")
        self._datadir = Path(flags.recipe.datadir or remembered or datadir or _DOWNLOADS)
        self._fingerprints: dict[str, SetFingerprint] = {}
        self._tables: dict[str, dict[str, str]] = {}
        self._speaker_notes: dict[str, str] = {}
        # The set that gives the dictionary and the statistics.
        self.base = _source_of(flags.recipe.train_set)
        named = (flags.recipe.train_set, flags.recipe.train_dev, *flags.recipe.recog_sets)
        self.sets = list(dict.fromkeys((self.base, *named)))
        self._sources = [SetFolder(name) for name in dict.fromkeys(map(_source_of, named))]

    def is_prepared(self) -> bool:
        return all(folder.is_current(**self._made_from) for folder in self._sources)

    def require_prepared(self) -> None:
        for folder in self._sources:
            if folder.is_current(**self._made_from):
                continue
            if folder.is_whole():
                raise UserError(
                    f"{folder.path} was prepared with another local/, or other text or split "
                    "settings. Run --stage 0 first."
                )
            self._require_known(folder, "Run --stage 0 first (--stage -1 to download the corpus)")

    def download(self) -> None:
        with self._locks.making(DATA):
            if self.is_prepared():
                logger.info("Nothing to fetch: the data is prepared.")
            else:
                run_step("download_step", self._checked_datadir(), _DOWNLOADS)

    def prepare(self) -> None:
        with self._locks.making(DATA):
            if self.is_prepared():
                logger.info(f"Up to date: {' '.join(str(each.path) for each in self._sources)}")
                return
            with self._staging("prepared") as staging:
                run_step("prepare_step", self._checked_datadir(), staging, *self._options)
                if not self._recipe.dry_run:
                    self._install_prepared(staging)

    def perturb(self, names: list[str]) -> None:
        for name in (name for name in names if name != _source_of(name)):
            folder, base = SetFolder(name), SetFolder(base_of(name))
            with self._locks.making(folder.path):
                self.fingerprint(base.name)
                self._fingerprints.pop(
                    name, None
                )  # taken before this run, or another, built the set
                if self._is_known() and folder.is_current(base=digest(self._tables[base.name])):
                    continue
                with self._staging(name) as staging:
                    run_step("perturb_step", base.path, staging / name)
                    if not self._recipe.dry_run:
                        self.require_unchanged(base.name)
                        folder.install(staging / name, base=digest(self._tables[base.name]))

    def fingerprint(self, name: str) -> SetFingerprint:
        """As it was when first asked for, so that a long run keeps its names."""
        if name not in self._fingerprints:
            self._tables[name] = table_digests(DATA / name)
            self._fingerprints[name] = (
                self._take_fingerprint(name) if self._is_known() else SetFingerprint()
            )
        return self._fingerprints[name]

    def speaker_note(self, name: str) -> str:
        """What to say beside a set's score, as it was when first asked for."""
        if name not in self._speaker_notes:
            self._speaker_notes[name] = voices_note(DATA / _source_of(name), DATA / self.base)
        return self._speaker_notes[name]

    def require_unchanged(self, name: str, tables: Sequence[str] = FILES) -> None:
        now, before = table_digests(DATA / name), self._tables[name]
        if any(now.get(table) != before.get(table) for table in tables):
            raise UserError(f"{DATA / name} changed while it was being read. Run this again.")

    def _take_fingerprint(self, name: str) -> SetFingerprint:
        folder = SetFolder(name)
        if name != _source_of(name):
            base = self.fingerprint(base_of(name))
            made_from = digest(self._tables[base_of(name)])
            if not (folder.is_edited() and folder.is_current(base=made_from)):
                # Derived, so that it is known before the set is built.
                audio = digest(base.audio, "perturbed")
                return replace(base, audio=audio, utterances=3 * base.utterances)
        cache = DUMP / name / ".print"
        return fingerprints.set_fingerprint(folder.path, cache, may_write=not self._recipe.dry_run)

    def _checked_datadir(self) -> Path:
        """So that a slip in its name never starts a download."""
        if self._datadir != _DOWNLOADS and not self._datadir.exists():
            raise UserError(
                f"there is no {self._datadir}. Pass --datadir with the folder that holds the "
                "corpus; with an empty folder, stage -1 downloads it."
            )
        return self._datadir

    def _is_known(self) -> bool:
        return not self._recipe.dry_run or self.is_prepared()

    @cached_property
    def _made_from(self) -> dict[str, str]:
        """What the sets must have been prepared from. What is absent can't make them stale."""
        files = set(Path("local").glob("[!.]*.*")) - {
            Path("local/parts.py")
        }  # which is the model's
        scripts = map(fingerprints.file_digest, sorted(files))
        made_from = {"recipe": digest(list(scripts), self._chosen)}
        if self._recipe.stage <= 0 and self._datadir.exists():
            made_from["datadir"] = digest(self._datadir.resolve())
            if self._watch and (self._datadir / self._watch).exists():
                made_from["corpus"] = fingerprints.digest_each(_stamps(self._datadir / self._watch))
        return made_from

    def _install_prepared(self, staging: Path) -> None:
        vars(self).pop("_made_from")  # the corpus may have been downloaded since
        made = [file.parent for file in sorted(staging.glob("*/wav.scp"))]
        for staged in made:
            SetFolder(staged.name).install(staged, **self._made_from)
        if self._recipe.datadir:
            fingerprints.write_record(_GIVEN_DATADIR, datadir=self._datadir)
        for folder in self._sources:
            self._require_known(folder, "Name others with --train-set, --train-dev or --recog-set")
            if not folder.is_current(**self._made_from):
                logger.warning(f"Stage 0 no longer makes {folder.path}. It is used as it is.")
                folder.disown()

    def _require_known(self, folder: SetFolder, advice: str) -> None:
        if folder.is_whole():
            return
        others = [name for name in existing_sets() if name != folder.name]
        known = f" The sets here are {some_of(others, 12)}." if others else ""
        fault = "lacks wav.scp or text" if folder.path.is_dir() else "doesn't exist"
        nearest = did_you_mean(folder.name, others)
        raise UserError(f"{folder.path} {fault}.{known}{nearest} {advice}.")

    @contextmanager
    def _staging(self, name: str) -> Iterator[Path]:
        """Commands write here, never over a set, which may hold the user's edits."""
        staging = DATA / f".new-{name}"
        with ExitStack() as cleanup:
            if not self._recipe.dry_run:
                shutil.rmtree(staging, ignore_errors=True)
                cleanup.callback(shutil.rmtree, staging, ignore_errors=True)
            yield staging


def _source_of(name: str) -> str:
    """The set that `name` is made from: itself, unless the recipe perturbs another to get it."""
    stands_alone = SetFolder(name).is_users_own() and not (DATA / base_of(name)).exists()
    return name if stands_alone else base_of(name)


def _stamps(path: Path) -> Iterator[str]:
    """Of a file, or of every file in a folder but this recipe's."""
    yield fingerprints.stamp(str(path)) if path.is_file() else ""
    recipe = str(Path.cwd())
    for folder, folders, files in os.walk(path.resolve()):
        folders[:] = sorted(name for name in folders if f"{folder}/{name}" != recipe)
        for file in sorted(files):
            yield f"{folder}/{file} {fingerprints.stamp(f'{folder}/{file}')}"
