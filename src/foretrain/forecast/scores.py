"""An option's two accuracies, plain and balanced, and what caps them."""

from collections.abc import Callable

import numpy as np

from foretrain.core.result import Interval
from foretrain.data.dataset import Split
from foretrain.forecast.regression import balanced_like

Scores = dict[str, Interval]
"""`accuracy` and `balanced_accuracy`."""


def deciding(balance: bool) -> str:
    return "balanced_accuracy" if balance else "accuracy"


def scores_like(forecast: Interval, plain: float, measured: Scores, balance: bool) -> Scores:
    """`forecast` is of a net trained without `balance`. Its scores move as those of a measured net do.

    `plain` is that net's accuracy without `balance`, and `measured` its scores as they were asked for.
    """
    return {
        name: forecast if name == "accuracy" and not balance else balanced_like(forecast, plain, score)
        for name, score in measured.items()
    }


def ceilings(train: Split, test: Split) -> dict[str, float]:
    """Of each score, since no net gets a class that it never saw."""
    seen = train.class_counts > 0
    return {
        "accuracy": float(seen[test.labels].mean()),
        "balanced_accuracy": float(seen[np.unique(test.labels)].mean()),
    }


def grown_under(
    ceiling: float, now: Interval, grow: Callable[[Interval, float], Interval], factor: float
) -> Interval:
    """`grow` knows only the classes that have training images."""
    if factor == 1:
        return now
    return grow(Interval(*(min(1.0, end / ceiling) for end in vars(now).values())), factor).scaled(ceiling)
