"""Sorts the words of run.sh's command line among the parsers of its steps."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from asr_toolkit.errors import UserError, did_you_mean
from asr_toolkit.options import Parser, flag, hyphenated

PROGRAM = "run.sh"
# The language model gets these from the recipe, or shares them with training.
LM_SET_BY_THE_RECIPE = ("dict", "outdir", "check_only", "valid_text", "valid_label")
LM_WORKERS = ("ngpu", "device", "num_nodes", "dist_backend")
_SET_BY_THE_RECIPE = (
    *("--train-json", "--valid-json", "--dict", "--outdir", "--check-only"),
    *(flag(f"lm_{name}") for name in (*LM_SET_BY_THE_RECIPE, *LM_WORKERS)),
)
_ESPNET_NAMES = {
    "--bpemode": "--unit",
    "--preprocess-config": "--preprocess-conf",
    "--train-config2": "--config2",
    "--train-config3": "--config3",
    "--N": "--minibatches",
}
_FILE_FLAGS = (
    *("--datadir", "--resume", "--config", "--config2", "--config3", "--preprocess-conf"),
    *("--init", "--enc-init", "--dec-init", "--lm-text", "--train-text", "--train-label"),
    *("--rnnlm", "--word-rnnlm", "--ngram-model", "--hotwords"),
)


def _options(argv: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each flag with its value, if it has one."""
    words = list(argv)
    while words:
        if not words[0].startswith("--"):
            raise UserError(
                f"unexpected argument {words[0]}. Options are --name value, and a value with "
                f"spaces needs quotes. See `{PROGRAM} --help`."
            )
        name, equals, value = hyphenated(words.pop(0)).partition("=")
        has_next = not equals and bool(words) and not words[0].startswith("--")
        yield _ESPNET_NAMES.get(name, name), words.pop(0) if has_next else value if equals else None


def sort_words(
    argv: Sequence[str], parsers: dict[str, Parser], caller: Path
) -> dict[str, list[str]]:
    """The words for each parser. Of several that know a flag, the first gets it."""
    routes: dict[str, tuple[str, str]] = {}
    for step, parser in parsers.items():
        for name in parser.flags() if step not in ("lm", "ngram") else ():
            routes.setdefault(name, (step, name))
    for step in ("decode", "lm", "ngram"):
        for name in parsers[step].flags():
            routes.setdefault(f"--{step}-{name[2:]}", (step, name))
    routes["--split-seed"] = ("data", "--seed")
    words: dict[str, list[str]] = {step: [] for step in parsers}
    for given, value in _options(argv):
        step, name = routes.get(given, ("", given))
        if value == "" and (name in _FILE_FLAGS or name.endswith("-config")):
            continue  # as in ESPnet's recipes, where an empty path means none
        if value is None and given == "--preprocess-conf":
            continue
        if given in _SET_BY_THE_RECIPE:
            command = "lm-train" if given.startswith("--lm-") else "train"
            raise UserError(
                f"{given} is set by the recipe. Use --train-set, --train-dev, --unit, --ngpu or "
                f"--tag, or call `asrtk {command}` itself."
            )
        if given not in routes:
            nearest = did_you_mean(given, [*routes, *_ESPNET_NAMES])
            raise UserError(f"unknown option {given}.{nearest} See `{PROGRAM} --help`.")
        if value and (name in _FILE_FLAGS or name.endswith("-config")):
            value = _locate(given, value, caller)
        elif name in _FILE_FLAGS and name != "--resume":
            raise UserError(f"{given}: expected one argument, a path.")
        elif value and name == "--tensorboard-dir":
            value = str(caller / value)
        if value is None:
            words[step].append(name)
        else:
            words[step] += [f"{name}={value}"] if value.startswith("-") else [name, value]
    return words


def _locate(name: str, value: str, caller: Path) -> str:
    """A relative path starts where the user stands, or else in the recipe."""
    path = Path(os.path.expanduser(value))  # noqa: PTH111 - pathlib's raises for an unknown user
    for candidate in (caller / path, path.absolute()):
        if candidate.exists():
            return str(candidate.resolve())
    if name == "--datadir":  # only stages -1 and 0 need it to be there
        return str(caller / path)
    nearest = did_you_mean(value, map(str, Path("conf").glob("*.yaml")))
    raise UserError(f"{name} {value}: there is no such file.{nearest}")
