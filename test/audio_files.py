"""Audio files as users have them, as bytes."""

import io
from functools import cache

import av
import numpy as np
import soundfile
from corpus_fixtures import EGS

RATE = 16000


@cache
def speech(number):
    """A clip of the demo corpus. Far-apart numbers have different voices."""
    path = sorted((EGS / "demo/asr1/corpus").rglob("*.opus"))[number]
    samples, rate = soundfile.read(path, dtype="float32")
    assert rate == RATE
    return np.round(samples * 16384) / 32768


def chirp(seconds, rate=RATE):
    """No part of it is like another, so a shift in time shows."""
    time = np.arange(round(seconds * rate)) / rate
    return 0.4 * np.sin(2 * np.pi * (200 + 400 * time / seconds) * time)


def sndfile(samples, form="WAV", subtype=None, rate=RATE, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=form, **options)
    return file.getvalue()


class Pipe:
    """What can't go back to complete a header."""

    def __init__(self, file):
        self.write = file.write


def ffmpeg(samples, form, codec, video=False, piped=False, tracks=1, delay=0, **options):
    file = io.BytesIO()
    with av.open(Pipe(file) if piped else file, "w", form, container_options=options) as output:
        streams = [output.add_stream(codec, RATE, layout="mono") for _ in range(tracks)]
        if video:
            picture = output.add_stream("mpeg4", 5, width=16, height=16)
            black = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            output.mux([*picture.encode(black), *picture.encode(None)])
        for stream in streams:
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
            frame.sample_rate, frame.pts = RATE, round(delay * RATE)
            output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def shorten_sphere(values, coding="pcm", kind=5):
    """int16 (samples, channels) in shorten's version 2, as first differences."""

    def rice(value, bits):
        return "0" * (value >> bits) + format(1 << bits | value % (1 << bits), "b")

    def number(value):
        return rice(value.bit_length(), 2) + rice(value, value.bit_length())

    count, channels = values.shape
    size, first_difference, quit_, new_size, energy = 256, 1, 4, 5, 9
    bits = [number(value) for value in (kind, channels, size, 0, 0, 0)]
    differences = np.diff(values.astype(int), axis=0, prepend=0)
    for start in range(0, count, size):
        if len(block := differences[start : start + size]) < size:
            bits += [rice(new_size, 2), number(len(block))]
        for channel in block.T.tolist():
            bits += [rice(first_difference, 2), rice(energy, 3)]
            bits += [rice(2 * step if step >= 0 else -2 * step - 1, energy + 1) for step in channel]
    text = "".join([*bits, rice(quit_, 2)])
    text += "0" * (-len(text) % 32)
    name = f"{coding},embedded-shorten-v2.00"
    header = (
        f"NIST_1A\n   1024\nsample_count -i {count}\nsample_rate -i {RATE}\n"
        f"channel_count -i {channels}\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        f"sample_coding -s{len(name)} {name}\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg\2" + int(text, 2).to_bytes(len(text) // 8)
