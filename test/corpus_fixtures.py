"""Small corpora for tests."""

from pathlib import Path

import numpy as np
import soundfile

from asr_toolkit.cli import main

EGS = Path(__file__).parents[1] / "egs"


def tone(seconds=0.5, rate=16000, hertz=440.0):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def write_tone(path, seconds=0.1, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, tone(seconds, rate), rate, **options)
    return path


def write_files(folder, files):
    """Write each text exactly as given, with no change of line ends."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def asrtk_data(*arguments):
    return main(["data", *map(str, arguments)])


def script_of(recipe):
    return EGS / recipe / "asr1/local/corpus.py"
