"""Each front end's settings. No torch."""

from typing import Any

from asr_toolkit.models.parts import FrontEndSettings, register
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
