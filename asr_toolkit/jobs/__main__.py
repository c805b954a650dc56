"""Started by path, with no site-packages: a runner needs only the standard library."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).resolve().parents[2]))
    from asr_toolkit.jobs.main import main

    sys.exit(main(sys.argv[1:]))
