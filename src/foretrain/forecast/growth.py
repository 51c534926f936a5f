"""What more training data would reach.

Skill is the share of the way from the majority rate to 100%. Against the logarithm of the data's size, the
error falls at a rate in proportion to the root of the skill: a model that has learned little has shown little
sign that its errors can be learned away. That equation has a closed solution, which is `grown`.
"""

import math
from dataclasses import dataclass

from foretrain.core.result import Interval
from foretrain.forecast.signals import Signals, learned_share


def grown(accuracy: float, majority: float, factor: float, rate: float) -> float:
    """The accuracy with `factor` times the data. At full skill, four times leaves exp(-rate) of the error."""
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
