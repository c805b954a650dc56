"""utils/stages.sh and the planner together, above all in a run.sh with lines of its own."""

import os
import signal

import pytest
from cluster_fixtures import put_program, wait_for_text, wait_until
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recipe_runs import ROOT, finish, made, replace_in

from asr_toolkit.jobs.processes import is_alive
from asr_toolkit.recipe.install import EGS
from asr_toolkit.recipe.runners import Runners
from asr_toolkit.recipe.scaffold import shipped_recipes
from asr_toolkit.recipe.settings import RecipeSettings
from asr_toolkit.recipe.shell import listed_stages, run_step, write_settings

WORDS = st.lists(st.text(st.characters(exclude_characters="\0", codec="utf-8")), min_size=1)


def add_line(recipe, before_stage, line):
    replace_in(recipe / "run.sh", f"if stage {before_stage}", f"{line}\nif stage {before_stage}")


@pytest.fixture
def submitted(tmp_path, monkeypatch):
    """Runs a step, and returns the words that a site's runner got."""
    put_program(tmp_path / "bin", "site.pl", f'printf "%s\\0" "$@" > {tmp_path}/words')
    put_program(tmp_path / "bin", "asrtk", "true")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("ASRTK_RUN_DIR", str(tmp_path))
    recipe = RecipeSettings(train_set="a", train_dev="a", recog_set="a")
    write_settings(recipe, Runners(*[["site.pl", "-l", "h=a b", "", "*\n"]] * 3))

    def run(*call):
        run_step(*call)
        words = (tmp_path / "words").read_bytes().decode().split("\0")[:-1]
        assert words[:4] == ["-l", "h=a b", "", "*\n"]
        return words[4:]

    return run


@settings(
    derandomize=True,
    max_examples=25,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(WORDS)
def test_any_value_reaches_a_command_as_it_is(submitted, values):
    assert submitted("train_step", "exp", *values) == ["exp/train.log", "asrtk", "train", *values]


def test_the_array_variable_occurs_in_no_value(submitted):
    assert submitted("features_step", 2, "data/a", "exp/JOB_7")[0] == "JOB__=1:2"


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_needs_one_start_of_the_planner(name):
    assert [stage[0] for stage in listed_stages(EGS / name / "asr1/run.sh")] == [*range(-1, 6)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("configure", "prepare_data() { local/mine.sh; }\nconfigure"),
        ("configure", ". local/functions.sh\nconfigure"),
        ("compute_cmvn;", "compute_cmvn; local/mine.sh;"),
        ("show_results; fi", "show_results; fi\necho done"),
        ("if stage 4", "OMP_NUM_THREADS=2\nif stage 4"),
    ],
)
def test_no_line_of_the_users_is_passed_over(tmp_path, old, new):
    (tmp_path / "run.sh").write_text((ROOT / "egs/an4/asr1/run.sh").read_text())
    replace_in(tmp_path / "run.sh", old, new)
    assert not listed_stages(tmp_path / "run.sh")


def test_own_lines_run_once_and_in_their_place(fresh, tmp_path):
    add_line(fresh, 1, "echo mine; sed -i 's/six six/ten/' data/test/text")
    add_line(fresh, 2, "echo 'unit: char' > conf/units.yaml; cd /")  # too late for this run
    add_line(fresh, 3, "submit train_cmd '' exp/mine.log echo $first_stage")
    (fresh / "conf/units.yaml").write_text("unit: word")
    (tmp_path / "tmp").mkdir()
    output = fresh.run("--stop-stage", 2, env=os.environ | {"TMPDIR": str(tmp_path / "tmp")})
    assert output.splitlines().count("mine") == 1
    assert fresh.utterances("test", "word")["u10"]["output"][0]["text"] == "ten"
    assert "-1" in (fresh / "exp/mine.log").read_text().splitlines()
    assert not any((tmp_path / "tmp").iterdir())


def test_a_run_with_own_lines_says_and_plans_the_same(finished):
    runs = [("--stage", 4), ("--stage", 4, "--dry-run", "--epochs", 2)]
    expected = [finished.run(*flags) for flags in runs]
    add_line(finished, 5, "true")
    assert [finished.run(*flags) for flags in runs] == expected


def test_locks_last_between_calls_and_until_the_last_command_ends(prepared, tmp_path):
    pid_file = tmp_path / "pid"
    add_line(prepared, 3, f"run sh -c '[ -e {pid_file} ] || {{ echo $$ > {pid_file}; sleep 90; }}'")
    env = os.environ | {"TMPDIR": str(tmp_path)}  # A killed run.sh can't tidy up.
    first = prepared.start("--stage", 2, "--stop-stage", 2, env=env, start_new_session=True)
    wait_for_text(pid_file, "\n")
    first.kill()
    replace_in(prepared / "data/dev/text", "one six", "one")
    prepared.run("--stage", 2, "--stop-stage", 2)
    assert prepared.count("dump/dev/data*.json") == 2
    os.killpg(first.pid, signal.SIGTERM)
    finish(first)
    replace_in(prepared / "data/dev/text", "one", "ten")
    assert made(prepared.run("--stage", 2, "--stop-stage", 2))
    assert prepared.count("dump/dev/data*.json") == 1


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGKILL])
def test_no_step_starts_once_run_sh_has_ended(prepared, tmp_path, stop):
    pid_file, gate = tmp_path / "pid", tmp_path / "gate"
    wait = f"echo $$ > {pid_file}; until [ -e {gate} ]; do sleep 0.1; done"
    put_program(tmp_path / "bin", "site.pl", f'{wait}; exec run.pl "$@"')
    (prepared / "cmd.sh").write_text(f"train_cmd={tmp_path}/bin/site.pl")
    run = prepared.start(
        "--n-mels",
        23,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    wait_for_text(pid_file, "\n")
    run.send_signal(stop)
    wait_until(lambda: run.poll() is not None)
    assert is_alive(int(pid_file.read_text())) == (stop == signal.SIGKILL)
    gate.touch()
    assert finish(run)[0] == -stop
    assert prepared.count("dump/*/fbank23*/feats.scp") == (stop == signal.SIGKILL)
