"""Exact and near copies, within a split and from train to test."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Dataset, Split
from foretrain.data.duplicates.near import Gallery, Images
from foretrain.data.duplicates.neighbours import connected
from foretrain.data.images.decoder import map_batches
from foretrain.data.images.formats import Raw
from foretrain.data.sources.listing import Rows

Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Copies:
    """For each image, train's and then test's, a number that it shares with its copies."""

    exact: Rows
    near: Rows  # exact copies included


def leaked_rows(dataset: Dataset, progress: Progress = silent) -> NDArray[np.bool_]:
    """Which test images have an exact or near copy in train. Of images never decoded, equal files count."""
    if "leaked" not in dataset.memo:
        train, rest = dataset.train.images, dataset.train.rest
        if rest and rest.drawn_from is not None:
            train = rest.drawn_from
        leaked = np.zeros(len(dataset.test.labels), bool)
        if len(train) and len(leaked):
            leaked[_Pool(train, progress).pairs_with(dataset.test.images)[0]] = True
            leaked |= _equal_files(dataset.train, dataset.test, progress)
        dataset.memo["leaked"] = leaked
    return dataset.memo["leaked"].copy()


def copy_groups(split: Split, progress: Progress = silent, *, leniency: float = 1.0) -> Rows:
    """For each image, the first row among itself and its copies. `leniency` widens what is near."""
    return connected(len(split.labels), [_Pool(split.images, progress).own_pairs(leniency)])


def find_copies(dataset: Dataset, progress: Progress = silent) -> Copies:
    train, test = _Pool(dataset.train.images, progress), _Pool(dataset.test.images, progress)
    offset = len(train.hashes)
    leaks, sources = train.pairs_with(dataset.test.images)
    first, second = test.own_pairs()
    if dataset.train.rest is None:
        dataset.memo["leaked"] = np.isin(np.arange(len(test.hashes)), leaks)
    pairs = [train.own_pairs(), (first + offset, second + offset), (leaks + offset, sources)]
    exact = np.unique(np.concatenate([train.hashes, test.hashes]), return_inverse=True)[1]
    return Copies(exact, connected(len(exact), pairs))


class _Pool:
    """Images, ready to be searched for copies of either kind."""

    def __init__(self, images: Images, progress: Progress) -> None:
        self.hashes = _pixel_hashes(images)
        self._distinct, self._firsts, self._kinds = np.unique(
            self.hashes, return_index=True, return_inverse=True
        )
        self._gallery = Gallery(images, np.sort(self._firsts), progress)

    def own_pairs(self, leniency: float = 1.0) -> tuple[Rows, Rows]:
        first, second = self._gallery.own_pairs(leniency)
        return np.append(first, np.arange(len(self.hashes))), np.append(second, self._firsts[self._kinds])

    def pairs_with(self, others: Images) -> tuple[Rows, Rows]:
        hashes = _pixel_hashes(others)
        places = np.searchsorted(self._distinct, hashes) % len(self._distinct)
        equal = np.flatnonzero(self._distinct[places] == hashes)
        first, second = self._gallery.pairs_with(others)
        return np.append(first, equal), np.append(second, self._firsts[places[equal]])


def _pixel_hashes(images: Images) -> Hashes:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, np.ascontiguousarray(images)), np.uint64, len(images))


def _equal_files(train: Split, test: Split, progress: Progress) -> NDArray[np.bool_]:
    """Which test images are, byte for byte, a training image that was not decoded."""
    if not (train.rest and train.rest.undecoded is not None and test.origin and test.origin.decoder):
        return np.zeros(len(test.labels), bool)
    store = test.origin.decoder.store
    rows = np.union1d(store.could_equal(train.rest.undecoded, test.origin.rows), test.origin.rows)

    def work(batch: Rows, raws: Iterable[Raw]) -> tuple[Rows, list[int]]:
        return batch, [_raw_hash(raw, row) for row, raw in zip(batch.tolist(), raws, strict=False)]

    hashes, done = np.empty(len(rows), np.uint64), 0
    for batch, values in map_batches(store, rows, work):
        hashes[np.searchsorted(rows, batch)] = np.array(values, np.uint64)
        progress("Hashing files", done := done + len(batch), len(rows))
    places = np.searchsorted(rows, test.origin.rows)
    return np.isin(hashes[places], np.delete(hashes, places))


def _raw_hash(raw: Raw, row: int) -> int:
    if isinstance(raw, np.ndarray | Image.Image):
        raw = raw.tobytes()
    return xxhash.xxh3_64_intdigest(raw) if isinstance(raw, bytes) else row
