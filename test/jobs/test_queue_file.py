"""Queue files, seen through the submit commands that --dry-run prints."""

import shlex
from pathlib import Path

import pytest
from cluster_fixtures import put_program
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.errors import UserError
from asr_toolkit.jobs.queue_file import parse_queue_file
from asr_toolkit.jobs.request import parse_request
from asr_toolkit.jobs.runners import backend_for, check_runner, scheduler_of, schedulers_on_path

SITE = """\
# Our cell
command qsub -v PATH -cwd -l arch=*64*
option name=* -N $0
option mem=* -l mem_free=$0,ram_free=$0
option mem=0   # nothing to add
option max_jobs_run=* -tc $0
option num_nodes=* -pe mpi $0
default mail-when=n
option mail-when=* -m $0
default gpu=0
option gpu=0 -q all.q
option gpu=* -l 'hostname=b1*|c*,gpu=$0' -q g.q
"""


def write(text, name="queue.conf"):
    Path("conf").mkdir(exist_ok=True)
    Path("conf", name).write_bytes(text.encode())


def submit_line(scheduler, options):
    request = parse_request([*shlex.split(options), "log/1st.JOB.log", "true"])
    return " ".join(shlex.split(backend_for(scheduler, request).describe(request.indices))[:-1])


def test_a_sites_rules_make_the_command():
    write(SITE)
    assert submit_line("sge", "--mem 2G --gpu 2 --name x --max-jobs-run 3 -P asr JOB=1:8") == (
        "qsub -v PATH -cwd -l arch=*64* -l hostname=b1*|c*,gpu=2 -q g.q -m n "
        "-l mem_free=2G,ram_free=2G -N x -tc 3 -P asr -S /bin/bash -j y -o /dev/null -w e -t 1-8"
    )
    assert submit_line("sge", "--mem 0 --max-jobs-run 3 --num-nodes 1 -sync y JOB=1") == (
        "qsub -v PATH -cwd -l arch=*64* -q all.q -m n -S /bin/bash -N job1st -j y -o /dev/null -w e"
    )


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + SITE.replace("\n", "\r\n"),
        SITE.replace(" ", "\t"),
        SITE.replace(" ", "\u00a0"),
        SITE.replace("\n", "  \n\n  ").rstrip(),
    ],
)
def test_the_way_a_file_was_saved_changes_nothing(saved):
    write(SITE)
    clean = submit_line("sge", "--gpu 1 --mem 1G")
    write(saved)
    assert submit_line("sge", "--gpu 1 --mem 1G") == clean


@pytest.mark.parametrize(
    ("scheduler", "expected"),
    [
        ("slurm", ["--gres=gpu:2", "--mem 4G", "--time 2:00:00", "--cpus-per-task 3", "=1-9%5"]),
        ("sge", ["-l gpu=2", "-l mem_free=4G", "-l h_rt=2:00:00", "-pe smp 3", "-t 1-9 -tc 5"]),
        ("pbs", ["-l ngpus=2", "-l mem=4G", "-l walltime=2:00:00", "-l ncpus=3", " 1-9%5"]),
    ],
)
def test_the_built_in_rules_ask_for_what_is_wanted_and_no_more(scheduler, expected):
    options = "--gpu 2 --mem 4G --time 2:00:00 --num-threads 3 --max-jobs-run 5 JOB=1:9"
    line = submit_line(scheduler, options)
    assert [part for part in expected if part not in line] == []
    assert not {"-l", "-q", "-p", "-pe"} & set(submit_line(scheduler, "--gpu 0").split())


@pytest.mark.parametrize(
    ("time", "margin"),
    [("1", 15), ("0:10", 15), ("4:00", 60), ("0:08:00", 120), ("0-0:04", 60), ("2-0", 180)],
)
def test_slurms_warning_leaves_most_of_a_short_limit_for_work(time, margin):
    assert f"--signal=B:USR1@{margin}" in submit_line("slurm", f"--time {time}").split()


def test_a_users_time_beats_one_in_the_gpu_rule_and_a_sites_qos_stays():
    write("command sbatch -q high\noption time=* -t $0\noption gpu=* -t 4:0:0", "slurm.conf")
    line = submit_line("slurm", "--time 9 --gpu 1 -q fast")
    assert line.startswith("sbatch -q high -t 4:0:0 -t 9 ")
    assert line.endswith("--partition=fast")


def test_config_names_another_file_whose_variables_are_expanded(monkeypatch):
    monkeypatch.setenv("PROJECT", "speech lab")
    write("command qsub -P $PROJECT", "other.conf")
    assert "-P speech lab" in submit_line("sge", "--config conf/other.conf")


@settings(derandomize=True, database=None)
@given(st.text(min_size=1))
def test_a_value_stays_one_word(value):
    rules = parse_queue_file("f", enumerate(["command qsub", "option name=* -N 'x$0'"]))
    assert rules.words_for({"name": value}) == ["-N", f"x{value}"]


@settings(derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(["", "command ", "option a=", "default a="]), st.text())))
def test_any_file_is_parsed_or_refused_by_name(lines):
    try:
        assert parse_queue_file("site.conf", enumerate(map("".join, lines))).command
    except UserError as error:
        assert str(error).startswith("site.conf")


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (SITE, "queue.pl --men 1G", "queue.conf doesn't describe --men. Did you mean --mem"),
        (SITE, "queue.pl --num-nodes 2", "needs Slurm"),
        (SITE, "utils/run.pl --num-nodes 2", "needs Slurm"),
        (SITE, "queue.pl --config nowhere", "nowhere: no such file"),
        (SITE, "queue.pl --mem 1G 2G", "2G is not an option"),
        (SITE, "slurm.pl --colour red", "built-in queue file .* doesn't describe --colour"),
        (SITE, "", "empty"),
        ("command qsub\noption gpu=1 -l gpu", "queue.pl --gpu 2", "allows --gpu 1, not 2"),
        ("command qsub\n\noptoin a=b", "queue.pl", "queue.conf:3: can't read 'optoin a=b'"),
        ("command qsub 'a", "queue.pl", "queue.conf:1: no closing quotation"),
        ("command qsub -P $(id -gn)", "queue.pl", "queue.conf:1: commands"),
        ("option a=b", "queue.pl", "no `command` line"),
        ("command no-such-qsub", "queue.pl", "no-such-qsub is not on PATH"),
    ],
)
def test_a_runner_is_checked_without_submitting(text, words, message):
    write(text)
    with pytest.raises(UserError, match=message):
        check_runner(words.split())


def test_sound_runners_pass_the_check():
    write("command no-such-qsub")
    check_runner(
        ["queue.pl", "--gpu", "0", "--num-threads", "1", "--num-nodes", "1"], must_submit=False
    )
    check_runner(["run.pl", "--colour", "red", "-l", "x"])
    check_runner(["ssh.pl", "anything"])
    assert [scheduler_of(name) for name in ("utils/queue.pl", "ssh.pl")] == ["sge", None]


@pytest.mark.parametrize(
    ("programs", "found"),
    [
        ("", []),
        ("sbatch", ["slurm"]),
        ("qsub qconf", ["sge"]),
        ("qsub pbsnodes", ["pbs"]),
        ("sbatch qsub qconf", ["slurm", "sge"]),
    ],
)
def test_schedulers_are_found_on_path(programs, found, tmp_path, monkeypatch):
    for name in programs.split():
        put_program(tmp_path, name, "")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SGE_ROOT", raising=False)
    assert schedulers_on_path() == found
