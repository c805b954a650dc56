"""A published model's files, on the Hugging Face Hub or in a folder. No torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json
from asr_toolkit.models.transformers_modules import from_extra

_SCHEME = "hf:/"  # what a Path makes of hf://
_PATIENCE = 30  # seconds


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
    """Files are fetched as they are asked for, all of one commit, into huggingface_hub's cache.

    What is there is used without asking, so a name stays the model that it was, also offline.
    """

    def __init__(self, path: Path) -> None:
        self._name, _, revision = str(path).removeprefix(_SCHEME).partition("@")
        self._hub, self._revision = from_extra("huggingface_hub"), revision or "main"
        with self._explained("config.json"):
            from_extra("huggingface_hub.utils").validate_repo_id(self._name)
        cached = self._hub.try_to_load_from_cache(self._name, "config.json", None, self._revision)
        config = Path(cached) if isinstance(cached, str) else self._fetch("config.json")
        self._path, self._revision = config.parent, config.parent.name
        self.origin = {"name": f"hf://{self._name}", "revision": self._revision}

    def file(self, *names: str) -> Path:
        is_cached = any((self._path / name).is_file() for name in names)
        return super().file(*names) if is_cached else self._fetch(*names)

    def _fetch(self, *names: str) -> Path:
        with self._explained(wanted := " or ".join(names)):
            # Unlike a download, this fails at once without a network.
            info = self._hub.model_info(self._name, revision=self._revision, timeout=_PATIENCE)
            listed = {each.rfilename for each in info.siblings}
            for name in filter(listed.__contains__, names):
                return Path(self._hub.hf_hub_download(self._name, name, revision=self._revision))
        raise UserError(f"it has no {wanted}, so it isn't a recognizer in transformers' layout.")

    @contextmanager
    def _explained(self, wanted: str) -> Iterator[None]:
        errors = from_extra("huggingface_hub.errors")
        try:
            yield
        except errors.RevisionNotFoundError:
            raise UserError(f"it has no revision {self._revision}.") from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            raise UserError(
                "the Hugging Face Hub has no such model. Write hf://OWNER/NAME, and for a private "
                "or gated one, run `hf auth login`."
            ) from None
        # An overflow is of too long a timeout, in one of the HF_HUB_* variables.
        except (
            errors.HTTPError,
            errors.EntryNotFoundError,
            ConnectionError,
            OverflowError,
        ) as error:
            cause = " ".join(str(error).split())
            raise UserError(
                f"{wanted} isn't in the cache, and the Hugging Face Hub didn't give it "
                f"({cause:.120}). Check the name and the network, or give a folder."
            ) from None


def repository(path: Path) -> Folder:
    return Hub(path) if str(path).startswith(_SCHEME) else Folder(path)
