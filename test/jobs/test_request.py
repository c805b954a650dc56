import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from asr_toolkit.errors import UserError
from asr_toolkit.jobs.request import parse_request
from asr_toolkit.jobs.shell import command_line

seeded = settings(derandomize=True, deadline=None, database=None)
text = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


def bash(*words):
    return subprocess.run(["bash", "-c", command_line(words)], capture_output=True).stdout.decode()


@seeded
@given(
    options=st.permutations(
        [["--mem", "4G"], ["--num-threads=2"], ["-q", "g.q"], ["N=2:5"], ["-V"], ["--skip-done"]]
    ),
    command=st.lists(text, min_size=1),
)
def test_options_come_in_any_order_and_the_command_is_untouched(options, command):
    request = parse_request([word for option in options for word in option] + ["a.N.log", *command])
    assert request.resources == {"mem": "4G", "num_threads": "2"}
    assert (request.queue, request.native, request.skip_done) == ("g.q", ["-V"], True)
    assert (request.variable, request.indices) == ("N", range(2, 6))
    assert (request.log, request.command) == ("a.N.log", command)


@seeded
@given(st.lists(text | st.sampled_from(["--gpu", "-pe", "-q", "JOB=1:2", "--", "-", "--follow"])))
def test_any_command_line_is_parsed_or_refused_plainly(argv):
    try:
        request = parse_request(argv)
    except UserError:
        return
    assert argv[-len(request.command) - 1 :] == [request.log, *request.command]


def test_a_repeated_option_keeps_its_last_value():
    request = parse_request(
        ["--gpu", "1", "-q", "a", "-pe", "smp", "2", "--gpu", "4", "-q", "b", "log", "true"]
    )
    assert (request.count("gpu", 0), request.queue) == (4, "b")
    assert request.native == ["-pe", "smp", "2"]


def test_the_variable_is_replaced_as_a_substring():
    request = parse_request(["JOB=7", "dJOB/x.log", "cat", "aJOBbJOB"])
    assert request.indices == range(7, 8)
    assert (request.log_of(7), request.command_of(7)) == (Path("d7/x.log"), ["cat", "a7b7"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("log", "LOG COMMAND"),
        ("JOB=1:2 log true", "Put JOB in its name"),
        ("JOB=3:2 JOB.log true", "not a range"),
        ("JOB=1: JOB.log true", "not a range"),
        ("JOB=1:999999999 JOB.log true", "more than 100000 jobs"),
        ("--gpu two log true", "--gpu must be a whole number"),
        ("--max-jobs-run 0 log true", "1 or more"),
        ("--mem --gpu 1 log true", "--mem needs a value"),
        ("--dry-run=no log true", "takes no value"),
        ("--follow JOB=1:2 JOB.log true", "several jobs"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(UserError, match=message):
        parse_request(line.split())


@seeded
@given(st.lists(st.builds("a{}".format, text | st.text(" '\"$`\\*?~#;&|<>(){}!\n")), min_size=1))
@example(["", "$HOME", "`id`", "*", "~", "#", "(", ")", "{", "}", "!", "x=$y", "--sep=|", ">=3"])
@example(["<unk>", "<space>", "<s> </s>", "ark:gunzip -c a.gz|", "it's", '"', "| wc"])
def test_arguments_arrive_as_given(words):
    assert bash("printf", r"%s\0", *words).split("\0")[:-1] == words


@pytest.mark.parametrize(
    ("words", "output"),
    [
        (["echo", "a b", "|", "tr", "a", "c"], "c b\n"),
        (["echo", "a", ">", "$o ut", ";", "cat", "<", "$o ut"], "a\n"),
        (["echo", "a", ">$o ut", "&&", "echo", "b", ">>$o ut", "&&", "cat", "<$o ut"], "a\nb\n"),
        (["sh", "-c", "echo a >&2", "2>&1"], "a\n"),
        (["false", "||", "(", "echo", "a", ";", "echo", "b", ")", "|", "tail", "-1"], "b\n"),
        (["!", "false", "&&", "{", "echo", "a", ";", "}"], "a\n"),
        (["A=$b c", "printenv", "A"], "$b c\n"),
    ],
)
def test_shell_operators_work(words, output):
    assert bash(*words) == output
