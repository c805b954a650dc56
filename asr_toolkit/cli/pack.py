"""`asrtk pack`"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from asr_toolkit.inference.settings import DecodingSetup, decoding_parser


def main(argv: Sequence[str]) -> None:
    parser = decoding_parser("asrtk pack", "Copy a model, with these search settings as defaults.")
    parser.add_argument("model", type=Path, help="a model file")
    parser.add_argument("out", type=Path, help="the model file to write")
    arguments = parser.parse(argv)
    setup = DecodingSetup.from_flags(vars(arguments))

    # Here, so that --help and a wrong flag don't wait for torch.
    from asr_toolkit.models.model_file import ModelFile
    from asr_toolkit.search.recognize import fit_to_model

    model_file = ModelFile.load(arguments.model)
    search = fit_to_model(setup.search, model_file.model)
    replace(model_file, search=asdict(search)).save(arguments.out)
