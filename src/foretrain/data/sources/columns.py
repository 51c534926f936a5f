"""Which column of a table holds the images, the labels, the splits and the groups."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.data.labels import name_labels
from foretrain.data.splits import Role, role_of, words_of

FOLDER = "folder"  # as the label column, it stands for the class folders

# Earlier groups win over later ones. Two columns of one group are ambiguous.
_USUAL = {
    "image": (
        {"image", "img", "images", "pixel values", "file name", "filename", "file", "filenames", "files"},
        {"path", "filepath", "file path", "filepaths", "image path", "img path", "image name", "image file"},
        {"image id", "img id", "id", "name"},
    ),
    "label": (
        {"label", "labels"},
        {"class", "category", "target", "y", "class name", "classname", "label name"},
        {"class id", "classid", "label id", "category id", "class index", "classes", "targets"},
    ),
    "group": (
        {"group"},
        {"patient", "patient id", "subject", "subject id", "video", "video id", "slide", "slide id"},
    ),
    "split": ({"split"}, {"set", "subset", "partition", "usage", "phase", "data set", "dataset", "fold"}),
}


@dataclass(frozen=True)
class Options:
    """The user's choices. What is None is worked out from the names and contents."""

    image: str | None = None
    label: str | None = None
    split: str | None = None
    group: str | None = None
    label_pattern: str | None = None
    labelled: bool = True  # False when only the images are wanted

    def given(self, kind: str, where: str, names: Sequence[str]) -> str | None:
        """The column that the user asked for, in the table's own spelling."""
        wanted = getattr(self, kind)
        if wanted is None or wanted in names:
            return wanted
        for name in names:
            if name.strip().casefold() == wanted.strip().casefold():
                return name
        raise InputError(
            f"{where} has no column '{wanted}'. Give --{kind}-column one of {listed(names, 20)}."
        )


def usual(kind: str, names: Sequence[str]) -> list[str]:
    """The columns that have the most usual name for this kind of content."""
    for group in _USUAL[kind]:
        if found := [name for name in names if " ".join(words_of(name)) in group]:
            return found
    return []


def only(kind: str, where: str, candidates: Sequence[str]) -> str | None:
    """The one candidate, by its name if need be."""
    likely = usual(kind, candidates) or candidates
    if len(likely) > 1:
        raise InputError(
            f"{where} has several columns that could hold the {kind}: {listed(likely, 20)}. "
            f"Choose one with --{kind}-column."
        )
    return likely[0] if likely else None


def split_column(
    where: str, names: Sequence[str], cells: Callable[[str], Sequence[object]], options: Options
) -> str | None:
    """The column that the user chose, or one with a usual name whose values name splits."""

    def roles(name: str) -> set[Role | None]:
        return {role_of(str(value)) for value in set(cells(name))}

    if (given := options.given("split", where, names)) is None:
        candidates = [name for name in names if usual("split", [name]) or "split" in words_of(name)]
        return only("split", where, [name for name in candidates if roles(name) - {None, Role.OTHER}])
    if roles(given) == {None}:
        raise InputError(
            f"The column '{given}' of {where} holds {listed(dict.fromkeys(cells(given)))}, which name no "
            "splits. Write train, validation or test in it."
        )
    return given


Cells = dict[str, list[Any]]


def label_columns(
    where: str, cells: Cells, files: list[str], options: Options, *, in_folders: bool
) -> list[str]:
    """One column, several one-hot options, or none if the labels are elsewhere."""
    if options.label == FOLDER and FOLDER not in cells:
        return []
    names = list(cells)
    if column := options.given("label", where, names) or only("label", where, usual("label", names)):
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
    from foretrain.core.tables import MISSING

    if len(chosen) == 1:
        return ["" if name in MISSING else name for name in name_labels(where, cells[chosen[0]])]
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
