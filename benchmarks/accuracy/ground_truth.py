"""Trains every pretrained option on the full-size corpus: python -m benchmarks.accuracy.ground_truth FOLDER

These runs are what a forecast of the options is fitted to and judged by. FOLDER is that of
`benchmarks.accuracy.fullsize`. It takes about five hours of one core, and resumes. With `--part 0/2` and
`--part 1/2`, two processes share the work. Each run keeps its predictions, for later measures.
"""

import argparse
import json
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

import foretrain
from benchmarks.accuracy.fullsize import SOURCES, cut, task
from benchmarks.corpus import RESULTS, read_lines, with_noise
from foretrain.core.progress import silent
from foretrain.data.dataset import Dataset
from foretrain.data.leaks import without_leaks
from foretrain.forecast.ladder import LADDER

OPTIONS = [(rung.net.name, rung.method) for rung in LADDER]
RUNS = RESULTS / "ground_truth.jsonl"

_SIZES = 800, 200, 3200
_LARGE = "intel-scenes", "human-actions", "tomato"
_NOISY = "clothing", "dtd10", "pacs-cartoon", "uc-merced", "melanoma", "sign-digits"
_TWO_CLASSES = "clothing", "knee-oa", "scene15", "human-actions", "elpv", "flower-photos"


@dataclass(frozen=True)
class Task:
    source: str
    size: int  # the most training images that are cut
    label_noise: float = 0.0  # the share of labels, in both splits, drawn again at random
    two_classes: bool = False  # keeps the two largest

    @property
    def name(self) -> str:
        return f"{self.source}.n{self.size}{'.noisy' * bool(self.label_noise)}{'.c2' * self.two_classes}"

    def load(self, folder: Path) -> Dataset:
        data = foretrain.load(task(folder, self.source, self.size))
        splits, classes = (data.train, data.test), data.classes
        if self.two_classes:
            kept = np.sort(np.argsort(-data.train.class_counts, kind="stable")[:2])
            parts = [split.subset(np.isin(split.labels, kept)) for split in splits]
            splits = [replace(part, labels=np.searchsorted(kept, part.labels)) for part in parts]
            classes = tuple(classes[label] for label in kept)
        train, test = (
            replace(split, labels=with_noise(split.labels, len(classes), self.label_noise))
            for split in splits
        )
        return replace(data, name=self.name, classes=classes, train=train, test=test)


def tasks(folder: Path) -> list[Task]:
    """The final sources come last. A size is left out where the source has under half as many images."""
    sized = [
        Task(name, size) for size in _SIZES for name in SOURCES if 2 * len(cut(folder, name, size)[0]) > size
    ]
    noisy = [Task(name, 800, label_noise=0.2) for name in _NOISY]
    paired = [Task(name, 3200, two_classes=True) for name in _TWO_CLASSES]
    large = [Task(name, 9000) for name in _LARGE]
    return sorted([*sized, *noisy, *paired, *large], key=lambda each: SOURCES[each.source].final)


def measure(data: Dataset, net: str, method: str) -> dict[str, object]:
    start = time.process_time()
    result = foretrain.train(data, net, method=method, forecast=False)
    seconds = time.process_time() - start
    test = without_leaks(data, keep=False, seed=0, progress=silent)[0].test
    return {
        "classes": len(data.classes),
        "n_train": data.train.total,
        "accuracy": round(result.test_accuracy, 4),
        "balanced_accuracy": round(result.balanced_accuracy, 4),
        "processor_seconds": round(seconds, 1),
        "threads": torch.get_num_threads(),
        "labels": " ".join(map(str, test.labels)),
        "predictions": " ".join(map(str, result.predictions)),
    }


def main(folder: Path, part: str) -> None:
    first, parts = map(int, part.split("/"))
    done = {(run["task"], run["net"], run["method"]) for run in read_lines(RUNS)}
    for each in tasks(folder)[first::parts]:
        waiting = [option for option in OPTIONS if (each.name, *option) not in done]
        data = waiting and each.load(folder)
        for net, method in waiting:
            run = {"task": each.name, "net": net, "method": method} | measure(data, net, method)
            with RUNS.open("a") as file:
                file.write(json.dumps(run) + "\n")
            print(each.name, net, method, "" if SOURCES[each.source].final else run["accuracy"], flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", default="0/1")
    main(**vars(parser.parse_args()))
