"""What all results share, and the one path from a result to JSON."""

import json
import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import msgspec

from foretrain.core.arguments import choice
from foretrain.core.version import __version__

if TYPE_CHECKING:
    import pandas

SCHEMA = 1

NOT_IN_JSON = {"json": False}
"""Field metadata for what only reports and Python callers need, such as thumbnails."""


@dataclass(frozen=True)
class Finding:
    """Something that the user should know, and what to do about it."""

    message: str
    advice: str = ""
    warning: bool = False


@dataclass(frozen=True, kw_only=True)
class Result:
    seed: int
    settings: dict[str, Any]

    @property
    def exit_code(self) -> int:
        return 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        shown = {
            field.name: getattr(self, field.name) for field in fields(self) if field.metadata != NOT_IN_JSON
        }
        whole = {"schema": SCHEMA, "version": __version__, **shown}
        # Not through msgspec's encoder, which refuses file names that are not UTF-8.
        text = json.dumps(msgspec.to_builtins(whole, enc_hook=lambda array: array.tolist()))
        return json.loads(text, parse_constant=lambda _: None)

    def __str__(self) -> str:
        """What the command prints."""
        from foretrain.report.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from foretrain.report.html import notebook_html

        return notebook_html(self)


class Tabular(Result):
    """A result that has rows."""

    ROWS = ""  # the key of `to_dict` that holds the main ones

    def to_frame(self, key: str | None = None) -> "pandas.DataFrame":
        """The main rows, or those under another key of `to_dict`. It needs pandas.

        An interval becomes three columns, such as `accuracy.value`, `accuracy.low` and `accuracy.high`.
        """
        import pandas

        tables = {
            name: rows
            for name, rows in self._tables().items()
            if isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
        }
        return pandas.json_normalize(tables[choice("The key", key or self.ROWS, tables)])

    def _tables(self) -> dict[str, Any]:
        return self.to_dict()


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

    def __float__(self) -> float:
        return float(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else str(self)

    def __str__(self) -> str:
        return f"{self.value:.1%} ({self.low:.1%} to {self.high:.1%})"

    def __contains__(self, number: float) -> bool:
        return self.low <= number <= self.high


def wilson(share: float, count: float) -> Interval:
    """Wilson's score interval for a share seen among `count` independent samples."""
    pull = NORMAL_QUANTILE**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Interval(share, max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach)))
