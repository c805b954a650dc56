"""A step is work that makes a file or folder, and leaves a record of what it was made from."""

import glob
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from asr_toolkit.corpus.datadir import FILES
from asr_toolkit.features.sound import lacks_audio
from asr_toolkit.files import atomic_path, remove_partial_files
from asr_toolkit.jobs.logs import final_status
from asr_toolkit.recipe.fingerprints import file_digest, read_record, write_record
from asr_toolkit.recipe.locks import Locks


@dataclass(frozen=True)
class Parts:
    """An array of jobs. In the names, {} stands for a job's number."""

    count: int
    log: str
    outputs: Sequence[str]


@dataclass(frozen=True)
class Step:
    stage: int
    target: Path  # a folder, or a file if `outputs` is empty
    key: str  # the fingerprint of its inputs and settings
    call: Sequence[Any]  # a function of utils/stages.sh, and its arguments but for `nj`
    outputs: Sequence[str] = ()  # files in the folder
    needs: Sequence["Step"] = ()
    data_set: str = ""  # the set that it reads
    tables: Sequence[str] = FILES  # those of its files that matter
    # Steps of a family differ in their data alone, so a new one replaces the others.
    family: str = ""
    parts: Parts | None = None
    files: dict[Path, bytes] = field(default_factory=dict)  # inputs, written before it starts
    editable: str = ""  # an output that users may edit
    holds_paths: bool = False  # its outputs hold absolute paths to one another

    @property
    def editable_path(self) -> Path:
        return self.target / self.editable

    def record(self) -> dict[str, Any]:
        return read_record(record_file(self.target, is_folder=bool(self.outputs)))

    def is_done(self) -> bool:
        record = self.record()
        if record.get("key") != self.key or "sizes" not in record or self._lacks_audio(record):
            return False
        # A copy of a recipe keeps reading the original's features, for as long as they last.
        roots = [Path(), Path(record["root"])] if self.holds_paths else [Path()]
        return all(
            _size(root / path) == size
            or (Path(path) == self.editable_path and Path(path).is_file())
            for root in roots
            for path, size in record["sizes"].items()
        )

    def edits(self) -> str:
        """The fingerprint of the editable output, if it is no longer as it was made."""
        now = file_digest(self.editable_path)
        return now if self.is_done() and now != self.record()["editable"] else ""

    def job_count(self) -> int:
        """An interrupted array keeps its number of jobs, so that those that finished count."""
        wanted = self.parts.count if self.parts else 1
        return self.record()["jobs"] if self.finished_jobs() else wanted

    def finished_jobs(self) -> list[int]:
        record = self.record()
        if not self.parts or record.get("key") != self.key or self._lacks_audio(record):
            return []
        sizes = record.get("sizes", {})
        finished = [
            job
            for job in range(1, record["jobs"] + 1)
            if final_status(self.target / self.parts.log.format(job)) == 0
            and all(
                path.is_file() and sizes.get(str(path), _size(path)) == _size(path)
                for path in self._part_outputs([job])
            )
        ]
        # If every job passed and yet the step failed, their results were at fault.
        return [] if len(finished) == record["jobs"] and not sizes else finished

    def begin(self) -> int:
        """Clear away what is stale, and return the number of jobs."""
        jobs = self.job_count()
        if self.parts:
            finished = self.finished_jobs()
            kept = {self.target / self.parts.log.format(job) for job in finished}
            kept.update(self._part_outputs(finished))
            patterns = [*self.outputs, self.parts.log, *self.parts.outputs]
            for path in [p for name in patterns for p in self.target.glob(name.format("*"))]:
                if path not in kept:
                    path.unlink()
            remove_partial_files(self.target)
        self._write_record(jobs=jobs)
        self.write_files()
        return jobs

    def write_files(self) -> None:
        for path, content in self.files.items():
            with atomic_path(path) as partial:
                partial.write_bytes(content)

    def finish(self, jobs: int) -> None:
        paths = [self.target / name for name in self.outputs] or [self.target]
        paths += self._part_outputs(range(1, jobs + 1))
        self._write_record(
            jobs=jobs,
            sizes={str(path): path.stat().st_size for path in paths},
            run=os.urandom(8).hex(),
            editable=file_digest(self.editable_path) if self.editable else "",
        )

    def remove_superseded(self, locks: Locks) -> None:
        """Delete what this step made from earlier data, unless it is in use or was edited."""
        if not self.family:
            return
        for other in list(self.target.parent.iterdir()):
            file = record_file(other, is_folder=bool(self.outputs))
            record = read_record(file) if other != self.target else {}
            if record.get("family") != self.family:
                continue
            if self.editable and record.get("editable") != file_digest(other / self.editable):
                continue
            with locks.if_unused(other) as is_unused:
                if is_unused and self.outputs:
                    shutil.rmtree(other)
                elif is_unused:  # with its record, and any index that a reader left beside it
                    for path in other.parent.glob(f"*{glob.escape(other.stem)}*"):
                        shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _lacks_audio(self, record: dict[str, Any]) -> bool:
        return self.holds_paths and _audio_has_moved(self.target / "feats.scp", record.get("run"))

    def _part_outputs(self, jobs: Sequence[int]) -> list[Path]:
        names = self.parts.outputs if self.parts else ()
        return [self.target / name.format(job) for job in jobs for name in names]

    def _write_record(self, **values: Any) -> None:
        file = record_file(self.target, is_folder=bool(self.outputs))
        write_record(file, key=self.key, family=self.family, root=Path.cwd(), **values)


def record_file(target: Path, is_folder: bool) -> Path:
    return target / ".step" if is_folder else target.parent / f".{target.name}.step"


@cache  # it looks for every audio file, so once for each `run` that made the index
def _audio_has_moved(index: Path, run: str | None) -> bool:
    return index.is_file() and lacks_audio(index)


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None
