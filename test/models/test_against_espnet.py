"""With ESPnet's flags and weights, the model and the search give ESPnet's numbers."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import torch

from asr_toolkit.models.batch import Batch
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.search.recognize import recognize
from asr_toolkit.search.settings import SearchSettings

PEER = os.environ.get("ASRTK_TEST_PEER")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PEER, reason="ASRTK_TEST_PEER names no environment with ESPnet"),
]

SIZES = {"elayers": 3, "eunits": 8, "eprojs": 9, "subsample": "1_2_2_1", "dunits": 10}
SIZES |= {"atype": "location", "adim": 7, "aconv_chans": 3, "aconv_filts": 5}
CASES = [
    *({"etype": e} for e in ("vggblstm", "vggblstmp", "blstm", "blstmp", "lstmp", "vgggru")),
    {"etype": "bgrup", "dtype": "gru", "dlayers": 2, "context_residual": True},
    {"etype": "blstmp", "dlayers": 2},
]
RENAMES = {
    r"enc\.enc\.0\.conv(\d)_(\d)": lambda m: (
        f"encoder.vgg.blocks.{int(m[1]) - 1}.{'first' if m[2] == '1' else 'second'}"
    ),
    r"enc\.enc\.\d\.nbrnn\.(\w+)_l(\d)": r"encoder.layers.\2.ahead.\1_l0",
    r"enc\.enc\.\d\.(?:bi)?rnn(\d)": r"encoder.layers.\1.ahead",
    r"ahead(.*)_reverse": r"back\1",
    r"enc\.enc\.\d\.bt(\d)": r"encoder.layers.\1.projection",
    r"enc\.enc\.\d\.l_last": "encoder.projection.0",
    "ctc.ctc_lo": "ctc.output",
    "dec.att.0.mlp_enc": "decoder.attention.key",
    "dec.att.0.mlp_dec": "decoder.attention.query",
    "dec.att.0.mlp_att": "decoder.attention.location",
    "dec.att.0.loc_conv": "decoder.attention.filters",
    "dec.att.0.gvec": "decoder.attention.energy",
    r"dec\.embed": "decoder.embedding",
    r"dec\.decoder": "decoder.cells",
    r"dec\.output": "decoder.output",
}


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    saved = tmp_path_factory.mktemp("espnet") / "references.pt"
    script = Path(__file__).with_name("espnet_reference.py")
    cases = json.dumps([SIZES | case for case in CASES])
    subprocess.run([f"{PEER}/bin/python", script, cases, saved], check=True)
    return torch.load(saved)


@pytest.mark.parametrize("number", range(len(CASES)), ids=map(str, CASES))
@torch.no_grad()
def test_same_function(references, number):
    theirs, renamed = references[number], {}
    for name, value in theirs["weights"].items():
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    model = HybridModel(13, 12, ModelSettings(**SIZES | CASES[number])).eval()
    for name, parameter in model.named_parameters():
        parameter.copy_(renamed[name].view_as(parameter))

    batch = Batch(theirs["features"], torch.tensor([57]), theirs["labels"], torch.tensor([4]))
    encoded, _ = model.encode(batch.features, batch.feature_lengths)
    torch.testing.assert_close(encoded, theirs["encoded"], rtol=0, atol=1e-4)
    figures = {name: float(total) / count for name, (total, count) in model(batch).figures.items()}
    assert figures["loss_ctc"] == pytest.approx(theirs["loss_ctc"], abs=1e-4)
    assert figures["acc"] == pytest.approx(theirs["acc"])
    # ESPnet averages over the 4 labels and the end, then multiplies by the labels alone.
    assert figures["loss_att"] * 4 / 5 == pytest.approx(theirs["loss_att"], abs=1e-4)

    settings = SearchSettings(beam_size=4, nbest=3, ctc_weight=0.3, penalty=0.1)
    (found,) = recognize(model, [theirs["features"][0].numpy()], settings)
    if theirs["found"][0][1] < -1e9:  # ESPnet adds a token that CTC has no frame left for
        assert (list(found[0].tokens), found[0].capped) == (theirs["found"][0][0][:-1], True)
        return
    expected = [(tokens, pytest.approx(score, abs=1e-3)) for tokens, score in theirs["found"]]
    assert [(list(one.tokens), one.score) for one in found] == expected
