"""What every runner does alike."""

import json
import re
import signal
import sys
from pathlib import Path

import pytest
from cluster_fixtures import finish, on, wait_for_text

everywhere = on("local", "pbs", "torque", "slurm", "sge")


@everywhere
def test_odd_paths_and_values_arrive_and_the_log_has_kaldis_form(site):
    folder = Path('it\'s a "$HOME" 100%j, é:x')
    folder.mkdir()
    values = ["a b", "$HOME", "it's", '"', "<unk>", "", "*", "two\nlines", "END", "日本語"]
    program = "import json, sys; print(json.dumps(sys.argv[1:]))"
    command = [sys.executable, "-c", program, *values, "|", "cat", ">$o ut", ";", "printf", "hi"]
    done = site.run("new $dir/1 %j.log", *command, cwd=folder)
    assert done.returncode == 0, done.stderr
    assert json.loads((folder / "$o ut").read_text()) == values
    assert re.fullmatch(
        r"# Running on \S+\n# Started at .*\n# .*json.*\n# lines.*\nhi\n"
        r"# Accounting: time=\d+ threads=\d+\n# Finished at .* with status 0\n",
        (folder / "new $dir/1 %j.log").read_text(),
    )


@everywhere
def test_a_failure_is_shown_and_a_rerun_does_only_what_is_missing(site):
    script = "echo JOB >> runs; if [ -e broken.JOB ]; then echo bad input JOB; exit 3; fi"
    arguments = ["--skip-done", "JOB=3:8", "log/a.JOB.log", "bash", "-c", script]
    for index in (4, 7):
        Path(f"broken.{index}").touch()
    done = site.run(*arguments)
    assert done.returncode == 1
    for part in ("2 of 6 jobs failed (JOB=4, 7)", "exit status 3", "log/a.4.log", " bad input 4\n"):
        assert part in done.stderr
    for index in (4, 7):
        Path(f"broken.{index}").unlink()
    assert [site.run(*arguments).returncode for _ in range(2)] == [0, 0]
    assert sorted(Path("runs").read_text().split()) == list("34456778")
    assert Path("log/a.4.log").read_text().count("# Started") == 1


@everywhere
def test_max_jobs_run_limits_the_jobs_at_once(site):
    script = "mkdir busy && sleep 0.3 && rmdir busy"
    done = site.run("--max-jobs-run", 1, "JOB=1:3", "JOB.log", "bash", "-c", script)
    assert done.returncode == 0, done.stderr


@everywhere
def test_resubmissions_are_bounded_and_append_to_the_log(site):
    done = site.run("--max-resubmits", 1, "a.log", "exit", 75)
    assert done.returncode == 1
    assert "not finished after 1 resubmission" in done.stderr
    assert Path("a.log").read_text().count("with status 75\n") == 2


@on("local", "pbs", "slurm", "sge")
def test_only_the_job_that_asks_is_resubmitted(site):
    script = "echo JOB >> runs; [ JOB = 1 ] || [ -e saved ] || { touch saved; exit 75; }"
    assert site.run("JOB=1:2", "JOB.log", "bash", "-c", script).returncode == 0
    assert sorted(Path("runs").read_text().split()) == ["1", "2", "2"]


@on("local", "pbs", "slurm", "sge")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_runner_stops_its_own_jobs_and_no_others(site, trainer, number):
    script = "echo waiting; until [ -e go ]; do sleep 0.1; done"
    other = site.submit("other/a.log", "bash", "-c", script)
    ours = site.submit("--max-jobs-run", 1, "JOB=1:3", "a.JOB.log", *trainer)
    wait_for_text("other/a.log", "\nwaiting")
    wait_for_text("a.1.log", "\nstarted")
    ours.send_signal(number)
    assert finish(ours).returncode == -number
    assert site.scheduler == "local" or len(site.jobs()) == 1
    Path("go").touch()
    assert finish(other).returncode == 0
    assert Path("saved0").exists() == (site.scheduler != "sge")  # qdel kills without warning
    assert "continued" not in Path("a.1.log").read_text()
    assert not Path("a.3.log").exists()


@on("local", "pbs", "slurm", "sge")
def test_a_dry_run_writes_and_submits_nothing(site):
    done = site.run("--dry-run", "JOB=1:2", "log/a.JOB.log", "touch", "ran.JOB")
    first_word = {"local": "touch", "slurm": "sbatch"}.get(site.scheduler, "qsub")
    assert (done.returncode, done.stdout.split()[0]) == (0, first_word)
    assert list(Path().iterdir()) == []
    assert site.scheduler == "local" or site.jobs() == []


@on("local", "pbs")
def test_follow_relays_the_output_while_the_job_runs(site):
    script = "echo row 1; echo progress: half; until [ -e go ]; do sleep 0.1; done; echo row 2"
    runner = site.submit("--follow", "a.log", "bash", "-c", script)
    assert runner.stdout.readline() == "row 1\n"
    Path("go").touch()
    assert finish(runner).stdout == "row 2\n"
