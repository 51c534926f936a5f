"""The blocks that a view is made of. The terminal and the HTML report both draw the same page."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import TYPE_CHECKING

from foretrain.core.result import Finding, Interval, Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Headline:
    """The answer itself."""

    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Command:
    """A line to paste into a shell."""

    text: str


@dataclass(frozen=True)
class Table:
    """Empty `columns` make a list of facts. The terminal shows the first `terminal_rows` rows."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    terminal_rows: int = 20


@dataclass(frozen=True)
class Chart:
    """Shown in HTML only, so `draw` and its imports cost the terminal nothing."""

    caption: str
    draw: Callable[["Axes"], None]
    inches: tuple[float, float] = (7.5, 3.2)


@dataclass(frozen=True)
class Gallery:
    """Shown in HTML only: pairs of a square RGB image's raw bytes and its label."""

    caption: str
    pictures: Sequence[tuple[bytes, str]]


Block = Headline | Heading | Paragraph | Command | Table | Finding | Chart | Gallery


@dataclass(frozen=True)
class Page:
    title: str
    blocks: Sequence[Block]


@singledispatch
def view(result: Result) -> Page:
    """Each module of `views` registers the results of the module or package that it is named after."""
    raise TypeError(f"{type(result).__name__} has no view")


def page_of(result: Result) -> Page:
    views = [f"foretrain.report.views.{name}" for name in type(result).__module__.split(".")[:0:-1]]
    importlib.import_module(next(filter(importlib.util.find_spec, views)))
    return view(result)


def percent(share: float) -> str:
    return f"{share:.1%}"


def percent_range(interval: Interval) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}"


def compact(count: float, gap: str = "") -> str:
    """Such as 4.57M."""
    for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:{',.0f' if count >= 100 * size else '.3g'}}{gap}{prefix}"
    return f"{count:.0f}{gap}"
