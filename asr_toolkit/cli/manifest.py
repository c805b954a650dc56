"""Join features and transcripts into ESPnet's data.json."""

from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.batching.manifest_writer import write_manifest
from asr_toolkit.features.dump import Dump
from asr_toolkit.options import Parser
from asr_toolkit.text.tokenizer import Tokenizer


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk manifest", __doc__)
    parser.add_argument("datadir", type=Path, metavar="DATADIR", help="a Kaldi data directory")
    parser.add_argument("dumpdir", type=Path, metavar="DUMPDIR", help="a folder with feats.scp")
    parser.add_argument("out", type=Path, metavar="OUT.json", help="the file to write")
    parser.add_argument("--dict", type=Path, required=True, help="the dictionary")
    parser.add_argument("--cmvn", type=Path, help="statistics for the model to normalise with")
    arguments = parser.parse(argv)
    dump, tokenizer = Dump(arguments.dumpdir), Tokenizer.load(arguments.dict)
    write_manifest(arguments.out, arguments.datadir, dump, tokenizer, arguments.cmvn)
