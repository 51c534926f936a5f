"""How many of the first 50 suspects are wrong labels, with a tenth of the training labels changed at random.

python -m benchmarks.accuracy.suspects CORPUS
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import foretrain


def precision(data: foretrain.Dataset, seed: int) -> float:
    random, train, classes = np.random.default_rng(seed), data.train, len(data.classes)
    changed = random.random(len(train.labels)) < 0.1
    labels = (train.labels + changed * random.integers(1, classes, len(changed))) % classes
    forecast = foretrain.estimate(replace(data, train=replace(train, labels=labels)), seed=seed, cache=False)
    paths = {train.names[row] for row in np.flatnonzero(changed)}
    return np.mean([suspect.path in paths for suspect in forecast.suspects[:50]])


if __name__ == "__main__":
    for name in "mnist", "intel-scenes", "flowers5", "dtd10":
        data = foretrain.load(Path(sys.argv[1]) / "datasets" / name)
        print(name, *(f"{precision(data, seed):.0%}" for seed in range(3)), flush=True)
