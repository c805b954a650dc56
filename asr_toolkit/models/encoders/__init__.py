"""Encoders: from padded features to padded, usually shorter, sequences. No torch in this file.

An encoder is a module made from `(bins, settings)`. It maps (batch, frames, bins), zero past each
length, and those lengths to (batch, encoder frames, eprojs) and the new lengths. Given a list as
well, it adds its first layer's output to it in the same form, for `--interctc-weight`.
"""

from typing import NamedTuple


class EncoderKind(NamedTuple):
    module: str  # in this package
    name: str  # of the class
    stride: int  # feature frames to an encoder frame, before any --subsample; lengths round up


VGG_STRIDE = 4
RECURRENT_ENCODERS = {
    front + direction + cell + projection: EncoderKind("recurrent", "RecurrentEncoder", stride)
    for front, stride in (("", 1), ("vgg", VGG_STRIDE))
    for direction in ("b", "")
    for cell in ("lstm", "gru")
    for projection in ("", "p")
}
ENCODERS = RECURRENT_ENCODERS | {
    "conformer": EncoderKind("conformer", "Conformer", 4),
    "deepspeech2": EncoderKind("deepspeech2", "DeepSpeech2", 4),
}
