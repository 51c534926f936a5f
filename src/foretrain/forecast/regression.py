"""The form of every forecast: a cheap model's accuracy, plus a fitted lift in log odds."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from foretrain.core.result import Finding, Interval, wilson

_WIDENING = 0.5  # of the calibration's own error, for each doubling outside the calibrated range
_EDGE = 0.005  # keeps the logits of 0 and 1 finite, and lets an interval reach 100%


def logit(share: float) -> float:
    return math.log((share + _EDGE) / (1 + _EDGE - share))


def share_of(log_odds: float) -> float:
    """The inverse of `logit`."""
    return _unpadded(1 / (1 + math.exp(-log_odds)))


def padded(share: float) -> float:
    return (share + _EDGE) / (1 + 2 * _EDGE)


def _unpadded(share: float) -> float:
    return min(1.0, max(0.0, share * (1 + 2 * _EDGE) - _EDGE))


@dataclass(frozen=True)
class Evidence:
    level: float  # the cheap model's accuracy, in log odds
    n_test: int
    features: dict[str, float]  # that may tell the lift
    doubts: dict[str, float]  # that may tell the variance of its error
    extents: dict[str, float] = field(
        default_factory=dict
    )  # in which a dataset can leave the calibrated range
    scale: float = 1.0  # on the lift


@dataclass(frozen=True)
class Term:
    weight: float
    least: float  # a feature is held to the range that it was fitted on, so no line runs off unchecked
    most: float


@dataclass(frozen=True)
class Linear:
    intercept: float
    terms: dict[str, Term]
    floor: float  # the lift is seldom lower, whatever a strange mix of features says

    def __call__(self, features: Mapping[str, float]) -> float:
        value = self.intercept + sum(
            term.weight * min(term.most, max(term.least, features[name])) for name, term in self.terms.items()
        )
        return max(self.floor, value)


@dataclass(frozen=True)
class Calibration:
    lift: Linear
    doubt: dict[str, float]  # weights on the doubts, giving the variance of one sample's worth of error
    ranges: dict[str, tuple[float, float]]  # of the extents, over the tasks that it was fitted on

    def forecast(self, evidence: Evidence) -> Interval:
        """A score interval, as from a test split shrunk until it also carries the calibration's doubt."""
        value = share_of(evidence.level + evidence.scale * self.lift(evidence.features))
        doubt = sum(weight * evidence.doubts[name] for name, weight in self.doubt.items())
        widening = 1 + _WIDENING * sum(map(math.log2, self._excesses(evidence).values()))
        ends = wilson(padded(value), 1 / (1 / evidence.n_test + doubt * widening**2))
        return Interval(value, min(_unpadded(ends.low), value), max(_unpadded(ends.high), value))

    def range_findings(self, evidence: Evidence, subject: str) -> list[Finding]:
        return [
            Finding(
                f"With {_rounded(evidence.extents[name])} {name}, this dataset is outside the range of "
                f"{' to '.join(map(_rounded, self.ranges[name]))} on which {subject} was calibrated.",
                "Go by the interval, which is wider, and not by the single figure.",
                warning=True,
            )
            for name in self._excesses(evidence)
        ]

    def _excesses(self, evidence: Evidence) -> dict[str, float]:
        """By what factor each extent is outside its range, for those that are."""
        factors = {
            name: max(self.ranges[name][0] / extent, extent / self.ranges[name][1])
            for name, extent in evidence.extents.items()
        }
        return {name: factor for name, factor in factors.items() if factor > 1}


def balanced_like(forecast: Interval, accuracy: float, balanced: Interval) -> Interval:
    """The balanced accuracy that goes with a forecast, from a measured model's two accuracies."""
    shift = logit(balanced.value) - logit(accuracy)
    value, low, high = (share_of(logit(end) + shift) for end in (forecast.value, forecast.low, forecast.high))
    below = math.hypot(value - low, balanced.value - balanced.low)
    return Interval(
        value,
        max(0.0, value - below),
        min(1.0, value + math.hypot(high - value, balanced.high - balanced.value)),
    )


def propagated(grown: Callable[[float, float], float], now: Interval, rate: Interval) -> Interval:
    """The accuracy with more data. The doubts about today's and about the rate count as independent."""
    value = grown(now.value, rate.value)
    below, above = (
        math.hypot(grown(end, rate.value) - value, grown(now.value, other) - value)
        for end, other in ((now.low, rate.low), (now.high, rate.high))
    )
    return Interval(value, min(value, max(now.low, value - below)), min(1.0, value + above))


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"
