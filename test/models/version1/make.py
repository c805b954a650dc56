"""Writes the files in this folder. Run it with the Python of a checkout of commit 61ca5d2 (0.2.0).

All is made from synthetic tones by that release's own commands. results.json holds each command
that the tests repeat, with what that release gave.
"""

import json
import os
import shutil
import signal
import tempfile
import wave
from pathlib import Path

import numpy as np
import torch

from asr_toolkit import __version__
from asr_toolkit.cli import main
from asr_toolkit.training.update import Updater

HERE = Path(__file__).resolve().parent
PITCHES = {"a": 400, "b": 1100, "c": 2500, " ": 5000}
TEXTS = ["ab c", "ba", "c ab", "ca b", "bc", "a bc"]
ARPA = """\\data\\
ngram 1=6
ngram 2=3

\\1-grams:
-99 <s> -0.3
-0.7 </s>
-1.5 <unk>
-0.6 ab -0.2
-0.8 c -0.4
-0.9 ba -0.1

\\2-grams:
-0.2 <s> ab
-0.1 ab c
-0.3 c </s>

\\end\\
"""
SIZES = "--elayers=1 --eunits=4 --eprojs=6 --adim=4 --aconv-chans=2 --aconv-filts=2 --dunits=5"
TRAIN = f"train --dict=units.txt --batch-size=2 --num-save-attention=0 --lr=0.01 {SIZES}"
# With their settings unknown, no release trims the features.
ON_FEATURES = f"{TRAIN} --train-json=data.json --valid-json=data.json"
LM_TRAIN = (
    "lm-train --dict=units.txt --train-text=text.txt --valid-text=text.txt --batch-size=2 "
    "--layer=1 --unit=5 --tie-weights --dropout-rate=0 --opt=adam --lr=0.03"
)
SMOOTHING = "--lsm-type=unigram --lsm-weight=0.1"
MODELS = {
    "hybrid": f"{ON_FEATURES} --etype=vggblstmp --vgg-channels=3 {SMOOTHING}",
    "transducer": f"{ON_FEATURES} --decoder=transducer --joint-dim=5 --mtlalpha=0.3",
    "ctc": f"{TRAIN} --train-json=audio.json --valid-json=audio.json --mtlalpha=1",
    "lm": LM_TRAIN,
}
RUNS = {"run": f"{ON_FEATURES} --etype=lstm --opt=whitened", "lm-run": LM_TRAIN}
DECODES = {
    "packed": "--model=hybrid",
    "transducer": "--model=transducer --beam-size=3 --nbest=2",
    "ctc": "--model=ctc --beam-size=3 --nbest=2",
    "ctc with lm": "--model=ctc --rnnlm=lm --beam-size=3 --nbest=2",
}


def run(command, status=0):
    assert main(command.split()) == status


def write_corpus():
    Path("data").mkdir()
    rng, time = np.random.default_rng(0), np.arange(2400) / 16000
    for number, text in enumerate(TEXTS):
        tones = np.concatenate([np.sin(2 * np.pi * PITCHES[letter] * time) for letter in text])
        with wave.open(f"u{number}.wav", "wb") as clip:
            clip.setparams((1, 2, 16000, 0, "NONE", ""))
            clip.writeframes((8000 * tones + rng.normal(0, 100, len(tones))).astype("<i2"))
    Path("data/wav.scp").write_text("".join(f"u{n} u{n}.wav\n" for n in range(len(TEXTS))))
    Path("data/text").write_text("".join(f"u{n} {text}\n" for n, text in enumerate(TEXTS)))
    Path("text.txt").write_text("\n".join(TEXTS) + "\n")
    run("features data dump --n-mels=8")
    run("cmvn dump cmvn.ark")
    run("units data units.txt --unit=char")
    run("manifest data dump audio.json --dict=units.txt --cmvn=cmvn.ark")
    manifest = json.loads(Path("audio.json").read_text().replace(f"{Path.cwd()}/dump/", ""))
    manifest["asr_toolkit"]["features"] = None
    Path("data.json").write_text(json.dumps(manifest) + "\n")
    shutil.copy("dump/feats.1.ark", ".")


def write_models():
    for name, command in MODELS.items():
        run(f"{command} --outdir=exp/{name} --epochs=50")
        shutil.copy(f"exp/{name}/model.last", name)
    Path("words.arpa").write_text(ARPA)
    Path("phrases.txt").write_text("ab c\nbc\n")
    language = "--rnnlm=lm --ngram-model=words.arpa --hotwords=phrases.txt"
    run(f"pack exp/hybrid/model.last hybrid {language} --beam-size=4 --nbest=2 --ctc-weight=0.6")


def import_without_cmvn():
    torch.manual_seed(0)
    parts = {
        "enc.enc.0.nbrnn": torch.nn.LSTM(8, 3),
        "enc.enc.0.l_last": torch.nn.Linear(3, 4),
        "ctc.ctc_lo": torch.nn.Linear(4, 4),
    }
    weights = {
        f"{part}.{name}": value
        for part in parts
        for name, value in parts[part].state_dict().items()
    }
    torch.save(weights, "espnet.best")
    arguments = {"etype": "lstm", "elayers": 1, "eunits": 3, "eprojs": 4, "mtlalpha": 1}
    tokens = ["<blank>", "<unk>", "a", "<eos>"]
    Path("model.json").write_text(json.dumps([8, 4, arguments | {"char_list": tokens}]))
    run(f"import-espnet espnet.best {HERE / 'imported'} --n-mels=8")


def decode(flags):
    command = f"recog --recog-json=data.json --result-label=result.json {flags}"
    run(command)
    utterances = json.loads(Path("result.json").read_text())["utts"]
    found = {
        name: [[each["rec_text"], each["score"]] for each in entry["output"]]
        for name, entry in utterances.items()
    }
    return {"command": command, "hypotheses": found}


def stop_and_finish(name, command):
    """Keep the folder as a signal in the second epoch leaves it, and the model at the end."""
    command += f" --outdir={name} --epochs=3 --train-dtype=float64 --report-interval-iters=2"
    backward = Updater.backward

    def stopping(self, pieces, count, iteration):
        if iteration == 5:
            os.kill(os.getpid(), signal.SIGTERM)
        return backward(self, pieces, count, iteration)

    Updater.backward = stopping
    run(command, status=75)
    Updater.backward = backward
    (HERE / name).mkdir(exist_ok=True)
    for file in ("snapshot.iter.5", "model.ep.1", "training.json"):
        shutil.copy(Path(name, file), HERE / name)
    run(command)
    shutil.copy(Path(name, "model.last"), HERE / f"{name}.last")
    return {"command": command, "log": json.loads(Path(name, "log").read_text())}


if __name__ == "__main__":
    assert __version__ == "0.2.0"
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        write_corpus()
        write_models()
        import_without_cmvn()
        results = {
            "digests": {name: torch.load(name)["digest"] for name in MODELS if name != "lm"},
            "decodes": {name: decode(flags) for name, flags in DECODES.items()},
            "runs": {name: stop_and_finish(name, command) for name, command in RUNS.items()},
        }
        (HERE / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        for file in (*MODELS, "data.json", "feats.1.ark", "units.txt", "text.txt", "u0.wav"):
            shutil.copy(file, HERE)
