"""From a probe's signals to the accuracy of deep nets, now and with more data.

`python -m benchmarks.fitting.forecast fit CORPUS` rebuilds calibration.json.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from foretrain.core.result import Finding, Interval, wilson

SHIPPED = Path(__file__).with_name("calibration.json")

_WIDENING = 0.5  # of the calibration's own error, for each doubling outside the calibrated range
_EDGE = 0.005  # keeps the logits of 0 and 1 finite, and lets an interval reach 100%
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


def grown(accuracy: float, majority: float, factor: float, rate: float) -> float:
    """The accuracy with `factor` times the data. At full skill, four times leaves exp(-rate) of the error.

    Skill is the share of the way from the majority rate to 100%. Against the logarithm of the data's size,
    the error falls at a rate in proportion to the root of the skill: a model that has learned little has
    shown little sign that its errors can be learned away. This is that equation's closed solution.
    """
    if not majority < accuracy < 1:
        return accuracy
    root = math.sqrt((accuracy - majority) / (1 - majority))
    step = math.tanh(rate * math.log(factor, 4) / 2)
    return majority + (1 - majority) * ((root + step) / (1 + root * step)) ** 2


@dataclass(frozen=True)
class Growth:
    rate: Interval  # over the measured pairs of a dataset and a larger part of it

    def interval(self, now: Interval, signals: Signals, factor: float) -> Interval:
        """The doubts about today's accuracy and about the rate count as independent."""
        learned = learned_share(signals)

        def at(accuracy: float, rate: float) -> float:
            return grown(accuracy, signals.majority, factor, learned * rate)

        value = at(now.value, self.rate.value)
        below, above = (
            math.hypot(at(end, self.rate.value) - value, at(now.value, rate) - value)
            for end, rate in ((now.low, self.rate.low), (now.high, self.rate.high))
        )
        return Interval(value, max(now.low, value - below), min(1.0, value + above))


@dataclass(frozen=True)
class Term:
    weight: float
    least: float  # a feature is held to the range that it was fitted on, so no line runs off unchecked
    most: float


@dataclass(frozen=True)
class Linear:
    intercept: float
    terms: dict[str, Term]
    floor: float  # deep nets seldom fall further under the probe, whatever a strange mix of features says

    def __call__(self, features: Mapping[str, float]) -> float:
        value = self.intercept + sum(
            term.weight * min(term.most, max(term.least, features[name])) for name, term in self.terms.items()
        )
        return max(self.floor, value)


def doubt_features(signals: Signals) -> dict[str, float]:
    """What makes the calibration less sure: few images, and data that the probe had no time for."""
    features = lift_features(signals)
    return {
        "always": 1.0,
        "few images": signals.n_train**-0.5,
        "few images a class": signals.classes / signals.n_train,
        "undigested": features["undigested"] ** 2,
        "lift": features["undigested x rise"] ** 2,
    }


def padded(share: float) -> float:
    return (share + _EDGE) / (1 + 2 * _EDGE)


@dataclass(frozen=True)
class Calibration:
    lift: Linear  # what deep nets add to the probe's accuracy, in log odds
    doubt: dict[str, float]  # weights on `doubt_features`, giving the variance of one sample's worth of error
    ranges: dict[str, tuple[float, float]]  # of `extents`, over the tasks that it was fitted on

    def forecast(self, signals: Signals) -> Interval:
        """A score interval, as from a test split shrunk until it also carries the calibration's doubt."""
        lift = learned_share(signals) * self.lift(lift_features(signals))
        value = share_of(logit(signals.smooth_accuracy) + lift)
        features = doubt_features(signals)
        doubt = sum(weight * features[name] for name, weight in self.doubt.items())
        widening = 1 + _WIDENING * sum(map(math.log2, self._excesses(signals).values()))
        ends = wilson(padded(value), 1 / (1 / signals.n_test + doubt * widening**2))
        low, high = (min(1.0, max(0.0, end * (1 + 2 * _EDGE) - _EDGE)) for end in (ends.low, ends.high))
        return Interval(value, min(low, value), max(high, value))

    def range_findings(self, signals: Signals) -> list[Finding]:
        found = extents(signals)
        return [
            Finding(
                f"With {_rounded(found[name])} {name}, this dataset is outside the calibrated range of "
                f"{' to '.join(map(_rounded, self.ranges[name]))}, so the interval is wider.",
                "Go by the interval, not the single figure.",
                warning=True,
            )
            for name in self._excesses(signals)
        ]

    def _excesses(self, signals: Signals) -> dict[str, float]:
        """By what factor each extent is outside its range, for those that are."""
        factors = {
            name: max(self.ranges[name][0] / extent, extent / self.ranges[name][1])
            for name, extent in extents(signals).items()
        }
        return {name: factor for name, factor in factors.items() if factor > 1}


@dataclass(frozen=True)
class Shipped:
    efforts: dict[str, Calibration]
    growth: Growth
    known: dict[str, float]  # what deep nets were measured to reach on each whole dataset of the corpus


@cache
def shipped() -> Shipped:
    return msgspec.json.decode(SHIPPED.read_bytes(), type=Shipped)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"
