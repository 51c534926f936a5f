"""The shipped model: how much of a dataset's attainable accuracy an architecture keeps.

Accuracy is taken as log-odds. A dataset's headroom is the distance from always naming its largest class to
its forecast. Small nets turn an architecture's features into a few deficits, the dataset's traits say how
much each deficit hurts, and the share of the headroom kept is exp(-their weighted sum).
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from safetensors.numpy import load_file, save_file

from foretrain.core.files import replacing
from foretrain.netsearch.features import Floats
from foretrain.netsearch.profile import Profile

SHIPPED = Path(__file__).with_name("model.safetensors")

_SUREST = 0.998  # a test set cannot tell accuracies beyond this apart
_LEAST_HEADROOM = 0.05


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
