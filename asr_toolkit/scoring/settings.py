"""How `asrtk score` reads its files."""

from dataclasses import dataclass

from asr_toolkit.options import setting


@dataclass(frozen=True)
class ScoreSettings:
    """Reading the files."""

    ids: bool | None = setting(
        None, "whether the lines of a plain text file start with ids (default: by their look)"
    )
    markup: str = setting(
        "auto",
        "sclite's markup: all is { a / b }, @ and (optional) words; auto reads it in sclite's "
        "formats, and wherever references have { a / b }",
        choices=("auto", "all", "alternatives", "none"),
    )
