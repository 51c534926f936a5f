"""From cheap signals of frozen nets to the accuracy of dearer options, now and with more data.

`python -m benchmarks.fitting.transfer fit` rebuilds transfer.json.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec

from foretrain.core.result import Interval
from foretrain.forecast.regression import Calibration, Evidence, logit, propagated, share_of

SHIPPED = Path(__file__).with_name("transfer.json")
MOST_GROWTH = 16  # times the data; no curve was measured further


@dataclass(frozen=True)
class Signals:
    """Accuracies of the small frozen net unless said. In all but `scratch`, near-ties count in part."""

    n_train: int  # that its head was solved on
    n_test: int
    classes: int
    tested: float
    left_out: float  # on each training image, by the head solved without it
    quarter_tested: float  # the same two, by heads solved on a quarter of the training images
    quarter_left_out: float
    untuned: float  # tested, of the net to be fine-tuned while it is still frozen
    sample: float  # tested on a sample of the test images, by a head on a sample of the training images
    strong_sample: float  # the same, of the strong net
    strong_left_out: float  # of the strong net, among that sample's training images
    strong_pooled: float  # the same among all the sample's images,
    pooling: float  # which are so many times more
    scratch: float  # the forecast for deep nets from scratch
    wrong_labels: float  # their estimated share


def strong_evidence(signals: Signals) -> Evidence:
    """The strong net keeps most of the lead that it has on the sample."""
    lead = logit(signals.strong_sample) - logit(signals.sample)
    return _evidence(signals, logit(signals.tested), {"lead": lead})


def tuned_evidence(signals: Signals) -> Evidence:
    """Fine-tuning gains most on many images and classes, and where training from scratch does well."""
    level = logit(signals.untuned)
    scratch = logit(signals.scratch) - level
    features = {
        "scratch": scratch,
        "scratch ahead": max(0.0, scratch),
        "size": math.log(signals.n_train),
        "classes": math.log(signals.classes),
    }
    evidence = _evidence(signals, level, features)
    return replace(evidence, doubts=evidence.doubts | {"scratch ahead": features["scratch ahead"]})


def growth_evidence(signals: Signals, now: float, method: str) -> Evidence:
    """For four times the data, from what the last such step gained."""
    doublings = max(1.0, math.log2(signals.pooling))
    features = {
        "tested gain": logit(signals.tested) - logit(signals.quarter_tested),
        "left-out gain": logit(signals.left_out) - logit(signals.quarter_left_out),
        "strong gain": (logit(signals.strong_pooled) - logit(signals.strong_left_out)) / doublings,
        "size": math.log(signals.n_train),
        "fine-tuned": float(method == "fine-tune"),
    }
    return _evidence(signals, logit(now), features)


def _evidence(signals: Signals, level: float, features: dict[str, float]) -> Evidence:
    doubts = {"always": 1.0, "few images": 1 / signals.n_train}
    return Evidence(level, signals.n_test, features, doubts, {"training images": signals.n_train})


@dataclass(frozen=True)
class Transfer:
    strong: Calibration
    tuned: Calibration
    growth: Calibration
    decay: float  # each further four times the data gains this share of what the last did, in log odds

    def grown(self, now: Interval, signals: Signals, method: str, factor: float) -> Interval:
        """The accuracy with `factor` times the images of `signals`, held to the share of right labels."""
        if factor == 1:
            return now
        evidence = growth_evidence(signals, now.value, method)
        gain, least, most = (
            max(0.0, logit(end) - evidence.level) for end in vars(self.growth.forecast(evidence)).values()
        )

        def steps(factor: float) -> float:
            return (1 - self.decay ** math.log(factor, 4)) / (1 - self.decay)

        def at(accuracy: float, gain: float) -> float:
            ceiling = max(accuracy, 1 - signals.wrong_labels + accuracy - now.value)
            return min(ceiling, share_of(logit(accuracy) + gain))

        known = steps(min(factor, MOST_GROWTH))  # past that, only the top of the interval rises
        return propagated(at, now, Interval(gain * known, least * known, most * steps(factor)))


@cache
def shipped() -> Transfer:
    return msgspec.json.decode(SHIPPED.read_bytes(), type=Transfer)
