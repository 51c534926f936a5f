"""`check --out`: a table of a dataset's images with no leak, no repeat and no conflicting labels."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress
from foretrain.core.result import Finding
from foretrain.core.text import counted, listed
from foretrain.data import holdout
from foretrain.data.dataset import Dataset, Origin, Split
from foretrain.data.duplicates.search import Copies, find_copies
from foretrain.data.sources.listing import Rows

Mask = NDArray[np.bool_]

_MOST_ROUNDS = 4


@dataclass(frozen=True)
class CleanTable:
    path: str
    n_train: int
    n_test: int
    moved: int  # from test to train
    new_split: bool  # too much of the test split leaked, so another was held out
    repeats: int  # left out
    conflicts: int  # left out


def files_of(dataset: Dataset) -> dict[int, str]:
    """Each image's absolute path, by its row in the source."""
    files = {}
    for split in (dataset.train, dataset.test):
        if split.rest:
            raise InputError("This dataset is a sample, and --out lists every image. Load it whole.")
        store = split.origin.decoder.store if split.origin and split.origin.decoder else None
        for row in split.origin.rows.tolist() if split.origin else [0]:
            if not (file := store and store.file(row)):
                raise InputError(
                    "--out writes a table of image files, but these images are in an archive, a table or "
                    "arrays. Unpack them or save them as files first. Without --out, the check still works."
                )
            files[row] = file
    return files


def varies(values: np.ndarray, groups: Rows) -> Mask:
    """For each row, whether its group holds more than one value."""
    one_of_each = np.empty(len(groups), values.dtype)
    one_of_each[groups] = values
    return np.isin(groups, groups[values != one_of_each[groups]])


def write_clean_table(
    out: Output, dataset: Dataset, files: dict[int, str], copies: Copies, seed: int, progress: Progress
) -> tuple[CleanTable, list[Finding]]:
    clean, repeats, conflicts, new_split = dataset, 0, 0, False
    findings = []
    # What counts as a copy depends a little on the other images of a split, so the result is searched again.
    for _ in range(_MOST_ROUNDS):
        labels = np.append(clean.train.labels, clean.test.labels)
        rows = np.arange(len(labels))
        was_test = rows >= len(clean.train.labels)
        conflicting = varies(labels, copies.near)
        repeated = ~np.isin(rows, np.unique(copies.exact, return_index=True)[1]) & ~conflicting
        kept = ~(conflicting | repeated)
        together = holdout.linked(copies.near, _groups(clean))
        in_test = was_test & ~varies(was_test, together) & kept
        if kept.all() and np.array_equal(in_test, was_test):
            break
        if 2 * in_test.sum() <= len(np.unique(copies.exact[was_test])):
            wanted = holdout.test_counts(np.bincount(labels[kept], minlength=len(clean.classes)))
            in_test[kept] = holdout.hold_out(
                labels[kept], together[kept], wanted, np.random.default_rng(seed)
            )
            new_split = True
        if not in_test.any() or len(np.unique(labels[kept & ~in_test])) < 2:
            raise InputError(
                f"{dataset.name} has too few different images or groups for a split with no leak, so {out} "
                "was not written. Without --out, the check lists the copies."
            )
        repeats, conflicts = repeats + int(repeated.sum()), conflicts + int(conflicting.sum())
        clean = replace(clean, train=_taken(clean, kept & ~in_test), test=_taken(clean, in_test))
        copies = find_copies(clean, progress)
    if left := int(copies.leaks.rows.sum()):
        message = f"{out} still has {counted(left, 'test image')} with a copy in train."
        findings.append(
            Finding(message, "Run `foretrain check` on that table, with another --out.", warning=True)
        )
    for name, before, after in (("training", dataset.train, clean.train), ("test", dataset.test, clean.test)):
        if lost := [clean.classes[label] for label in np.setdiff1d(before.labels, after.labels)]:
            findings.append(Finding(f"{out} has no {name} image of {listed(lost)}.", warning=True))
    findings += _write(out, clean, files, copies)
    moved = int(np.isin(_origin(clean.train).rows, _origin(dataset.test).rows).sum())
    sizes = clean.train.total, clean.test.total
    return CleanTable(str(out), *sizes, moved, new_split, repeats, conflicts), findings


def _origin(split: Split) -> Origin:
    assert split.origin is not None
    return split.origin


def _source_rows(dataset: Dataset) -> Rows:
    return np.append(_origin(dataset.train).rows, _origin(dataset.test).rows)


def _groups(dataset: Dataset) -> Rows | None:
    train, test = dataset.train.groups, dataset.test.groups
    return None if train is None or test is None else np.append(train, test)


def _taken(dataset: Dataset, chosen: Mask) -> Split:
    """Of train's rows and then test's."""
    first, second = np.split(chosen, [len(dataset.train.labels)])
    groups = _groups(dataset)
    return Split(
        np.concatenate([dataset.train.images[first], dataset.test.images[second]]),
        np.append(dataset.train.labels, dataset.test.labels)[chosen],
        replace(_origin(dataset.train), rows=_source_rows(dataset)[chosen]),
        groups=None if groups is None else groups[chosen],
    )


def _write(out: Output, clean: Dataset, files: dict[int, str], copies: Copies) -> list[Finding]:
    from foretrain.core.tables import MISSING, write_csv  # PyArrow is slow to import

    home = Path(os.path.realpath(out)).parent

    @cache
    def folder_from_table(folder: str) -> str:
        real = Path(os.path.realpath(folder))
        return (real.relative_to(home) if real.is_relative_to(home) else real).as_posix()

    places = (os.path.split(files[row]) for row in _source_rows(clean).tolist())
    paths = (f"{folder_from_table(folder)}/{name}" for folder, name in places)
    has_copies = np.bincount(copies.near)[copies.near] > 1
    numbers = np.searchsorted(np.unique(copies.near[has_copies]), copies.near) + 1
    columns: dict[str, list[Any]] = {
        "path": [f"./{path}" if path[0].isspace() else path for path in paths],  # cells are trimmed
        "label": [clean.classes[label] for split in (clean.train, clean.test) for label in split.labels],
        "split": ["train"] * clean.train.total + ["test"] * clean.test.total,
    }
    if (groups := _groups(clean)) is not None:
        names = dict(enumerate(clean.group_names))
        columns["group"] = list(map(names.get, groups.tolist()))
    if has_copies.any():
        columns["copies"] = [number or None for number in (numbers * has_copies).tolist()]
    write_csv(out, columns)
    if not (names_for_none := sorted(MISSING.intersection(clean.classes))):
        return []
    message = f"In a table such as {out}, the class {listed(names_for_none)} may be read as a missing label."
    return [Finding(message, "Rename that class.", warning=True)]
