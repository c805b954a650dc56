"""Small random models and batches."""

import numpy as np
import torch

from asr_toolkit import accelerate
from asr_toolkit.batching.examples import Example, collate
from asr_toolkit.models.heads.settings import ATTENTION_TYPES
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.search.encoding import encode
from asr_toolkit.search.fusion import NO_FUSION
from asr_toolkit.search.recognize import search_encoded

BINS, OUTPUTS = 10, 7
SIZES = {
    "etype": "vggblstmp",
    "vgg_channels": 3,
    "elayers": 2,
    "eunits": 6,
    "eprojs": 12,
    "adim": 5,
    "aconv_chans": 2,
    "aconv_filts": 3,
    "dunits": 8,
    "conv_channels": 2,
    "eheads": 2,
    "cnn_module_kernel": 5,
    "joint_dim": 9,
}
WIDE = {"vgg_channels": 16, "eunits": 16, "adim": 16, "aheads": 2}  # enough for compiled code


def tiny_model(seed=0, sharpness=1.0, outputs=OUTPUTS, plain=False, **settings):
    """In float64. `sharpness` scales the weights, so that an untrained model has opinions.

    Unless `plain`, it is accelerated, as the commands run it.
    """
    torch.manual_seed(seed)
    model = HybridModel(BINS, outputs, ModelSettings(**SIZES | settings)).double().eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter)).mul_(sharpness)
    return model if plain else accelerate(model)


def random_features(*lengths, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(length, BINS)).astype(np.float32) for length in lengths]


def random_examples(*sizes, seed=0):
    """One for each (frames, tokens)."""
    rng = np.random.default_rng(seed)
    features = random_features(*(frames for frames, _ in sizes), seed=seed)
    return [
        Example(f"u{number}", features[number], rng.integers(1, OUTPUTS - 1, tokens))
        for number, (_, tokens) in enumerate(sizes)
    ]


def batch_of(examples):
    return collate(examples, torch.device("cpu"))


def recognize(model, features, settings, fusion=NO_FUSION):
    """The n best for each (frames, bins) array, as the commands find them for a batch."""
    encoded = encode(model, features, max(map(len, features)))
    return search_encoded(model, *encoded, settings, fusion)


def every_kind():
    """Settings by name, which between them use every kind of layer and head."""
    ours = {"layer_norm": True, "residual": True, "feature_norm": "utterance", "lsm_weight": 0.1}
    return {
        "vggblstm": {"etype": "vggblstm", "interctc_weight": 0.3, **ours},
        "blstmp": {"etype": "blstmp", "subsample": "1_2_2"},
        "lstm": {"etype": "lstm"},
        "bgrup": {"etype": "bgrup", "subsample": "1_2_2"},
        "conformer": {"etype": "conformer"},
        "windowed conformer": {"etype": "conformer", "ewindow": 2, "input_layer": "vgg"},
        "deepspeech2": {"etype": "deepspeech2", "mtlalpha": 1.0},
        "attention alone": {
            "mtlalpha": 0.0,
            "dtype": "gru",
            "dlayers": 2,
            "context_residual": True,
        },
        "transducer": {"decoder": "transducer", "mtlalpha": 0.0},
        "transducer and CTC": {"decoder": "transducer", "dtype": "gru", "dlayers": 2},
        **{f"{name} attention": {"atype": name, "aheads": 2} for name in ATTENTION_TYPES},
    }
