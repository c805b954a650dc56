"""Write a model's normaliser, encoder and CTC head as one ONNX file, for input of any length."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk export", __doc__)
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model file")
    parser.add_argument("out", type=Path, metavar="OUT.onnx", help="the file to write")
    arguments = parser.parse(argv)
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise UserError(
            f"exporting needs {' and '.join(missing)}, from the toolkit's `onnx` extra. "
            "Run: pip install onnx onnxscript onnxruntime"
        )
    if arguments.out.is_dir() or (
        arguments.out.exists() and arguments.out.samefile(arguments.model)
    ):
        raise UserError(f"{arguments.out} is a folder or the model itself. Name a new .onnx file.")

    # Unless this is set before it loads, ONNX Runtime reports its use to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from asr_toolkit.inference.export import export

    difference = export(arguments.model, arguments.out)
    print(
        f"Wrote {arguments.out}. On random features, ONNX Runtime's log probabilities are within "
        f"{difference:.1e} of torch's."
    )
