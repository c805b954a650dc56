"""Training gives the curves that release 0.3.0 gave, so a reshaping can't change what is learnt.

After a change that is meant to alter them, run this file with Python to store them again.
"""

import json
import tempfile
from pathlib import Path

import pytest
from training_runs import AUGMENT, EXACT, Dump, TextDump, log_of

STORED = Path(__file__).with_name("loss_curves.json")
SPEECH = [*AUGMENT, "--dropout-rate=0.1", "--dropout-rate-decoder=0.1", "--num-save-attention=0"]
RUNS = {
    "hybrid": "--etype=vggblstm --layer-norm --residual --interctc-weight=0.3 --initial-blank=0.8 "
    "--lsm-weight=0.1 --lsm-type=unigram --opt=whitened --dlayers=2",
    "ESPnet's": "--etype=bgrup --subsample=1_2_2 --initializer=espnet --dtype=gru "
    "--context-residual --atype=multi_head_loc --aheads=2",
    "conformer": "--etype=conformer --ewindow=3 --atype=dot --feature-norm=utterance",
    "transducer": "--etype=deepspeech2 --decoder=transducer --dlayers=2",
    "LM": "--dropout-rate=0.2 --tie-weights",
}


def curve(name, folder):
    dump = (TextDump if name == "LM" else Dump).make(folder / "dump")
    flags = [*SPEECH * (name != "LM"), *RUNS[name].split(), *EXACT, "--lr=0.01", "--epochs=3"]
    assert dump.train_here(folder / "out", *flags, "--report-interval-iters=1") == 0
    return [entry["main/loss"] for entry in log_of(folder / "out")]


@pytest.mark.parametrize("name", RUNS)
def test_the_curve_is_the_stored_one(name, tmp_path):
    # Weights start in float32, whose random numbers differ in the last bit between processors.
    assert curve(name, tmp_path) == pytest.approx(json.loads(STORED.read_text())[name], rel=1e-5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        curves = {name: curve(name, Path(scratch, name)) for name in RUNS}
    STORED.write_text(json.dumps(curves, indent=1) + "\n")
