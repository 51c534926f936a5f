"""Trains the reference nets on further tasks cut from the corpus's datasets.

The corpus has one two-class task, one under 200 images and none with noisy labels; users bring all three.
ResNet-20, seldom among the best three, is left out, so the reference is the mean of the other three.

    python -m benchmarks.fitting.extra_references CORPUS
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks.corpus import EXTRA, load_task, read_rows, read_tasks
from foretrain.engine.batches import Examples
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training, advance_together
from foretrain.engine.recipes import STANDARD, reference_steps
from foretrain.nets.spec import Named

NETS = ("resnet18", "resnet9", "vgg13")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", type=Path, default=EXTRA / "references.csv", help="resumed if it exists")
    options = parser.parse_args()
    if not options.out.exists():
        options.out.write_text(",".join(["task", *NETS, "reference"]) + "\n")
    finished = {row["task"] for row in read_rows(options.out)}
    for task in read_tasks(EXTRA):
        if task.task in finished:
            continue
        data = load_task(options.corpus, task)
        examples = Examples(data.train.images, data.train.labels, pick_device())
        recipe, steps = replace(STANDARD, flip=task.flip), reference_steps(task.n_train)
        runs = [
            Training(partial(Named(net).build, task.n_classes), examples, recipe, steps=steps, seed=0)
            for net in NETS
        ]
        advance_together(runs)
        accuracies = [run.accuracy(data.test.images, data.test.labels) for run in runs]
        with options.out.open("a") as file:
            print(
                task.task, *(f"{value:.4f}" for value in [*accuracies, mean(accuracies)]), sep=",", file=file
            )


if __name__ == "__main__":
    main()
