"""Fits a calibration and the growth model. Each function sees only the runs that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize, minimize_scalar

from benchmarks.corpus import Task
from foretrain.core.result import LEVEL, NORMAL_QUANTILE, Interval
from foretrain.forecast.calibration import (
    Calibration,
    Growth,
    Linear,
    Signals,
    Term,
    doubt_features,
    extents,
    grown,
    learned_share,
    lift_features,
    logit,
    padded,
    share_of,
)

_FEATURE_COUNTS = (4, 9, 14)
_PENALTIES = (0.01, 0.1, 1.0)
_HUBER = 0.02  # larger errors of accuracy count in proportion, not squared
_LEAST_SLOPE = 0.04  # keeps tasks near 100% in the fit
_SLACK = 0.25  # how far past its fitted range a feature may go, as a share of that range


@dataclass(frozen=True, eq=False)
class Run:
    task: Task
    seed: int
    signals: Signals
    reference: float


@dataclass(frozen=True)
class Problem:
    """target = scale * (intercept + features . weights). `slopes` turn its errors into errors of accuracy."""

    names: list[str]
    features: np.ndarray
    targets: np.ndarray
    scales: np.ndarray
    slopes: np.ndarray
    shares: np.ndarray  # how much each row counts

    def fit(self, rows: np.ndarray, count: int, penalty: float) -> Linear:
        """Huber ridge regression on the first `count` features."""
        features, targets, slopes = self.features[rows, :count], self.targets[rows], self.slopes[rows]
        mean, deviation = features.mean(0), features.std(0) + 1e-9
        design = (
            np.column_stack([np.ones(len(features)), (features - mean) / deviation]) * self.scales[rows, None]
        )
        ridge = np.diag([1e-9] + [penalty] * count)
        weights = trust = self.shares[rows] * slopes**2
        for _ in range(5):
            fitted = np.linalg.solve(
                design.T @ (design * trust[:, None]) + ridge, design.T @ (trust * targets)
            )
            trust = weights / np.maximum(1, np.abs(design @ fitted - targets) * slopes / _HUBER)
        raw, slack = fitted[1:] / deviation, _SLACK * np.ptp(features, axis=0)
        terms = zip(
            raw.tolist(), (features.min(0) - slack).tolist(), (features.max(0) + slack).tolist(), strict=True
        )
        intercept = float(fitted[0] - raw @ mean)
        named = {name: Term(*term) for name, term in zip(self.names, terms, strict=False)}
        return Linear(intercept, named, floor=float(np.quantile(targets, 0.05)))

    def left_out(self, families: np.ndarray, count: int, penalty: float) -> np.ndarray:
        """Each row's fitted target, from the other families."""
        found = np.empty(len(families))
        for family in np.unique(families):
            own = families == family
            model = self.fit(~own, count, penalty)
            found[own] = [
                model(dict(zip(self.names, row, strict=True))) for row in self.features[own].tolist()
            ]
        return found * self.scales


def fit_calibration(runs: Sequence[Run]) -> Calibration:
    """The feature count, the penalty and the interval all come from leaving out each family of `runs`."""
    truth = np.array([run.reference for run in runs])
    levels = np.array([logit(run.signals.smooth_accuracy) for run in runs])
    families = np.array([run.task.family for run in runs])
    seeds = len({run.seed for run in runs})
    features = [lift_features(run.signals) for run in runs]
    # Small tasks are noisier, and more seeds must not weaken the penalty.
    noise = np.array([1 / run.signals.n_test + 0.1 / run.signals.n_train**0.5 for run in runs])
    problem = Problem(
        names=list(features[0]),
        features=np.array([list(row.values()) for row in features]),
        targets=np.array(list(map(logit, truth))) - levels,
        scales=np.array([learned_share(run.signals) for run in runs]),
        slopes=np.maximum(truth * (1 - truth), _LEAST_SLOPE),
        shares=np.median(noise) / noise / seeds,
    )
    forecasts = {
        (count, penalty): np.array(list(map(share_of, levels + problem.left_out(families, count, penalty))))
        for count in _FEATURE_COUNTS
        for penalty in _PENALTIES
    }
    best = min(forecasts, key=lambda choice: np.abs(forecasts[choice] - truth).mean())
    found = [extents(run.signals) for run in runs]
    ranges = {name: (min(row[name] for row in found), max(row[name] for row in found)) for name in found[0]}
    return Calibration(
        problem.fit(np.ones(len(runs), bool), *best), _fit_doubt(runs, forecasts[best]), ranges
    )


def _fit_doubt(runs: Sequence[Run], forecasts: np.ndarray) -> dict[str, float]:
    """The doubt's shape by a Laplace likelihood, then its size so that nine in ten left-out errors fit."""
    truth = np.array([padded(run.reference) for run in runs])
    scores = np.abs(np.array(list(map(padded, forecasts))) - truth) / np.sqrt(truth * (1 - truth))
    sampling = np.array([1 / run.signals.n_test for run in runs])
    features = np.array([list(doubt_features(run.signals).values()) for run in runs])
    units = 1e-3 / features.mean(0)

    def misfit(weights: np.ndarray) -> float:
        spread = np.sqrt((sampling + features @ (weights * units)) / 2)
        return np.mean(scores / spread + np.log(spread))

    shape = minimize(misfit, np.ones(len(units)), bounds=[(0.1, None)] * len(units)).x * units

    def overshoot(size: float) -> float:
        return np.quantile(scores / np.sqrt(sampling + size * features @ shape), LEVEL) - NORMAL_QUANTILE

    weights = shape * brentq(overshoot, 1e-3, 1e3)
    return dict(zip(doubt_features(runs[0].signals), weights.tolist(), strict=True))


def nested_pairs(tasks: Sequence[Task], least: float = 3, most: float = 6) -> list[tuple[Task, Task]]:
    """Pairs of tasks that differ only in the larger having `least` to `most` times the training images."""
    plain = [task for task in tasks if not task.classes and not task.label_noise]
    return [
        (small, large)
        for small in plain
        for large in plain
        if small.dataset == large.dataset and least < large.n_train / small.n_train < most
    ]


def fit_growth(runs: Sequence[Run]) -> Growth:
    """The rate that errs least over the nested pairs, and the spread of the pairs' own rates."""
    by_task = {run.task.task: run for run in runs}
    pairs = [
        (by_task[small.task], by_task[large.task])
        for small, large in nested_pairs([run.task for run in by_task.values()], most=20)
    ]

    def miss(rate: float, small: Run, large: Run) -> float:
        factor = large.task.n_train / small.task.n_train
        return grown(small.reference, small.signals.majority, factor, rate) - large.reference

    rate = minimize_scalar(lambda rate: sum(abs(miss(rate, *pair)) for pair in pairs), bounds=(0, 3)).x
    low, high = np.quantile(
        [brentq(miss, 0, 10, args=pair) for pair in pairs], [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    )
    return Growth(Interval(float(rate), float(low), float(high)))
