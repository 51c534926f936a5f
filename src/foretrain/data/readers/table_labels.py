"""Which of a table's columns hold its labels."""

import posixpath
from typing import Any

from foretrain.data.columns import FOLDER, Columns, only, usual
from foretrain.data.labels import name_labels
from foretrain.data.roles import role_of

Cells = dict[str, list[Any]]

"""As the label column: the labels are the class folders, whatever a table says."""

_MISSING = {"NaN", "nan", "NA", "N/A", "n/a", "NULL", "null", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?"}


def label_columns(
    where: str, cells: Cells, files: list[str], columns: Columns, *, in_folders: bool
) -> list[str]:
    """One column, several one-hot columns, or none if the labels are elsewhere."""
    if columns.label == FOLDER and FOLDER not in cells:
        return []
    names = list(cells)
    if column := columns.given("label", where, names) or only("label", where, usual("label", names)):
        return [column]
    if len(flags := _one_hot_columns(cells)) > 1:
        return flags
    ways = {name: values for name, values in cells.items() if _could_be_classes(values)}
    folders = [posixpath.basename(posixpath.dirname(name)) for name in files]
    if in_folders and _could_be_classes(folders) and not all(map(role_of, set(folders))):
        ways = {FOLDER: folders} | ways
    # Of columns that group the images alike, such as a class's name and its number, the name is enough.
    distinct: dict[tuple[int, ...], str] = {}
    for name, values in sorted(ways.items(), key=lambda way: str(way[1][0]).isdigit()):
        numbers: dict[Any, int] = {}
        distinct.setdefault(tuple(numbers.setdefault(value, len(numbers)) for value in values), name)
    column = only("label", where, list(distinct.values()))
    return [column] if column in cells else []


def labels_in(where: str, cells: Cells, chosen: list[str]) -> list[str]:
    if len(chosen) == 1:
        return ["" if name in _MISSING else name for name in name_labels(where, cells[chosen[0]])]
    rows = zip(*(cells[name] for name in chosen), strict=True)
    hot = [next((name for name, cell in zip(chosen, row, strict=True) if _is_one(cell)), "") for row in rows]
    return name_labels(where, hot)


def _could_be_classes(values: list[Any]) -> bool:
    plain = all(isinstance(value, str | int | None) for value in values)
    return plain and 2 <= len(set(values) - {None}) <= 0.75 * len(values)


def _is_one(cell: object) -> bool:
    return str(cell).lower() in ("1", "1.0", "true")


def _one_hot_columns(cells: Cells) -> list[str]:
    truths = {"0", "0.0", "false", "1", "1.0", "true"}
    flags = [name for name, values in cells.items() if all(str(value).lower() in truths for value in values)]
    rows = zip(*(cells[name] for name in flags), strict=True)
    return flags if all(sum(map(_is_one, row)) == 1 for row in rows) else []
