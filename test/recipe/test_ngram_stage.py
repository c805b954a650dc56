"""The word n-gram model of stage 3, and the tuning of its weight."""

import json
from pathlib import Path

import pytest
from recipe_runs import made, make_corpus

from asr_toolkit.cli import main
from asr_toolkit.options import read_yaml
from asr_toolkit.storage.model_file import ModelFile


def test_extra_text_goes_to_the_ngram_model_alone(prepared, tmp_path):
    (tmp_path / "more.txt").write_text("ten net\n")
    flags = ["--ngram-order", 2, "--lm-text", "more.txt", "--stage"]
    assert "Run --stage 3 first" in prepared.refuses(*flags, 4)
    (folder,) = made(prepared.run(*flags, 3, "--stop-stage", 3))
    assert folder.startswith("exp/train_lm_2gram_")
    assert "\tten net\n" in (prepared / folder / "words.arpa").read_text()
    plan = prepared.run(*flags, 3, "--dry-run")
    assert "lm-ngram" not in plan and "lm-train" not in plan
    for command in ("check-lm", "tune", "recog", "pack"):
        (line,) = (line for line in plan.splitlines() if f"asrtk {command} " in line)
        assert f"--ngram-model {folder}/words.arpa" in line
        assert command != "tune" or "dump/dev/" in line
    (tmp_path / "more.txt").write_text("ten\n")
    assert "Run --stage 3 first" in prepared.refuses(*flags, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "is_used", "is_tuned"),
    [
        ("--tune false", True, False),
        ("--ngram-weight 0.5", True, False),
        ("--ngram-weight 0.5 --tune true", True, True),
        ("--train-dev test", True, False),
        ("--train-dev train", True, False),
        ("--lm-layer 1", True, True),
        ("--ngram-weight 0", False, False),
        ("--search greedy", False, False),
        ("--ngram-model recipe/run.sh", False, False),
    ],
)
def test_when_it_is_used_and_tuned(prepared, flags, is_used, is_tuned):
    (prepared / "conf/ngram.yaml").write_text("prune: 0 0 1\n")
    plan = prepared.run("--dry-run", *flags.split())
    assert ("--ngram-model exp/train_lm_3gram_" in plan) == is_used
    assert ("asrtk tune" in plan) == is_tuned
    assert ("seems to be no development set" in plan) == ("--train-dev" in flags)


@pytest.mark.slow
def test_it_is_tuned_packed_and_named_in_the_results(finished):
    trained = finished.times("exp/*/results/*")
    flags = ["--ngram-order", 3, "--recog-set", "dev test"]
    assert "Note on dev: The search's weights were tuned on this set" in finished.run(*flags)
    assert finished.times("exp/*/results/*") == trained
    weight = float(read_yaml(finished.one("exp/*/tune_*/tuned.yaml"))["ngram-weight"])
    packed = ModelFile.load(finished.one("exp/*/model.asr"))
    assert packed.search["ngram_weight"] == weight and "six" in packed.ngram.words
    for name in ("RESULTS.md", "report.html"):
        assert finished.one(f"exp/*/{name}").read_text().count("were tuned on this set") == 1
    for score in finished.path.glob("exp/*/decode_test*/score.json"):
        assert "note" not in json.loads(score.read_text())
    assert not made(finished.run(*flags))


def test_a_new_recipe_has_one_if_it_can_be_tuned(tmp_path, table, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["new-recipe", "with", "--corpus", str(table)]) == 0
    assert read_yaml(Path("with/conf/ngram.yaml")) == {"order": "3"}
    few = make_corpus(tmp_path / "few", ["train", "test"])
    assert main(["new-recipe", "without", "--corpus", str(few), "--dev-fraction=0"]) == 0
    assert not Path("without/conf/ngram.yaml").exists()
