"""`asrtk new-recipe`."""

from dataclasses import replace

import pytest
from recipe_runs import TINY_MODEL, Recipe, make_corpus, replace_in, say

from asr_toolkit.cli import main
from asr_toolkit.corpus.summary import Summary
from asr_toolkit.options import read_yaml
from asr_toolkit.recipe import sizing
from asr_toolkit.recipe.install import EGS
from asr_toolkit.recipe.scaffold import shipped_recipes

LATIN, HANGUL = dict.fromkeys("abcdefgh", 1), dict.fromkeys(map(chr, range(0xAC00, 0xB000)), 1)
SPEECH = Summary(20_000, 30, 50, {44100: 9}, 1, 5, 9, 300_000, 20_000, LATIN, True)


def new_recipe(*arguments):
    return main(["new-recipe", *map(str, arguments)])


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_copy_runs_elsewhere_without_the_stage_library(tmp_path, name):
    assert new_recipe(tmp_path / "my recipe", "--from", name) == 0
    recipe = Recipe(tmp_path / "my recipe")
    assert "asrtk pack" in recipe.run("--dry-run", env={"PATH": "/usr/bin:/bin"}, cwd="/")
    assert sorted(path.name for path in recipe.path.rglob("*.sh")) == [
        "cmd.sh",
        "path.sh",
        "run.sh",
    ]


def test_mistakes_leave_everything_as_it_was(tmp_path, table, capsys):
    (tmp_path / "notes").write_text("mine")
    cases = {
        "not an empty folder": (tmp_path, "--corpus", table),
        "Did you mean an4?": (tmp_path / "new", "--from", "an5"),
        "no such file": (tmp_path / "new", "--corpus", tmp_path / "none.csv"),
        "go with --corpus": (tmp_path / "new", "--case", "lower"),
    }
    for message, arguments in cases.items():
        assert new_recipe(*arguments) == 1
        assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_the_importers_flags_reach_stage_0(tmp_path, monkeypatch):
    table = make_corpus(tmp_path / "audio", [""] * 10, rate=8000).rename(tmp_path / "clips.csv")
    replace_in(table, ",text,", ",what's said,")
    monkeypatch.chdir(tmp_path)
    flags = ("--text-column", "what's said", "--audio-dir", "audio", "--case", "upper")
    assert new_recipe("r", "--corpus", "clips.csv", *flags, "--test-fraction", 0.3) == 0
    recipe = Recipe(tmp_path / "r")
    assert read_yaml(recipe / "conf/fbank.yaml")["sample-rate"] == "8000"
    recipe.run("--stop-stage", 0, "--dev-fraction", 0.2, cwd="/")
    texts = [(recipe / f"data/{name}/text").read_text() for name in ("train", "dev", "test")]
    assert [text.count("\n") for text in texts] == [5, 2, 3]
    assert "ONE ONE" in "".join(texts)


@pytest.mark.slow
def test_a_score_on_voices_heard_in_training_says_so_everywhere(tmp_path, capsys):
    table = make_corpus(tmp_path / "corpus", [""] * 12)
    recipe = Recipe.for_corpus(tmp_path / "r", table, "--speaker-column", "none")
    places = [recipe.run()]
    decode = recipe.one("exp/*/decode_test*")
    files = ("score.json", "result.txt", "../RESULTS.md", "../report.html")
    places += [(decode / name).read_text() for name in files]
    assert main(["compare", str(decode), str(decode)]) == 0
    places.append(capsys.readouterr().out)
    assert all("take this as a score on voices heard in training" in each for each in places)


def test_a_score_on_new_voices_has_no_note(finished):
    assert "Note" not in finished.one("exp/*/RESULTS.md").read_text()


@pytest.mark.slow
def test_the_common_voice_recipe_runs_on_a_release_in_miniature(tmp_path):
    language = tmp_path / "cv-corpus-17.0/en"
    for name, count in {"train": 6, "dev": 2, "test": 2}.items():
        rows = ["client_id\tpath\tsentence\tup_votes"]
        for number in range(count):
            say(language / f"clips/{name}{number}.mp3", "one two six ten", rate=48000)
            rows.append(f"{name}\t{name}{number}.mp3\tOne, two!\t2")
        (language / f"{name}.tsv").write_text("\n".join(rows) + "\n")
    assert new_recipe(tmp_path / "cv", "--from", "commonvoice") == 0
    (tmp_path / "tiny.yaml").write_text(TINY_MODEL)
    recipe = Recipe(tmp_path / "cv")
    recipe.run("--datadir", language, "--train-config", "tiny.yaml", "--recog-set", "test")
    assert recipe.one("exp/*/decode_test*/ref.trn").read_text().count("one two (") == 2


@pytest.mark.parametrize(
    ("changes", "units"),
    [
        ({}, {"unit": "unigram", "nbpe": 500}),
        ({"hours": 900}, {"unit": "unigram", "nbpe": 5000}),
        ({"hours": 2}, {"unit": "char"}),
        ({"distinct_words": 100}, {"unit": "word"}),
        ({"uses_spaces": False}, {"unit": "char"}),
        ({"characters": HANGUL}, {"unit": "char"}),
    ],
)
def test_units_suit_the_text(changes, units):
    assert sizing.unit_config(replace(SPEECH, **changes)) == units


def test_features_and_model_suit_the_audio():
    assert sizing.feature_config(SPEECH) == {"sample-rate": 16000, "n-mels": 80}
    tiny, large = replace(SPEECH, utterances=3, hours=0.01), replace(SPEECH, hours=900)
    widths = [int(sizing.training_config(each)["eunits"]) for each in (tiny, SPEECH, large)]
    assert widths == sorted(set(widths))
    config = sizing.training_config(tiny)
    assert config["warmup-steps"] < config["epochs"]  # so most of its few updates are at full rate
    assert [sizing.is_worth_perturbing(each) for each in (SPEECH, large)] == [True, False]


@pytest.mark.parametrize(
    ("hours", "recipe", "others"),
    [(0.7, "an4", ["decode"]), (5.3, "mini_librispeech", ["decode", "lm"])],
)
def test_a_small_corpus_gets_the_settings_that_were_tuned_at_its_size(hours, recipe, others):
    train, conf = replace(SPEECH, utterances=1000, hours=hours), EGS / recipe / "asr1/conf"
    assert sizing.feature_config(train)["n-mels"] == int(read_yaml(conf / "fbank.yaml")["n-mels"])
    chosen = {name: str(value) for name, value in sizing.training_config(train).items()}
    assert chosen == read_yaml(conf / "train.yaml")
    expected = {name: read_yaml(conf / f"{name}.yaml") for name in others}
    assert sizing.search_configs(train) == expected


@pytest.mark.parametrize(
    ("changes", "has_one"),
    [({}, True), ({"hours": 30}, False), ({"uses_spaces": False}, False)],
)
def test_a_small_corpus_with_word_gaps_gets_an_ngram_model(changes, has_one):
    assert bool(sizing.ngram_configs(replace(SPEECH, **{"hours": 2} | changes))) == has_one
