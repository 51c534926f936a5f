"""Which column of a table holds the images, the labels and the splits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.data.roles import Role, role_of, words_of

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
    "split": ({"split"}, {"set", "subset", "partition", "usage", "phase", "data set", "dataset", "fold"}),
}


@dataclass(frozen=True)
class Columns:
    """The user's choices. What is None is worked out from the names and contents."""

    image: str | None = None
    label: str | None = None
    split: str | None = None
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
    where: str, names: Sequence[str], cells: Callable[[str], Sequence[object]], columns: Columns
) -> str | None:
    """The column that the user chose, or one with a usual name whose values name splits."""

    def roles(name: str) -> set[Role | None]:
        return {role_of(str(value)) for value in set(cells(name))}

    if (given := columns.given("split", where, names)) is None:
        candidates = [name for name in names if usual("split", [name]) or "split" in words_of(name)]
        return only("split", where, [name for name in candidates if roles(name) - {None, Role.OTHER}])
    if roles(given) == {None}:
        raise InputError(
            f"The column '{given}' of {where} holds {listed(dict.fromkeys(cells(given)))}, which name no "
            "splits. Write train, validation or test in it."
        )
    return given
