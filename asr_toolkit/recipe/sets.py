"""The data directories that a recipe makes, and that its user may edit or supply instead."""

import logging
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from asr_toolkit.corpus.datadir import FILES
from asr_toolkit.recipe.fingerprints import read_record, table_digests, write_record

logger = logging.getLogger(__name__)

DATA = Path("data")


class SetFolder:
    def __init__(self, name: str) -> None:
        self.name, self.path = name, DATA / name
        self._record_file = self.path / ".made"

    def record(self) -> dict[str, Any]:
        """Empty for a user's own set, which may have begun as a copy of another."""
        record = read_record(self._record_file)
        return record if record.get("name") == self.name else {}

    def is_whole(self) -> bool:
        needed = {"wav.scp"} | ({"text"} & self.record().get("files", {}).keys())
        return all((self.path / name).is_file() for name in needed)

    def is_users_own(self) -> bool:
        return self.is_whole() and not self.record()

    def is_edited(self) -> bool:
        return self.is_whole() and table_digests(self.path) != self.record().get("files")

    def is_current(self, **made_from: str) -> bool:
        """Whether it can be used as it is. Edits don't make it stale: they are the user's say."""
        record = self.record()
        is_stale = record and not made_from.items() <= record["made_from"].items()
        return self.is_whole() and not is_stale

    def disown(self) -> None:
        self._record_file.unlink()

    def install(self, staged: Path, **made_from: str) -> None:
        """Take the files of `staged`, without losing anything that the user wrote."""
        new, now = table_digests(staged), table_digests(self.path)
        old = self.record().get("files", {})
        if now != new and self.is_users_own():
            logger.warning(f"{self.path} is your own, so it stays. Delete it to have it made.")
            return
        keeps_edits = now != new and old == new and self.is_whole()
        is_replaced = now != new and not keeps_edits
        if keeps_edits:
            logger.info(f"{self.path} keeps your edits.")
        if is_replaced and any(now[name] not in (old.get(name), new.get(name)) for name in now):
            self._back_up()
        self.path.mkdir(parents=True, exist_ok=True)
        notes = [file.name for file in staged.iterdir() if file.name not in FILES]
        # wav.scp goes first and comes back last, so that an interruption leaves no whole set.
        for name in (*(FILES if is_replaced else ()), *self.record().get("notes", ())):
            (self.path / name).unlink(missing_ok=True)
        write_record(self._record_file, name=self.name, files=new, notes=notes, made_from=made_from)
        for name in (*notes, *(reversed(new) if is_replaced else ())):
            shutil.move(staged / name, self.path / name)

    def _back_up(self) -> None:
        names = (DATA / f"{self.name}.edited{number}" for number in count(1))
        backup = next(path for path in names if not path.exists())
        shutil.copytree(self.path, backup, symlinks=True)
        logger.warning(
            f"Warning: {self.path} was edited, and what it is made from has changed too. "
            f"It is made anew, without the edits; the edited set is kept as {backup}."
        )


def existing_sets() -> list[str]:
    return sorted(file.parent.name for file in DATA.glob("[!.]*/wav.scp"))
