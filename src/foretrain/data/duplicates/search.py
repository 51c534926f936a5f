"""Copies of every kind, within a split and from train to test."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Dataset, Split
from foretrain.data.duplicates.augmented import augmented_pairs
from foretrain.data.duplicates.names import named_pairs
from foretrain.data.duplicates.near import Gallery, Images
from foretrain.data.duplicates.neighbours import Pairs, connected
from foretrain.data.images.decoder import map_batches
from foretrain.data.images.formats import Raw
from foretrain.data.sources.listing import Rows

Hashes = NDArray[np.uint64]

# Beside decoding images of this size, a search of them all for augmented copies costs little.
_PHOTO_SIDE = 64
_MOST_PHOTOS = 10_000  # but for `check`, which searches any number
_LENIENCY = 1.2  # so that a hold-out parts no borderline pair, which would then be called a leak


@dataclass(frozen=True)
class Leaks:
    rows: NDArray[np.bool_]  # the test images with a copy in train
    augmented: int = 0  # those of them that have no exact or near copy there
    findings: tuple[Finding, ...] = ()  # what was not looked for


@dataclass(frozen=True)
class Copies:
    """For each image, train's and then test's, a number that it shares with its copies."""

    exact: Rows
    near: Rows  # exact and augmented copies included
    leaks: Leaks


def find_leaks(dataset: Dataset, progress: Progress = silent) -> Leaks:
    """Which test images have a copy in train. The answer is kept with the dataset, and is pickled with it."""
    if "leaks" not in dataset.memo:
        few = len(dataset.train.labels) + len(dataset.test.labels) <= _MOST_PHOTOS
        dataset.memo["leaks"] = _leaks(dataset, _near_leaks(dataset, progress), progress, all_photos=few)[0]
    return dataset.memo["leaks"]


def leaked_rows(dataset: Dataset, progress: Progress = silent) -> NDArray[np.bool_]:
    return find_leaks(dataset, progress).rows.copy()


def copy_groups(split: Split, progress: Progress = silent) -> Rows:
    """For each image, the first row among itself and all that a hold-out should keep with it."""
    near = _Pool(split.images, progress).own_pairs(_LENIENCY)
    augmented, _ = augmented_pairs([split.images], split.labels, progress, leniency=_LENIENCY)
    return connected(len(split.labels), [near, augmented, named_pairs([split.names], split.labels)])


def find_copies(dataset: Dataset, progress: Progress = silent) -> Copies:
    train, test = _Pool(dataset.train.images, progress), _Pool(dataset.test.images, progress)
    offset = len(train.hashes)
    leaked, sources = train.pairs_with(dataset.test.images)
    first, second = test.own_pairs()
    near = _near_leaks(dataset, progress) if dataset.train.rest else np.isin(range(len(test.hashes)), leaked)
    leaks, pairs = _leaks(dataset, near, progress, all_photos=True)
    pairs += [train.own_pairs(), (first + offset, second + offset), (leaked + offset, sources)]
    exact = np.unique(np.concatenate([train.hashes, test.hashes]), return_inverse=True)[1]
    return Copies(exact, connected(len(exact), pairs), leaks)


def _near_leaks(dataset: Dataset, progress: Progress) -> NDArray[np.bool_]:
    """Which test images have an exact or near copy in train. Of images never decoded, equal files count."""
    train, rest = dataset.train.images, dataset.train.rest
    if rest and rest.drawn_from is not None:
        train = rest.drawn_from
    leaked = np.zeros(len(dataset.test.labels), bool)
    if len(train) and len(leaked):
        leaked[_Pool(train, progress).pairs_with(dataset.test.images)[0]] = True
        leaked |= _equal_files(dataset.train, dataset.test, progress)
    return leaked


def _leaks(
    dataset: Dataset, near: NDArray[np.bool_], progress: Progress, *, all_photos: bool
) -> tuple[Leaks, list[Pairs]]:
    """Adds augmented copies to the `near` leaks, and gives their pairs."""
    train, test, photos = dataset.train, dataset.test, dataset.native_side >= _PHOTO_SIDE
    labels, offset = np.append(train.labels, test.labels), len(train.labels)
    seen, searched = augmented_pairs(
        [train.images, test.images], labels, progress, thorough=photos and all_photos
    )
    pairs = [seen, named_pairs([train.names, test.names], labels)]
    groups = connected(len(labels), pairs)[offset:]
    leaked = (groups < offset) | np.isin(groups, groups[near])
    sampled = Finding(
        f"Only {searched:,} of {len(labels):,} images were searched for flipped, rotated or cropped copies.",
        "This sample shows that such copies are not common."
        + " `foretrain check` searches every image." * photos,
    )
    return Leaks(leaked, int((leaked & ~near).sum()), (sampled,) * (searched < len(labels))), pairs


class _Pool:
    """Images, ready to be searched for exact and near copies."""

    def __init__(self, images: Images, progress: Progress) -> None:
        self.hashes = _pixel_hashes(images)
        self._distinct, self._firsts, self._kinds = np.unique(
            self.hashes, return_index=True, return_inverse=True
        )
        self._gallery = Gallery(images, np.sort(self._firsts), progress)

    def own_pairs(self, leniency: float = 1.0) -> Pairs:
        first, second = self._gallery.own_pairs(leniency)
        return np.append(first, np.arange(len(self.hashes))), np.append(second, self._firsts[self._kinds])

    def pairs_with(self, others: Images) -> Pairs:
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
