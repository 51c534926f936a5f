"""Where a dataset's images lie before they are decoded. A store reads only the rows that it is asked for."""

import bisect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import IO

import numpy as np
from numpy.typing import NDArray

from foretrain.core.errors import InputError
from foretrain.data.images import Raw, Unreadable, channels_last
from foretrain.data.limits import MAX_FILE_BYTES

Rows = NDArray[np.int64]
Batch = tuple[Rows, Iterable[Raw]]
"""Rows and their images. A lazy iterable is read on a worker thread; an array has its channels last."""

BATCH_BYTES = 2 << 20
BATCH_ROWS = 2000


class Store(ABC):
    @abstractmethod
    def name(self, row: int) -> str:
        """The path or row by which the user can find this image."""

    @abstractmethod
    def read(self, rows: Rows) -> Iterator[Batch]:
        """The given rising rows, in batches of bounded size, in whatever order is quickest."""

    def could_equal(self, rows: Rows, others: Rows) -> Rows:
        """Those of `rows` that may be the same file as one of `others`, for all that is known unread."""
        return rows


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
        part = bisect.bisect_right(self.starts, row) - 1
        return self.stores[part].name(row - self.starts[part])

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


def _checked_images(title: str, images: np.ndarray) -> np.ndarray:
    try:
        return channels_last(images)
    except Unreadable as cause:
        raise InputError(
            f"{title} does not hold images: {cause}. Give it the shape (N, height, width), with 1, 3 or 4 "
            "channels first or last if it has any."
        ) from None


class Arrays(Numbered):
    def __init__(self, title: str, images: np.ndarray, where: str = "") -> None:
        self.title = title
        self.images = _checked_images(where or title, images)
        if images.dtype == np.uint8 and images[:1].max(initial=0) <= 1 and images.max(initial=0) == 1:
            self.images = self.images.view(bool)  # black and white, to be scaled like any 0-1 array

    def read(self, rows: Rows) -> Iterator[Batch]:
        for batch in in_batches(rows, rows_per_batch(self.images[:1].nbytes)):
            yield batch, self.images[batch]


class Records(Numbered):
    """An array of images in a file that may be compressed, each image after `gap` other bytes."""

    def __init__(
        self,
        title: str,
        where: str,
        opener: Callable[[], AbstractContextManager[IO[bytes]]],
        *,
        start: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
        gap: int = 0,
    ) -> None:
        self.title, self.where, self.opener = title, where, opener
        self.start, self.shape, self.dtype, self.gap = start, shape[1:], dtype, gap
        self.record_bytes = gap + math.prod(self.shape) * dtype.itemsize
        self.end = start + shape[0] * self.record_bytes
        if self.record_bytes > MAX_FILE_BYTES or any(length > MAX_FILE_BYTES for length in self.shape):
            raise InputError(
                f"{where} gives its images the shape {self.shape}, which is too large. Shrink them."
            )
        _checked_images(where, np.empty((0, *self.shape), dtype))

    def read(self, rows: Rows) -> Iterator[Batch]:
        size = rows_per_batch(self.record_bytes)
        with self.opener() as file:
            for batch in np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1):
                first, count = int(batch[0]), int(batch[-1] - batch[0]) + 1
                file.seek(self.start + first * self.record_bytes)
                data = file.read(count * self.record_bytes)
                if len(data) < count * self.record_bytes:
                    break
                records = np.frombuffer(data, np.uint8).reshape(count, -1)[batch - first, self.gap :]
                yield batch, channels_last(records.view(self.dtype).reshape(-1, *self.shape))
            else:
                # A wrong header would shift every image. At the end, gzip and ZIP also check their sums.
                left = min(1, self.end - file.tell())
                file.seek(self.end - left)
                if len(file.read(2)) == left:
                    return
        raise InputError(f"{self.where} is not as long as its header says. Download it again.")
