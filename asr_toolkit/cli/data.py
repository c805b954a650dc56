"""`asrtk data`: import, check and edit Kaldi data directories."""

from collections.abc import Callable, Sequence
from pathlib import Path

from asr_toolkit.corpus import checking, editing, importing, preparing
from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.corpus.settings import ImportSettings, ScreenSettings, SplitSettings, TableSettings
from asr_toolkit.corpus.speakers import record_guess, with_guessed_speakers
from asr_toolkit.corpus.splitting import complete_sets
from asr_toolkit.errors import UserError, did_you_mean
from asr_toolkit.options import Parser, settings_from
from asr_toolkit.text.normalize_settings import NormalizeSettings


def _import(parser: Parser, argv: Sequence[str]) -> None:
    """make a data directory from a table, a folder of audio and text, or another directory"""
    parser.add_argument("source", type=Path, help="a CSV, TSV or JSON table, or a folder")
    parser.add_argument("dir", type=Path, help="the data directory to write")
    parser.add_config()
    for kind in (TableSettings, NormalizeSettings, ScreenSettings):
        parser.add_settings(kind)
    arguments = parser.parse(argv)
    settings = settings_from(ImportSettings, vars(arguments))
    text = settings_from(NormalizeSettings, vars(arguments))
    importing.import_data_dir(arguments.source, arguments.dir, settings, text)


def _check(parser: Parser, argv: Sequence[str]) -> None:
    """list every fault of a data directory, and print its figures"""
    _add_inspected(parser)
    arguments = parser.parse(argv)
    summary, faults = checking.check(arguments.dir, decode=not arguments.quick)
    print(summary, "", *faults, sep="\n")
    if faults:
        raise UserError(
            f"{arguments.dir} has {len(faults)} fault{'s' * (len(faults) > 1)}. Mend what is "
            f"listed, or drop it with `asrtk data fix {arguments.dir}`."
        )
    print("No faults.")


def _fix(parser: Parser, argv: Sequence[str]) -> None:
    """sort a data directory and drop its faulty utterances, keeping a backup"""
    _add_inspected(parser)
    parser.add_settings(ScreenSettings)
    arguments = parser.parse(argv)
    settings = settings_from(ScreenSettings, vars(arguments))
    dropped = checking.fix(arguments.dir, settings, decode=not arguments.quick)
    for key, reason in sorted(dropped.items()):
        print(f"dropped {key}: {reason}")
    print(f"Utterances dropped: {len(dropped)}.")


def _add_inspected(parser: Parser) -> None:
    parser.add_argument("dir", type=Path, help="a data directory")
    parser.add_argument("--quick", action="store_true", help="don't look for damage inside files")


def _subset(parser: Parser, argv: Sequence[str]) -> None:
    """copy some utterances of a data directory"""
    _add_source_and_destination(parser)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--count", type=int, metavar="N", help="N utterances, at random")
    choice.add_argument("--first", type=int, metavar="N", help="the first N, by id")
    choice.add_argument("--utt-list", type=Path, metavar="FILE", help="those listed, one a line")
    choice.add_argument("--spk-list", type=Path, metavar="FILE", help="those of these speakers")
    parser.add_argument("--seed", type=int, default=0, help="for --count (default: 0)")
    arguments = parser.parse(argv)
    utterances = read_data_dir(arguments.source)
    if arguments.utt_list:
        chosen = editing.listed(utterances, "id", arguments.utt_list)
    elif arguments.spk_list:
        chosen = editing.listed(utterances, "speaker", arguments.spk_list)
    elif arguments.first is not None:
        chosen = editing.sample(utterances, arguments.first, seed=None)
    else:
        chosen = editing.sample(utterances, arguments.count, arguments.seed)
    editing.write_derived(arguments.destination, chosen, [arguments.source])


def _combine(parser: Parser, argv: Sequence[str]) -> None:
    """join data directories; the new one comes first, as in Kaldi"""
    parser.add_argument("destination", type=Path, help="the data directory to write")
    parser.add_argument("sources", type=Path, nargs="+", help="data directories")
    arguments = parser.parse(argv)
    utterances = editing.combine(arguments.sources)
    editing.write_derived(arguments.destination, utterances, arguments.sources)


