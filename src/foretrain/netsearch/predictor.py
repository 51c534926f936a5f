"""The shipped model, corrected by the user's runs, with intervals.

The model's errors are a Gaussian process. A dataset's forecast is off for all of its nets at once; the
dataset may be more or less sensitive than its traits suggest; and like architectures err alike, on any
dataset and more so on one. So each run moves and narrows the predictions near it, with no refit.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from foretrain.core.result import NORMAL_QUANTILE, Interval
from foretrain.data.dataset import DatasetSummary
from foretrain.nets.architecture import Architecture
from foretrain.netsearch.blas import one_blas_thread
from foretrain.netsearch.features import Floats, feature_matrix
from foretrain.netsearch.model import Guess, Model, logit, sigmoid, squared_distances
from foretrain.netsearch.profile import Profile
from foretrain.runs.runs import Run

MAX_RUNS = 1000

_BATCH = 1024
_SHARED = 0.5  # of the error that like architectures have in common, the part that carries across datasets
_NOVELTY_COST = 0.15  # share of the headroom added to the error's scale for each unit of novelty beyond 1
_OUTLIER = 3.0  # deviations; a run that diverged says little about its neighbours
_UNKNOWN_REACH = 0.5  # in log-odds, of a stored forecast, whose interval the database does not keep


class Errors(NamedTuple):
    """The shape of the model's errors, fitted to runs that it had not seen."""

    forecast: float  # times the forecast's own deviation
    least: float  # the scale of a flawless net's error, as a share of the headroom
    deficit: float  # what the share lost adds to that scale
    disagreement: float  # and what the members' deviation adds
    sensitivity: float  # times the scale: the error that a dataset's nets share
    seed: float  # times the scale
    length: float  # the distance over which nets stop erring alike


@dataclass(frozen=True)
class Points:
    """Architectures on datasets, as the Gaussian process sees them. All in log-odds."""

    position: Floats
    odds: Floats
    ceiling: Floats  # the deviation that comes from the forecast
    scale: Floats  # of the rest of the error
    noise: Floats  # the variance from the seed and the test set's size

    @classmethod
    def of(cls, guess: Guess, profile: Profile, errors: Errors) -> "Points":
        forecast = (logit(profile.forecast.high) - logit(profile.forecast.low)) / (2 * NORMAL_QUANTILE)
        scale = guess.headroom * (
            errors.least
            + errors.deficit * np.maximum(1 - guess.share, 0)
            + errors.disagreement * guess.disagreement
            + _NOVELTY_COST * np.clip(guess.novelty - 1, 0, 2)
        )
        accuracy = sigmoid(guess.odds)
        noise = (errors.seed * scale) ** 2 + 1 / (profile.dataset.n_test * accuracy * (1 - accuracy) + 1)
        return cls(guess.position, guess.odds, errors.forecast * forecast * guess.share, scale, noise)

    def variance(self, errors: Errors) -> Floats:
        return self.ceiling**2 + self.scale**2 * (errors.sensitivity**2 + 1) + self.noise

    def covariance(self, other: "Points", same_dataset: Floats | float, errors: Errors) -> Floats:
        alike = np.exp(-np.sqrt(squared_distances(self.position, other.position)) / errors.length)
        within = errors.sensitivity**2 + (1 - _SHARED) * alike
        scaled = np.outer(self.scale, other.scale) * (_SHARED * alike + same_dataset * within)
        return scaled + same_dataset * np.outer(self.ceiling, other.ceiling)


@dataclass(frozen=True)
class Predicted:
    accuracy: Interval
    novelty: float  # over 1: unlike any net that was measured


