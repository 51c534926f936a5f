"""What a dataset holds, how it was read, and what in it is broken or repeated."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from foretrain.core.arguments import PathLike, checked_seed
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.result import NOT_IN_JSON, Finding, Tabular
from foretrain.core.text import counted
from foretrain.data.clean import CleanTable, files_of, varies, write_clean_table
from foretrain.data.dataset import Dataset, DatasetSummary, Preprocessing, Reading, Skipped
from foretrain.data.duplicates.search import find_copies
from foretrain.data.load import load
from foretrain.data.sources.listing import Rows

_SHOWN_CLASSES = 60
_SHOWN_GROUPS = 20
_LOPSIDED = 10  # times the smallest class


@dataclass(frozen=True)
class ClassCount:
    name: str
    n_train: int
    n_test: int


@dataclass(frozen=True)
class Count:
    exact: int  # equal pixels at 32 px
    near: int  # the rest, augmented copies among them


@dataclass(frozen=True)
class CopyCounts:
    within_train: Count  # images that repeat another training image
    within_test: Count
    across_splits: Count  # test images with a copy in train
    across_classes: Count  # images with a copy in another class


@dataclass(frozen=True)
class Member:
    path: str
    split: str
    label: str


@dataclass(frozen=True)
class CopyGroup:
    """Copies of one image."""

    exact: bool
    across_splits: bool
    across_classes: bool
    images: list[Member]


@dataclass(frozen=True, kw_only=True)
class Check(Tabular):
    ROWS = "class_counts"

    name: str
    layout: str
    dataset: DatasetSummary
    native_side: int
    preprocessing: Preprocessing
    class_counts: list[ClassCount]
    skipped: list[Skipped]
    leaked: int  # test images with a copy in train
    copies: CopyCounts
    copy_groups: list[CopyGroup]  # those across classes first, then those across splits
    clean: CleanTable | None  # what `out` got
    findings: list[Finding]
    class_pictures: list[tuple[bytes, str]] = field(metadata=NOT_IN_JSON, repr=False)
    copy_pictures: list[tuple[bytes, str]] = field(metadata=NOT_IN_JSON, repr=False)


def check(
    source: Any,
    labels: Any = None,
    *,
    test: Any = None,
    out: PathLike | None = None,
    force: bool = False,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Check:
    """Read every image of anything that `load` takes, and report on classes, skipped files and copies.

    `out` gets a CSV table of the images' paths, labels and splits with no leak, which `load` reads.
    """
    seed = checked_seed(seed)
    table = None if out is None else Output(out, "check --out", inputs=[source, test], force=force)
    if table and table.path.suffix.lower() != ".csv":
        raise InputError(f"--out writes a CSV table, but {table} is not named like one. End it with .csv.")
    dataset = load(source, labels, test=test, seed=seed, progress=progress, **reading)
    files = files_of(dataset) if table else {}
    everything = _BothSplits(dataset)
    copies = find_copies(dataset, progress)
    leaked = int(copies.leaks.rows.sum())
    counts = everything.count_copies(copies.exact, copies.near, leaked)
    groups = everything.groups(copies.exact, copies.near)
    clean, remarks = write_clean_table(table, dataset, files, copies, seed, progress) if table else (None, [])
    train, held = dataset.train.class_counts, dataset.test.class_counts
    firsts = np.unique(everything.labels, return_index=True)[1][:_SHOWN_CLASSES]
    return Check(
        seed=seed,
        settings=dict(reading),
        name=dataset.name,
        layout=dataset.layout,
        dataset=dataset.summary,
        native_side=dataset.native_side,
        preprocessing=dataset.preprocessing,
        class_counts=list(map(ClassCount, dataset.classes, train.tolist(), held.tolist())),
        skipped=list(dataset.skipped),
        leaked=leaked,
        copies=counts,
        copy_groups=[group for group, _ in groups],
        clean=clean,
        findings=[
            *dataset.findings,
            *_balance_findings(dataset),
            *_copy_findings(dataset, counts),
            *copies.leaks.findings,
            *remarks,
        ],
        class_pictures=[(everything.pixels(row), everything.member(row).label) for row in firsts.tolist()],
        copy_pictures=[
            (everything.pixels(row), f"{number}: {(member := everything.member(row)).label}, {member.split}")
            for number, (_, rows) in enumerate(groups[:_SHOWN_GROUPS], 1)
            for row in everything.telling_pair(rows)
        ],
    )


class _BothSplits:
    """Train's rows and then test's, as `find_copies` numbers them."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.first_test = len(dataset.train.labels)
        self.labels = np.concatenate([dataset.train.labels, dataset.test.labels])
        self._names = dataset.train.names, dataset.test.names

    def member(self, row: int) -> Member:
        label = self.dataset.classes[self.labels[row]]
        if row < self.first_test:
            return Member(self._names[0][row], "train", label)
        return Member(self._names[1][row - self.first_test], "test", label)

    def pixels(self, row: int) -> bytes:
        if row < self.first_test:
            return self.dataset.train.images[row].tobytes()
        return self.dataset.test.images[row - self.first_test].tobytes()

    def telling_pair(self, rows: list[int]) -> tuple[int, int]:
        """Two of a group, of different classes or splits if it has such."""
        return rows[0], next((row for row in rows if self.labels[row] != self.labels[rows[0]]), rows[-1])

    def count_copies(self, exact: Rows, near: Rows, leaked: int) -> CopyCounts:
        def repeats(groups: Rows) -> int:
            return len(groups) - len(np.unique(groups))

        def count(exactly: int, in_all: int) -> Count:
            return Count(exactly, in_all - exactly)

        train, test = slice(self.first_test), slice(self.first_test, None)
        return CopyCounts(
            count(repeats(exact[train]), repeats(near[train])),
            count(repeats(exact[test]), repeats(near[test])),
            count(int(np.isin(exact[test], exact[train]).sum()), leaked),
            count(int(varies(self.labels, exact).sum()), int(varies(self.labels, near).sum())),
        )

    def groups(self, exact: Rows, near: Rows) -> list[tuple[CopyGroup, list[int]]]:
        in_test = np.arange(len(near)) >= self.first_test
        inexact, splits, classes = (varies(values, near) for values in (exact, in_test, self.labels))
        members: defaultdict[int, list[int]] = defaultdict(list)
        for row in np.flatnonzero(np.bincount(near)[near] > 1).tolist():
            members[near[row]].append(row)
        found = [
            (
                CopyGroup(
                    not inexact[first],
                    bool(splits[first]),
                    bool(classes[first]),
                    list(map(self.member, rows)),
                ),
                rows,
            )
            for first, rows in members.items()
        ]
        return sorted(found, key=lambda each: (not each[0].across_classes, not each[0].across_splits))


