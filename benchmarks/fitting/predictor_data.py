"""The measured architectures as the predictor's benchmarks see them, and their folds."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from benchmarks.accuracy.search.trials import EXPLORED, read_trials
from benchmarks.corpus import RESULTS, load_task, read_rows, read_tasks
from foretrain.core.progress import silent
from foretrain.core.result import Interval
from foretrain.data.dataset import DatasetSummary
from foretrain.data.leaks import without_leaks
from foretrain.data.load import load
from foretrain.engine.recipes import architecture_steps
from foretrain.nets.architecture import Architecture, parse_architecture
from foretrain.netsearch.dataset_features import MAX_TEST, MAX_TRAIN, Baselines, Profile, measure_baselines
from foretrain.netsearch.net_features import feature_matrix

FORECASTS = RESULTS / "forecast.csv"
BASELINES = RESULTS / "predictor_baselines.csv"


@dataclass(frozen=True)
class Measured:
    """One row for each run."""

    tasks: np.ndarray
    families: np.ndarray
    nets: np.ndarray  # equal where the layers are
    layers: list[Architecture]
    features: np.ndarray
    accuracy: np.ndarray
    profiles: dict[str, Profile]  # each with the forecast that was made without its family

    def folds(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of training and test runs. A fold holds out a family, and every net that was run on it."""
        for family in np.unique(self.families):
            test = self.families == family
            yield ~test & ~np.isin(self.nets, self.nets[test]), test

    def by_task(self, mask: np.ndarray | bool = True) -> Iterator[tuple[Profile, np.ndarray]]:
        for task, profile in self.profiles.items():
            if len(rows := np.flatnonzero((self.tasks == task) & mask)):
                yield profile, rows

    def tau(self, predicted: np.ndarray) -> float:
        return float(
            np.mean([kendalltau(predicted[rows], self.accuracy[rows])[0] for _, rows in self.by_task()])
        )

    def r_squared(self, predicted: np.ndarray) -> float:
        return float(1 - np.mean((predicted - self.accuracy) ** 2) / self.accuracy.var())


def read_measurements(corpus: Path) -> list[dict]:
    return [json.loads(line) for line in (corpus / "architectures.jsonl").read_text().splitlines()]


def read_measured(corpus: Path, forecasts: Path = FORECASTS, *, explored: bool = False) -> Measured:
    """The corpus's random nets, which alone are scored. With `explored`, runs near the front follow."""
    runs = read_measurements(corpus)
    tasks = {task.task: task for task in read_tasks(corpus)}
    for trial in read_trials(EXPLORED) if explored else ():
        if trial.steps == architecture_steps(tasks[trial.task].n_train):
            runs.append({"task": trial.task, "layers": trial.layers, "accuracy": trial.accuracy})
    forecast = {row["task"]: row for row in read_rows(forecasts)}
    profiles = {}
    for row in read_rows(BASELINES):
        task = tasks[row.pop("task")]
        interval = Interval(*(float(forecast[task.task][key]) for key in ("value", "low", "high")))
        sizes = DatasetSummary(task.n_classes, task.n_train, task.n_test)
        profiles[task.task] = Profile(sizes, interval, Baselines(*map(float, row.values())), task.task)
    layers = [parse_architecture(run) for run in runs]
    return Measured(
        tasks=np.array([run["task"] for run in runs]),
        families=np.array([tasks[run["task"]].family for run in runs]),
        nets=np.array([layers.index(net) for net in layers]),
        layers=layers,
        features=feature_matrix(layers),
        accuracy=np.array([run["accuracy"] for run in runs]),
        profiles=profiles,
    )


def write_baselines(corpus: Path) -> None:
    measured = {run["task"] for run in read_measurements(corpus)}
    rows = []
    for task in read_tasks(corpus):
        if task.task in measured:
            sample = load(load_task(corpus, task), max_train=MAX_TRAIN, max_test=MAX_TEST)
            sample, _, _ = without_leaks(sample, keep=False, seed=0, progress=silent)
            rows.append({"task": task.task, **vars(measure_baselines(sample))})
    write_table(rows, BASELINES)


def write_table(rows: list[dict], path: Path) -> None:
    def cell(value: object) -> str:
        return f"{value:.4f}" if isinstance(value, float) else str(value)

    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [",".join(rows[0]), *(",".join(map(cell, row.values())) for row in rows)]
    path.write_text("\n".join(lines) + "\n")
