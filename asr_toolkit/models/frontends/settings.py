"""Each front end's settings. No torch."""

from typing import Any

from asr_toolkit.models.parts import FrontEndSettings, PublishedSettings, WhisperSettings, register
from asr_toolkit.options import setting


@register("fbank")
class FbankSettings(FrontEndSettings):
    """The filterbank front end."""

    feature_norm: str = setting(
        "global",
        "global: the training set's mean and variance; utterance: each utterance's own mean",
        choices=("global", "utterance"),
    )

    def build(self, inputs: int) -> Any:
        from asr_toolkit.models.frontends.fbank import Fbank

        return Fbank(inputs, self)


@register("log_mel")
class LogMelSettings(WhisperSettings, FrontEndSettings):
    reads_audio = True
    stride = 160

    def build(self, inputs: int) -> Any:
        from asr_toolkit.models.frontends.log_mel import LogMel

        return LogMel(self)


@register("waveform")
class WaveformSettings(PublishedSettings, FrontEndSettings):
    reads_audio = True

    def build(self, inputs: int) -> Any:
        from asr_toolkit.models.frontends.waveform import Waveform

        return Waveform(self.config["do_normalize"])
