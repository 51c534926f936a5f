"""The tables and plots of docs/papers/difficulty.md, from the measurements in paper.jsonl."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.corpus import FIGURES, read_rows, read_tasks, rewrite_table
from benchmarks.papers.measures import BATCHES, EPOCHS, SCENARIOS
from foretrain.difficulty.score import INCEPTION_LAYERS, KMEANS_INPUTS, KMEANS_METRICS, SILHOUETTE_INPUTS
from foretrain.nets.catalogue import CORPUS_NETS, PROBES
from foretrain.nets.cost import cost

ByTask = dict[str, float]

_MISSING = "not measured"
_DEFAULTS = ("silhouette raw dssim", "kmeans pca accuracy", "frechet 192", f"deep-normalized {EPOCHS}")
_DEFAULT_TITLES = ("silhouette", "k-means", "Fréchet", "deep-normalized probe")
# What the paper's text states. Its probes ran for 100 epochs.
_PAPER_R2 = {
    "silhouette": "0.04 to 0.21",
    "silhouette raw dssim": "0.21",
    "kmeans": "0.01 to 0.26",
    "kmeans pca accuracy": "0.26",
    "frechet": "0.71 to 0.75",
    "frechet 192": "0.75",
    "narrow": "0.75",
    "wide": "0.93",
    "deep-normalized": "0.95",
}
_PAPER_PROBE_R2 = "0.63 to 0.95"
_SCENARIO_WORDS = {
    "A": ("batch 128, 2 loader processes", ""),
    "B": ("batch 1,024, 8 loader processes", "10.2"),
    "C": ("as B, with no augmentation", ""),
}


class Study:
    """Scores by name and task. A probe's score is named by its net and epoch."""

    def __init__(self, rows: list[dict], corpus: Path) -> None:
        self.rows = rows
        self.scores: dict[str, ByTask] = defaultdict(dict)
        for row in rows:
            for name, value in row["values"].items():
                if row["part"] == "probes":
                    for epoch, accuracy in enumerate(value, 1):
                        self.scores[f"{name} {epoch}"][row["unit"]] = accuracy
                else:
                    self.scores[name][row["unit"]] = value
        references = read_rows(corpus / "references.csv")
        self.targets = {
            name: {row["task"]: float(row[name]) for row in references}
            for name in ("reference", *CORPUS_NETS)
        }
        self.targets["mean"] = {
            task: float(np.mean([self.targets[net][task] for net in CORPUS_NETS]))
            for task in self.targets["reference"]
        }
        tasks = read_tasks(corpus)
        large = {task.task for task in tasks if task.task == task.dataset and task.n_train >= 5000}
        self.subsets = {"all": {task.task for task in tasks}, "large": large}

    def pairs(self, score: str, subset: str = "all", target: str = "reference") -> np.ndarray:
        """(2, tasks): the score, and the accuracy that it should follow."""
        tasks = sorted(self.subsets[subset] & self.scores[score].keys())
        return (
            np.array([[self.scores[score][task], self.targets[target][task]] for task in tasks])
            .reshape(-1, 2)
            .T
        )

    def r2(self, score: str, subset: str = "all", target: str = "reference") -> float:
        pairs = self.pairs(score, subset, target)
        return np.corrcoef(pairs)[0, 1] ** 2 if pairs.shape[1] > 2 else np.nan

    def both_r2(self, score: str) -> list[str]:
        return [_number(self.r2(score, subset)) for subset in self.subsets]

    def gap(self, score: str) -> float:
        """How far the score lies under the reference, in points, on average."""
        score_values, reference = self.pairs(score)
        return 100 * np.mean(reference - score_values) if len(reference) else np.nan

    def milliseconds(self, unit: str) -> float:
        return self.scores["milliseconds"].get(unit, np.nan)


def report(rows: list[dict], corpus: Path) -> None:
    study = Study(rows, corpus)
    for name, table in _tables(study).items():
        rewrite_table("papers/difficulty.md", name, table)
    for name, figure in _figures(study).items():
        figure.savefig(FIGURES / f"paper-{name}.png", dpi=100)


