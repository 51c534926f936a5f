"""From a probe's signals to the accuracy of deep nets, with its interval.

`python -m benchmarks.forecast fit CORPUS` rebuilds calibration.json.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from foretrain.core.result import Finding, Interval, wilson
from foretrain.forecast.growth import Growth
from foretrain.forecast.signals import Signals, extents, learned_share, lift_features, logit, share_of

SHIPPED = Path(__file__).with_name("calibration.json")

_WIDENING = 0.5  # of the calibration's own error, for each doubling outside the calibrated range
_EDGE = 0.005  # deep nets can reach 100% exactly, which a plain score interval would rule out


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
