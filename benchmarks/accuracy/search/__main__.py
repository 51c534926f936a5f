"""Do the nets that search finds hold up when they are trained? Four steps, of which `train` wants a GPU:

python -m benchmarks.accuracy.search probe CORPUS
python -m benchmarks.accuracy.search find
python -m benchmarks.accuracy.search train CORPUS --device cuda [--out FILE]
python -m benchmarks.accuracy.search report [--out FILE]

Random nets are seldom near the front. Two steps measure more there, for the predictor to fit to:

python -m benchmarks.accuracy.search propose
python -m benchmarks.accuracy.search explore CORPUS --device cuda [--out FILE]
"""

import argparse
from pathlib import Path

from benchmarks.accuracy.search.trials import EXPLORED, FOUND, PROPOSED, TRAINED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=("probe", "find", "train", "report", "propose", "explore"))
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, help="the trained runs; those in it are skipped")
    parser.add_argument("--device")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no batch after this long")
    parser.add_argument("--steps", type=int, help="a short smoke test, which `report` ignores")
    given = parser.parse_args()
    # Each step imports its own needs, so that a bare GPU machine can run `train`.
    if given.step in ("find", "propose"):
        from benchmarks.accuracy.search.finding import find, propose

        (find if given.step == "find" else propose)()
    elif given.step == "probe":
        from benchmarks.accuracy.search.training import train_probes

        train_probes(given.corpus, given.device)
    elif given.step in ("train", "explore"):
        from benchmarks.accuracy.search.training import train

        plan, out = (FOUND, TRAINED) if given.step == "train" else (PROPOSED, EXPLORED)
        train(given.corpus, plan, given.out or out, given.device, given.seconds, given.steps)
    else:
        from benchmarks.accuracy.search.report import report

        report(given.out or TRAINED)


if __name__ == "__main__":
    main()
