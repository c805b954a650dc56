"""Flags, YAML keys, keywords and help, all derived from settings dataclasses."""

import argparse
import dataclasses
import inspect
import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, get_args, get_type_hints

import configargparse

from asr_toolkit.errors import UserError, did_you_mean, errors_of
from asr_toolkit.files import read_text

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_CONFIGS = {
    "config": "a settings file",
    "config2": "overrides --config",
    "config3": "overrides both",
}


def setting[Value](
    default: Value,
    help: str,
    *,
    choices: Collection[Any] | None = None,
    aliases: Sequence[str] = (),
    minimum: float = -math.inf,
    maximum: float = math.inf,
    for_training: bool = False,
) -> Value:
    """Declare a field of a frozen dataclass as a setting that users can give.

    A model's setting that is `for_training` shapes no weight, so fine-tuning may change it.
    """
    metadata = {"help": help, "choices": choices, "aliases": aliases, "range": (minimum, maximum)}
    return dataclasses.field(default=default, metadata=metadata | {"for_training": for_training})


def flag(name: str) -> str:
    """How a setting's name is written on a command line."""
    return "--" + name.replace("_", "-")


def settings_from[Settings](kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Build `kind` from those of `values` that are its fields."""
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if name in names})


def values_of(settings: Any) -> dict[str, Any]:
    """The reverse. A model's settings are several dataclasses, and keep their flat `values`."""
    return (
        dataclasses.asdict(settings)
        if dataclasses.is_dataclass(type(settings))
        else settings.values
    )


def hyphenated(argument: str) -> str:
    """`--train_set=a_b` as `--train-set=a_b`: in a flag's name, hyphens equal underscores."""
    name, equals, value = argument.partition("=")
    return name.replace("_", "-") + equals + value if name.startswith("--") else argument


def boolean(text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise argparse.ArgumentTypeError(f"expected true or false, not {text!r}")
    return _TRUTH[text.lower()]


def read_yaml(path: Path) -> Any:
    """A YAML file with every scalar left as text: YAML's own rules read 1_2_2 as 122."""
    import yaml  # here, so that commands without a config file start sooner

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            """PyYAML would silently keep the last value of a repeated key."""
            seen = set()
            for key, _ in node.value:
                if (name := flag(str(key.value))) in seen:
                    raise UserError(f"{path}:{key.start_mark.line + 1}: {key.value} is set twice.")
                seen.add(name)
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(read_text(path), Loader=Loader)
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None


@dataclasses.dataclass(frozen=True)
class Number:
    """The argparse type of a finite number within bounds."""

    kind: type
    minimum: float = -math.inf
    maximum: float = math.inf

    @property
    def bounds(self) -> str:
        if self.maximum < math.inf:
            return f"{self.minimum} to {self.maximum}"
        return f"at least {self.minimum}" if self.minimum > -math.inf else ""

    def __call__(self, text: str) -> Any:
        try:
            value = self.kind(text)
        except ValueError:
            expected = "a whole number" if self.kind is int else "a number"
            raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}") from None
        if not (abs(value) < math.inf and self.minimum <= value <= self.maximum):
            raise argparse.ArgumentTypeError(f"must be {self.bounds or 'finite'}, not {text}")
        return value


class Rule(NamedTuple):
    """What a setting takes, whether it comes as a flag, a YAML key or a keyword."""

    name: str
    convert: Any = str  # an argparse type
    choices: Any = None


def rules_of(*kinds: type) -> dict[str, Rule]:
    """The rule of each field of these settings dataclasses, under its flag and its aliases."""
    rules = {}
    for kind in kinds:
        hints = get_type_hints(kind)
        for field in dataclasses.fields(kind):
            convert = (get_args(hints[field.name]) or (hints[field.name],))[0]  # X of X | None
            if convert in (int, float):
                convert = Number(convert, *field.metadata["range"])
            elif convert is bool:
                convert = boolean
            for name in (field.name, *field.metadata["aliases"]):
                rules[flag(name)] = Rule(field.name, convert, field.metadata["choices"])
    return rules


def checked(
    values: Mapping[str, Any], rules: Mapping[str, Rule], shown: Callable[[str], str] = str
) -> dict[str, Any]:
    """Each value but None, read from its text, by its setting's name. Errors name `shown(key)`."""
    result = {}
    for key, value in values.items():
        if not (rule := rules.get(flag(key))):
            nearest = did_you_mean(shown(flag(key)[2:]), (shown(name[2:]) for name in rules))
            raise UserError(f"unknown setting {shown(key)}.{nearest}")
        if isinstance(value, list | dict):
            raise UserError(f"{shown(key)} takes one value, not a list or a table.")
        if value is None:
            continue
        try:
            result[rule.name] = rule.convert(str(value))
        except (argparse.ArgumentTypeError, ValueError) as error:
            raise UserError(f"{shown(key)}: {error}.") from None
        if rule.choices and result[rule.name] not in rule.choices:
            choices = ", ".join(map(str, rule.choices))
            raise UserError(f"{shown(key)}: invalid choice: {value!r} (choose from {choices}).")
    return result


def from_keywords(keywords: Mapping[str, Any], rules: Mapping[str, Rule]) -> dict[str, Any]:
    """Checked keywords, over the settings files that they name as `Parser.add_config` does."""
    rules = {**rules, **{flag(name): Rule(name, Path) for name in _CONFIGS}}
    given, values = checked(keywords, rules, flag), dict[str, Any]()
    for path in filter(None, map(given.get, _CONFIGS)):
        try:
            values |= checked(_read_config(path, rules), rules)
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}.") from None
    return values | given


