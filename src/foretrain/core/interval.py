"""The one interval type. Every interval in the product is a 90% one."""

import math
from dataclasses import dataclass

LEVEL = 0.9
NORMAL_QUANTILE = 1.6448536269514722  # of (1 + LEVEL) / 2


@dataclass(frozen=True)
class Interval:
    """A best guess, and the range that should hold the truth nine times in ten."""

    value: float
    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low

    def scaled(self, factor: float) -> "Interval":
        return Interval(self.value * factor, self.low * factor, self.high * factor)

    def __contains__(self, number: float) -> bool:
        return self.low <= number <= self.high


def wilson(share: float, count: float) -> Interval:
    """Wilson's score interval for a share seen among `count` independent samples."""
    pull = NORMAL_QUANTILE**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Interval(share, max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach)))
