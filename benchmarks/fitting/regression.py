"""Fits a calibration, and judges it on families that played no part in any of its choices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize

from benchmarks.corpus import points
from foretrain.core.result import LEVEL, NORMAL_QUANTILE, Interval
from foretrain.forecast.regression import Calibration, Evidence, Linear, Term, logit, padded, share_of

_PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
_HUBER = 0.02  # larger errors of accuracy count in proportion, not squared
_LEAST_SLOPE = 0.04  # keeps tasks near 100% in the fit
_SLACK = 0.25  # how far past its fitted range a feature may go, as a share of that range
_LEAST_DOUBT = 1e-3  # of the shape's own size


@dataclass(frozen=True, eq=False)
class Case:
    task: str
    family: str
    evidence: Evidence
    truth: float


@dataclass(frozen=True)
class Problem:
    """target = scale * (intercept + features . weights). `slopes` turn its errors into errors of accuracy."""

    features: dict[str, np.ndarray]
    targets: np.ndarray
    scales: np.ndarray
    slopes: np.ndarray
    shares: np.ndarray  # how much each row counts

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "Problem":
        """A feature that some case lacks is left out. More seeds of a task do not weaken the penalty."""
        truth, tasks = np.array([case.truth for case in cases]), [case.task for case in cases]
        columns = {
            name: np.array([case.evidence.features[name] for case in cases])
            for name in cases[0].evidence.features
        }
        return cls(
            features={name: column for name, column in columns.items() if np.isfinite(column).all()},
            targets=np.array([logit(case.truth) - case.evidence.level for case in cases]),
            scales=np.array([case.evidence.scale for case in cases]),
            slopes=np.maximum(truth * (1 - truth), _LEAST_SLOPE),
            shares=1 / np.array(list(map(tasks.count, tasks))),
        )

    def fit(self, penalty: float, floor: float) -> Linear:
        """Huber ridge regression, held above that quantile of the targets."""
        _, [fitted] = self._fitted(penalty, np.ones((1, len(self.targets))))
        terms, intercept = {}, fitted[0]
        for name, weight in zip(self.features, fitted[1:], strict=True):
            column = self.features[name]
            weight, slack = weight / (column.std() + 1e-9), _SLACK * np.ptp(column)
            terms[name] = Term(*map(float, (weight, column.min() - slack, column.max() + slack)))
            intercept -= weight * column.mean()
        return Linear(float(intercept), terms, floor=float(np.quantile(self.targets, floor)))

    def left_out_error(self, penalty: float, families: np.ndarray) -> float:
        """About the mean absolute error of accuracy, with each family fitted from the others."""
        own = np.unique(families)[:, None] == families
        design, fitted = self._fitted(penalty, ~own)
        misses = (fitted @ design.T * own).sum(0) - self.targets
        return float(np.average(np.abs(misses) * self.slopes, weights=self.shares))

    def _fitted(self, penalty: float, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The standardised design, and the coefficients from each mask's rows."""
        columns = [(column - column.mean()) / (column.std() + 1e-9) for column in self.features.values()]
        design = np.column_stack([np.ones(len(self.targets)), *columns]) * self.scales[:, None]
        ridge = np.diag([1e-9] + [penalty] * len(columns))
        weights = trust = masks * self.shares * self.slopes**2
        for _ in range(5):
            weighted = design.T * trust[:, None]
            fitted = np.linalg.solve(weighted @ design + ridge, weighted @ self.targets[:, None])[..., 0]
            trust = weights / np.maximum(1, np.abs(fitted @ design.T - self.targets) * self.slopes / _HUBER)
        return design, fitted


def fit_lift(cases: Sequence[Case], floor: float) -> Linear:
    """On all the features, with the penalty that errs least when each family of `cases` is left out."""
    problem, families = Problem.of(cases), np.array([case.family for case in cases])
    return problem.fit(min(_PENALTIES, key=lambda penalty: problem.left_out_error(penalty, families)), floor)


def calibrate(cases: Sequence[Case], floor: float = 0.0) -> tuple[Calibration, dict[str, Calibration]]:
    """The calibration to ship, and for each family one whose lift was fitted without it.

    Every interval is fitted to such left-out errors, and a family's own play no part in its interval.
    """
    families = sorted({case.family for case in cases})
    lifts = {
        family: fit_lift([case for case in cases if case.family != family], floor) for family in families
    }
    values = {
        case: share_of(case.evidence.level + case.evidence.scale * lifts[case.family](case.evidence.features))
        for case in cases
    }

    def completed(lift: Linear, known: Sequence[Case]) -> Calibration:
        extents = {
            name: [case.evidence.extents[name] for case in known] for name in known[0].evidence.extents
        }
        ranges = {name: (min(found), max(found)) for name, found in extents.items()}
        return Calibration(lift, _fit_doubt(known, np.array([values[case] for case in known])), ranges)

    folds = {
        family: completed(lifts[family], [case for case in cases if case.family != family])
        for family in families
    }
    return completed(fit_lift(cases, floor), cases), folds


def _fit_doubt(cases: Sequence[Case], forecasts: np.ndarray) -> dict[str, float]:
    """The doubt's shape by a Laplace likelihood, then its size so that nine in ten new errors should fit."""
    truth = np.array([padded(case.truth) for case in cases])
    scores = np.abs(np.array(list(map(padded, forecasts))) - truth) / np.sqrt(truth * (1 - truth))
    sampling = np.array([1 / case.evidence.n_test for case in cases])
    features = np.array([list(case.evidence.doubts.values()) for case in cases])
    units = 1e-3 / features.mean(0)
    level = min(1.0, LEVEL * (1 + 1 / len({case.family for case in cases})))  # as in conformal prediction

    def misfit(weights: np.ndarray) -> float:
        spread = np.sqrt((sampling + features @ (weights * units)) / 2)
        return np.mean(scores / spread + np.log(spread))

    shape = minimize(misfit, np.ones(len(units)), bounds=[(0.1, None)] * len(units)).x * units

    def overshoot(size: float) -> float:
        return np.quantile(scores / np.sqrt(sampling + size * features @ shape), level) - NORMAL_QUANTILE

    size = brentq(overshoot, _LEAST_DOUBT, 1e3) if overshoot(_LEAST_DOUBT) > 0 else _LEAST_DOUBT
    return dict(zip(cases[0].evidence.doubts, (size * shape).tolist(), strict=True))


FIGURES = ("Mean absolute error", "Mean error", "The 90% interval covers", "Its mean width")


def figures(outcomes: Sequence[tuple[Interval, float]]) -> list[str]:
    """Of forecasts beside their truths, in points."""
    errors = np.array([forecast.value - truth for forecast, truth in outcomes])
    covered = np.mean([truth in forecast for forecast, truth in outcomes])
    width = np.mean([forecast.width for forecast, _ in outcomes])
    return [points(np.abs(errors).mean(), 2), f"{100 * errors.mean():+.1f}", f"{covered:.0%}", points(width)]