def _read_config(path: Path, rules: Mapping[str, Rule]) -> dict[str, str]:
    """The text of each value that a flat YAML file sets. A mistake names the file."""
    content = read_yaml(path) or {}
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected one `name: value` a line.")
    values = {key: None if text in ("", "null", "~") else text for key, text in content.items()}
    with errors_of(path):
        checked(values, rules)
    return {flag(key)[2:]: text for key, text in values.items() if text is not None}


class Parser(configargparse.ArgumentParser):
    """The argument parser of every command. A mistake becomes a short `UserError`."""

    def __init__(self, prog: str, description: str | None = None, **kwargs: Any) -> None:
        super().__init__(
            prog=prog,
            description=description,
            allow_abbrev=False,
            add_config_file_help=False,
            config_file_open_func=lambda path: Path(path).open(),  # noqa: SIM115
            **kwargs,
        )
        self._config_file_parser = _FlatYaml(self)

    def add_config(self) -> None:
        """Take settings from up to three flat YAML files. Later ones win; flags win over all."""
        group = self.add_argument_group(
            "Settings files", "Each line is a flag's `name: value`. Flags override the files."
        )
        for name, help in _CONFIGS.items():
            group.add_argument(flag(name), is_config_file=True, metavar="YAML", help=help)

    def add_settings(self, kind: type, without: Collection[str] = ()) -> None:
        """Add a flag for each field of a settings dataclass, under its docstring."""
        title, _, description = inspect.cleandoc(kind.__doc__ or "").partition("\n\n")
        group = self.add_argument_group(title.rstrip("."), description or None)
        rules = rules_of(kind)
        for field in dataclasses.fields(kind):
            if field.name in without:
                continue
            _, convert, choices = rules[flag(field.name)]
            details: dict[str, Any] = {"nargs": "?", "const": True} if convert is boolean else {}
            if choices is None:
                value_type = bool if convert is boolean else getattr(convert, "kind", convert)
                details["metavar"] = value_type.__name__.upper()
            default = "" if field.default in (None, "") else f" (default: {field.default})"
            group.add_argument(
                *map(flag, (field.name, *field.metadata["aliases"])),
                dest=field.name,
                type=convert,
                choices=choices,
                default=field.default,
                help=(field.metadata["help"] + default).replace("%", "%%"),
                **details,
            )

    def flags(self) -> dict[str, Rule]:
        """Each long flag, aliases too, with its rule."""
        return {
            name: Rule(action.dest, action.type or str, action.choices)
            for name, action in self._option_string_actions.items()
            if name.startswith("--")
        }

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        arguments, unknown = self.parse_known_args([hyphenated(word) for word in argv])
        if unknown:
            name = unknown[0].partition("=")[0]
            what = "unknown option" if name.startswith("-") else "unexpected argument"
            self.error(f"{what} {name}.{did_you_mean(name, self.flags())}")
        return arguments

    def error(self, message: str) -> NoReturn:
        end = "" if message.endswith((".", "?")) else "."
        raise UserError(f"{message}{end} See `{self.prog} --help`.")


class _FlatYaml(configargparse.ConfigFileParser):
    """Gives configargparse the `key: value` files of a parser."""

    def __init__(self, parser: Parser) -> None:
        self.parser = parser

    def parse(self, stream: Any) -> OrderedDict[str, str]:
        return OrderedDict(_read_config(Path(stream.name), self.parser.flags()))
