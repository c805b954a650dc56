"""`asrtk pack`"""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from asr_toolkit.inference.settings import DecodingSetup, decoding_parser
from asr_toolkit.published.repository import is_published
from asr_toolkit.storage.header import ModelHeader


def main(argv: Sequence[str]) -> None:
    parser = decoding_parser(
        "asrtk pack", "Copy a model, with these search settings, language models and phrases in it."
    )
    parser.add_argument("model", type=Path, help="a model file, hf://NAME or a folder")
    parser.add_argument("out", type=Path, help="the model file to write")
    arguments = parser.parse(argv)

    from asr_toolkit.inference.searcher import Searcher

    # A decoding config may ask for a GPU, which packing doesn't need.
    searcher = Searcher.open(arguments.model, DecodingSetup.of(vars(arguments) | {"ngpu": 0}))
    search = asdict(searcher.setup.search)
    # Whisper's language has gone into its prompt, which is a part of the network.
    has_new_prompt = search.pop("language") and searcher.model_file.origin
    is_new = has_new_prompt or is_published(arguments.model)
    digest = None if is_new else ModelHeader.read(arguments.model).digest
    replace(searcher.model_file, search=search).save(arguments.out, digest)
