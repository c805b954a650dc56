"""Stages -1 to 2, through run.sh: what is redone, what is kept, and what the user is told."""

import os
import shutil
import signal

import kaldiio
import pytest
from cluster_fixtures import put_program, wait_for_text
from recipe_runs import ROOT, Recipe, finish, made, replace_in, say

from asr_toolkit.cli import main
from asr_toolkit.jobs.processes import is_alive

TO_2 = ("--stop-stage", 2)


def test_mistakes_stop_a_run_before_it_writes(fresh):
    before = fresh.times()
    assert "Did you mean --elayers?" in fresh.refuses("--elayer", 2)
    assert "--stop-stage" in fresh.run("--help")
    assert fresh.times() == before
    assert not (fresh / "data").exists()


def test_a_missing_corpus_is_explained(tmp_path):
    main(["new-recipe", str(tmp_path / "an4"), "--from", "an4"])
    (tmp_path / "empty").mkdir()
    recipe = Recipe(tmp_path / "an4")
    output = recipe.refuses("--stage", 0, "--datadir", "empty")
    assert f"AN4 is not under {tmp_path / 'empty'}" in output
    assert f"there is no {tmp_path / 'slip'}" in recipe.refuses("--stage", 0, "--datadir", "slip")


def test_a_skipped_stage_is_named(fresh, original_prepared):
    assert "Run --stage 0" in fresh.refuses("--stage", 4)
    refuses = original_prepared.refuses
    assert "Run --stage 0" in refuses("--stage", 1, "--case", "upper")
    assert "Run --stage 1" in refuses("--stage", 4, "--n-mels", 23)
    assert "Run --stage 2" in refuses("--stage", 4, "--unit", "word")
    assert "Run --stage 4" in refuses("--stage", 5)
    assert "Did you mean train?" in refuses("--stage", 4, "--train-set", "trian")


def test_without_an_environment_it_says_how_to_install(tmp_path):
    shutil.copytree(ROOT / "utils", tmp_path / "utils")
    ignored = shutil.ignore_patterns("data", "dump", "exp", "downloads")
    shutil.copytree(ROOT / "egs/an4", tmp_path / "egs/an4", ignore=ignored)
    put_program(tmp_path / "bin", "dirname", f'exec {shutil.which("dirname")} "$@"')
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
    output = Recipe(tmp_path / "egs/an4/asr1").refuses(env={"PATH": str(tmp_path / "bin")})
    assert "`make install`" in output


def test_a_dry_run_shows_the_submit_commands_and_writes_nothing(fresh):
    before = sorted(fresh.path.rglob("*"))
    output = fresh.run("--dry-run", "--scheduler", "sge", "--queue", "g.q", "--ngpu", 4, "--nj", 3)
    [training] = [line for line in output.splitlines() if "qsub" in line and "g.q" in line]
    assert "-l gpu=4" in training
    assert "-t 1-3" in output
    assert all(f"asrtk {name}" in output for name in ("features", "train", "recog", "pack"))
    assert sorted(fresh.path.rglob("*")) == before


def test_edited_text_redoes_only_what_reads_it(prepared):
    features = prepared.times("dump/*/fbank*/*")
    replace_in(prepared / "data/test/text", "six six", "ten one ten")
    assert "Run --stage 2" in prepared.refuses("--stage", 4)
    assert len(made(prepared.run(*TO_2, "--nj", 5))) == 1
    assert "ten one ten" in [u["output"][0]["text"] for u in prepared.utterances("test").values()]
    assert prepared.times("dump/*/fbank*/*") == features


def test_a_table_saved_another_way_is_the_same_data(prepared):
    for name in ("text", "wav.scp", "utt2spk"):
        lines = (prepared / f"data/train/{name}").read_text().splitlines()
        (prepared / f"data/train/{name}").write_text("\ufeff" + "\r\n".join(reversed(lines)))
    assert not made(prepared.run(*TO_2))


def test_a_deleted_output_is_made_again(prepared):
    (prepared / "data/dev/text").unlink()
    prepared.one("dump/test/fbank*/feats.1.ark").unlink()
    assert [name.split("/")[1] for name in made(prepared.run(*TO_2))] == ["test", "test"]
    assert (prepared / "data/dev/text").exists()
    assert not prepared.count("data/*.edited*")
    for utterance in prepared.utterances("test").values():
        [entry] = utterance["input"]
        assert entry["feat"].startswith(str(prepared.path))
        assert list(kaldiio.load_mat(entry["feat"]).shape) == entry["shape"]


