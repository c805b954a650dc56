"""How hypotheses are searched for and scored."""

from dataclasses import dataclass, replace

from asr_toolkit.errors import UserError
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.options import setting


@dataclass(frozen=True)
class SearchSettings:
    """Search."""

    search: str = setting(
        "beam",
        "beam: with every head; greedy: the best path alone; rescore: a CTC beam, then attention",
        choices=("beam", "greedy", "rescore"),
    )
    beam_size: int = setting(10, "hypotheses kept at each step", minimum=1, maximum=1000)
    nbest: int = setting(1, "hypotheses to write for each utterance", minimum=1, maximum=1000)
    ctc_weight: float = setting(
        0.3, "CTC's share of the score, for a model that has both heads", minimum=0, maximum=1
    )
    lm_weight: float = setting(0.3, "weight of the recurrent language model", minimum=0)
    ngram_weight: float = setting(0.3, "weight of the n-gram model", minimum=0)
    hotword_weight: float = setting(2.0, "added for each word of a listed phrase", minimum=0)
    penalty: float = setting(0.0, "added to the score for each token")
    maxlenratio: float = setting(
        0.0, "most tokens an encoder frame; 0 allows 1 and detects the end", minimum=0, maximum=10
    )
    minlenratio: float = setting(0.0, "fewest tokens an encoder frame", minimum=0, maximum=1)
    language: str | None = setting(
        None, "for Whisper: a code such as en, or auto to detect it; by default the model's own"
    )

    def __post_init__(self) -> None:
        if 0 < self.maxlenratio < self.minlenratio:
            raise UserError(
                "--minlenratio is above --maxlenratio. Lower the one or raise the other."
            )


def fit_to_model(settings: SearchSettings, model: ModelSettings) -> SearchSettings:
    """The search that this model's heads allow."""
    if model.has_transducer:
        if settings.search == "rescore":
            raise UserError(
                "--search rescore needs an attention decoder, and this model is a transducer. "
                "Pass --search beam or --search greedy."
            )
        return settings if model.ctc else replace(settings, ctc_weight=0.0)
    if not model.ctc and settings.search == "rescore":
        raise UserError("--search rescore needs a CTC head. Pass --search beam.")
    if not model.ctc:
        return replace(settings, ctc_weight=0.0)
    return settings if model.has_decoder else replace(settings, ctc_weight=1.0)
