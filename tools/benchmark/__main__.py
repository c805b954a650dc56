"""Time this toolkit beside ESPnet 202511, and alone on two sizes of input. For Linux."""

import argparse
import os
from pathlib import Path

from benchmark.features import time_features
from benchmark.measuring import HEADER, Bench
from benchmark.peer import install_peer
from benchmark.scaling import time_scaling
from benchmark.search import time_search
from benchmark.training import time_training

TOOLS = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser("benchmark", description=__doc__)
    parser.add_argument("only", nargs="*", help="only the rows whose title has all these words")
    parser.add_argument("--datadir", type=Path, help="holds an4/ and LibriSpeech/train-clean-5/")
    parser.add_argument(
        "--peer", type=Path, default=TOOLS / "benchmark-work/peer", help="made if it isn't there"
    )
    parser.add_argument("--work", type=Path, default=TOOLS / "benchmark-work")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--ngpu", type=int, default=0, choices=(0, 1))
    parser.add_argument("--repeats", type=int, default=3)
    values = vars(parser.parse_args())
    bench = Bench(**{k: v.resolve() if isinstance(v, Path) else v for k, v in values.items()})
    bench.work.mkdir(parents=True, exist_ok=True)
    if "scaling" not in bench.only:  # those rows have no peer
        install_peer(bench.peer)
        print(HEADER, flush=True)
        for part in (time_training, time_search, time_features):
            part(bench)
    time_scaling(bench)


main()
