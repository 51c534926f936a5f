"""What is measured on a dataset, and the numbers that a calibration may use."""

import math
from dataclasses import dataclass

_EDGE = 0.005  # keeps the logits of 0 and 1 finite
_CLEAR_LEAD = 0.4  # in log odds
_LARGEST_COUNTED = 100_000  # the reference runs have a fixed longest length, so more images add little


@dataclass(frozen=True)
class Signals:
    n_train: int
    n_test: int  # the test images that were scored
    classes: int  # those with training images
    imbalance: float  # the largest class over the median one
    majority: float  # the test accuracy of always naming the largest training class
    seen: int  # samples that the probe trained on
    mirrored: bool
    accuracy: float
    smooth_accuracy: float  # near-ties count in part, which takes seed noise out
    true_probability: float  # the probe's mean probability for the true class
    tempered_probability: float  # the same, at the temperature that fits the test labels best
    curve: tuple[float, ...]  # training accuracy, in eighths of the run


def logit(share: float) -> float:
    return math.log((share + _EDGE) / (1 + _EDGE - share))


def share_of(log_odds: float) -> float:
    """The inverse of `logit`."""
    return min(1.0, max(0.0, (1 + 2 * _EDGE) / (1 + math.exp(-log_odds)) - _EDGE))


def lift_features(signals: Signals) -> dict[str, float]:
    """What tells how far deep nets will pass the probe. A calibration uses the first few, or all.

    Most of it is one product: how much data the probe left undigested, times how much it learned after the
    first eighth of its run. Deep nets profit where there is more to see, and seeing more has been paying.
    """
    level = logit(signals.smooth_accuracy)
    undigested = math.log1p(10 * min(signals.n_train, _LARGEST_COUNTED) / signals.seen)
    rise = max(0.0, level - logit(signals.curve[0]))
    unfitted = 1 - signals.curve[-1]
    late_rise = logit(signals.curve[-1]) - logit(signals.curve[3])
    classes = math.log(signals.classes)
    return {
        "undigested x rise": undigested * rise,
        "tempered probability": logit(signals.tempered_probability) - level,
        "level": level,
        "undigested x late rise": undigested * late_rise,
        "undigested": undigested,
        "classes": classes,
        "unfitted": unfitted,
        "late rise": late_rise,
        "undigested x level": undigested * level,
        "rise": rise,
        "true probability": logit(signals.true_probability) - level,
        "images a class": math.log(min(signals.n_train, _LARGEST_COUNTED) / signals.classes),
        "undigested x unfitted": undigested * unfitted,
        "undigested x classes": undigested * classes,
    }


def learned_share(signals: Signals) -> float:
    """0 for a probe that does no better than naming the largest class, rising to 1. It scales the lift."""
    lead = logit(signals.smooth_accuracy) - logit(signals.majority)
    return min(1.0, max(0.0, lead / _CLEAR_LEAD))


def extents(signals: Signals) -> dict[str, float]:
    """The ways in which a dataset can lie outside the calibrated range."""
    return {
        "training images": signals.n_train,
        "classes": signals.classes,
        "training images a class": signals.n_train / signals.classes,
        "times more images in the largest class than in the median one": signals.imbalance,
    }
