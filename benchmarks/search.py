"""Do the nets that search finds hold up when they are trained? Three steps, of which `train` wants a GPU:

python -m benchmarks.search find CORPUS
python -m benchmarks.search train CORPUS --device cuda [--out FILE]
python -m benchmarks.search report CORPUS [--out FILE]
"""

import argparse
from pathlib import Path

from benchmarks.search_trials import TRAINED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=("find", "train", "report"))
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", type=Path, default=TRAINED, help="the trained runs; those in it are skipped")
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no batch after this long")
    parser.add_argument("--steps", type=int, help="a short smoke test, which `report` ignores")
    given = parser.parse_args()
    # Each step imports its own needs, so that a bare GPU machine can run `train`.
    if given.step == "find":
        from benchmarks.search_finding import find

        find(given.corpus)
    elif given.step == "train":
        from benchmarks.search_training import train

        train(given.corpus, given.out, given.device, given.seconds, given.steps)
    else:
        from benchmarks.search_report import report

        report(given.corpus, given.out)


if __name__ == "__main__":
    main()
