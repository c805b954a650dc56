"""What goes wrong in queues, on every scheduler."""

import shutil
from pathlib import Path

import pytest
from cluster_fixtures import finish, on, put_program, wait_for_text, wait_until

queues = on("pbs", "slurm", "sge")


def with_query_command(site, body):
    """An environment in which `body` runs before each squeue or qstat about a job."""
    name = "squeue" if site.scheduler == "slurm" else "qstat"
    real = shutil.which(name, path=site.env["PATH"])
    put_program(Path("bin"), name, f'[ "$1" = --version ] || {{ {body}; }}\nexec {real} "$@"')
    return {"PATH": f"{Path('bin').absolute()}:{site.env['PATH']}"}


@on("pbs", "torque", "slurm", "sge")
def test_a_job_sources_path_sh_and_gets_its_threads(site):
    Path("path.sh").write_text("export FROM_PATH_SH=yes\n")
    command = ["printenv", "FROM_PATH_SH", "OMP_NUM_THREADS"]
    done = site.run("--num-threads", 2, "--mem", "100M", "--follow", "a.log", *command)
    assert (done.returncode, done.stdout) == (0, "yes\n2\n"), done.stderr


@queues
def test_q_beats_the_queue_in_a_sites_gpu_rule(site):
    rules, queue, variable = {
        "slurm": ("sbatch --export=PATH\noption gpu=* -p cpu", "gpu", "SLURM_JOB_PARTITION"),
        "sge": ("qsub -v PATH -cwd -l arch=*64*\noption gpu=* -q all.q", "g.q", "QUEUE"),
        "pbs": ("qsub -V\noption gpu=* -q workq", "gpuq", "PBS_QUEUE"),
    }[site.scheduler]
    Path("conf").mkdir()
    name = "queue" if site.scheduler == "sge" else site.scheduler
    Path(f"conf/{name}.conf").write_text(f"command {rules}\n")
    command = ["printenv", variable, ">>", "queues"]
    assert site.run("--gpu", 1, "-q", queue, "NUM=1:4", "NUM.log", *command).returncode == 0
    assert Path("queues").read_text().split() == [queue] * 4


@queues
@pytest.mark.parametrize("options", [["-q", "nowhere"], ["--gpu", 9]])
def test_an_impossible_request_fails(site, options):
    done = site.run(*options, "a.log", "touch", "ran")
    assert done.returncode == 1
    assert "refused" in done.stderr or "Can Never Run: Insufficient amount of res" in done.stderr
    assert (site.jobs(), Path("ran").exists()) == ([], False)


@on("pbs", "torque", "slurm", "sge")
@pytest.mark.parametrize("status", [0, 75])
def test_a_cancelled_job_fails_whatever_it_exits_with(site, status):
    script = f"trap 'exit {status}' TERM USR2; echo started; while :; do sleep 0.1; done"
    notify = ["-notify"] if site.scheduler == "sge" else []  # which lets it exit by itself
    runner = site.submit(*notify, "a.log", "bash", "-c", script)
    wait_for_text("a.log", "\nstarted")
    site.cancel(*site.jobs())
    done = finish(runner)
    assert done.returncode == 1
    assert ("CANCELLED" if site.scheduler == "slurm" else "stopped") in done.stderr
    log = Path("a.log").read_text()
    assert (log.count("# Started"), "status 0" in log, site.jobs()) == (1, False, [])


@on("slurm", "sge")
def test_a_job_cancelled_while_pending_fails(site):
    later = ["-b", "now+1hour"] if site.scheduler == "slurm" else ["-a", "206801010000"]
    runner = site.submit(*later, "--status-wait", 2, "a.log", "true")
    site.cancel(*wait_until(site.jobs))
    done = finish(runner)
    assert done.returncode == 1
    assert ("CANCELLED" if site.scheduler == "slurm" else "no longer lists it") in done.stderr


@queues
def test_a_killed_job_fails_with_the_schedulers_reason(site):
    done = site.run("a.log", "bash", "-c", "kill -KILL $PPID")
    reason = {"slurm": "FAILED (signal 9)", "sge": "status 137", "pbs": "status 265"}
    assert done.returncode == 1
    assert reason[site.scheduler] in done.stderr
    assert Path("a.log").read_text().endswith("with status 1\n")


