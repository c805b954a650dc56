"""What features are computed, and how they are stored."""

import math
from bisect import bisect_right
from dataclasses import dataclass

from asr_toolkit.errors import UserError
from asr_toolkit.options import setting


def mel(hertz: float) -> float:
    return 1127 * math.log1p(hertz / 700)


@dataclass(frozen=True)
class FeatureSettings:
    """Log mel filterbank features, as Kaldi computes them."""

    sample_rate: int = setting(
        16000,
        "audio is resampled to this rate, in Hz",
        aliases=("sample_frequency", "fs"),
        minimum=1000,
        maximum=192000,
    )
    n_mels: int = setting(80, "mel bins", aliases=("num_mel_bins",), minimum=3, maximum=1024)
    frame_length: float = setting(25.0, "window length, in ms", minimum=2, maximum=200)
    frame_shift: float = setting(10.0, "step between frames, in ms", minimum=1, maximum=200)
    low_freq: float = setting(20.0, "lower edge of the first bin, in Hz", minimum=0)
    high_freq: float = setting(
        0.0, "upper edge of the last bin, in Hz; 0 or less counts down from half the sample rate"
    )

    def __post_init__(self) -> None:
        if not self.low_freq < self.top_freq <= self.sample_rate / 2:
            raise UserError(
                f"the mel bins would run from {self.low_freq:g} to {self.top_freq:g} Hz. Set "
                f"--low-freq below --high-freq, and that to at most {self.sample_rate / 2:g}."
            )
        edges, points = self.mel_edges(), [*self.fft_mels(), math.inf]
        for left, right in zip(edges, edges[2:], strict=False):
            if points[bisect_right(points, left)] >= right:
                raise UserError(
                    f"with {self.n_mels} mel bins, some fall between the points of a "
                    f"{self.fft_size}-point FFT and would be empty. "
                    "Lower --n-mels, or raise --frame-length or --low-freq."
                )

    @property
    def window_samples(self) -> int:
        return int(self.sample_rate * 0.001 * self.frame_length)

    @property
    def shift_samples(self) -> int:
        return int(self.sample_rate * 0.001 * self.frame_shift)

    @property
    def frame_seconds(self) -> float:
        return self.shift_samples / self.sample_rate

    def frames(self, seconds: float) -> int:
        return max(1, round(seconds / self.frame_seconds))

    def samples(self, first: int, end: int) -> slice:
        """Those that these frames are made from."""
        return slice(
            first * self.shift_samples, (end - 1) * self.shift_samples + self.window_samples
        )

    @property
    def fft_size(self) -> int:
        return 1 << (self.window_samples - 1).bit_length()

    @property
    def top_freq(self) -> float:
        return self.high_freq if self.high_freq > 0 else self.sample_rate / 2 + self.high_freq

    def mel_edges(self) -> list[float]:
        """In mels: bin i rises from edge i to a peak at i + 1, and ends at i + 2."""
        low, step = (
            mel(self.low_freq),
            (mel(self.top_freq) - mel(self.low_freq)) / (self.n_mels + 1),
        )
        return [low + step * index for index in range(self.n_mels + 2)]

    def fft_mels(self) -> list[float]:
        """In mels: the FFT's points below half the sample rate."""
        spacing = self.sample_rate / self.fft_size
        return [mel(spacing * index) for index in range(self.fft_size // 2)]


@dataclass(frozen=True)
class StoreSettings:
    """Feature files."""

    filetype: str = setting(
        "mat",
        "Kaldi's ark; HDF5; or sound, which stores no features and computes them from the audio",
        choices=("mat", "hdf5", "sound"),
    )
    compress: bool = setting(False, "mat: Kaldi's lossy byte a value; hdf5: lossless gzip")
