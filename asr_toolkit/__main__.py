"""`python -m asr_toolkit` is `asrtk`."""

import sys

from asr_toolkit.cli import main

if __name__ == "__main__":
    sys.exit(main())
