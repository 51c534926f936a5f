"""What is measured to redo the difficulty paper. Each part maps a task, or another unit, to numbers."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import foretrain
from benchmarks.corpus import load_task, read_tasks
from foretrain.data.dataset import Dataset
from foretrain.difficulty.score import INCEPTION_LAYERS, SILHOUETTE_INPUTS
from foretrain.nets.catalogue import CORPUS_NETS, PROBES

EPOCHS = 10
BATCHES = [2**power for power in range(14)]
RESNET20_TASKS = ("cifar10.n780", "fashion-mnist.n1250", "intel-scenes.n880")
SCENARIOS = {  # the set-ups of the paper's Figure 10
    "A": {"batch": 128, "workers": 2},
    "B": {"batch": 1024, "workers": 8},
    "C": {"batch": 1024, "workers": 8, "augment": False},
}
_TIMED_TASK, _TIMED_IMAGES = "imagenette", 8192

Values = dict[str, Any]


def _probes(data: Dataset, device: str) -> Values:
    from foretrain.difficulty.small_nets import accuracies_by_epoch

    curves = zip(*accuracies_by_epoch(data, list(PROBES), epochs=EPOCHS, device=device), strict=True)
    return {
        net: [round(accuracy, 4) for accuracy in curve] for net, curve in zip(PROBES, curves, strict=True)
    }


def _silhouettes(*inputs: str) -> Callable[[Dataset, str], Values]:
    def measure(data: Dataset, device: str) -> Values:
        return {
            f"silhouette {input} {distance}": _score(
                data, device, "silhouette", input=input, distance=distance
            ).score
            for input in inputs
            for distance in SILHOUETTE_INPUTS[input]
        }

    return measure


def _kmeans(*inputs: str) -> Callable[[Dataset, str], Values]:
    def measure(data: Dataset, device: str) -> Values:
        results = {input: _score(data, device, "kmeans", input=input).metrics for input in inputs}
        return {f"kmeans {input} {name}": value for input in inputs for name, value in results[input].items()}

    return measure


def _frechet(data: Dataset, device: str) -> Values:
    return {
        f"frechet {size}": _score(data, device, "frechet", dimensions=size).score for size in INCEPTION_LAYERS
    }


def _resnet20(data: Dataset, device: str) -> Values:
    return {"resnet20": foretrain.reference(data, nets="resnet20", device=device, cache=False).dcn}


def _score(data: Dataset, device: str, method: str, **options: object) -> Any:
    return foretrain.score(data, method=method, device=device, cache=False, **options)


def _milliseconds_for_128(data: Dataset, device: str, unit: str) -> Values:
    """`unit` is a net and a batch size, or a scenario."""
    from foretrain.nets.spec import Named
    from foretrain.runs.run import Plan
    from foretrain.runs.timing import step_seconds

    split = data.train.subset(slice(_TIMED_IMAGES))
    if unit in SCENARIOS:
        from benchmarks.papers.baselines import stock_epoch_seconds

        each = stock_epoch_seconds("deep-normalized", split, device=device, **SCENARIOS[unit]) / _TIMED_IMAGES
    else:
        net, batch = unit.split()
        plan = Plan(network=Named(net), recipe="paper", steps=1, flip=True)
        each = step_seconds(data, plan, device, int(batch)) / int(batch)
    return {"milliseconds": 1000 * 128 * each}


_ON_TASKS: dict[str, Callable[[Dataset, str], Values]] = {
    "silhouette": _silhouettes("raw", "resized", "pca"),
    "kmeans": _kmeans("raw", "resized", "pca"),
    "autoencoder": _kmeans("autoencoder"),
    "resnet50": _silhouettes("resnet50"),
    "frechet": _frechet,
    "probes": _probes,
    "resnet20": _resnet20,
}
PARTS = (*_ON_TASKS, "batches")
PARTS_WITHOUT_NETS = ("silhouette", "kmeans")


def units_of(part: str, corpus: Path) -> list[str]:
    if part == "batches":
        runs = [*product(["deep-normalized"], BATCHES), *product([*PROBES, *CORPUS_NETS], [128])]
        return [*dict.fromkeys(f"{net} {batch}" for net, batch in runs), *SCENARIOS]
    if part == "resnet20":
        return list(RESNET20_TASKS)
    # The longest first, so that the processes finish together.
    return [task.task for task in sorted(read_tasks(corpus), key=lambda task: -task.n_train)]


def measure(part: str, unit: str, corpus: Path, device: str) -> Values:
    name = _TIMED_TASK if part == "batches" else unit
    data = load_task(corpus, next(task for task in read_tasks(corpus) if task.task == name))
    return _milliseconds_for_128(data, device, unit) if part == "batches" else _ON_TASKS[part](data, device)