@pytest.mark.slow
def test_audio_counts_by_its_content(with_own_corpus, tmp_path):
    recipe = with_own_corpus
    recipe.run(*TO_2)
    os.utime(tmp_path / "corpus/u0.wav")
    assert not made(recipe.run(*TO_2))

    old = kaldiio.load_scp(str(recipe / "dump/test/feats.scp"))["u10"]
    say(tmp_path / "corpus/u10.wav", "one one")  # as long as it was
    assert [name.split("/")[1] for name in made(recipe.run(*TO_2))] == ["test", "test"]
    assert (kaldiio.load_scp(str(recipe / "dump/test/feats.scp"))["u10"] != old).any()
    assert recipe.count("dump/test/fbank*") == 1

    (tmp_path / "corpus").rename(tmp_path / "moved")
    assert not made(recipe.run(*TO_2))
    assert not made(recipe.run(*TO_2, "--datadir", "moved/clips.csv"))
    assert "moved/u0.wav" in (recipe / "data/train/wav.scp").read_text()
    assert "Up to date: data/train" in recipe.run(*TO_2)


@pytest.mark.slow
def test_a_file_that_a_command_reads_is_watched_too(prepared, tmp_path):
    say(tmp_path / "a b.wav", "one")
    lines = [f"{name} cat '{tmp_path}/a b.wav' |\n" for name in ("u10", "u11")]
    (prepared / "data/test/wav.scp").write_text("".join(lines))
    prepared.run(*TO_2)
    say(tmp_path / "a b.wav", "two")
    assert len(made(prepared.run(*TO_2))) == 2


def test_edits_and_own_sets_are_never_lost(with_own_corpus, tmp_path):
    recipe, table, to_0 = with_own_corpus, tmp_path / "corpus/clips.csv", ("--stop-stage", 0)
    recipe.run(*to_0)
    replace_in(recipe / "data/train/text", "one one", "edited")
    replace_in(recipe / "data/dev/text", "one six", "mine")
    (recipe / "data/dev/.made").unlink()

    replace_in(table, "six six", "new words")
    output = recipe.run("--stage", 0, *to_0)
    assert "data/train keeps your edits" in output
    assert "data/dev is your own" in output
    assert "new words" in (recipe / "data/test/text").read_text()
    assert "edited" in (recipe / "data/train/text").read_text()

    assert "kept as data/train.edited1" in recipe.run("--stage", 0, *to_0, "--case", "upper")
    assert "ONE ONE" in (recipe / "data/train/text").read_text()
    assert "edited" in (recipe / "data/train.edited1/text").read_text()
    assert "mine" in (recipe / "data/dev/text").read_text()


def test_own_sets_need_no_stage_0(original_prepared, tmp_path):
    main(["new-recipe", str(tmp_path / "blank")])
    recipe = Recipe(tmp_path / "blank")
    assert "Write prepare()" in recipe.refuses()
    shutil.copytree(original_prepared / "data/train", recipe / "data/mine")
    recipe.run("--stop-stage", 0, "--train-set", "mine", "--train-dev=mine", "--recog_set", "mine")


def test_a_perturbed_set_is_built_when_first_needed(prepared):
    flags = ("--stage", 3, "--stop-stage", 4, "--train_set", "train_perturb")
    (prepared / "cmd.sh").write_text("train_cmd=run.pl cuda_cmd=false")
    output = prepared.refuses(*flags)
    assert "No language model is configured" in output
    assert len(prepared.utterances("train_perturb")) == 24
    headers = [
        prepared.one(f"dump/{name}/data*.json").read_text().splitlines()[0]
        for name in ("train", "train_perturb")
    ]
    assert headers[0] == headers[1]  # the same dictionary and statistics
    assert all(name.startswith("exp/") for name in made(prepared.refuses(*flags)))


@pytest.mark.slow
def test_a_perturbed_set_follows_its_base(prepared):
    flags = (*TO_2, "--train-set", "train_perturb")
    prepared.run(*flags)
    replace_in(prepared / "data/train/text", "one one", "zero")
    assert not [name for name in made(prepared.run(*flags)) if "fbank" in name]
    texts = [u["output"][0]["text"] for u in prepared.utterances("train_perturb").values()]
    assert texts.count("zero") == 3
    assert "z " in prepared.one("data/lang*/train_*units.txt").read_text()


def test_an_edited_dictionary_is_used(prepared):
    dictionary = prepared.one("data/lang*/train_*units.txt")
    lines = len(dictionary.read_text().splitlines())
    dictionary.write_text(f"{dictionary.read_text()}[noise] {lines + 1}\n")
    prepared.run(*TO_2)
    assert prepared.utterances("test")["u10"]["output"][0]["shape"][1] == lines + 3


