"""Stage 3, tuning and --init, through run.sh."""

import json
import shutil

import pytest
import torch
from recipe_runs import Recipe, made, make_corpus, replace_in

from asr_toolkit.options import read_yaml
from asr_toolkit.storage.model_file import ModelFile

LM = "unit: 8\nlayer: 1\nepoch: 1\n"


def scores(recipe, pattern):
    results = json.loads(recipe.one(f"exp/*/{pattern}/data.1.json").read_text())["utts"]
    return [result["output"][0]["score"] for result in results.values()]


def test_a_language_model_needs_its_stage_and_gets_the_workers(finished):
    (finished / "conf/lm.yaml").write_text(LM)
    assert "Run --stage 3 first" in finished.refuses("--stage", 5)
    assert not made(finished.run("--stage", 4, "--stop-stage", 4))
    plan = finished.run("--stage", 3, "--dry-run", "--ngpu", 2, "--device", "cpu", "--lm-layer", 3)
    (line,) = (line for line in plan.splitlines() if "lm-train" in line and "run.pl" in line)
    assert all(part in line for part in ("--gpu 2", "--ngpu 2", "--layer 3", "--unit 8"))
    assert "--rnnlm exp/train_lm_char_" in plan


def test_a_faulty_language_file_is_found_before_training(prepared, tmp_path):
    (tmp_path / "words.arpa").write_text("one two\n")
    assert "words.arpa" in prepared.refuses("--stage", 4, "--ngram-model", "words.arpa")
    assert not prepared.count("exp/*/results")


@pytest.mark.slow
def test_results_drop_rows_whose_phrases_have_changed(finished, tmp_path):
    (tmp_path / "hot.txt").write_text("ten\nψ\n")
    assert "can't spell ψ" in finished.run("--hotwords", "hot.txt", "--recog-set", "dev test")
    (tmp_path / "hot.txt").write_text("six\n")
    finished.run("--hotwords", "hot.txt", "--recog-set", "dev")
    packed = finished.one("exp/*/RESULTS.md").read_text().split("## ")[1]
    assert "| dev" in packed and "| test" not in packed


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--lm-vocabsize", 4]], ids=["units", "words"])
def test_a_language_model_is_trained_used_tuned_and_packed(finished, tmp_path, flags):
    plain = scores(finished, "decode_*")
    shutil.rmtree(finished.one("exp/*/decode_*"))
    (finished / "conf/lm.yaml").write_text(LM)
    (tmp_path / "more.txt").write_text("ten ten six\n")
    flags = [*flags, "--lm-text", "more.txt"]
    output = finished.run(*flags)
    assert "on 9 utterances" in output and "validation perplexity" in output
    assert scores(finished, "decode_*") != plain
    flags += ["--tune", "true"]
    finished.run(*flags)
    tuned = read_yaml(finished.one("exp/*/tune_*/tuned.yaml"))
    packed = ModelFile.load(finished.one("exp/*/model.asr"))
    assert {name: packed.search[name.replace("-", "_")] for name in tuned} == {
        name: float(value) for name, value in tuned.items()
    }
    assert "lm-weight" in tuned and packed.lm
    assert not made(finished.run(*flags))
    (tmp_path / "more.txt").write_text("ten six\n")
    assert "Run --stage 3 first" in finished.refuses(*flags, "--stage", 5)


@pytest.mark.slow
def test_fine_tuning_inherits_units_features_and_architecture(original_finished, tmp_path):
    source = original_finished.one("exp/*/model.asr")
    table = make_corpus(tmp_path / "corpus")
    replace_in(table, "one one", "one ψ")
    recipe = Recipe.for_corpus(tmp_path / "recipe", table)
    output = recipe.run("--init", source, "--epochs", 0, "--n-mels=23", "--eunits=5")
    assert "--n-mels 40 (not 23)" in output and "1 are new: ψ." in output
    old, new = ModelFile.load(source), ModelFile.load(recipe.one("exp/*/model.asr"))
    assert new.tokenizer.tokens == [*old.tokenizer.tokens[:-1], "ψ", "<eos>"]
    assert new.features == old.features
    for part in ("frontend", "encoder"):
        ours, theirs = (one.model.get_submodule(part).state_dict() for one in (new, old))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.slow
def test_fine_tuning_gets_the_units_that_the_recipe_asks_for(original_finished, fresh):
    (fresh / "conf/units.yaml").write_text("unit: word\n")
    output = fresh.run("--init", original_finished.one("exp/*/model.asr"))
    assert "To keep them, pass --unit char" in output
    tokens = ModelFile.load(fresh.one("exp/train_blstmp_word_*/model.asr")).tokenizer.tokens
    assert set(tokens[2:-1]) == {"one", "two", "six", "ten"}
