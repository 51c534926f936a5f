"""From labels as users write them to class names, and from names to one numbering for all splits."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.arguments import from_torch
from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import encodable, listed
from foretrain.data.limits import MAX_CLASSES

UNLABELLED = -1

_DECIMAL = re.compile(r"-?[0-9]{1,15}\.[0-9]+([eE][+-][0-9]+)?")


def as_array(values: Any) -> np.ndarray:
    try:
        return np.asarray(from_torch(values))
    except ValueError:  # rows of different lengths
        return np.fromiter(values, object)


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def name_labels(where: str, labels: Any, declared: Sequence[str] = ()) -> list[str]:
    """A class name for each label, empty where there is none. Numbers index `declared`, if it is given."""
    values = list(labels) if isinstance(labels, list | tuple) else as_array(labels).tolist()
    if not isinstance(values, list):
        raise InputError(f"The labels of {where} are one value. Give one label for each image.")
    if any(isinstance(value, list | tuple) or hasattr(value, "shape") for value in values[:100]):
        values = _from_rows(where, [as_array(value).tolist() for value in values])
    try:
        names = {value: _name(where, value, declared) for value in set(values)}
    except TypeError:
        raise InputError(
            f"The labels of {where} are not names or numbers. Give one for each image."
        ) from None
    return [names[value] for value in values]


def several_labels(where: str, how: str, remedy: str) -> InputError:
    return InputError(
        f"{where} gives images several labels {how}, and foretrain does not read multi-label data. {remedy}"
    )


def distinct_names(declared: Sequence[Any]) -> tuple[str, ...]:
    """ImageNet has two classes called 'crane'."""
    names = [_text(name) for name in declared]
    uses = Counter(names)
    return tuple(name if name and uses[name] == 1 else f"{name} ({at})" for at, name in enumerate(names))


def natural_key(name: str) -> tuple[Any, ...]:
    if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", name):
        return 0, float(name), name
    pieces = re.split(r"([0-9]{1,18})", name.casefold())
    return 1, [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


def number_classes(
    where: str, names: Sequence[str], declared: Sequence[str]
) -> tuple[tuple[str, ...], NDArray[np.int64], list[Finding]]:
    """The classes in order, each row's number among them, and what was merged on the way."""
    uses = Counter(names)
    found = set(uses) - {""} - set(declared)
    if len(found) + len(declared) > MAX_CLASSES:
        raise InputError(
            f"{where} has {len(found) + len(declared):,} classes, past the limit of {MAX_CLASSES:,}. "
            "Check that the labels are classes and not ids, or use some of the classes."
        )
    spellings: dict[str, str] = {}
    usual = {
        name: spellings.setdefault(_spelling(name), name)
        for name in sorted(found, key=lambda name: (-uses[name], name))
    }
    classes = (*declared, *sorted(spellings.values(), key=natural_key))
    numbers = {name: number for number, name in enumerate(classes)}
    numbers |= {name: numbers[spelling] for name, spelling in usual.items()}
    labels = np.array([numbers.get(name, UNLABELLED) for name in names], np.int64)
    merged = sorted(name for name, spelling in usual.items() if name != spelling)
    if not merged:
        return classes, labels, []
    message = f"Read {listed(merged)} as {listed(map(usual.get, merged))}: only their case or width differs."
    return classes, labels, [Finding(message, "If they are different classes, rename one.")]


def _spelling(name: str) -> str:
    """'Cat' and 'cat' are one class, but in a set of letters 'A' and 'a' are two."""
    if "\\x" in name:  # not UTF-8: a letter beside such a byte may be half of a character
        return name
    plain = unicodedata.normalize("NFKC", name) if len(name) > 2 or name.isdecimal() else name
    return plain.casefold() if len(plain) > 2 else plain


def _text(value: Any) -> str:
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else encodable(str(value))
    return unicodedata.normalize("NFC", text).strip()


def _name(where: str, value: Any, declared: Sequence[str]) -> str:
    if is_missing(value):
        return ""
    if isinstance(value, float):
        if not value.is_integer():
            raise InputError(
                f"The labels of {where} include {value:g}, so they are not classes. Bin them first."
            )
        value = int(value)
    if declared and isinstance(value, int) and value != UNLABELLED:
        if not 0 <= value < len(declared):
            raise InputError(
                f"{where} has the label {value} but only {len(declared)} class names. Correct it."
            )
        return declared[value]
    text = _text(value)
    return str(int(float(text))) if _DECIMAL.fullmatch(text) and float(text).is_integer() else text


def _from_rows(where: str, rows: list[Any]) -> list[Any]:
    """A column of labels, or one-hot rows."""
    widths = {len(row) if isinstance(row, list) else 0 for row in rows}
    if widths == {0}:
        return rows
    if widths == {1}:
        return [row[0] for row in rows]
    table = np.array(rows) if len(widths) == 1 else np.empty(0)
    if table.ndim == 2 and table.dtype.kind in "buif" and table.min() >= 0:
        sums = table.sum(axis=1)
        if np.all((np.abs(sums - 1) < 0.01) | (sums == 0)):
            # Not -1 for a row of zeros: beside the classes 0 and 1, that would be a third.
            hot = table.argmax(axis=1).tolist()
            return [label if total else None for label, total in zip(hot, sums, strict=True)]
    raise several_labels(where, "in a row", "Give one label, or a one-hot row, for each image.")
