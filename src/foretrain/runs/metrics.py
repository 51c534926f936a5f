"""How well a net's predictions match the test labels, class by class."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.result import Interval, wilson


@dataclass(frozen=True)
class ClassScore:
    name: str
    recall: float | None  # None for a class with no test image
    precision: float | None  # None for a class that was never predicted
    n_test: int


@dataclass(frozen=True)
class Metrics:
    balanced_accuracy: float  # the mean recall
    macro_f1: float  # over the classes that have a test image or were predicted
    per_class: tuple[ClassScore, ...]


def accuracies(labels: NDArray[Any], predictions: NDArray[Any]) -> dict[str, Interval]:
    """The accuracy and the balanced accuracy, each with the noise of so many test images."""
    weights = 1 / np.bincount(labels)[labels]
    right = predictions == labels
    balanced = min(1.0, float(np.average(right, weights=weights)))
    return {
        "accuracy": wilson(float(right.mean()), len(labels)),
        "balanced_accuracy": wilson(balanced, float(weights.sum() ** 2 / (weights @ weights))),
    }


def measure(labels: NDArray[Any], predictions: NDArray[Any], classes: Sequence[str]) -> Metrics:
    tallies = (
        np.bincount(values, minlength=len(classes)).tolist()
        for values in (labels[labels == predictions], labels, predictions)
    )
    scores, f1 = [], []
    for name, right, present, predicted in zip(classes, *tallies, strict=True):
        scores.append(
            ClassScore(
                name, right / present if present else None, right / predicted if predicted else None, present
            )
        )
        if present or predicted:
            f1.append(2 * right / (present + predicted))
    return Metrics(
        fmean(score.recall for score in scores if score.recall is not None), fmean(f1), tuple(scores)
    )
