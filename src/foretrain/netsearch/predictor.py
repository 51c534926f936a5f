"""Predicts an architecture's accuracy on a dataset: a shipped model, corrected by the user's runs.

Accuracy is taken as log-odds. A dataset's headroom is the distance from always naming its largest class to
its forecast. Small nets turn an architecture's features into a few deficits, the dataset's traits say how
much each deficit hurts, and the share of the headroom kept is exp(-their weighted sum).

The model's errors are a Gaussian process. A dataset's forecast is off for all of its nets at once; the
dataset may be more or less sensitive than its traits suggest; and similar architectures have similar errors,
on any dataset and more so on one. So each of the user's runs moves and narrows the predictions near it,
with no refit.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import load_file, save_file

from foretrain.core.files import replacing
from foretrain.core.parallel import one_blas_thread
from foretrain.core.result import NORMAL_QUANTILE, Interval
from foretrain.data.dataset import DatasetSummary
from foretrain.forecast.baselines import Baselines
from foretrain.nets.architecture import Architecture
from foretrain.netsearch.net_features import Floats, feature_matrix
from foretrain.runs.run import Run

SHIPPED = Path(__file__).with_name("model.safetensors")
MAX_RUNS = 1000

_SUREST = 0.998  # a test set cannot tell accuracies beyond this apart
_LEAST_HEADROOM = 0.05
_BATCH = 1024
_SHARED = 0.5  # of the error that similar architectures have in common, the part that carries across datasets
_NOVELTY_COST = 0.15  # share of the headroom added to the error's scale for each unit of novelty beyond 1
_OUTLIER = 3.0  # deviations; a run that diverged says little about its neighbours
_UNKNOWN_REACH = 0.5  # in log-odds, of a stored forecast, whose interval the database does not keep


@dataclass(frozen=True)
class Profile:
    """What the predictor sees of a dataset."""

    dataset: DatasetSummary
    forecast: Interval
    baselines: Baselines | None = None  # unknown for the other datasets in the user's database
    digest: str = ""  # of the whole dataset, where runs of it may be in the database


def logit(accuracy: ArrayLike) -> Floats:
    accuracy = np.clip(accuracy, 1e-4, _SUREST)
    return np.log(accuracy / (1 - accuracy))


def sigmoid(odds: ArrayLike) -> Floats:
    return (1 + np.tanh(np.divide(odds, 2))) / 2


def floor_and_headroom(profile: Profile) -> tuple[float, float]:
    chance = profile.baselines.majority if profile.baselines else 0.0
    ceiling = float(logit(profile.forecast.value))
    headroom = max(ceiling - float(logit(max(chance, 1 / profile.dataset.classes))), _LEAST_HEADROOM)
    return ceiling - headroom, headroom


def traits(profile: Profile) -> Floats:
    """NaN where a trait is unknown."""
    floor, headroom = floor_and_headroom(profile)
    known = profile.baselines
    shares = (logit([known.texture, known.layout]) - floor) / headroom if known else [np.nan, np.nan]
    return np.array([headroom, np.log(profile.dataset.classes), np.log(profile.dataset.n_train), *shares])


def deficits(weights: dict[str, Any], features: Any, arrays: Any = np) -> Any:
    """(members, architectures, deficits), each positive. Fitting passes torch as `arrays`."""
    hidden = features @ weights["hidden"] + weights["hidden_bias"]
    hidden = hidden * (1 + arrays.tanh(hidden / 2)) / 2
    raw = hidden @ weights["output"] + features @ weights["direct"] + weights["output_bias"]
    return arrays.log1p(arrays.exp(raw))


def squared_distances(rows: Floats, others: Floats) -> Floats:
    """(rows, others), as the mean over features."""
    squares = np.square(rows).sum(1)[:, None] + np.square(others).sum(1) - 2 * rows @ others.T
    return np.maximum(squares, 0) / rows.shape[1]


def scaling(rows: Floats) -> Floats:
    """The centre, scale, least and greatest of each column."""
    return np.stack([rows.mean(0), np.maximum(rows.std(0), 1e-6), rows.min(0), rows.max(0)])


def scaled(rows: Floats, columns: Floats, *, clip: bool = True) -> Floats:
    """Clipped to what was measured, since nothing is known of the trend beyond it."""
    centre, scale, least, greatest = columns
    return ((np.clip(rows, least, greatest) if clip else rows) - centre) / scale


@dataclass(frozen=True)
class Guess:
    """The model's answer for some architectures, before any run of the user's. One row for each."""

    position: Floats  # scaled features
    odds: Floats
    headroom: Floats
    share: Floats  # of the headroom
    disagreement: Floats  # the deviation of that share among the members
    novelty: Floats  # the distance to the nearest measured net: 1 is far, even among the measured ones


@dataclass(frozen=True)
class Model:
    weights: dict[str, Floats]
    """The members' layers, the scalings of features and traits, the measured nets, and the error's shape."""

    def guess(self, features: Floats, profile: Profile) -> Guess:
        weights = self.weights
        position = scaled(features, weights["feature_scaling"], clip=False)
        known = np.nan_to_num(scaled(traits(profile), weights["trait_scaling"]))
        hurt = np.exp(known @ weights["sensitivity"])[:, :, None]
        lost = deficits(weights, scaled(features, weights["feature_scaling"])) @ hurt
        shares = np.exp(weights["ceiling"] - lost[..., 0])
        share = shares.mean(0)
        floor, headroom = floor_and_headroom(profile)
        novelty = self.novelty(position, weights["measured"])
        return Guess(
            position, floor + headroom * share, np.full_like(share, headroom), share, shares.std(0), novelty
        )

    def novelty(self, position: Floats, measured: Floats) -> Floats:
        return np.sqrt(squared_distances(position, measured).min(1)) / self.weights["far"]

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            save_file(
                {name: np.array(part, np.float32, order="C") for name, part in self.weights.items()}, draft
            )


@cache
def shipped_model() -> Model:
    return Model({name: part.astype(np.float64) for name, part in load_file(SHIPPED).items()})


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
            assert run.forecast is not None  # it is comparable
            low, high = sigmoid(logit(run.forecast) + np.array([-_UNKNOWN_REACH, _UNKNOWN_REACH]))
            sizes = DatasetSummary(max(run.classes, 2), run.n_train, run.n_test)
            profile = Profile(sizes, Interval(run.forecast, low, high))
        guess = self.model.guess(feature_matrix([run.layers or () for run in runs]), profile)
        return Points.of(guess, profile, self._errors)