def _balance_findings(dataset: Dataset) -> list[Finding]:
    counts = dataset.train.class_counts
    largest, least = int(counts.argmax()), counts[counts > 0].min()
    if counts[largest] < _LOPSIDED * least:
        return []
    message = (
        f"The largest class, '{dataset.classes[largest]}', has {counts[largest] / least:,.0f} times the "
        f"training images of the smallest, and {counts[largest] / counts.sum():.0%} of them all."
    )
    return [
        Finding(
            message, "Plain accuracy will say little about the small classes. Compare balanced accuracy too."
        )
    ]


def _copy_findings(dataset: Dataset, copies: CopyCounts) -> list[Finding]:
    def total(count: Count) -> int:
        return count.exact + count.near

    findings = []
    if leaked := total(copies.across_splits):
        share = leaked / len(dataset.test.labels)
        message = (
            f"Found {counted(leaked, 'test image')} ({share:.1%}) with a copy in train. "
            "Such a leak inflates the test accuracy."
        )
        advice = (
            "foretrain does not score them. For other tools, `foretrain check --out clean.csv` writes "
            "a split with no leak."
        )
        findings.append(Finding(message, advice, warning=share >= 0.01))
    if disputed := total(copies.across_classes):
        message = f"Found {counted(disputed, 'image')} with a copy in another class."
        findings.append(
            Finding(message, "One of the labels is probably wrong: correct or remove it.", warning=True)
        )
    if repeats := total(copies.within_train) + total(copies.within_test):
        message = f"Found {counted(repeats, 'image')} with an earlier copy in the same split."
        findings.append(Finding(message, "Duplicates count twice but add little, so you can remove them."))
    return findings
