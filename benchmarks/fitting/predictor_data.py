"""The measured architectures as the predictor's benchmarks see them, and their folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from benchmarks.accuracy.search.trials import EXPLORED, read_trials
from benchmarks.corpus import RESULTS, TABLES, read_lines, read_rows, read_tasks
from foretrain.core.result import Interval
from foretrain.data.dataset import DatasetSummary
from foretrain.engine.recipes import architecture_steps
from foretrain.forecast.baselines import Baselines
from foretrain.nets.architecture import Architecture, parse_architecture
from foretrain.netsearch.net_features import feature_matrix
from foretrain.netsearch.predictor import Profile

FORECASTS = RESULTS / "forecast.csv"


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


def read_measurements() -> list[dict]:
    return read_lines(TABLES / "architectures.jsonl")


def read_measured(*, explored: bool = False) -> Measured:
    """The corpus's random nets, which alone are scored. With `explored`, runs near the front follow."""
    runs = read_measurements()
    tasks = {task.task: task for task in read_tasks()}
    for trial in read_trials(EXPLORED) if explored else ():
        if trial.steps == architecture_steps(tasks[trial.task].n_train):
            runs.append({"task": trial.task, "layers": trial.layers, "accuracy": trial.accuracy})
    measured, profiles = {run["task"] for run in runs}, {}
    for row in (row for row in read_rows(FORECASTS) if row["task"] in measured):
        task = tasks[row["task"]]
        interval = Interval(*(float(row[key]) for key in ("value", "low", "high")))
        baselines = Baselines(*(float(row[key]) for key in ("majority", "texture", "layout")))
        profiles[task.task] = Profile(
            DatasetSummary(task.n_classes, task.n_train, task.n_test), interval, baselines, task.task
        )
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


def write_table(rows: list[dict], path: Path) -> None:
    def cell(value: object) -> str:
        return f"{value:.4f}" if isinstance(value, float) else str(value)

    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [",".join(rows[0]), *(",".join(map(cell, row.values())) for row in rows)]
    path.write_text("\n".join(lines) + "\n")
