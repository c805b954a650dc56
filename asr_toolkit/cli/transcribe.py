"""`asrtk transcribe`"""

import logging
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.files import atomic_path
from asr_toolkit.inference.cut_settings import transcribing_parser
from asr_toolkit.inference.writers import WRITERS, encoded, print_text, recording_id

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> int:
    parser = transcribing_parser()
    parser.add_argument("model", type=Path, help="a model file")
    parser.add_argument("audio", nargs="+", help="audio files")
    parser.add_argument(
        "--format", choices=WRITERS, default="txt", help="the output's format (default: txt)"
    )
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="write DIR/NAME.FORMAT for each file"
    )
    arguments = parser.parse(argv)
    files, kind, folder = arguments.audio, arguments.format, arguments.output_dir
    names = _names(files, folder, kind)
    if arguments.nbest > 1 and kind != "json":
        logger.warning("Only --format json shows the alternatives that --nbest asks for.")
    if len(files) > 1 and kind in ("srt", "vtt") and not folder:
        logger.warning("Subtitles follow one another here. --output-dir gives a file for each.")

    # Here, so that --help and a wrong flag don't wait for torch.
    from asr_toolkit.inference.recognizer import Recognizer
    from asr_toolkit.models.runtime import tune_process

    tune_process()
    recognizer, failed = Recognizer.from_flags(arguments.model, parser, argv), 0
    for name, result in zip(names, recognizer.transcribe_each(files), strict=True):
        if isinstance(result, UserError):
            print(f"asrtk: error: {result}", file=sys.stderr)
            failed += 1
        elif folder:
            with atomic_path(folder / f"{name}.{kind}") as partial:
                partial.write_bytes(encoded(WRITERS[kind](result, name)))
        else:
            label = f"{result.audio}\t" if kind == "txt" and len(files) > 1 else ""
            print_text(label + WRITERS[kind](result, name))
    if failed and len(files) > 1:
        print(f"asrtk: {failed} of {len(files)} files could not be read.", file=sys.stderr)
    return int(failed > 0)


def _names(files: list[str], folder: Path | None, kind: str) -> list[str]:
    """What the output calls each file: its stem, or its path if some stems are the same."""
    stems = [Path(file).stem for file in files]
    repeated = [stem for stem, count in Counter(map(recording_id, stems)).items() if count > 1]
    if not folder:
        return files if repeated else stems
    if repeated:
        raise UserError(
            f"several files are named {some_of(repeated)}, and would be written to one in "
            f"{folder}. Transcribe them into different folders."
        )
    for file, stem in zip(files, stems, strict=True):
        target = folder / f"{stem}.{kind}"
        if target.exists() and folder.resolve() == Path(file).parent.resolve():
            raise UserError(
                f"{target} may be the true transcript of {file}. Remove it, or give another folder."
            )
    return stems
