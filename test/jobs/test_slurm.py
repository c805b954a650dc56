"""What only Slurm does: several nodes, pre-emption and requeueing."""

from pathlib import Path

from cluster_fixtures import finish, on, wait_for_text

pytestmark = on("slurm")


def warn(site):
    site.call("scancel", "--batch", "--signal=USR1", *site.jobs())


def test_a_time_limit_resubmits_what_saves_and_fails_what_does_not(site, trainer):
    saves = site.submit("--time", 1, "saves.log", *trainer)
    sleeps = site.submit("--time", 1, "sleeps.log", "sleep", 600)
    assert finish(saves).returncode == 0
    assert "continued" in Path("saves.log").read_text()
    done = finish(sleeps)
    assert (done.returncode, "Slurm reports TIMEOUT" in done.stderr) == (1, True)


def test_a_warning_waits_for_a_command_that_is_still_starting(site, trainer):
    script = 'echo loading; until [ -e go ]; do sleep 0.1; done; exec "$@"'
    runner = site.submit("a.log", "bash", "-c", script, "-", *trainer)
    wait_for_text("a.log", "\nloading")
    warn(site)
    Path("go").touch()
    assert finish(runner).returncode == 0
    assert "continued" in Path("a.log").read_text()


def test_a_pre_empted_job_is_resubmitted(site, trainer):
    runner = site.submit("-q", "spare", "a.log", *trainer)
    wait_for_text("a.log", "\nstarted")
    assert site.run("-w", "n1", "--num-threads", 8, "urgent.log", "true").returncode == 0
    assert finish(runner).returncode == 0
    assert "continued" in Path("a.log").read_text()


def test_a_requeued_job_runs_once_more_and_keeps_its_log(site, trainer):
    runner = site.submit("a.log", *trainer)
    wait_for_text("a.log", "\nstarted")
    [job] = site.jobs()
    site.call("scontrol", "requeue", job)
    while runner.poll() is None:  # Slurm holds it for two minutes.
        site.call("scontrol", "update", f"jobid={job}", "StartTime=now", timeout=60)
    assert (finish(runner).returncode, Path("a.log").read_text().count("# Started")) == (0, 2)
    assert "continued" in Path("a.log").read_text()


def test_a_job_that_would_wait_for_ever_fails(site):
    done = site.run("-q", "short", "--time", "1:00:00", "a.log", "true")
    assert (done.returncode, "in short (Partition" in done.stderr, site.jobs()) == (1, True, [])


def test_a_job_waits_while_one_of_its_partitions_could_take_it(site):
    busy = site.submit("--num-nodes", 2, "--num-threads", 8, "busy.log", "sleep", 4)
    wait_for_text("busy.log", "sleep")
    done = site.run("-q", "cpu,short", "--time", "1:00:00", "a.log", "true")
    assert (done.returncode, finish(busy).returncode) == (0, 0), done.stderr


def test_each_node_runs_one_copy_and_knows_where_to_meet(site):
    Path("site.conf").write_text(
        "command sbatch --export=PATH\noption num_nodes=* --nodes $0\n"
        "option gpu=* -p gpu --gres=gpu:$0 -c $0\n"
    )
    names = "$SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS $MASTER_ADDR $MASTER_PORT"
    options = ["--config", "site.conf", "--num-nodes", 2, "--gpu", 2, "--follow"]
    ports = set()
    for _ in range(2):
        done = site.run(*options, "a.log", "bash", "-c", f"echo {names}")
        rows = sorted(line.split() for line in done.stdout.splitlines())
        port = rows[0][-1]
        assert rows == [[node, "0,1", "2", "127.0.0.1", port] for node in ("n1", "n2")]
        ports.add(port)
    assert len(ports) == 2


def test_a_command_that_is_srun_itself_is_not_started_twice(site):
    done = site.run("--num-nodes", 2, "--follow", "a.log", "srun", "printenv", "MASTER_ADDR")
    assert done.stdout == "127.0.0.1\n" * 2


def test_a_failed_node_stops_the_others(site):
    script = "[ $SLURM_NODEID = 0 ] && sleep 600; exit 3"
    assert site.run("--num-nodes", 2, "a.log", "bash", "-c", script).returncode == 1
    assert site.jobs() == []


def test_every_node_has_time_to_save_after_a_warning(site, trainer):
    runner = site.submit("--num-nodes", 2, "a.log", *trainer)
    wait_for_text("a.log", "\nstarted", count=2)
    warn(site)
    assert finish(runner).returncode == 0
    assert Path("a.log").read_text().count("continued") == 2
