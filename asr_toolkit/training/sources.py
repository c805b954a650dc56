"""The trained models that a run starts from, and what it inherits from them. No torch."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.models.parts import PublishedSettings
from asr_toolkit.models.settings import ModelSettings, model_fields
from asr_toolkit.options import flag, setting, values_of
from asr_toolkit.published.repository import is_published, name_of
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.text.settings import SUBWORDS, UnitSettings

logger = logging.getLogger(__name__)

PARTS = ("enc", "dec", "att", "ctc")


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


def read_start(path: Path) -> ModelHeader:
    """A model that training may start from."""
    header = None if is_published(path) else ModelHeader.read(path)
    if not header or isinstance(header.architecture.encoder, PublishedSettings):
        raise UserError(
            f"training can't start from {name_of(path)}: it takes a model file that `asrtk train` "
            "or `asrtk import-espnet` made, and neither a folder nor a published model."
        )
    return header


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
        Source(option, read_start(path), tuple(parts)) for option, path, parts in named if path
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
    own = [name for name, field in model_fields().items() if field.metadata["for_training"]]
    if (bool(theirs.ctc), bool(theirs.decoder)) == (bool(given.ctc), bool(given.decoder)):
        own.append("mtlalpha")
    inherited = {name: value for name, value in theirs.values.items() if name not in own}
    settings = ModelSettings(**given.values | inherited)
    note_inherited(source, given, settings)
    return settings


def note_inherited(source: ModelHeader, given: object, inherited: object) -> None:
    """Say which of the user's settings give way to the model's."""
    asked, taken, usual = map(values_of, (given, inherited, type(given)()))
    lost = [name for name in taken if asked.get(name) not in (None, taken[name], usual.get(name))]
    if changes := [f"{flag(name)} {taken[name]} (not {asked[name]})" for name in lost]:
        logger.info(f"Note: {source.path} sets {some_of(changes)}.")