@queues
def test_a_job_left_by_a_killed_runner_is_not_joined_by_a_second(site, trainer):
    runner = site.submit("a.log", *trainer)
    wait_for_text("a.log", "\nstarted")
    wait_until(Path("q/a.log.job").exists)
    runner.kill()
    finish(runner)
    assert f"job {site.jobs()[0]}" in site.run("a.log", "true").stderr
    assert "\nstarted" in Path("a.log").read_text()
    site.clear()
    assert site.run("a.log", "true").returncode == 0


@on("pbs", "torque", "sge")
def test_a_job_that_takes_no_warning_runs_to_its_time_limit_and_fails(site):
    done = site.run("--time", "0:00:02", "a.log", "sleep", 600)
    assert done.returncode == 1
    assert ("h_rt" if site.scheduler == "sge" else "ran out of walltime") in done.stderr


@on("torque", "sge")
def test_a_time_limit_leads_to_a_warning_and_a_resubmission(site, trainer):
    done = site.run("--time", "0:00:08", "--follow", "a.log", *trainer)
    assert (done.returncode, done.stdout) == (0, "started\ncontinued\n"), done.stderr


@on("pbs", "torque")
def test_work_saved_on_term_at_the_walltime_is_continued(site):
    script = "[ -e saved ] && exit; trap 'touch saved; exit 75' TERM; sleep 600 & wait"
    done = site.run("--time", "0:00:02", "a.log", "bash", "-c", script)
    assert (done.returncode, Path("a.log").read_text().count("# Started")) == (0, 2), done.stderr


@queues
def test_a_job_that_ends_with_no_status_is_never_a_success(site):
    Path("path.sh").write_text("echo no such module; exit 0\n")
    done = site.run("--status-wait", 1, "a.log", "true")
    assert done.returncode == 1
    assert "left no status" in done.stderr
    assert "no such module" in done.stderr


@queues
def test_a_late_status_file_is_waited_for(site):
    Path("path.sh").write_text('[ -n "$LATE" ] || { touch ended; exit 0; }\n')
    Path("asked").touch()
    runner = site.submit("a.log", "true", env=with_query_command(site, "echo >> asked"))
    wait_until(lambda: Path("ended").exists() and not site.jobs())
    wait_for_text("asked", "\n", count=Path("asked").read_text().count("\n") + 3)
    site.call("bash", "q/a.log.sh", env={"LATE": "yes"})
    assert finish(runner).returncode == 0


@queues
def test_failed_queries_are_retried(site):
    flaky = "echo >> asked; [ $(wc -l < asked) -gt 2 ] || { echo Socket timed out >&2; exit 1; }"
    script = "until [ -e asked ] && [ $(wc -l < asked) -gt 2 ]; do sleep 0.1; done"
    done = site.run("a.log", "bash", "-c", script, env=with_query_command(site, flaky))
    assert done.returncode == 0, done.stderr


@on("pbs")
def test_a_scheduler_that_stays_silent_ends_the_wait(site):
    silent = with_query_command(site, "echo cannot connect to server >&2; exit 1")
    done = site.run("--status-wait", 0, "a.log", "sleep", 600, env=silent)
    assert done.returncode == 1
    assert "cannot connect to server" in done.stderr
    assert site.run("b.log", "true", env=silent).returncode == 0  # its status file is enough


@on("sge")
def test_grid_engines_special_exit_statuses_are_plain_failures(site):
    done = site.run("JOB=99:100", "JOB.log", "echo", "JOB", ">>runs", ";", "exit", "JOB")
    assert "2 of 2 jobs failed" in done.stderr
    assert (sorted(Path("runs").read_text().split()), site.jobs()) == (["100", "99"], [])


@on("sge")
def test_a_job_in_grid_engines_error_state_fails_and_is_removed(site):
    done = site.run("-o", "/no/such/folder/out", "a.log", "true")
    assert done.returncode == 1
    assert "state Eqw" in done.stderr
    assert "/no/such/folder" in done.stderr
    assert site.jobs() == []


@on("sge")
@pytest.mark.parametrize("options", [["--mem", "9000G"], ["--mem", "100M", "--gpu", 9]])
def test_grid_engine_refuses_the_impossible_beside_a_measured_resource(site, options):
    done = site.run(*options, "a.log", "true")
    assert (done.returncode, "refused" in done.stderr, site.jobs()) == (1, True, [])


@on("sge")
def test_grid_engines_soft_limit_leads_to_a_resubmission(site, trainer):
    done = site.run("-l", "s_rt=2", "a.log", *trainer)
    assert done.returncode == 0, done.stderr
    assert "continued" in Path("a.log").read_text()
