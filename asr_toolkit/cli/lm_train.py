"""`asrtk lm-train`"""

from collections.abc import Sequence

from asr_toolkit.training.command import run_training
from asr_toolkit.training.job import Job
from asr_toolkit.training.lm_settings import lm_parser


def main(argv: Sequence[str]) -> int:
    return run_training(lm_parser(), Job.for_language_model, argv)
