"""Whether torch really works on a device: each kind of kernel is run, forward and backward."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.errors import UserError
from asr_toolkit.kernels.accelerating import accelerate
from asr_toolkit.models.batch import log_softmax
from asr_toolkit.models.heads.ctc import ctc_losses
from asr_toolkit.models.heads.settings import TransducerSettings
from asr_toolkit.models.heads.transducer import Transducer
from asr_toolkit.models.runtime import mixed_precision


def _convolution(values: Tensor) -> Tensor:
    return nn.Conv2d(1, 4, 3, device=values.device)(values[:, None])


def _lstm(values: Tensor) -> Tensor:
    return nn.LSTM(8, 8, device=values.device)(values)[0]


def _targets(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    lengths, label_lengths = torch.tensor([[8, 6], [2, 2]], device="cpu")
    return lengths, torch.tensor([[1, 2], [3, 3]], device=device), label_lengths


def _ctc_loss(values: Tensor) -> Tensor:
    return ctc_losses(log_softmax(values), *_targets(values.device))


def _transducer_loss(values: Tensor) -> Tensor:
    with values.device:
        head = accelerate(Transducer(8, 8, TransducerSettings(dunits=8, joint_dim=8)))
    return head(values, *_targets(values.device))


def _attention_loss(values: Tensor) -> Tensor:
    targets = torch.ones(2, 8, dtype=torch.long, device=values.device)
    return F.nll_loss(log_softmax(values @ values).transpose(1, 2), targets)


KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    "convolution": _convolution,
    "LSTM": _lstm,
    "CTC loss": _ctc_loss,
    "attention loss": _attention_loss,
    "transducer loss": _transducer_loss,
}


def check_device(device: torch.device, dtype: str = "float32") -> None:
    for name, kernel in KERNELS.items():
        with diagnosing(f"the {name}", device, dtype):
            values = torch.linspace(-1, 1, 128, device=device).view(2, 8, 8).requires_grad_()
            with mixed_precision(device, dtype):
                result = kernel(values)
            (gradient,) = torch.autograd.grad(result.float().sum(), values)
            if not (gradient.isfinite().all() and gradient.any()):
                raise RuntimeError("its gradient is zero or not finite")


@contextmanager
def diagnosing(work: str, device: torch.device, dtype: str = "float32") -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        remedy = installation_advice(device)
        if dtype.endswith("16"):
            remedy = f"If this device lacks {dtype}, pass --train-dtype float32. Else: {remedy}"
        raise UserError(f"{work} fails on {device}: {cause}. {remedy}") from None


def installation_advice(device: torch.device) -> str:
    again = f"`pip install --force-reinstall torch=={torch.__version__.partition('+')[0]}`"
    if device.type == "cpu":
        return f"Install torch again: {again}."
    if not torch.version.cuda:
        return f"This torch, {torch.__version__}, has no CUDA. PyPI's for Linux has: {again}."
    cards = ", ".join(torch.cuda.get_arch_list())
    return (
        f"This is torch {torch.__version__}, built for CUDA {torch.version.cuda}"
        f"{f' and for {cards}' * bool(cards)}. It needs a driver for which `nvidia-smi` shows CUDA "
        f"{torch.version.cuda.partition('.')[0]} or later, and no other copy of CUDA or cuDNN in "
        "LD_LIBRARY_PATH. If the driver or the card is too old for it, torch 2.14 is the last with "
        "a build for CUDA 12: `pip install uv && uv pip install --reinstall-package torch "
        "--torch-backend cu126 'torch==2.14.*'`."
    )
