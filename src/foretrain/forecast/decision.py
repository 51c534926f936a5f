"""From the options to a decision: which to train, and whether it reaches a target."""

import math
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from foretrain.core.arguments import read_accuracy, read_count, read_milliseconds
from foretrain.core.errors import InputError
from foretrain.core.result import Interval
from foretrain.forecast.results import ImagesNeeded, MoreData, Option, Outlook, Verdict
from foretrain.forecast.transfer import MOST_GROWTH

NEAR = 0.01  # a cheaper option wins if it is this close to the most accurate one

_SHOWN_FACTORS = 2, 4, 10
_FACTORS = [MOST_GROWTH ** (step / 16) for step in range(17)]


@dataclass(frozen=True)
class Goal:
    target: float | None = None
    max_macs: int | None = None
    max_params: int | None = None
    max_latency: float | None = None  # milliseconds

    @classmethod
    def read(cls, target: Any, max_macs: Any, max_params: Any, max_latency: Any) -> "Goal":
        return cls(
            read_accuracy("--target", target),
            read_count("--max-macs", max_macs),
            read_count("--max-params", max_params),
            read_milliseconds("--max-latency", max_latency),
        )

    def allows(self, macs: int, params: int, latency_ms: float = 0) -> bool:
        costs = (macs, self.max_macs), (params, self.max_params), (latency_ms, self.max_latency)
        return all(most is None or cost <= most for cost, most in costs)

    def fits(self, option: Option) -> bool:
        return self.allows(option.macs, option.params, option.latency_ms)


def more_data(grown: Callable[[float], Interval]) -> list[MoreData]:
    return [MoreData(factor, grown(factor)) for factor in _SHOWN_FACTORS]


def outlook(grown: Callable[[float], Interval], **option: Any) -> Outlook:
    """`grown` gives the accuracy that decides, with so many times the data."""
    curve = [MoreData(factor, grown(factor)) for factor in _FACTORS]
    return Outlook(Option(**option, more_data=more_data(grown)), curve)


def best_of(options: Sequence[Option], goal: Goal, balance: bool) -> Option:
    if not (allowed := list(filter(goal.fits, options))):
        macs, params, latency = (
            min(getattr(option, cost) for option in options) for cost in ("macs", "params", "latency_ms")
        )
        raise InputError(
            f"No option fits these limits. Each needs at least {macs:,} multiply-adds, {params:,} parameters "
            f"and {latency:.2g} ms. Raise the limits, or let `foretrain search` find a smaller net."
        )
    top = max(option.score(balance).value for option in allowed)
    return min(
        (option for option in allowed if option.score(balance).value >= top - NEAR),
        key=lambda option: option.macs,
    )


def verdict_on(now: Interval, outlooks: Sequence[Outlook], goal: Goal, n_train: int) -> Verdict | None:
    """More images may favour another option, so all those within the limits count for the images needed."""
    if (target := goal.target) is None:
        return None
    if now.low >= target:
        return Verdict(target, "yes", ImagesNeeded(n_train, n_train))
    reachable: Literal["maybe", "no"] = "maybe" if now.high >= target else "no"
    points = [
        point for each in outlooks if goal.fits(each.option) for point in each.curve if point.factor > 1
    ]
    hoped = min((point.factor for point in points if point.accuracy.high >= target), default=_FACTORS[-1])
    sure = min((point.factor for point in points if point.accuracy.low >= target), default=None)
    low = n_train if reachable == "maybe" else _rounded_up(hoped * n_train)
    return Verdict(
        target, reachable, ImagesNeeded(low, None if sure is None else _rounded_up(sure * n_train))
    )


def train_command(source: str, option: Option, flags: dict[str, Any]) -> str:
    """`flags` are keyword arguments, of which those that are set are passed on."""
    words = ["foretrain", "train", f"./{source}" if source.startswith("-") else source, option.net]
    words += ["--method", option.method] * (option.method != "scratch")
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        words += [flag] if value is True else [flag, str(value)] if value else []
    return shlex.join([*words, "--out", "model"])


def _rounded_up(images: float) -> int:
    """To two digits."""
    unit = 10 ** max(0, len(str(int(images))) - 2)
    return math.ceil(images / unit) * unit
