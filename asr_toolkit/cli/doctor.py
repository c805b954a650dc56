"""`asrtk doctor`"""

import platform
import shutil
from collections.abc import Sequence
from importlib import import_module

from asr_toolkit import __version__
from asr_toolkit.options import Number, Parser

_LIBRARIES = ("av", "soxr", "kaldiio", "h5py", "sentencepiece", "pytorch_pfn_extras")


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk doctor", "Check that this machine can train, by running the kernels.")
    parser.add_argument(
        "--ngpu", type=Number(int, 0), default=0, help="fail with fewer GPUs than this"
    )
    parser.add_argument("--device", choices=("auto", "cpu"), default="auto", help="cpu skips GPUs")
    parser.add_argument("--quick", action="store_true", help="only the kernels, in float32")
    arguments = parser.parse(argv)

    import torch

    from asr_toolkit.models.runtime import require_gpus
    from asr_toolkit.training.doctor import KERNELS, check_device, installation_advice
    from asr_toolkit.training.workers import CPU_REMEDY

    use_gpus = arguments.device != "cpu"
    if use_gpus:
        require_gpus(arguments.ngpu, CPU_REMEDY)
    gpus = [torch.device("cuda", number) for number in range(torch.cuda.device_count() * use_gpus)]
    if arguments.quick:
        for device in gpus[: arguments.ngpu] or [torch.device("cpu")]:
            check_device(device)
        return

    print(
        f"asr_toolkit {__version__}, Python {platform.python_version()}, torch {torch.__version__}"
    )
    for name in _LIBRARIES:
        import_module(name)
    print(f"ok  libraries: {', '.join(_LIBRARIES)}")
    check_device(torch.device("cpu"))
    print(f"ok  cpu: {', '.join(KERNELS)}, forward and backward")
    for gpu in gpus:
        dtypes = ["float32", "float16", *["bfloat16"] * torch.cuda.is_bf16_supported()]
        for dtype in dtypes:
            check_device(gpu, dtype)
        print(f"ok  {gpu}, {torch.cuda.get_device_name(gpu)}: the same, in {', '.join(dtypes)}")
    if gpus:
        print(f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}")
    elif use_gpus:
        print("Torch sees no GPU, so training runs on the CPU.")
        if shutil.which("nvidia-smi"):
            print("An NVIDIA driver is installed.", installation_advice(torch.device("cuda")))