def _tables(study: Study) -> dict[str, list[Sequence[str]]]:
    both = "R², all tasks", "R², large datasets"
    devices = defaultdict(list)
    for row in study.rows:
        devices[row["part"], row["device"]].append(row["unit"])
    others = [
        *(f"silhouette {input} {kind}" for input, kinds in SILHOUETTE_INPUTS.items() for kind in kinds),
        *(f"kmeans {input} accuracy" for input in KMEANS_INPUTS),
        *(f"frechet {size}" for size in INCEPTION_LAYERS),
    ]
    deep = [f"deep-normalized {epoch}" for epoch in range(1, EPOCHS + 1)]
    proxies = [*_DEFAULTS[:-1], *(f"{net} {EPOCHS}" for net in PROBES)]
    return {
        "measured": _table(
            ("Part", "Tasks or timings", "Device"),
            sorted((f"`{part}`", str(len(units)), device) for (part, device), units in devices.items()),
        ),
        "scores": _table(
            ("Score", *both, "R² in the paper"),
            (
                (name, *study.both_r2(name), _PAPER_R2.get(name) or _PAPER_R2[name.split()[0]])
                for name in others
            ),
        ),
        "kmeans": _table(
            ("Input", *KMEANS_METRICS),
            (
                (input, *(_number(study.r2(f"kmeans {input} {metric}")) for metric in KMEANS_METRICS))
                for input in KMEANS_INPUTS
            ),
        ),
        "probes": _table(
            ("Probe", *both, "R² in the paper, after 100 epochs"),
            ((net, *study.both_r2(f"{net} {EPOCHS}"), _PAPER_R2.get(net, _PAPER_PROBE_R2)) for net in PROBES),
        ),
        "targets": _table(
            ("Score", *study.targets),
            (
                (
                    name.removesuffix(f" {EPOCHS}"),
                    *(_number(study.r2(name, "all", net)) for net in study.targets),
                )
                for name in proxies
            ),
        ),
        "epochs": _table(
            ("Epoch", *both, "Mean points below the reference accuracy"),
            ((name.split()[1], *study.both_r2(name), _number(study.gap(name), 1)) for name in deep),
        ),
        "probe epochs": _table(
            ("Probe", *map(str, range(1, EPOCHS))),
            ((net, *(_number(study.r2(f"{net} {epoch}")) for epoch in range(1, EPOCHS))) for net in PROBES),
        ),
        "sizes": _table(
            (
                "Probe",
                "Parameters, 10 classes",
                "Parameters, 100 classes",
                "Multiply-adds, 10 classes",
                "Multiply-adds, 100 classes",
                "ms for a training step",
            ),
            ((net, *_sizes(net), _number(study.milliseconds(f"{net} 128"))) for net in PROBES),
        ),
        "batches": _table(
            ("Set-up", "ms for 128 images", "Images a second", "Paper's ms, on a P100"), _times(study)
        ),
        "resnet20": _table(
            ("Task", "`foretrain reference`", "The corpus's run", "Difference, in points"),
            (
                (task, f"{ours:.1%}", f"{theirs:.1%}", f"{100 * (ours - theirs):+.1f}")
                for task, ours in sorted(study.scores["resnet20"].items())
                for theirs in [study.targets["resnet20"][task]]
            ),
        ),
    }


def _sizes(net: str) -> list[str]:
    costs = [cost(PROBES[net](classes), classes) for classes in (10, 100)]
    return [f"{getattr(size, field):,}" for field in ("params", "macs") for size in costs]


def _times(study: Study) -> list[tuple[str, ...]]:
    times = [
        *(
            (f"foretrain, batch {batch:,}", study.milliseconds(f"deep-normalized {batch}"), "")
            for batch in BATCHES
        ),
        *(
            (f"stock PyTorch, {name}: {words}", study.milliseconds(name), paper)
            for name, (words, paper) in _SCENARIO_WORDS.items()
        ),
        (
            "reference nets' mean, batch 128",
            np.mean([study.milliseconds(f"{net} 128") for net in CORPUS_NETS]),
            "194",
        ),
    ]
    return [(what, _number(time), _number(128_000 / time, 0), paper) for what, time, paper in times]


def _figures(study: Study) -> dict[str, Figure]:
    return {
        "scores": _scatters(study, dict(zip(_DEFAULT_TITLES[:-1], _DEFAULTS, strict=False)), rows=1),
        "probes": _scatters(study, {net: f"{net} {EPOCHS}" for net in PROBES}, rows=2),
        "targets": _targets_figure(study),
        "epochs": _epochs_figure(study),
        "batches": _batches_figure(study),
    }


def _scatters(study: Study, scores: dict[str, str], rows: int) -> Figure:
    figure = Figure(figsize=(11, 1 + 2.3 * rows), layout="constrained")
    panels = figure.subplots(rows, len(scores) // rows, sharey=True).flat
    for axes, (title, name) in zip(panels, scores.items(), strict=True):
        axes.plot(*study.pairs(name), "o", color="C0", alpha=0.5, markersize=4, label="all tasks")
        axes.plot(*study.pairs(name, "large"), "o", color="C1", markersize=4, label="large datasets")
        axes.set_title(f"{title}\nR² {' / '.join(study.both_r2(name))}", fontsize=10)
    figure.supxlabel("score")
    figure.supylabel("reference accuracy")
    figure.legend(*axes.get_legend_handles_labels(), loc="lower right", ncols=2, frameon=False)
    return figure


def _targets_figure(study: Study) -> Figure:
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(study.targets))
    for index, (title, name) in enumerate(zip(_DEFAULT_TITLES, _DEFAULTS, strict=True)):
        heights = [study.r2(name, "all", target) for target in study.targets]
        axes.bar(places + 0.2 * index - 0.3, heights, 0.2, label=title)
    axes.set(xticks=places, xticklabels=list(study.targets), ylabel="R², all tasks", ylim=(0, 1))
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _epochs_figure(study: Study) -> Figure:
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    panels, epochs = figure.subplots(1, 3), range(1, EPOCHS + 1)
    for net in PROBES:
        for axes, subset in zip(panels, study.subsets, strict=False):
            axes.plot(epochs, [study.r2(f"{net} {epoch}", subset) for epoch in epochs])
        panels[2].plot(epochs, [study.gap(f"{net} {epoch}") for epoch in epochs], label=net)
    labels = "R², all tasks", "R², large datasets", "points under the reference"
    for axes, label in zip(panels, labels, strict=True):
        axes.set(xlabel="epoch", ylabel=label)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _batches_figure(study: Study) -> Figure:
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(
        BATCHES,
        [study.milliseconds(f"deep-normalized {batch}") for batch in BATCHES],
        "o-",
        label="foretrain",
    )
    for name, setup in SCENARIOS.items():
        axes.plot(setup["batch"], study.milliseconds(name), "s", label=f"stock PyTorch, {name}")
    if study.scores["milliseconds"]:
        axes.set(xscale="log", yscale="log")
    axes.set(xlabel="batch size", ylabel="ms for 128 images")
    axes.legend(frameon=False)
    return figure


def _number(value: float, digits: int = 2) -> str:
    return _MISSING if np.isnan(value) else f"{value:,.{digits}f}"


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> list[Sequence[str]]:
    return [columns, *rows]
