"""The user's choices on how to read a source, and the usual names of the columns that they stand for."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from foretrain.core.arguments import described
from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.data.splits import words_of

FOLDER = "folder"  # as the label column, it stands for the class folders
USE_FOLDERS = "To use the class folders alone, give --label-column folder."
KINDS = ("image", "label", "split", "group")

# Earlier patterns win over later ones. Two columns that match one pattern are ambiguous.
_USUAL = {
    "image": (
        "images?|img|pixel values|files?|file ?names?",
        "(file|image|img)? ?paths?|image (name|file)",
        "(image |img )?id|name",
    ),
    "label": (
        "labels?",
        "class|category|target|y|class ?name|label name",
        "(class|label|category) ?id|class index|classes|targets",
    ),
    "split": ("split", "set|subset|partition|usage|phase|data ?set|k? ?fold"),
    "group": (
        "(patient|subject|participant) ?(id|no|number|name)?|person ?id",
        "(video|slide|wsi) ?(id|no|number|name)?",
        "group( ?id)?",
        "(case|study) ?id",
        "lesion ?id",
    ),
}


@dataclass(frozen=True)
class Options:
    """What is None is worked out from the names and contents."""

    image: str | None = None
    label: str | None = None
    split: str | None = None
    group: str | None = None
    label_pattern: str | None = None
    labelled: bool = True  # False when only the images are wanted

    def __post_init__(self) -> None:
        for kind in KINDS:
            if not isinstance(column := getattr(self, kind), str | None):
                raise InputError(f"--{kind}-column cannot be {described(column)}. Give a column's name.")
        if self.label_pattern is None:
            return
        if self.label:
            raise InputError("--label-column and --label-pattern both give the labels. Use one of them.")
        try:
            re.compile(self.label_pattern).search("")
        except (re.error, TypeError, OverflowError) as error:
            raise InputError(
                f"--label-pattern cannot be {described(self.label_pattern)}: {error}. "
                "Give a regular expression with the label in parentheses."
            ) from None

    def given(self, kind: str, where: str, names: Collection[str]) -> str | None:
        """The column that the user asked for, in the table's own spelling."""
        if (wanted := getattr(self, kind)) is None or (name := spelled_as(wanted, names)):
            return wanted and name
        raise InputError(
            f"{where} has no column '{wanted}'. Give --{kind}-column one of {listed(names, 20)}."
        )

    def names_one_of(self, names: Collection[str]) -> bool:
        return any(spelled_as(getattr(self, kind) or "", names) for kind in KINDS)

    def within(self, names: Collection[str]) -> "Options":
        """Without the columns that a table lacks, since another table may have them."""
        absent = [kind for kind in KINDS if not spelled_as(getattr(self, kind) or "", names)]
        return replace(self, **dict.fromkeys(absent))  # type: ignore[arg-type]


def spelled_as(wanted: str, names: Collection[str]) -> str | None:
    alike = (name for name in names if name.strip().casefold() == wanted.strip().casefold())
    return wanted if wanted in names else next(alike, None)


def usual(kind: str, names: Iterable[str]) -> list[str]:
    """The columns that have the most usual name for this kind of content."""
    words = {name: " ".join(words_of(name)) for name in names}
    for pattern in _USUAL[kind]:
        if found := [name for name in words if re.fullmatch(pattern, words[name])]:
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
