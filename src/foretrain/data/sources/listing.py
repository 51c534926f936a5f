"""What a reader finds in a source, and the store from which it reads only the images that are asked for."""

import bisect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from foretrain.core.result import Finding
from foretrain.data.images.formats import Raw

Rows = NDArray[np.int64]
Batch = tuple[Rows, Iterable[Raw]]
"""Rows and their images. A lazy iterable is read on a worker thread; an array has its channels last."""

BATCH_BYTES = 2 << 20
BATCH_ROWS = 2000
LAYOUTS = """The accepted layouts are:
  pets/cat/1.jpg, pets/dog/2.jpg                 a folder for each class
  pets/train/cat/1.jpg, pets/test/cat/3.jpg      the same, in split folders
  labels.csv beside the images                   columns of file and label, and optionally split
  train.txt and test.txt                         lists of files, with or without labels
  Parquet or Arrow with an image column, .npz with x_train and y_train, WebDataset, IDX or CIFAR's binary
  any of these in a ZIP or tar"""


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


class Store(ABC):
    @abstractmethod
    def name(self, row: int) -> str:
        """The path or row by which the user can find this image."""

    @abstractmethod
    def read(self, rows: Rows) -> Iterator[Batch]:
        """The given rising rows, in batches of bounded size, in whatever order is quickest."""

    def file(self, row: int) -> str | None:
        """The absolute path of this image, if it is a file of its own on disk."""
        return None

    def could_equal(self, rows: Rows, others: Rows) -> Rows:
        """Those of `rows` that may be the same file as one of `others`, for all that is known unread."""
        return rows

    def followed_by(self, others: Sequence["Store"], lengths: Sequence[int]) -> "Store":
        return Joined([self, *others], lengths)


def in_batches(rows: Rows, size: int) -> Iterator[Rows]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def rows_per_batch(row_bytes: float) -> int:
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / max(row_bytes, 1))))


def between(rows: Rows, start: int, stop: int) -> Rows:
    return rows[np.searchsorted(rows, start) : np.searchsorted(rows, stop)]


class Joined(Store):
    """Several stores, one after another."""

    def __init__(self, stores: Sequence[Store], lengths: Sequence[int]) -> None:
        self.stores = stores
        self.starts = [0, *np.cumsum(lengths).tolist()]

    def name(self, row: int) -> str:
        store, own = self._place(row)
        return store.name(own)

    def file(self, row: int) -> str | None:
        store, own = self._place(row)
        return store.file(own)

    def _place(self, row: int) -> tuple[Store, int]:
        part = bisect.bisect_right(self.starts, row) - 1
        return self.stores[part], row - self.starts[part]

    def read(self, rows: Rows) -> Iterator[Batch]:
        for store, start, stop in zip(self.stores, self.starts, self.starts[1:], strict=False):
            if len(own := between(rows, start, stop)):
                for batch, raws in store.read(own - start):
                    yield batch + start, raws


class Numbered(Store):
    """A store whose images have row numbers for names."""

    title: str

    def name(self, row: int) -> str:
        return f"{self.title}[{row}]"


@dataclass(frozen=True)
class Groups:
    """The patients, subjects, videos or slides that the images come from."""

    column: str
    names: list[str | None]  # for each row; None where the row has no group


@dataclass(frozen=True)
class Listing:
    layout: str  # in words, for the user
    store: Store
    labels: list[str]  # a class name for each row, empty where there is none
    splits: list[str]  # a split's name for each row, empty where there is none
    declared: tuple[str, ...] = ()  # the classes, if the source gives them an order
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    missing: list[Skipped] = field(default_factory=list)  # images that the source names but does not hold
    groups: Groups | None = None
    labels_from: str = ""  # in words; empty where the caller gave the labels
    split_from: str = ""

    @property
    def origin(self) -> str:
        """One sentence on where the labels and the split came from."""
        split = f", and the split from {self.split_from}" if self.split_from and any(self.splits) else ""
        return f"The labels come from {self.labels_from}{split}." if self.labels_from else ""


def join(parts: Sequence[Listing]) -> Listing:
    def names_of(part: Listing) -> list[str | None]:
        return part.groups.names if part.groups else [None] * len(part.labels)

    column = next((part.groups.column for part in parts if part.groups), None)
    return Listing(
        parts[0].layout,
        parts[0].store.followed_by([part.store for part in parts[1:]], [len(part.labels) for part in parts]),
        list(chain.from_iterable(part.labels for part in parts)),
        list(chain.from_iterable(part.splits for part in parts)),
        tuple(dict.fromkeys(name for part in parts for name in part.declared)),
        list(dict.fromkeys(finding for part in parts for finding in part.findings)),
        [skipped for part in parts for skipped in part.skipped],
        [missing for part in parts for missing in part.missing],
        Groups(column, list(chain.from_iterable(map(names_of, parts)))) if column else None,
        _together(part.labels_from for part in parts if any(part.labels)),
        _together(part.split_from for part in parts if any(part.labels)),
    )


def _together(phrases: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, phrases)))
    return " and ".join(distinct[:3]) + (f" and {len(distinct) - 3:,} more" if len(distinct) > 3 else "")
