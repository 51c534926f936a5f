"""Checks on the arguments of public functions. Each takes the flag to name in its refusal."""

import math
import os
import re
from collections.abc import Collection
from decimal import Decimal
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from foretrain.core.errors import InputError

T = TypeVar("T")
PathLike = str | os.PathLike[str]

MAX_SEED = 2**32 - 1

_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}
_COUNT = re.compile(r"((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(e\+?\d{1,2})? ?([kmgb]?)")
_MILLISECONDS = {"s": 1000, "ms": 1, "us": 0.001, "µs": 0.001}
_DURATION = re.compile(rf"(\d+\.?\d*|\.\d+) ?({'|'.join(_MILLISECONDS)})?")


def whole_number(flag: str, given: Any, least: int, most: int | None = None) -> int:
    """As a plain int, since neither PyTorch nor JSON takes NumPy's."""
    if not isinstance(given, Integral) or int(given) < least or (most is not None and int(given) > most):
        allowed = f"of {least:,} or more" if most is None else f"from {least:,} to {most:,}"
        raise InputError(f"{flag} cannot be {described(given)}. Give a whole number {allowed}.")
    return int(given)


def checked_seed(seed: object) -> int:
    return whole_number("--seed", seed, 0, MAX_SEED)


def choice(flag: str, given: object, among: Collection[T]) -> T:
    """The option as `among` spells it. Case and punctuation do not matter."""
    for option in among:
        if bare(option) == bare(given):
            return option
    raise InputError(f"{flag} cannot be {described(given)}. Choose from: {', '.join(map(str, among))}.")


def bare(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name).lower())


def read_count(flag: str, written: float | str | None) -> int | None:
    """From 500000, 500,000, 500k, 0.5M or 5e5."""
    if written is None:
        return None
    match = _COUNT.fullmatch(str(written).strip().lower().replace("_", ""))
    count = match and int(Decimal(match[1].replace(",", "") + (match[2] or "")) * _MULTIPLIERS[match[3]])
    if not count:
        raise InputError(
            f"{flag} is {described(written)}, which is not a count of 1 or more. Write it like 500k or 1.5M."
        )
    return count


def read_accuracy(flag: str, written: float | str | None) -> float | None:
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
            f"{flag} is {described(written)}, which is not an accuracy. Write it like 0.9 or 90%."
        )
    return accuracy


def read_milliseconds(flag: str, written: float | str | None) -> float | None:
    """From 20, 20ms, 0.02s or 500us."""
    if written is None:
        return None
    match = _DURATION.fullmatch(str(written).strip().lower())
    if not (milliseconds := match and float(match[1]) * _MILLISECONDS[match[2] or "ms"]):
        raise InputError(f"{flag} is {described(written)}, which is not a time above 0. Write it like 20ms.")
    return milliseconds


def as_path(flag: str, given: object) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in (text := os.fsdecode(given)):
        raise InputError(f"{flag} cannot be {described(given)}. Give a path.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 - Path's own raises on an unknown user


def from_torch(value: Any) -> Any:
    """A tensor as an array, and all else as it is. A tensor may be on a GPU, or need gradients."""
    if not (hasattr(value, "detach") and hasattr(value, "cpu")):  # an open file has `detach` too
        return value
    tensor = value.detach().cpu()
    numpy_lacks_its_type = str(tensor.dtype).startswith(("torch.bfloat16", "torch.float8"))
    return (tensor.float() if numpy_lacks_its_type else tensor).numpy()


def described(value: object) -> str:
    """Plain values as they are, and others by their type, since their text can fill pages."""
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    return str(value) if isinstance(value, Integral) else f"an object of type {type(value).__name__}"
