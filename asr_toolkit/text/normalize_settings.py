"""What is done to transcripts before they are used for training and for scoring."""

from dataclasses import dataclass

from asr_toolkit.options import setting


@dataclass(frozen=True)
class NormalizeSettings:
    """Text normalisation."""

    case: str = setting(
        "keep",
        "letter case; lower-turkic lowers I to ı, as in Turkish and Azerbaijani",
        choices=("keep", "lower", "upper", "lower-turkic"),
    )
    punctuation: str = setting(
        "keep",
        "remove spares <tags>, [tags], marks that belong to words or numbers, and % & # @",
        choices=("keep", "remove"),
    )
    unicode_form: str = setting(
        "NFC", "NFKC also folds full-width letters and ligatures", choices=("NFC", "NFKC")
    )
