"""All that the manual names exists. test/recipe/test_manual_examples.py runs its examples."""

import re
import subprocess
from pathlib import Path

import pytest
from manual_pages import PAGES, ROOT, blocks, parser_of, parsers, prose, reference

from asr_toolkit.cli import COMMANDS, _usage
from asr_toolkit.errors import UserError
from asr_toolkit.jobs.main import _HELP as RUNNERS_HELP
from asr_toolkit.options import hyphenated
from asr_toolkit.recipe.flags import parse_flags

# Those of Slurm and Kaldi, and the docs' word for any flag.
FOREIGN_FLAGS = {
    "--gres",
    "--cpus-per-task",
    "--job-name",
    "--ntasks-per-node",
    "--dither",
    "--name",
}
OWN_FLAGS = {"--stack"}  # of the manual's own encoder
SOURCE_FOLDERS = (ROOT, ROOT / "asr_toolkit", ROOT / "egs/template/asr1")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def commands(page):
    return [command for block in blocks(page) for command in block.commands]


def flags(text):
    """Without patterns such as --lm-NAME."""
    found = re.findall(r"(?<![\w-])--[a-z][\w-]*", text)
    return {hyphenated(name) for name in found if name.islower()}


def run_sh_takes(name):
    try:
        parse_flags([name, "--no-such-option"], [], Path())
    except UserError as error:
        return not str(error).startswith((f"unknown option {name}.", f"{name} is set by"))
    raise AssertionError("run.sh took an unknown option")


def test_the_option_reference_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run `make options`."


def test_the_option_reference_has_every_option_that_help_shows():
    listed = flags(" ".join(spans(reference.PAGE))) | {"--help"}
    for name, parser in parsers().items():
        if name != "asrtk recipe":
            assert flags(parser.format_help()) & parser.flags().keys() <= listed, name


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", prose(PAGES[0]), re.MULTILINE)
    assert sorted(ROOT / name for name in listed) == PAGES[1:]


@each_page
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", re.sub(r"`[^`]+`", "", prose(page))):
        name, _, fragment = link.partition("#")
        target = page.parent / (name or page.name)
        assert target.is_file(), link
        if fragment:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert list(map(reference.anchor, headings)).count(fragment) == 1, link


@each_page
def test_commands_exist_and_take_their_flags(page):
    targets = re.search(r"^\.PHONY:(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1].split()
    for text in (*commands(page), *spans(page)):
        if target := re.match(r"make ([\w-]+)", text):
            assert target[1] in targets, text
        elif re.match(r"\S*run\.sh ", text):
            assert all(map(run_sh_takes, flags(text) - {"--help"} - OWN_FLAGS)), text
        elif found := re.search(r"\basrtk ([a-z][\w-]*)( [a-z])?.*", text):
            assert found[1] in COMMANDS, text
            if found[1] != "data" or found[2]:
                assert flags(found[0]) <= parser_of(found[0])[0].flags().keys(), text


@each_page
def test_flags_in_prose_and_for_tools_exist(page):
    known = FOREIGN_FLAGS | flags(RUNNERS_HELP) | flags(_usage())
    for parser in parsers().values():
        known |= parser.flags().keys()
    for tool in (*ROOT.glob("tools/*.py"), *ROOT.glob("tools/benchmark/*.py")):
        known |= set(re.findall(r'"(--[\w-]+)"', tool.read_text()))
    for_tools = (line for line in commands(page) if re.search(r"^make |\btools/|\.pl ", line))
    named = flags(" ".join([*spans(page), *for_tools]))
    assert [name for name in sorted(named - known) if not run_sh_takes(name)] == []


@each_page
def test_source_files_exist(page):
    text = " ".join([*spans(page), *commands(page)])
    for name in re.findall(r"(?<![\w./])(?:\w+/)+[\w-]+\.(?:py|sh)\b", text):
        made_by_an_example = name.endswith("/run.sh") and not name.startswith("egs/")
        made_by_an_example |= any(block.file == name for each in PAGES for block in blocks(each))
        assert made_by_an_example or any((f / name).is_file() for f in SOURCE_FOLDERS), name


@each_page
def test_shell_examples_are_valid_bash(page):
    subprocess.run(["bash", "-n"], input="\n".join(commands(page)).encode(), check=True)


def test_the_formats_page_has_each_formats_version():
    rows = re.findall(r"\| (\d+) \| `(.*\.py)` \|$", prose(ROOT / "docs/formats.md"), re.MULTILINE)
    package = ROOT / "asr_toolkit"
    in_code = {
        (version, str(source.relative_to(package)))
        for source in package.rglob("*.py")
        for version in re.findall(r"^\w+_VERSION = (\d+)", source.read_text(), re.MULTILINE)
        if source.parent.name != "recipe"  # its records only say what is up to date
    }
    assert set(rows) == in_code