@pytest.mark.slow
def test_two_runs_at_once_leave_each_other_and_earlier_work_alone(prepared):
    earlier = prepared.times("dump/*/fbank*/*") | prepared.times("dump/*/data*")
    runs = [prepared.start(*TO_2, "--n-mels", 23, "--unit", unit) for unit in ("word", "char")]
    statuses, outputs = zip(*map(finish, runs), strict=True)
    assert statuses == (0, 0), outputs
    everything = made(outputs[0]) + made(outputs[1])
    assert len(everything) == len(set(everything))
    assert prepared.utterances("test", "word")["u10"]["input"][0]["shape"][1] == 23
    assert prepared.count("dump/test/data*.json") == 3
    assert earlier.items() <= prepared.times().items()


def read_through(recipe, script, body):
    """Make the training clip u0 come from a script, which runs `body` first."""
    put_program(script.parent, script.name, f'{body}\nexec cat "{script}.wav"')
    say(script.with_suffix(".wav"), "one")
    table = recipe / "data/train/wav.scp"
    table.write_text("\n".join([f"u0 {script} |", *table.read_text().splitlines()[1:]]))


def test_only_the_failed_job_is_redone_whatever_nj_is(prepared, tmp_path):
    read_through(prepared, tmp_path / "bin/read", f"[ -e {tmp_path}/mended ] || exit 1")
    flags = ("--stop-stage", 1, "--train-dev", "train")  # scored, so no clip is left out
    assert "1 of 3 jobs failed" in prepared.refuses(*flags, "--nj", 3)
    done = prepared.times("dump/train/fbank*/feats.[23].ark")
    (tmp_path / "mended").touch()
    assert "2 of its 3 jobs are done" in prepared.run(*flags, "--nj", 5)
    assert len(done) == 2
    assert done.items() <= prepared.times().items()
    assert len((prepared / "dump/train/feats.scp").read_text().splitlines()) == 8


@pytest.mark.slow
def test_an_unreadable_clip_is_left_out_of_training_alone(prepared, tmp_path):
    read_through(prepared, tmp_path / "bin/read", "exit 1")
    assert "Left out as unreadable: u0" in prepared.run(*TO_2)
    replace_in(prepared / "data/test/wav.scp", "u10.wav", "gone.wav")
    output = prepared.refuses(*TO_2, "--n-mels", 23)
    assert "gone.wav" in output
    assert not made(output)  # found before any set's job was started


@pytest.mark.slow
def test_text_that_is_edited_meanwhile_never_gets_the_old_name(prepared, tmp_path):
    edit = "sed -i 's/six six/late/' data/test/text"
    read_through(prepared, tmp_path / "bin/read", edit)
    assert "data/test changed while it was being read" in prepared.refuses(*TO_2)
    assert not [name for name in made(prepared.run(*TO_2)) if "fbank" in name]
    assert prepared.utterances("test")["u10"]["output"][0]["text"] == "late"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_jobs(prepared, tmp_path, stop):
    pid_file = tmp_path / "pid"
    read_through(prepared, tmp_path / "bin/read", f"echo $$ > {pid_file}; sleep 25")
    run = prepared.start(*TO_2, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for_text(pid_file, "\n")
    run.send_signal(stop)
    status, output = finish(run)
    assert status == -stop
    assert "Run it again to continue" in output
    assert not is_alive(int(pid_file.read_text()))
    assert "Run --stage 1" in prepared.refuses("--stage", 2)


@pytest.mark.slow
def test_an_espnet_cmd_sh_and_a_sites_own_runner_work(prepared, tmp_path):
    body = f'echo "$@" >> {tmp_path}/calls; exec run.pl "$@"'
    put_program(tmp_path / "bin", "site.pl", body)
    (prepared / "cmd.sh").write_text(
        "set -eu\ncmd_backend=site\n"
        f'if [ "${{cmd_backend}}" = site ]; then\n'
        f'export train_cmd="{tmp_path}/bin/site.pl --mem 2G"\n'
        "else return 1; fi\n"
    )
    prepared.run("--stop-stage", 1, "--filetype", "hdf5", "--dry-run")
    assert not (tmp_path / "calls").exists()
    prepared.run("--stop-stage", 1, "--filetype", "hdf5")
    assert (tmp_path / "calls").read_text().startswith("--mem 2G JOB=1:1 ")
    assert prepared.count("dump/*/fbank*/feats.1.h5") == 3
