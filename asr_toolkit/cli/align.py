"""`asrtk align`"""

import sys
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.cli.formats import add_format
from asr_toolkit.errors import UserError
from asr_toolkit.files import read_text
from asr_toolkit.inference.results import Result
from asr_toolkit.inference.settings import (
    ChannelSettings,
    DecodeRunSettings,
    DecodingSetup,
    SegmentSettings,
)
from asr_toolkit.inference.writers import WRITERS, print_text, recording_id
from asr_toolkit.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk align", "Find the times of a transcript's words in a recording.")
    parser.add_argument("model", type=Path, help="a model file, hf://NAME or a folder")
    parser.add_argument("audio", help="an audio file, or - for standard input")
    parser.add_argument(
        "text", type=Path, help="what is said in it: an utterance a line, or subtitles"
    )
    add_format(parser, "ctm")
    parser.add_argument(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help="also write a Kaldi data directory, whose `segments` and `text` hold the lines",
    )
    parser.add_argument(
        "--language", metavar="CODE", help="for Whisper, which otherwise detects it"
    )
    parser.add_settings(SegmentSettings)
    parser.add_settings(ChannelSettings)
    parser.add_settings(DecodeRunSettings)
    arguments = parser.parse(argv)
    audio, folder, text = Path(arguments.audio), arguments.data_dir, _read_lines(arguments.text)
    if folder:
        _check_folder(folder, audio)

    from asr_toolkit.inference.recognizer import Recognizer
    from asr_toolkit.inference.searcher import Searcher
    from asr_toolkit.models.runtime import tune_process

    tune_process()
    recognizer = Recognizer(Searcher.open(arguments.model, DecodingSetup.of(vars(arguments))))
    source = sys.stdin.buffer if arguments.audio == "-" else arguments.audio
    result = recognizer.align(source, text, name=str(arguments.text))
    if folder:
        _write_data_dir(folder, audio, result)
    print_text(WRITERS[arguments.format](result, audio.stem))


def _read_lines(path: Path) -> str:
    """Of subtitles and annotations only the texts count, each as a line."""
    from asr_toolkit.corpus.timed import read_timed

    timed = read_timed(path) if path.is_file() else None  # a pipe can be read only once
    return read_text(path) if timed is None else "\n".join(each.text for each in timed)


def _check_folder(folder: Path, audio: Path) -> None:
    from asr_toolkit.corpus.commands import is_command

    if str(audio) == "-":
        raise UserError("a data directory names its audio, so --data-dir needs a file, not -.")
    if folder.exists() and any(folder.iterdir()):
        raise UserError(
            f"{folder} is not empty. Give --data-dir a new folder; `asrtk data combine` joins them."
        )
    if is_command(str(audio)):
        raise UserError(f"in wav.scp, {audio} would be run as a command. Rename the file.")


def _write_data_dir(folder: Path, audio: Path, result: Result) -> None:
    from asr_toolkit.corpus.datadir import Utterance, write_data_dir

    name, path = recording_id(audio.stem), str(audio.absolute())
    utterances = [
        Utterance(
            f"{name}-{number:06}",
            path,
            line.text,
            name,
            name,
            line.start,
            line.end,
            channel=line.channel,
        )
        for number, line in enumerate(result.segments, start=1)
    ]
    write_data_dir(folder, utterances)
