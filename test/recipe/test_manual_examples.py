"""Runs each page's examples in order, in a finished tiny recipe that has the files they name."""

import gzip
import os
import re
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest
import soundfile
import tone_models
from language_references import arpa_text, random_ngrams
from manual_pages import PAGES, ROOT, blocks, parser_of
from recipe_runs import TONES, say

from asr_toolkit.cli import main
from asr_toolkit.text.tables import read_table
from asr_toolkit.training.signals import STOP_SIGNALS

# These need the network, root or a peer. test_manual.py checks the files and flags that they name.
NOT_RUN = (
    r"apt-get |for package |pip install |.*test/cluster/|\. /tmp/slurm|.*python tools/|.* hf://"
)
# These need ESPnet's own files, so they only go through the parser.
ONLY_PARSED = r"asrtk import-espnet |.*/deltafalse/"
# What is added to a command, by the first pattern that fits.
ADDED = {
    r"^make ": f"--dry-run --directory '{ROOT}'",
    r"run\.sh .*--queue": "--dry-run --scheduler slurm",
    r"^egs/.*--datadir": "--dry-run --datadir .",
    r"run\.sh .*--(ngpu|dry-run)|^egs/": "--dry-run",
    r"^asrtk train .*--ngpu": "--check-only",
    r"^asrtk lm-train ": "--epochs 1",
    r"^asrtk units .*--nbpe": "--nbpe 12",
    r"^printf .*names.txt": "&& echo one >> names.txt",  # a phrase that this model can spell
    # Every stage runs once with a new corpus and once with a language model. The other recipes
    # stop after the stage that they are about.
    r"^my_corpus/run\.sh$": "--epochs 1 --nj 1 --recog-set test",
    r"run\.sh .*--tune": "--lm-epochs 1",
    r"run\.sh .*--ngram-order": "--stop-stage 3",
    r"run\.sh .*--lm-": "--lm-epochs 1 --stop-stage 3",
    r"run\.sh .*--etype stacked": "--epochs 1 --nj 1 --recog-set test",
    r"run\.sh .*--(init|train-config)": "--epochs 1 --minibatches 1 --stop-stage 4",
    r"^(asterisk|mine)/run\.sh": "--nj 1 --stop-stage 2",
}


def link(name, target):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).symlink_to(Path(target).absolute())


def add_users_files(table):
    for file in table.parent.iterdir():
        link(file.name, file)
    for name in ("call.mp3", "call.wav"):
        say(Path(name), "one two")
    Path("books.txt").write_text("ten one\nsix two\n")
    Path("books.txt.gz").write_bytes(gzip.compress(b"ten one\nsix two\n"))
    arpa = arpa_text(random_ngrams(list(TONES), 2), 2)
    Path("words.arpa.gz").write_bytes(gzip.compress(arpa.encode()))
    for name, source in {"train": "train", "dev": "dev", "eval": "test"}.items():
        shutil.copytree(f"data/{source}", f"kaldi/data/{name}", ignore=shutil.ignore_patterns(".*"))
    script = "; Asterisk's prompts\nbeep: [a tone]\n"
    for digit in range(10):
        script += f"digits/{digit}: {digit}\n"
        say(
            Path(f"prompts/usr/share/asterisk/sounds/en_US_f_Allison/digits/{digit}.wav"),
            "a b",
            8000,
        )
    (folder := Path("prompts/usr/share/doc/asterisk-core-sounds-en")).mkdir(parents=True)
    (folder / "core-sounds-en.txt.gz").write_bytes(gzip.compress(script.encode()))


def add_recipes_files(recipe):
    assert main(["new-recipe", "egs/an4/asr1", "--from=an4"]) == 0
    for name in ("lm_rnn.yaml", "train_transducer.yaml"):
        link(f"conf/{name}", f"egs/an4/asr1/conf/{name}")
    experiment, decode = recipe.one("exp/*"), recipe.one("exp/*/decode_*")
    names = {"exp/NAME": experiment, "model.best": experiment / "results/model.best"}
    names |= {"hyp.trn": decode / "hyp.trn", "decode": decode, "greedy": decode, "beam": decode}
    for name, source in {"train": "train", "dev": "dev", "test": "test", "data": "test"}.items():
        names[f"{name}.json"] = recipe.one(f"dump/{source}/data_*.json")
    for suffix in (".txt", ".tokenizer.json"):
        names[f"units{suffix}"] = recipe.one(f"data/lang_*/train_units{suffix}")
    for name, target in names.items():
        link(name, target)
    shutil.copy(experiment / "model.asr", "model.asr")


def add_language_model():
    texts = "--train-text books.txt --valid-text books.txt"
    run(f"asrtk lm-train {texts} --dict units.txt --outdir lm --unit 8")


def add_trained_model():
    """The recipe's own has learned nothing, and may give no words."""
    tone_models.tone_model(Path()).replace("model.asr")
    Path("talks").mkdir()
    for name in ("call.mp3", "talks/1.flac", "talks/2.flac", "chapter.flac"):
        soundfile.write(name, tone_models.say("a bc", "b ac")[0], tone_models.RATE)
    Path("chapter.txt").write_text("a bc\nb ac\n")


def add_test_clips():
    for audio in map(Path, read_table(Path("data/test/wav.scp")).values()):
        link(f"clips/{audio.name}", audio)


MORE_FILES = {"scoring": add_test_clips, "search": add_language_model, "using": add_trained_model}


def bash(command):
    done = subprocess.run(["bash", "-c", command], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def run(command):
    if re.match(NOT_RUN, command):
        return
    if re.match(ONLY_PARSED, command):
        parser, words = parser_of(command)
        parser.parse(words)
        return
    added = next((flags for pattern, flags in ADDED.items() if re.search(pattern, command)), "")
    # In this process, which saves loading torch each time.
    if command.startswith("asrtk ") and not re.search(" > | --import ", command):
        words = bash(f"printf '%s\\0' {command} {added}").split("\0")
        assert main(words[1:-1]) == 0, command
        return
    if "--stop-stage" in added:
        bash(f"{command} --dry-run")
    bash(f"{command} {added}")


@pytest.fixture
def home(finished, table, monkeypatch):
    monkeypatch.chdir(finished.path)
    monkeypatch.setenv("HOME", str(finished.path))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    add_users_files(table)
    add_recipes_files(finished)
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


def has_examples(page):
    return any(block.commands or block.language == "python" for block in blocks(page))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run(page, home):
    if page.stem in MORE_FILES:
        MORE_FILES[page.stem]()
    for block in blocks(page):
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.code, "utf-8")
        elif block.language == "python":
            exec(compile(block.code, page.name, "exec"), {})
        for command in block.commands:
            run(command)
