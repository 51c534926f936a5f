"""The fitted constants, which `benchmarks.ensemble` rebuilds, and the intervals that they give."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec

from foretrain.core.result import NORMAL_QUANTILE, Interval

FILE = Path(__file__).with_name("calibration.json")


@dataclass(frozen=True)
class Calibration:
    errors_per_disagreement: float  # of the better members, when their errors are linked
    ladder_reach: float  # how far past a perfect member to extrapolate, in units of the best one's error
    margin: float  # half an interval for each unit of doubt, as an angle


@cache
def shipped() -> Calibration:
    return msgspec.json.decode(FILE.read_bytes(), type=Calibration)


def angle(share: float) -> float:
    """The scale on which a share's noise is the same near 1 as near a half."""
    return math.asin(math.sqrt(min(max(share, 0), 1)))


def around(share: float, margin: float, samples: float) -> Interval:
    """An interval of `margin` on either side, as an angle, plus the noise of sampling."""
    share = min(max(float(share), 0.0), 1.0)
    reach = math.hypot(margin, NORMAL_QUANTILE / (2 * math.sqrt(samples)))
    low, high = max(angle(share) - reach, 0), min(angle(share) + reach, math.pi / 2)
    return Interval(share, math.sin(low) ** 2, math.sin(high) ** 2)
