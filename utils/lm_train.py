#!/usr/bin/env python3
"""`asrtk lm-train`, under the name that ESPnet's recipes call."""

import os
import sys
from pathlib import Path

own = Path(__file__).resolve().parents[1] / "tools/venv/bin/asrtk"
os.execvp(own if own.exists() else "asrtk", ["asrtk", "lm-train", *sys.argv[1:]])
