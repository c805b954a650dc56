"""`asrtk recog`"""

from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.cli.parts import part
from asr_toolkit.files import write_json
from asr_toolkit.inference.settings import DecodingSetup, SegmentSettings, decoding_parser


def main(argv: Sequence[str]) -> None:
    parser = decoding_parser("asrtk recog", "Decode the utterances of a manifest.")
    parser.add_argument(
        "--model", type=Path, required=True, help="a model file, hf://NAME or a folder"
    )
    parser.add_argument("--recog-json", type=Path, required=True, help="the manifest")
    parser.add_argument("--result-label", type=Path, required=True, help="the JSON to write")
    parser.add_argument("--part", type=part, default=(1, 1), metavar="K/N", help="one job's share")
    parser.add_settings(SegmentSettings)
    arguments = parser.parse(argv)

    from asr_toolkit.inference.decode import decode_manifest
    from asr_toolkit.inference.searcher import Searcher
    from asr_toolkit.models.runtime import tune_process

    tune_process()
    searcher = Searcher.open(arguments.model, DecodingSetup.of(vars(arguments)))
    results = decode_manifest(searcher, arguments.recog_json, arguments.part)
    write_json(arguments.result_label, results)
