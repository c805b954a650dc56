"""`asrtk tune`"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from asr_toolkit.files import write_text
from asr_toolkit.inference.settings import DecodingSetup, decoding_parser
from asr_toolkit.options import flag


def main(argv: Sequence[str]) -> None:
    parser = decoding_parser(
        "asrtk tune", "Tune the CTC weight, language model weights and penalty for the lowest WER."
    )
    parser.add_argument(
        "--model", type=Path, required=True, help="a model file, hf://NAME or a folder"
    )
    parser.add_argument("--recog-json", type=Path, required=True, help="a development manifest")
    parser.add_argument("--out", type=Path, required=True, help="the YAML to write, for --config")
    arguments = parser.parse(argv)

    from asr_toolkit.inference.searcher import Searcher
    from asr_toolkit.inference.tuning import tune
    from asr_toolkit.models.runtime import tune_process

    tune_process()
    searcher = Searcher.open(arguments.model, DecodingSetup.of(vars(arguments)))
    best = tune(searcher, arguments.recog_json, arguments.out.parent, partial(print, flush=True))
    write_text(arguments.out, "".join(f"{flag(name)[2:]}: {best[name]}\n" for name in best))
