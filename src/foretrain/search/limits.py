"""The limits of a search, as users write them."""

import math
import re
from decimal import Decimal

from foretrain.core.errors import InputError

_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_COUNT = re.compile(r"((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(e\+?\d{1,2})? ?([kmgb]?)")


def read_count(written: float | str | None, name: str) -> int | None:
    """From 500000, 500,000, 500k, 0.5M or 5e5."""
    if written is None:
        return None
    match = _COUNT.fullmatch(str(written).strip().lower().replace("_", ""))
    count = match and int(Decimal(match[1].replace(",", "") + (match[2] or "")) * _MULTIPLIERS[match[3]])
    if not count:
        raise InputError(
            f"{name} is {written!r}, which is not a count of 1 or more. Write it like 500k or 1.5M."
        )
    return count


def read_accuracy(written: float | str | None) -> float | None:
    """From 0.9, 90 or 90%."""
    if written is None:
        return None
    text = str(written).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    accuracy = number / 100 if number > 1 or text.endswith("%") else number
    if not 0 < accuracy <= 1:
        raise InputError(
            f"--min-accuracy is {written!r}, which is not an accuracy. Write it like 0.9 or 90%."
        )
    return accuracy
