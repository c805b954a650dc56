"""Print the toolkit's libraries without their versions, to install them beside an older torch."""

import re
import tomllib
from pathlib import Path

with (Path(__file__).resolve().parents[1] / "pyproject.toml").open("rb") as stream:
    print(
        *(re.split(r"[<>=]", line)[0] for line in tomllib.load(stream)["project"]["dependencies"])
    )
