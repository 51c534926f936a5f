"""What all results share, and the one path from a result to JSON."""

from dataclasses import dataclass, fields
from typing import Any

import msgspec

from foretrain.core.version import __version__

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

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        shown = {
            field.name: getattr(self, field.name) for field in fields(self) if field.metadata != NOT_IN_JSON
        }
        whole = {"schema": SCHEMA, "version": __version__, **shown}
        return msgspec.json.decode(msgspec.json.encode(whole, enc_hook=lambda array: array.tolist()))

    def _repr_html_(self) -> str:
        from foretrain.report.html import notebook_html

        return notebook_html(self)
