import json
from pathlib import Path

import pytest

from asr_toolkit.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Scores the first of some files against the rest. Returns the status and the output."""
    monkeypatch.chdir(tmp_path)

    def run(files, flags=""):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            if content is not None:
                Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return main(["score", *files, *flags.split()]), capsys.readouterr()

    return run


@pytest.fixture
def figures(run):
    def figures(files, flags=""):
        status, output = run(files, f"--json {flags}")
        assert status == 0, output.err
        return json.loads(output.out)

    return figures
