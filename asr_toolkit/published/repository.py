"""A published model's files, on the Hugging Face Hub or in a folder. No torch."""

from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json
from asr_toolkit.models.transformers_modules import from_extra

_SCHEME = "hf:/"  # what a Path makes of hf://


def is_published(path: Path) -> bool:
    return str(path).startswith(_SCHEME) or path.is_dir()


def name_of(path: Path) -> str:
    """As the user wrote it."""
    return f"hf://{str(path).removeprefix(_SCHEME)}" if str(path).startswith(_SCHEME) else str(path)


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.origin: dict[str, str | None] = {"name": path.resolve().name, "revision": None}

    def file(self, *names: str) -> Path:
        """The first of these that it has."""
        for name in names:
            if (self._path / name).is_file():
                return self._path / name
        raise UserError(
            f"this folder has no {' or '.join(names)}. Give a model file, hf://NAME, or a folder "
            "in Hugging Face's layout."
        )

    def json(self, *names: str) -> dict[str, Any]:
        return read_json(self.file(*names))


class Hub(Folder):
    """Files are fetched as they are asked for, all of one commit, into huggingface_hub's cache."""

    def __init__(self, path: Path) -> None:
        self._name, _, revision = str(path).removeprefix(_SCHEME).partition("@")
        self._hub, self._errors = map(from_extra, ("huggingface_hub", "huggingface_hub.errors"))
        self._revision = revision or None
        # Without a network, this gives the commit that the cache has.
        self._path = self._fetch("config.json").parent
        self._revision = self._path.name
        self.origin = {"name": f"hf://{self._name}", "revision": self._revision}

    def file(self, *names: str) -> Path:
        is_cached = any((self._path / name).is_file() for name in names)
        return super().file(*names) if is_cached else self._fetch(*names)

    def _fetch(self, *names: str) -> Path:
        errors, wanted = self._errors, " or ".join(names)
        problem = f"it has no {wanted}, so it isn't a recognizer in transformers' layout."
        for name in names:
            try:
                return Path(self._hub.hf_hub_download(self._name, name, revision=self._revision))
            except errors.RemoteEntryNotFoundError:
                continue
            except errors.RevisionNotFoundError:
                raise UserError(f"it has no revision {self._revision}.") from None
            except (errors.RepositoryNotFoundError, errors.HFValidationError):
                raise UserError(
                    "the Hugging Face Hub has no such model. Write hf://OWNER/NAME, and for a "
                    "private or gated one, run `hf auth login`."
                ) from None
            except (errors.LocalEntryNotFoundError, errors.HTTPError) as error:
                cause = " ".join(str(error.__cause__ or error).split())
                problem = (
                    f"{wanted} isn't in the cache, and the Hugging Face Hub didn't give it "
                    f"({cause:.120}). Check the name and the network, or give a folder."
                )
        raise UserError(problem)


def repository(path: Path) -> Folder:
    return Hub(path) if str(path).startswith(_SCHEME) else Folder(path)