def _split(parser: Parser, argv: Sequence[str]) -> None:
    """divide a data directory into train, dev and test, or into equal parts"""
    parser.add_argument("source", type=Path, help="a data directory")
    parser.add_argument("folder", type=Path, nargs="?", help="for the new ones (default: source)")
    parser.add_argument("--parts", type=int, metavar="N", help="write 1 to N instead of three sets")
    parser.add_settings(SplitSettings)
    arguments = parser.parse(argv)
    settings = settings_from(SplitSettings, vars(arguments))
    if arguments.parts is not None and settings != SplitSettings():
        parser.error("the flags for dev and test don't go with --parts, which makes neither")
    utterances = read_data_dir(arguments.source)
    sets, guess = {"": utterances}, ""
    if arguments.parts is None:
        if settings.guess_speakers:
            sets, guess = with_guessed_speakers(sets)
        sets = complete_sets(sets, settings)
    else:
        parts = editing.in_parts(utterances, arguments.parts)
        sets = {str(number): list(part) for number, part in enumerate(parts, start=1)}
    folder = arguments.folder or arguments.source
    for name, members in sets.items():
        editing.write_derived(folder / name, members, [arguments.source])
        record_guess(folder / name, members, guess)


def _perturb(parser: Parser, argv: Sequence[str]) -> None:
    """copy a data directory at speeds 0.9, 1.0 and 1.1"""
    _add_source_and_destination(parser)
    arguments = parser.parse(argv)
    editing.perturb(arguments.source, arguments.destination)


def _add_source_and_destination(parser: Parser) -> None:
    parser.add_argument("source", type=Path, help="a data directory")
    parser.add_argument("destination", type=Path, help="the data directory to write")


def _download(parser: Parser, argv: Sequence[str]) -> None:
    """fetch a recipe's corpus, unless it is under --datadir (stage -1)"""
    _add_corpus(parser)
    arguments = parser.parse(argv)
    datadir = arguments.datadir or arguments.downloads
    preparing.download_corpus(arguments.script, datadir, arguments.downloads)


def _prepare(parser: Parser, argv: Sequence[str]) -> None:
    """write the data directories of a recipe's corpus (stage 0)"""
    _add_corpus(parser)
    parser.add_argument("folder", type=Path, help="gets a data directory for each set")
    parser.add_config()
    for kind in (NormalizeSettings, ScreenSettings, SplitSettings):
        parser.add_settings(kind)
    arguments = parser.parse(argv)
    datadir = arguments.datadir or arguments.downloads
    preparing.prepare_sets(
        preparing.read_sets(arguments.script, datadir, arguments.downloads),
        arguments.folder,
        settings_from(NormalizeSettings, vars(arguments)),
        settings_from(ScreenSettings, vars(arguments)),
        settings_from(SplitSettings, vars(arguments)),
    )


def _add_corpus(parser: Parser) -> None:
    parser.add_argument("script", type=Path, help="a recipe's local/corpus.py")
    parser.add_argument("--datadir", type=Path, help="holds the corpus; never written to")
    parser.add_argument(
        "--downloads",
        type=Path,
        default=Path("downloads"),
        help="for a corpus that isn't there (default: downloads)",
    )


ACTIONS: dict[str, Callable[[Parser, Sequence[str]], None]] = {
    "import": _import,
    "check": _check,
    "fix": _fix,
    "subset": _subset,
    "combine": _combine,
    "split": _split,
    "perturb": _perturb,
    "download": _download,
    "prepare": _prepare,
}


def main(argv: Sequence[str]) -> int:
    if not argv or argv[0] in ("-h", "--help"):
        rows = "\n".join(f"  {name:<10}{action.__doc__}" for name, action in ACTIONS.items())
        print(f"usage: asrtk data ACTION ...\n\n{rows}\n\nEach action has a --help.")
        return 0 if argv else 2
    name, *rest = argv
    if name not in ACTIONS:
        nearest = did_you_mean(name, ACTIONS)
        raise UserError(f"unknown action {name}.{nearest} See `asrtk data --help`.")
    ACTIONS[name](Parser(f"asrtk data {name}", ACTIONS[name].__doc__), rest)
    return 0
