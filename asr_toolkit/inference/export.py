"""The normaliser, encoder and CTC head as ONNX, checked against torch before it is written."""

import json
import logging
import warnings
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from asr_toolkit.errors import UserError
from asr_toolkit.files import atomic_path
from asr_toolkit.models.batch import BLANK, padding_mask
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.published.loading import open_model
from asr_toolkit.storage.model_file import ModelFile

FORMAT_VERSION = 1
MAX_BYTES = 2 * 10**9  # of weights; an ONNX file holds at most 2 GiB
_OPSET = 18
_TOLERANCE = 0.01  # in log probability; rounding gives far less, and a wrong graph far more
_TRACED_LENGTHS = (64, 50)
_CHECKED_LENGTHS = ((3,), (75, 211, 130))  # other sizes, so that one fixed by tracing shows


class _CtcNetwork(nn.Module):
    def __init__(self, model: HybridModel) -> None:
        super().__init__()
        self.model = model.float()

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        assert self.model.ctc is not None
        encoded, lengths = self.model.encode(features, lengths)
        return self.model.ctc(encoded), lengths


def export(source: Path, out: Path) -> float:
    """Returns the largest difference from torch that the check found."""
    model_file = open_model(source)
    model = model_file.model
    if model.ctc is None:
        raise UserError(
            f"{source} has no CTC head, and only that head can be exported. "
            "Train with --mtlalpha above 0."
        )
    if not model.cmvn:
        raise UserError(f"{source} has a front end of its own, and only fbank can be exported.")
    size = 4 * sum(p.numel() for part in (model.encoder, model.ctc) for p in part.parameters())
    if size > MAX_BYTES:
        raise UserError(
            f"{source} has {size:,} bytes of weights to export, and an ONNX file holds at most "
            f"{MAX_BYTES:,}. Use `asrtk transcribe` for a model this large."
        )
    network = _CtcNetwork(model).eval()
    with torch.no_grad():
        graph = _trace(network)
        onnx.helper.set_model_props(graph, _metadata(model_file))
        content = graph.SerializeToString()
        difference = _largest_difference(content, network)
    if not difference <= _TOLERANCE:
        raise UserError(
            f"{out} was not written: ONNX Runtime's log probabilities differ from torch's by "
            f"{difference:.2g}. Check that the model decodes, and upgrade onnxruntime."
        )
    with atomic_path(out) as partial:
        partial.write_bytes(content)
    return difference


def _trace(network: _CtcNetwork) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it misses torchvision
    with warnings.catch_warnings():
        # About torch's own RNNs, which keep a list of their weights.
        warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights")
        program = torch.onnx.export(
            network,
            _random_batch(network.model, _TRACED_LENGTHS),
            input_names=["features", "lengths"],
            output_names=["log_probs", "output_lengths"],
            dynamic_shapes=({0: "batch", 1: "frames"}, {0: torch.export.Dim.DYNAMIC}),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    graph.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "output_frames"
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return graph


def _metadata(model_file: ModelFile) -> dict[str, str]:
    values = {
        "version": FORMAT_VERSION,
        "tokens": model_file.tokenizer.tokens,
        "unit": model_file.tokenizer.unit,
        "blank": BLANK,
        "stride": model_file.stride,
        "features": asdict(model_file.features) if model_file.features else None,
    }
    return {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()}


def _random_batch(model: HybridModel, lengths: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Features with the training set's mean and variance, also in the padding."""
    noise = np.random.default_rng(0).normal(size=(len(lengths), max(lengths), model.bins))
    features = torch.from_numpy(noise).float() * model.frontend.std + model.frontend.mean
    return features, torch.tensor(lengths, device="cpu")


def _largest_difference(content: bytes, network: _CtcNetwork) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    differences = []
    for sizes in _CHECKED_LENGTHS:
        features, lengths = _random_batch(network.model, sizes)
        found = session.run(None, {"features": features.numpy(), "lengths": lengths.numpy()})
        log_probs, lengths = network(features, lengths)
        if found[0].shape != log_probs.shape or found[1].tolist() != lengths.tolist():
            return np.inf
        padding = padding_mask(lengths, log_probs.size(1), log_probs.device)
        differences.append(np.abs(found[0] - log_probs.numpy())[~padding.numpy()].max())
    return float(np.max(differences))
