"""Run by ESPnet's own Python: saves what its models compute, for `test_against_espnet.py`."""

import argparse
import json
import sys

import torch
from espnet.bin.asr_recog import get_parser as recog_parser
from espnet.bin.asr_train import get_parser as train_parser
from espnet.nets.pytorch_backend.e2e_asr import E2E

BINS, OUTPUTS = 13, 12


def without_ends(tokens):
    """At the length limit, ESPnet appends an end even to a hypothesis that has one."""
    return [token for token in tokens if token != OUTPUTS - 1]


def run(settings):
    parser = train_parser(argparse.ArgumentParser(), required=False)
    E2E.add_arguments(parser)
    arguments = parser.parse_args(["--outdir=.", "--dict=."])
    vars(arguments).update(settings, char_list=[str(number) for number in range(OUTPUTS)])
    torch.manual_seed(0)
    model = E2E(BINS, OUTPUTS, arguments).eval()
    for parameter in model.parameters():
        parameter.add_(0.03 * torch.randn_like(parameter))
    # As in a trained model, the decoder has opinions and never proposes a blank.
    model.dec.output.weight.mul_(4)
    model.dec.output.bias[0] = -30
    model.ctc.ctc_lo.bias[0] = 3
    features, labels = torch.randn(1, 57, BINS), torch.tensor([[3, 5, 5, 1]])
    lengths = torch.tensor([57])
    model(features, lengths, labels)
    search = recog_parser().parse_args(["--model=.", "--result-label=."])
    vars(search).update(beam_size=4, nbest=3, ctc_weight=0.3, penalty=0.1)
    found = model.recognize(features[0].numpy(), search, arguments.char_list)
    return {
        "weights": model.state_dict(),
        "features": features,
        "labels": labels,
        "encoded": model.enc(features, lengths)[0],
        "loss_ctc": float(model.loss_ctc),
        "loss_att": float(model.loss_att),
        "acc": float(model.acc),
        "found": [(without_ends(one["yseq"]), float(one["score"])) for one in found],
    }


with torch.no_grad():
    torch.save([run(settings) for settings in json.loads(sys.argv[1])], sys.argv[2])
