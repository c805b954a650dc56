"""Time `asrtk lm-ngram` on random text, and measure its memory. Other flags go to that command.

Words are drawn one by one by Zipf's law, so fewer n-grams repeat than in a language.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

VOCABULARY, SENTENCE, LINES_AT_ONCE = 1_000_000, 20, 5000


def write_text(path: Path, words: int) -> None:
    rng, names = np.random.default_rng(0), np.array([f"w{n:x}" for n in range(VOCABULARY)], object)
    with path.open("w") as file:
        for _ in range(words // (SENTENCE * LINES_AT_ONCE)):
            ranks = (VOCABULARY ** rng.random((LINES_AT_ONCE, SENTENCE))).astype(int)
            file.writelines(" ".join(row) + "\n" for row in names[ranks].tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=100_000_000)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        text, out = Path(folder, "text.txt"), Path(folder, "words.arpa")
        write_text(text, arguments.words)
        command = [sys.executable, "-m", "asr_toolkit", "lm-ngram", text, out, *flags]
        with subprocess.Popen(command) as process:
            _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit(1)
        print(f"{used.ru_utime + used.ru_stime:.0f} s of CPU")
        print(f"{used.ru_maxrss * 1024e-9:.2f} GB of memory")
        print(f"{out.stat().st_size / 1e9:.2f} GB written")


if __name__ == "__main__":
    main()
