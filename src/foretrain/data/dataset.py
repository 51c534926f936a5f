"""A labelled image dataset, decoded and ready to train on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from foretrain.core.arguments import whole_number
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.images.decoder import Decoder, batch_length
from foretrain.data.images.preprocessing import SIDE, Preprocessing, resized_stack
from foretrain.data.sources.listing import Rows, Skipped, in_batches

MAX_SIDE = 4096


class Reading(TypedDict, total=False):
    """How to read a source. Every function that takes a dataset takes these, and passes them to `load`."""

    image_column: str | None
    label_column: str | None
    split_column: str | None
    group_column: str | None
    label_pattern: str | None


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a split's images came from. Pickling keeps their names and leaves the source behind."""

    rows: NDArray[np.int64]
    decoder: Decoder | None = None
    known_names: dict[int, str] = field(default_factory=dict)
    left_behind: bool = False  # there was a source, before pickling

    def name(self, row: int) -> str:
        return self.decoder.store.name(row) if self.decoder else self.known_names.get(row, f"row {row}")

    def __reduce__(self) -> tuple[Any, ...]:
        names = {row: self.name(row) for row in self.rows.tolist()}
        return Origin, (self.rows, None, names, self.left_behind or self.decoder is not None)


@dataclass(frozen=True, eq=False)
class Rest:
    """What sampling left out of a split."""

    class_counts: NDArray[np.int64]
    undecoded: NDArray[np.int64] | None = None  # rows of the source
    drawn_from: NDArray[np.uint8] | None = None  # all the images that were decoded, the sample among them

    def __reduce__(self) -> tuple[Any, ...]:
        return Rest, (self.class_counts,)


class _Names(Sequence[str]):
    """Made on demand, since most are never looked at."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def __len__(self) -> int:
        return len(self._origin.rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self._origin.rows[index]
        return self._origin.name(int(rows)) if rows.ndim == 0 else list(map(self._origin.name, rows.tolist()))


@dataclass(frozen=True, eq=False)
class Split:
    images: NDArray[np.uint8] = field(repr=False)  # (N, 32, 32, 3)
    labels: NDArray[np.int64] = field(repr=False)  # (N,), indices into the dataset's classes
    origin: Origin | None = field(default=None, repr=False)
    rest: Rest | None = field(default=None, repr=False)
    n_classes: int = 0  # set by the Dataset
    groups: NDArray[np.int64] | None = field(default=None, repr=False)  # (N,), equal for one patient or video

    @property
    def class_counts(self) -> NDArray[np.int64]:
        """Images in each class, in the whole source even if this split is a sample of it."""
        if self.rest is None:
            return np.bincount(self.labels, minlength=self.n_classes)
        return np.bincount(self.labels, minlength=len(self.rest.class_counts)) + self.rest.class_counts

    @property
    def total(self) -> int:
        """Images in the whole source, even if this split is a sample of it."""
        return len(self.labels) + (int(self.rest.class_counts.sum()) if self.rest else 0)

    @property
    def names(self) -> Sequence[str]:
        """Each image's path within the source, or its row."""
        return _Names(self._origin)

    @property
    def has_originals(self) -> bool:
        """False after pickling, which keeps the images at 32 px only."""
        return not self._origin.left_behind

    def subset(self, rows: ArrayLike | slice) -> "Split":
        """A split of just these rows (indices, a mask or a slice). Its `total` is its own length."""
        chosen = rows if isinstance(rows, slice) else self._indices(rows)
        origin = replace(self._origin, rows=self._origin.rows[chosen])
        groups = None if self.groups is None else self.groups[chosen]
        return Split(self.images[chosen], self.labels[chosen], origin, None, self.n_classes, groups)

    def rows_in(self, whole: "Split") -> NDArray[np.int64]:
        """The places of this subset's images in the split that it was taken from."""
        order = whole._origin.rows.argsort()
        return order[np.searchsorted(whole._origin.rows, self._origin.rows, sorter=order)]

    def pixel_batches(
        self, side: int, progress: Progress = silent
    ) -> Iterator[tuple[Rows, NDArray[np.uint8]]]:
        """Positions in the split and their (n, side, side, 3) pixels: each image once, in any order."""
        side = checked_side(side)
        if decoder := self._decoder():
            batches = decoder.again(self._origin.rows, side)
        else:
            parts = in_batches(np.arange(len(self.labels)), batch_length(side))
            batches = ((rows, resized_stack(self.images[rows], Preprocessing(), side)) for rows in parts)
        done = 0
        for positions, images in batches:
            progress("Reading images", done := done + len(positions), len(self.labels))
            yield positions, images

    def pixels(self, side: int, progress: Progress = silent) -> NDArray[np.uint8]:
        """(N, side, side, 3), read again from the source."""
        side = checked_side(side)
        pixels = np.empty((len(self.labels), side, side, 3), np.uint8)
        for positions, images in self.pixel_batches(side, progress):
            pixels[positions] = images
        return pixels

    def originals(self, rows: ArrayLike | slice = slice(None)) -> Iterator[Image.Image]:
        """RGB images at their real size, read again from the source. Rising rows take least memory."""
        chosen = self._indices(rows)
        if decoder := self._decoder():
            return decoder.originals(self._origin.rows[chosen])
        return (Image.fromarray(self.images[row]) for row in chosen)

    def _decoder(self) -> Decoder | None:
        """None for a split made from arrays at 32 px, which are all that there is."""
        if not self.has_originals:
            raise InputError(
                f"This dataset was pickled or deep-copied, so it holds its images only at {SIDE} px. "
                "Load it again from its source."
            )
        return self._origin.decoder

    @property
    def _origin(self) -> Origin:
        return self.origin or Origin(np.arange(len(self.labels)))

    def _indices(self, rows: ArrayLike | slice) -> NDArray[np.int64]:
        every = np.arange(len(self.labels))
        if isinstance(rows, slice):
            return every[rows]
        return every[np.asarray(rows)] if np.size(rows) else every[:0]


@dataclass(frozen=True)
class DatasetSummary:
    classes: int
    n_train: int
    n_test: int


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    classes: tuple[str, ...]
    train: Split
    test: Split
    findings: tuple[Finding, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    source: Path | None = None
    layout: str = "arrays"  # how the source was read, in words
    native_side: int = SIDE  # the median shorter side before resizing
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    group_names: tuple[str, ...] = ()  # by the splits' `groups`; an image in no group has a number past them
    memo: dict[str, Any] = field(default_factory=dict, init=False)  # for what is slow to derive from the rest

    def __post_init__(self) -> None:
        for name in ("train", "test"):
            if getattr(self, name).n_classes != len(self.classes):
                object.__setattr__(self, name, replace(getattr(self, name), n_classes=len(self.classes)))

    def __repr__(self) -> str:
        sizes = f"{len(self.classes)} classes, {self.train.total} train, {self.test.total} test"
        return f"Dataset({self.name!r}, {sizes})"

    @property
    def summary(self) -> DatasetSummary:
        return DatasetSummary(len(self.classes), self.train.total, self.test.total)

    @cached_property
    def digest(self) -> str:
        """A hash of the classes, pixels and labels."""
        digest = xxhash.xxh3_128(repr((self.classes, len(self.train.labels))).encode())
        for split in (self.train, self.test):
            for array in (split.images, split.labels.astype(np.int64), split.class_counts):
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def checked_side(side: object) -> int:
    return whole_number("The image size", side, 1, MAX_SIDE)


def majority_rate(train: Split, test: Split) -> float:
    """The test accuracy of always naming the largest training class."""
    return float(np.mean(test.labels == train.class_counts.argmax()))
