"""Finds copies by the names that augmentation tools give their files."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from foretrain.data.duplicates.neighbours import Pairs
from foretrain.data.sources.listing import Rows

_EDIT = (
    r"(?:aug(?:mented|mentation)?|(?:[hv]|horizontal_?|vertical_?)?flip(?:ped)?(?:_?(?:lr|tb|ud|h|v))?"
    r"|mirror(?:ed)?|rot(?=\d)|rotat(?:ed?|ion)(?:_by)?|\d+deg|cropped|zoom(?:ed)?|shear(?:ed)?"
    r"|bright(?:er|ness)|darker|blur(?:red)?|nois[ey])(?:[_ -]{0,2}\d+)?"
)
_EDITS = re.compile(rf"^(?:{_EDIT}[_ -]+)+|(?:[_ .-]+{_EDIT})+$")
_EXPORTED = re.compile(r"(.+)\.rf\.[0-9a-z]{6,}|(.+_original_.+)_[0-9a-f-]{36}")  # Roboflow, Augmentor
_NUMBERED = re.compile(r"(?!.*(?<!\d)(?:19|20)\d\d$).*\d")  # but 2019_aug_12 is a date
_MOST_VERSIONS = 50  # more files than this share a generic name, not a source
_LOOKED_AT = 2000  # names, before all are read


def named_pairs(names: list[Sequence[str]], labels: Rows) -> Pairs:
    """Pairs of one class whose names tell of one source. Rows run on through the lists of `names`."""
    pairs: list[tuple[int, int]] = []
    sample = (name for part in names for name in part[:: len(part) // _LOOKED_AT + 1])
    if any(_EXPORTED.fullmatch(stem) or _EDITS.search(stem) for _, stem in map(_folder_and_stem, sample)):
        classes: defaultdict[int, dict[int, str]] = defaultdict(dict)
        for row, name in enumerate(name for part in names for name in part[:]):
            classes[labels[row]][row] = name
        for files in classes.values():
            for rows in _versions(files):
                if len(rows) <= _MOST_VERSIONS:
                    pairs += [(rows[0], row) for row in rows[1:]]
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    return first, second


def _folder_and_stem(name: str) -> tuple[str, str]:
    folder, _, file = name.lower().rpartition("/")
    return folder, file.rsplit(".", 1)[0]


def _versions(files: dict[int, str]) -> list[list[int]]:
    """The rows of one class, grouped by the source that their names give."""
    paths = {row: _folder_and_stem(name) for row, name in files.items()}
    stems = {stem for _, stem in paths.values()}
    names_recur = len(stems) < len(set(paths.values()))
    sources: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for row, (folder, stem) in paths.items():
        if exported := _EXPORTED.fullmatch(stem):
            sources["", exported[1] or exported[2]].append(row)
            continue
        source = _EDITS.sub("", stem)
        # In cat_aug_7 and aug_0_7, the number counts files, and names no source.
        counted = not stem.startswith(source) and not re.search("[a-z]", source)
        if not counted and (source in stems or _NUMBERED.match(source)):
            # Each folder may count from 1.
            sources[folder if names_recur else "", source].append(row)
    return list(sources.values())
