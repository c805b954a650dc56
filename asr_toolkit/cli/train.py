"""`asrtk train`"""

from collections.abc import Sequence

from asr_toolkit.training.command import run_training
from asr_toolkit.training.job import Job
from asr_toolkit.training.settings import training_parser


def main(argv: Sequence[str]) -> int:
    return run_training(training_parser(), Job.for_recognizer, argv)
