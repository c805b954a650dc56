"""The trained models that a run starts from, and what it inherits from them. No torch."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.options import flag, setting
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.text.settings import SUBWORDS, UnitSettings

logger = logging.getLogger(__name__)

PARTS = ("enc", "dec", "att", "ctc")
# These shape no weight, so fine-tuning may change them.
_NOT_INHERITED = (
    *("dropout_rate", "dropout_rate_decoder", "lsm_type", "lsm_weight", "initializer"),
    *("initial_blank", "interctc_weight"),
)


def parts_of(option: str, text: str) -> list[str]:
    """ESPnet's configs write them as prefixes, such as `enc.` or `enc.enc.`."""
    parts = [part.strip().rstrip(".").replace("enc.enc", "enc") for part in text.split(",")]
    if unknown := set(parts) - {"", *PARTS}:
        raise UserError(f"{option} takes enc, dec, att and ctc, not {min(unknown)}.")
    return [part for part in parts if part]


@dataclass(frozen=True)
class StartSettings:
    """Fine-tuning."""

    init: Path | None = setting(None, "a model file: start with its architecture and weights")
    enc_init: Path | None = setting(None, "a model file: start with its encoder")
    enc_init_mods: str = setting("enc", "the parts that --enc-init loads, with commas")
    dec_init: Path | None = setting(None, "a model file: start with its decoder")
    dec_init_mods: str = setting("att,dec", "the parts that --dec-init loads")


@dataclass(frozen=True)
class Source:
    option: str  # the setting that names it
    model: ModelHeader
    parts: tuple[str, ...]

    @property
    def gives_features(self) -> bool:
        return "enc" in self.parts

    @property
    def gives_units(self) -> bool:
        return "dec" in self.parts or "ctc" in self.parts


def read_sources(settings: StartSettings) -> tuple[Source, ...]:
    """In the order of loading: a later one's parts replace an earlier one's."""
    named = (
        ("init", settings.init, PARTS),
        ("enc_init", settings.enc_init, parts_of("--enc-init-mods", settings.enc_init_mods)),
        ("dec_init", settings.dec_init, parts_of("--dec-init-mods", settings.dec_init_mods)),
    )
    for option in ("enc_init", "dec_init"):
        mods, usual = (getattr(one, f"{option}_mods") for one in (settings, StartSettings()))
        if mods != usual and not getattr(settings, option):
            logger.info(f"Note: {flag(option)}-mods has no effect without {flag(option)}.")
    return tuple(
        Source(option, ModelHeader.read(path), tuple(parts))
        for option, path, parts in named
        if path
    )


def choose_units(
    unit: str | None, nbpe: int | None, source: ModelHeader | None
) -> tuple[UnitSettings, ModelHeader | None]:
    """The settings, and the source if its units are to be kept. None is for what isn't asked."""
    usual, own = UnitSettings(), source.tokenizer.kind if source else None
    settings = UnitSettings(unit or own or usual.unit, nbpe or usual.nbpe)
    if not source or source.tokenizer.is_of(settings.unit, nbpe):
        return settings, source
    same = f"--unit {own}" + f" --nbpe {len(source.tokenizer.tokens) - 2}" * (own in SUBWORDS)
    logger.info(
        f"Note: {source.path} has other units than those asked for, so its outputs are learnt "
        f"anew. To keep them, pass {same}."
    )
    return settings, None


def inherit_architecture(source: ModelHeader, given: ModelSettings) -> ModelSettings:
    theirs = source.architecture
    same_heads = (theirs.has_ctc, theirs.mtlalpha < 1) == (given.has_ctc, given.mtlalpha < 1)
    own = (*_NOT_INHERITED, *["mtlalpha"] * same_heads)
    settings = replace(theirs, **{name: getattr(given, name) for name in own})
    note_inherited(source, given, settings)
    return settings


def note_inherited(source: ModelHeader, given: object, inherited: object) -> None:
    """Say which of the user's settings give way to the model's."""
    asked, taken, usual = map(asdict, (given, inherited, type(given)()))  # type: ignore[arg-type]
    lost = [name for name in asked if asked[name] not in (taken[name], usual[name])]
    if changes := [f"{flag(name)} {taken[name]} (not {asked[name]})" for name in lost]:
        logger.info(f"Note: {source.path} sets {some_of(changes)}.")
