"""`asrtk transcribe`"""

import logging
import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from asr_toolkit.cli.formats import add_format
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.files import atomic_path
from asr_toolkit.inference.settings import DecodingSetup, transcribing_parser
from asr_toolkit.inference.writers import WRITERS, encoded, print_text, recording_id

logger = logging.getLogger(__name__)

_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})  # they would break a listing


def main(argv: Sequence[str]) -> int:
    parser = transcribing_parser()
    parser.add_argument("model", type=Path, help="a model file, hf://NAME or a folder")
    parser.add_argument(
        "audio", nargs="+", help="audio files, folders of them, or - for standard input"
    )
    add_format(parser, "txt")
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="write DIR/NAME.FORMAT for each file"
    )
    arguments = parser.parse(argv)
    setup, kind, folder = DecodingSetup.of(vars(arguments)), arguments.format, arguments.output_dir
    files, names = zip(*(found for given in arguments.audio for found in _find(given)), strict=True)
    targets = _targets(files, names, folder, kind) if folder else []
    ids = [Path(name).name for name in names] if folder else _ids(files, names)
    is_listing = kind == "txt" and (len(files) > 1 or files[0] != arguments.audio[0])  # a folder
    if len(files) > 1 and kind == "textgrid" and not folder:
        raise UserError("a TextGrid is of one recording. --output-dir gives a file for each.")
    if setup.search.nbest > 1 and kind != "json":
        logger.warning("Only --format json shows the alternatives that --nbest asks for.")
    if len(files) > 1 and kind in ("srt", "vtt") and not folder:
        logger.warning("Subtitles follow one another here. --output-dir gives a file for each.")

    from asr_toolkit.inference.recognizer import Recognizer
    from asr_toolkit.inference.searcher import Searcher
    from asr_toolkit.models.runtime import tune_process

    tune_process()
    recognizer, failed = Recognizer(Searcher.open(arguments.model, setup)), 0
    sources = (sys.stdin.buffer if file == "-" else file for file in files)
    for number, result in enumerate(recognizer.transcribe_each(sources)):
        if isinstance(result, UserError):
            print(f"asrtk: error: {result}", file=sys.stderr)
            failed += 1
            continue
        text = WRITERS[kind](replace(result, audio=files[number]), ids[number])
        if folder:
            with atomic_path(targets[number]) as partial:
                partial.write_bytes(encoded(text))
        else:
            print_text(f"{files[number].translate(_ESCAPES)}\t{text}" if is_listing else text)
    if failed and len(files) > 1:
        print(f"asrtk: {failed} of {len(files)} files could not be read.", file=sys.stderr)
    return int(failed > 0)


def _find(given: str) -> list[tuple[str, str]]:
    """Each file that an argument stands for, and its name. Those in a folder keep their place."""
    if given == "-":
        return [(given, "stdin")]
    if not os.path.isdir(given):  # noqa: PTH112 (Path raises if overlong)
        return [(given, Path(given).stem)]
    from asr_toolkit.inference.folders import audio_in

    return [
        (str(path), str(path.relative_to(given).with_suffix(""))) for path in audio_in(Path(given))
    ]


def _ids(files: Sequence[str], names: Sequence[str]) -> Sequence[str]:
    """What a table calls each file: its stem, or its path if some stems are the same."""
    stems = [Path(name).name for name in names]
    return stems if len(set(map(recording_id, stems))) == len(stems) else files


def _targets(files: Sequence[str], names: Sequence[str], folder: Path, kind: str) -> list[Path]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(
            f"several files are named {some_of(repeated)}, and would be written to one in "
            f"{folder}. Transcribe them into different folders."
        )
    targets = [folder / f"{name}.{'TextGrid' if kind == 'textgrid' else kind}" for name in names]
    for file, target in zip(files, targets, strict=True):
        if target.exists() and target.parent.resolve() == Path(file).parent.resolve():
            raise UserError(
                f"{target} may be the true transcript of {file}. Remove it, or give another folder."
            )
    return targets
