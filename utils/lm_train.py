#!/usr/bin/env python3
"""`asrtk lm-train`, under the name that ESPnet's recipes call."""

import os
import sys
from pathlib import Path

programs = "tools/bin" if os.environ.get("ASRTK_PYTHON") else "tools/venv/bin"
own = Path(__file__).resolve().parents[1] / programs / "asrtk"
os.execvp(own if own.exists() else "asrtk", ["asrtk", "lm-train", *sys.argv[1:]])
