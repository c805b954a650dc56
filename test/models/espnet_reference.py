"""Run by ESPnet's own Python, for `test_against_espnet.py`: once, since it starts slowly.

Its argument is a folder with `work.json`. Each model's folder gets ESPnet's files, and in
`computed.pt` what ESPnet computes with it.
"""

import argparse
import json
import os
import sys
from importlib import import_module
from pathlib import Path

import torch
from espnet.asr.asr_utils import torch_save
from espnet.asr.pytorch_backend.asr_init import load_trained_model
from espnet.bin.asr_recog import get_parser as recog_parser
from espnet.bin.asr_train import get_parser as train_parser
from espnet.nets.lm_interface import dynamic_import_lm
from espnet.nets.pytorch_backend.e2e_asr import E2E

BINS = 13
TOKENS = ["<blank>", *"abcdefghij", "<eos>"]


def save(folder, model, config, computed):
    folder.mkdir()
    torch_save(folder / "model.best", model)
    (folder / "model.json").write_text(json.dumps(config))
    torch.save(computed, folder / "computed.pt")


def forward(model, bins):
    """What a recognizer computes for one random utterance."""
    features, labels = torch.randn(1, 57, bins), torch.tensor([[3, 5, 5, 1]])
    lengths, logits = torch.tensor([57]), []
    with model.dec.output.register_forward_hook(lambda _, __, output: logits.append(output)):
        model(features, lengths, labels)
    return {
        "features": features,
        "labels": labels,
        "encoded": model.enc(features, lengths)[0],
        "logits": logits[0] if logits else None,
        **{name: getattr(model, name) for name in ("loss_ctc", "loss_att", "acc")},
    }


@torch.no_grad()
def random_recognizer(folder, settings):
    parser = train_parser(argparse.ArgumentParser(), required=False)
    E2E.add_arguments(parser)
    arguments = parser.parse_args(["--outdir=.", "--dict=.", "--backend=pytorch"])
    vars(arguments).update(settings, char_list=TOKENS)
    torch.manual_seed(0)
    model = E2E(BINS, len(TOKENS), arguments).eval()
    for name, parameter in model.named_parameters():
        # Attention gets the most, or it would be nearly even, whatever its type.
        parameter.add_((0.5 if name.startswith("att") else 0.03) * torch.randn_like(parameter))
    # As in a trained model, the decoder has opinions and never proposes a blank.
    model.dec.output.weight.mul_(4)
    model.dec.output.bias[0] = -30
    model.ctc.ctc_lo.bias[0] = 3
    computed = forward(model, BINS)
    search = recog_parser().parse_args(["--model=.", "--result-label=."])
    vars(search).update(beam_size=4, nbest=3, ctc_weight=0.3 if model.mtlalpha else 0, penalty=0.1)
    found = model.recognize(computed["features"][0].numpy(), search, TOKENS)
    computed["found"] = [(one["yseq"], float(one["score"])) for one in found]
    save(folder, model, [BINS, len(TOKENS), vars(arguments)], computed)


@torch.no_grad()
def random_lm(folder, module, *flags):
    kind, parser = dynamic_import_lm(module, "pytorch"), argparse.ArgumentParser()
    kind.add_arguments(parser)
    arguments = parser.parse_args(flags)
    torch.manual_seed(0)
    model = kind(len(TOKENS), arguments).eval()
    for parameter in model.parameters():
        parameter.normal_(0, 0.5)
    tokens = torch.tensor([11, 3, 5, 5, 1])
    state, steps = model.init_state(None), []
    for end in range(1, len(tokens) + 1):
        scores, state = model.score(tokens[:end], state, None)
        steps.append(scores)
    ids = {token: number for number, token in enumerate(TOKENS)}
    config = vars(arguments) | {"model_module": module, "char_list_dict": ids}
    save(folder, model, config, {"tokens": tokens, "log_probs": torch.stack(steps)})


os.chdir(sys.argv[1])
work = json.loads(Path("work.json").read_text())
for name, settings in work["recognizers"].items():
    random_recognizer(Path(name), settings)
for name, flags in work["lms"].items():
    random_lm(Path(name), *flags)
for command, *flags in work["commands"]:
    import_module(f"espnet.bin.{command}").main(flags)
for checkpoint in work["trained"]:
    trained, _ = load_trained_model(checkpoint)
    with torch.no_grad():
        bins = json.loads(Path(checkpoint).with_name("model.json").read_text())[0]
        torch.save(forward(trained.eval(), bins), f"{checkpoint}.computed.pt")
