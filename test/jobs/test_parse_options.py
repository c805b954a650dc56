import subprocess
from pathlib import Path

import pytest
from cluster_fixtures import UTILS
from hypothesis import given, settings
from hypothesis import strategies as st

SCRIPT = r"""set -euo pipefail
stop_stage=5 tag= resume=false help_message='Usage: x'
. "$0"
printf '%s\0' "$stop_stage" "$tag" "$resume" "$@"
"""


def parse(*arguments):
    command = ["bash", "-c", SCRIPT, UTILS / "parse_options.sh", *arguments]
    done = subprocess.run(command, capture_output=True)
    return done.returncode, done.stdout.decode().split("\0")[:-1], done.stderr.decode()


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.text(" a='\"$`\\*;&|()-\né"), st.booleans())
def test_values_arrive_as_given(value, joined):
    option = [f"--tag={value}"] if joined else ["--tag", value]
    assert parse(*option, "--stop-stage", "-1", "a b") == (0, ["-1", value, "false", "a b"], "")


def test_defaults_stay_and_a_double_dash_ends_the_options():
    assert parse("--", "--tag") == (0, ["5", "", "false", "--tag"], "")


def test_options_override_a_config_file_wherever_it_stands():
    Path("my.conf").write_text("tag=file\nresume=true\n")
    assert parse("--tag", "flag", "--config", "my.conf")[1] == ["5", "flag", "true"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--help"], 0, "Usage: x"),
        (["--stop", "1"], 1, "unknown option --stop."),
        (["--a[0]", "1"], 1, "unknown option --a[0]."),
        (["--tag"], 1, "--tag needs a value"),
        (["--resume", "yes"], 1, "true or false"),
        (["--config", "none"], 1, "no such file"),
    ],
)
def test_messages(arguments, status, message):
    code, values, stderr = parse(*arguments)
    assert (code, values, message in stderr) == (status, [], True)
