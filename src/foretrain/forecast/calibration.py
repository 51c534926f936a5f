"""From a probe's signals to the accuracy of deep nets, now and with more data.

`python -m benchmarks.fitting.forecast fit CORPUS` rebuilds calibration.json.
"""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from foretrain.core.result import Interval
from foretrain.forecast.regression import Calibration, Evidence, logit, propagated, share_of

SHIPPED = Path(__file__).with_name("calibration.json")

_PAST_SURE = 1.0  # in log odds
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
    tempered_probability: float  # the mean for the true class, at the temperature that fits best
    curve: tuple[float, ...]  # training accuracy, in eighths of the run
    sure_accuracy: float  # on the quarter of the test images that the probe is surest of
    wrong_labels: float  # their estimated share of the test images
    texture: float  # the accuracy of that baseline


def evidence_of(signals: Signals) -> Evidence:
    """What may tell how far deep nets will pass the probe.

    Most are products with `unseen`, which grows with the ratio of training images to the samples that the
    probe saw. Deep nets profit where there is more to see, seeing more has been paying, and texture alone
    does not tell the classes apart.
    """
    level, n_train = logit(signals.smooth_accuracy), min(signals.n_train, _LARGEST_COUNTED)
    unseen = math.log1p(10 * n_train / signals.seen)
    traits = {
        "rise": max(0.0, level - logit(signals.curve[0])),
        "texture": logit(signals.texture) - level,
        "level": level,
        "tempered probability": logit(signals.tempered_probability) - level,
        "wrong labels": signals.wrong_labels,
        "headroom": logit(signals.sure_accuracy) - level,
        "unfitted": 1 - signals.curve[-1],
    }
    return Evidence(
        level=level,
        n_test=signals.n_test,
        features={
            "unseen": unseen,
            **traits,
            **{f"unseen x {name}": unseen * trait for name, trait in traits.items()},
        },
        doubts={
            "always": 1.0,
            "few images": signals.n_train**-0.5,
            "few images a class": signals.classes / signals.n_train,
            "unseen": unseen**2,
            "wrong labels": signals.wrong_labels,
        },
        extents={
            "training images": signals.n_train,
            "classes": signals.classes,
            "training images a class": signals.n_train / signals.classes,
            "times more images in the largest class than in the median one": signals.imbalance,
        },
        scale=learned_share(signals),
    )


def learned_share(signals: Signals) -> float:
    """0 for a probe that does no better than naming the largest class, rising to 1. It scales the lift."""
    lead = logit(signals.smooth_accuracy) - logit(signals.majority)
    return min(1.0, max(0.0, lead / _CLEAR_LEAD))


def ceiling_of(signals: Signals) -> float:
    """What no amount of data should pass, given wrong labels and those on which even a sure probe errs."""
    return min(1 - signals.wrong_labels, share_of(logit(signals.sure_accuracy) + _PAST_SURE))


def grown(accuracy: float, majority: float, factor: float, rate: float, ceiling: float = 1.0) -> float:
    """The accuracy with `factor` times the data. At full skill, four times leaves exp(-rate) of the error.

    Skill is the share of the way from the majority rate to the ceiling. Against the logarithm of the data's
    size, the error falls at a rate in proportion to the root of the skill: a model that has learned little
    has shown little sign that its errors can be learned away. This is that equation's closed solution.
    """
    if not majority < accuracy < ceiling:
        return accuracy
    root = math.sqrt((accuracy - majority) / (ceiling - majority))
    step = math.tanh(rate * math.log(factor, 4) / 2)
    return majority + (ceiling - majority) * ((root + step) / (1 + root * step)) ** 2


@dataclass(frozen=True)
class Growth:
    rate: Interval  # over the measured pairs of a dataset and a larger part of it

    def interval(self, now: Interval, signals: Signals, factor: float) -> Interval:
        learned = learned_share(signals)

        def at(accuracy: float, rate: float) -> float:
            return grown(accuracy, signals.majority, factor, learned * rate, ceiling_of(signals))

        return propagated(at, now, self.rate)


@dataclass(frozen=True)
class Shipped:
    efforts: dict[str, Calibration]
    growth: Growth
    known: dict[str, float]  # what deep nets were measured to reach on each whole dataset of the corpus


@cache
def shipped() -> Shipped:
    return msgspec.json.decode(SHIPPED.read_bytes(), type=Shipped)
