"""Naming several things in a message."""

from collections.abc import Iterable


def listed(names: Iterable[object], most: int = 5) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