class Predictor:
    """For one dataset. `runs` are comparable ones, oldest first, on this dataset or any other."""

    def __init__(self, model: Model, profile: Profile, runs: Sequence[Run] = ()) -> None:
        self.model, self.profile = model, profile
        self._errors = Errors(*model.weights["errors"])
        self.runs = sorted(runs, key=lambda run: run.digest == profile.digest)[-MAX_RUNS:]
        self.runs_here = sum(run.digest == profile.digest for run in self.runs)
        if self.runs:
            self._learn()

    @one_blas_thread()
    def predict(self, architectures: Sequence[Architecture]) -> list[Predicted]:
        predicted = []
        cold, informed = self.model.weights["quantiles"]  # with no runs on the dataset, and with many
        below, above = informed + (cold - informed) / (1 + self.runs_here)
        forecast = self.profile.forecast
        lowest, ceiling, highest = logit([forecast.low, forecast.value, forecast.high])
        for start in range(0, len(architectures), _BATCH):
            guess, points, odds, covariance = self._corrected(architectures[start : start + _BATCH])
            variance, novelty = points.variance(self._errors), guess.novelty
            if self.runs:
                variance -= np.square(covariance @ self._whitener.T).sum(1)
                novelty = np.minimum(novelty, self.model.novelty(guess.position, self._seen.position))
            deviation = np.sqrt(variance)
            # Doubt about a net is no reason to think that it far outdoes the reference nets.
            high = np.minimum(odds + above * deviation, np.maximum(odds, ceiling) + highest - ceiling)
            low = odds + below * deviation
            if highest == logit(1):  # log-odds are cut off here, which hides both ends of the forecast
                low -= np.maximum(low - lowest, 0) / (1 + self.runs_here)
                high[high >= highest] = np.inf
            bounds = sigmoid(np.stack([odds, low, high], axis=1))
            pairs = zip(bounds.tolist(), novelty.tolist(), strict=True)
            predicted += [Predicted(Interval(*bound), distance) for bound, distance in pairs]
        return predicted

    @one_blas_thread()
    def cautious_odds(self, architectures: Sequence[Architecture]) -> Floats:
        """What search climbs: the predicted log-odds, less what the model is unsure of or has not seen."""
        guess, _, odds, _ = self._corrected(architectures)
        return odds - guess.headroom * (guess.disagreement + np.maximum(guess.novelty - 0.85, 0))

    def _corrected(self, architectures: Sequence[Architecture]) -> tuple[Guess, Points, Floats, Floats]:
        guess = self.model.guess(feature_matrix(architectures), self.profile)
        points = Points.of(guess, self.profile, self._errors)
        if not self.runs:
            return guess, points, points.odds, np.empty((len(architectures), 0))
        covariance = points.covariance(self._seen, self._on_this_dataset, self._errors)
        return guess, points, points.odds + covariance @ self._pull, covariance

    @one_blas_thread()
    def _learn(self) -> None:
        by_dataset = defaultdict(list)
        for run in self.runs:
            by_dataset[run.digest].append(run)
        groups = [self._points_of(runs) for runs in by_dataset.values()]
        columns = ([getattr(group, field.name) for group in groups] for field in fields(Points))
        self._seen = seen = Points(*map(np.concatenate, columns))
        runs = [run for group in by_dataset.values() for run in group]
        digests = np.array([run.digest for run in runs])
        self._on_this_dataset = digests == self.profile.digest
        covariance = seen.covariance(seen, digests[:, None] == digests, self._errors) + np.diag(seen.noise)
        limit = _OUTLIER * np.sqrt(covariance.diagonal())
        misses = logit([run.accuracy for run in runs]) - seen.odds
        for digest in by_dataset:  # a miss that a dataset's runs share is no outlier, however large
            rows = digests == digest
            usual = np.median(misses[rows]) if rows.sum() > 2 else 0
            misses[rows] = np.clip(misses[rows], usual - limit[rows], usual + limit[rows])
        self._whitener = np.linalg.inv(np.linalg.cholesky(covariance))
        self._pull = self._whitener.T @ (self._whitener @ misses)

    def _points_of(self, runs: list[Run]) -> Points:
        run, profile = runs[-1], self.profile
        if run.digest != profile.digest:
            low, high = sigmoid(logit(run.forecast) + np.array([-_UNKNOWN_REACH, _UNKNOWN_REACH]))
            sizes = DatasetSummary(max(run.classes, 2), run.n_train, run.n_test)
            profile = Profile(sizes, Interval(run.forecast, low, high))
        guess = self.model.guess(feature_matrix([run.layers or () for run in runs]), profile)
        return Points.of(guess, profile, self._errors)
