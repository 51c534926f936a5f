"""Small pieces of messages, and users' text made safe to show."""

import re
from collections.abc import Iterable

_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def counted(count: int, thing: str, plural: str = "") -> str:
    return f"{count:,} {thing if count == 1 else plural or thing + 's'}"


def listed(names: Iterable[object], most: int = 5) -> str:
    """In quotes, since classes, columns and models are often named by ordinary words."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + rest


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def printable(text: str) -> str:
    """Without the characters that a terminal would act on."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def encodable(name: str) -> str:
    """A file's name as valid text: a byte that is not UTF-8 is spelled out, so different names stay apart."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
