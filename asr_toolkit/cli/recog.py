"""`asrtk recog`"""

from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.cli.parts import part
from asr_toolkit.files import write_json
from asr_toolkit.inference.settings import DecodingSetup, decoding_parser


def main(argv: Sequence[str]) -> None:
    parser = decoding_parser("asrtk recog", "Decode the utterances of a manifest.")
    parser.add_argument("--model", type=Path, required=True, help="a model file")
    parser.add_argument("--recog-json", type=Path, required=True, help="the manifest")
    parser.add_argument("--result-label", type=Path, required=True, help="the JSON to write")
    parser.add_argument("--part", type=part, default=(1, 1), metavar="K/N", help="one job's share")
    arguments = parser.parse(argv)

    # Here, so that --help and a wrong flag don't wait for torch.
    from asr_toolkit.inference.decode import decode_manifest
    from asr_toolkit.models.model_file import ModelFile
    from asr_toolkit.models.runtime import require_gpus, tune_process

    tune_process()
    model_file = ModelFile.load(arguments.model)
    parser.set_defaults(**model_file.search)
    setup = DecodingSetup.from_flags(vars(parser.parse(argv)))
    if setup.run.ngpu:
        require_gpus(1, "Pass --ngpu 0 to decode on the CPU.")
        model_file.model.cuda()
    results = decode_manifest(
        model_file, arguments.recog_json, arguments.part, setup.search, setup.run.batchsize
    )
    write_json(arguments.result_label, results)
