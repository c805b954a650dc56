"""Which parts make a model. With ESPnet's flags alone, the model is ESPnet's. No torch."""

from collections.abc import Collection, Iterable
from dataclasses import Field, dataclass, fields
from functools import partial
from typing import Any

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.encoders.settings import ConformerSettings
from asr_toolkit.models.frontends.settings import FbankSettings
from asr_toolkit.models.heads.settings import CellSettings, CtcSettings, TransducerSettings
from asr_toolkit.models.parts import (
    DECODERS,
    ENCODERS,
    FRONT_ENDS,
    LOSSES,
    EncoderSettings,
    PublishedSettings,
    import_own_parts,
    is_built_in,
)
from asr_toolkit.options import Parser, flag, setting, settings_from


@dataclass(frozen=True)
class PartChoices:
    """Model."""

    frontend: str = setting("fbank", "what turns the input into frames", choices=FRONT_ENDS)
    decoder: str = setting("attention", "what predicts tokens beside CTC", choices=DECODERS)
    mtlalpha: float = setting(
        0.5, "CTC's share of the loss: 1 is CTC alone, 0 the decoder alone", minimum=0, maximum=1
    )
    losses: str = setting("", "losses of your own to add, with commas", for_training=True)
    initializer: str = setting(
        "kaiming", "how weights start", choices=("kaiming", "espnet"), for_training=True
    )


def model_groups() -> list[type]:
    """Every class of a model's settings, the user's own too, in the order of the help."""
    import_own_parts()
    parts = [*ENCODERS.values(), CtcSettings, CellSettings, *DECODERS.values(), *LOSSES.values()]
    return [
        *dict.fromkeys([PartChoices, FbankSettings, *FRONT_ENDS.values(), EncoderSettings, *parts])
    ]


def _flag_groups() -> list[type]:
    return [kind for kind in model_groups() if not issubclass(kind, PublishedSettings)]


def model_fields(groups: Iterable[type] = ()) -> dict[str, Field[Any]]:
    return {each.name: each for kind in groups or model_groups() for each in fields(kind)}


def add_model_flags(parser: Parser, taken: Collection[str]) -> None:
    """A name is one flag, so parts share a setting only by inheriting it."""
    added: dict[str, Field[Any]] = {}
    for kind in _flag_groups():
        own = model_fields([kind])
        for name in own:
            if flag(name) in taken or added.get(name, own[name]).default != own[name].default:
                raise UserError(
                    f"{flag(name)} is taken. Give {kind.__name__}.{name} a name of its own."
                )
        if own.keys() - added.keys():
            parser.add_settings(kind, without=added)
        added |= own


class ModelSettings:
    """Each part's settings, from flat values under their flags' names. Other names are ignored."""

    def __init__(self, **given: Any) -> None:
        values = {name: given.get(name, each.default) for name, each in model_fields().items()}
        self.choices = choices = settings_from(PartChoices, values)
        self.frontend = settings_from(FRONT_ENDS[choices.frontend], values)
        self.encoder = settings_from(ENCODERS[values["etype"]], values)
        self.ctc = settings_from(CtcSettings, values) if choices.mtlalpha > 0 else None
        decoder = settings_from(DECODERS[choices.decoder], values)
        self.decoder = decoder if choices.mtlalpha < 1 else None
        names = choices.losses.replace(",", " ").split()
        if unknown := [name for name in names if name not in LOSSES]:
            known = some_of(list(LOSSES)) or "none"
            raise UserError(f"--losses names {unknown[0]}, and those imported are: {known}.")
        self.losses = {name: settings_from(LOSSES[name], values) for name in names}
        # What is merely imported must change neither a run's identity nor its files.
        chosen = map(type, (self.frontend, self.encoder, decoder, *self.losses.values()))
        kept = model_fields([*filter(is_built_in, _flag_groups()), *chosen])
        self.values = {name: values[name] for name in kept}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelSettings) and self.values == other.values

    def __reduce__(self) -> tuple[Any, ...]:
        """By its values, so that the user's own parts are imported before they are needed."""
        return partial(ModelSettings, **self.values), ()

    @property
    def has_transducer(self) -> bool:
        return isinstance(self.decoder, TransducerSettings)

    @property
    def has_decoder(self) -> bool:
        """One that predicts token after token."""
        return self.decoder is not None and not self.has_transducer

    @property
    def early_ctc_share(self) -> float:
        return self.ctc.interctc_weight if self.ctc and self.encoder.has_early_output else 0

    @property
    def noam_width(self) -> int:
        return self.values["eprojs" if isinstance(self.encoder, ConformerSettings) else "adim"]

    def stride(self, features: FeatureSettings) -> float:
        """Filterbank frames, in which utterances are measured and cut, to an encoder frame."""
        steps = self.frontend.stride * self.encoder.stride
        return steps / features.shift_samples if self.frontend.reads_audio else steps

    def output_lengths(self, frames: Any, features: FeatureSettings) -> Any:
        """Encoder frames, for an array of lengths in filterbank frames."""
        if self.frontend.reads_audio:
            frames = features.samples(0, frames).stop * (frames > 0)
        return self.encoder.output_lengths(self.frontend.output_lengths(frames))


@dataclass(frozen=True)
class LmSettings:
    """Language model."""

    type: str = setting("lstm", "recurrent cell", choices=("lstm", "gru"))
    layer: int = setting(2, "recurrent layers", minimum=1)
    unit: int = setting(650, "units a layer", minimum=1)
    embed_unit: int | None = setting(None, "width of the embedding, if not --unit", minimum=1)
    tie_weights: bool = setting(False, "the output layer shares the embedding's weights")
    dropout_rate: float = setting(0.5, "dropout around each layer", minimum=0, maximum=0.99)
    emb_dropout_rate: float = setting(0.0, "more on the embedding", minimum=0, maximum=0.99)

    def __post_init__(self) -> None:
        if self.tie_weights and self.embed_unit not in (None, self.unit):
            raise UserError("--tie-weights needs --embed-unit equal to --unit. Leave it out.")

    @property
    def noam_width(self) -> int:
        return self.unit
