"""Time the start of training on a manifest of N utterances: time_large_manifest.py N FOLDER.

Each utterance has 500 to 1,500 frames and 40 tokens. They share a few arrays of features.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import kaldiio
import numpy as np

MODEL = "--etype blstmp --elayers 1 --eunits 8 --eprojs 8 --adim 8 --dunits 8 --subsample 1_4"


def write_manifest(path: Path, count: int) -> None:
    rng, ark, places = np.random.default_rng(0), path.with_suffix(".ark").resolve(), {}
    with ark.open("wb") as file:
        for frames in range(500, 1501, 100):
            places[frames] = f"{ark}:{file.tell()}"
            kaldiio.save_mat(file, rng.normal(size=(frames, 80)).astype(np.float32))
    with path.open("w") as file:
        for number, frames in enumerate(rng.choice(list(places), count).tolist()):
            ids = " ".join(map(str, rng.integers(1, 499, 40).tolist()))
            source = {"name": "input1", "feat": places[frames], "shape": [frames, 80]}
            target = {"shape": [40, 500], "text": ids, "token": ids, "tokenid": ids}
            entry = json.dumps({"input": [source], "output": [target], "utt2spk": "s"})
            file.write((",\n" if number else '{"utts": {') + f'"utterance-{number:07}": {entry}')
        file.write("}}")


def first_update(folder: Path, manifest: str, name: str) -> str:
    inputs = f"--train-json {manifest} --valid-json valid.json --dict units.txt --outdir {name}"
    command = f"-m asr_toolkit train {inputs} {MODEL} --report-interval-iters 1".split()
    start = time.perf_counter()
    trainer = subprocess.Popen([sys.executable, *command], cwd=folder, stdout=subprocess.PIPE)
    assert trainer.stdout and any(b"main/loss" in line for line in trainer.stdout)
    seconds = time.perf_counter() - start
    trainer.kill()
    return f"{seconds:.1f} s, {os.wait4(trainer.pid, 0)[2].ru_maxrss / 1024:.0f} MB"


def main(count: int, folder: Path) -> None:
    folder.mkdir()
    (folder / "units.txt").write_text("".join(f"t{n} {n}\n" for n in range(1, 499)))
    write_manifest(folder / "train.json", count)
    write_manifest(folder / "valid.json", 16)
    print("to the first update, indexing:", first_update(folder, "train.json", "first"))
    print("once indexed:", first_update(folder, "train.json", "second"))
    print("with 16 utterances:", first_update(folder, "valid.json", "small"))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
