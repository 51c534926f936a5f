"""Arrays of images and of labels, paired by their names, in memory or in NumPy's files."""

import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from foretrain.core.errors import InputError
from foretrain.core.text import encodable, listed
from foretrain.data.images.formats import Unreadable, channels_last
from foretrain.data.labels import distinct_names, name_labels
from foretrain.data.limits import MAX_FILE_BYTES, check_count, check_expansion
from foretrain.data.sources.files import Tree, refusing_damage, suffix
from foretrain.data.sources.listing import (
    Batch,
    Listing,
    Numbered,
    Rows,
    Store,
    in_batches,
    join,
    rows_per_batch,
)
from foretrain.data.sources.options import Options
from foretrain.data.splits import is_for_training, split_in, words_of

_IMAGES = re.compile(r"x|images?|imgs?|inputs?")
_LABELS = re.compile(r"y|labels?|lbls?|targets?")
_CLASS_NAMES = ("classes", "class names", "classnames", "label names", "target names")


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


@dataclass(frozen=True)
class Source:
    """Named arrays, opened only if they are needed."""

    where: str
    keys: Iterable[str]
    images: Callable[[str], tuple[Store, int]]
    values: Callable[[str], Any]


def read_named(source: Source, layout: str, *, labelled: bool) -> Listing | None:
    words = {key: words_of(key.rpartition("/")[2]) for key in source.keys}
    class_keys = [key for key in words if " ".join(words[key]) in _CLASS_NAMES]

    def by_split(pattern: re.Pattern[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        named = [key for key in words if key not in class_keys and any(map(pattern.fullmatch, words[key]))]
        for key in sorted(named, key=lambda key: len(words[key])):  # 'images' wins over 'image_ids'
            other = found.setdefault(split_in(key), key)
            if other != key and len(words[other]) == len(words[key]):
                raise InputError(f"{source.where} has both {listed([other, key])} for one split. Keep one.")
        return found

    images, labels = by_split(_IMAGES), by_split(_LABELS)
    images = images or {split: key for split, key in by_split(re.compile("data")).items() if split in labels}
    if list(words) == ["arr_0", "arr_1"]:
        images, labels = {"": "arr_0"}, {"": "arr_1"}
    if not images and not labelled and len(words) == 1:
        images = {"": next(iter(words))}
    if not images:
        return None
    names = name_labels(source.where, source.values(class_keys[0])) if class_keys and labelled else []
    parts = []
    for split, key in images.items():
        if labelled and split not in labels and is_for_training(split):
            raise InputError(
                f"{source.where} has '{key}' but no labels for it. Add y_train, or train_labels."
            )
        store, count = source.images(key)
        values = source.values(labels[split]) if labelled and split in labels else None
        parts.append(
            pair(f"'{key}' in {source.where}", layout, store, count, values, split, distinct_names(names))
        )
    return join(parts)


def pair(
    where: str, layout: str, store: Store, count: int, labels: Any, split: str, declared: tuple[str, ...] = ()
) -> Listing:
    """`count` images with their labels, which may be None."""
    names = [""] * count if labels is None else name_labels(where, labels, declared)
    if len(names) != count:
        raise InputError(f"{where} has {count:,} images but {len(names):,} labels. Give one label for each.")
    return Listing(layout, store, names, [split] * count, declared)


def read_npz(tree: Tree, names: list[str], options: Options) -> Listing | None:
    places: dict[str, tuple[str, str | None]] = {}  # for each key, the file and the member within it
    for name in names:
        if suffix(name) == ".npy":
            places[name[:-4]] = name, None
            continue
        with tree.open(name) as file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
        check_expansion(tree.where(name), tree.size(name), sum(member.file_size for member in members))
        if len(members) == 1 < len(names):
            places[name[:-4]] = name, members[0].filename
            continue
        prefix = f"{name[:-4]}/" if len(names) > 1 else ""  # train.npz and test.npz may both hold x and y
        places |= {prefix + each.filename.removesuffix(".npy"): (name, each.filename) for each in members}
    if not places:
        return None
    where = tree.where(names[0]) if len(names) == 1 else str(tree.path)

    @contextmanager
    def opened(key: str) -> Iterator[IO[bytes]]:
        name, member = places[key]
        with refusing_damage(tree.where(name), ValueError, TokenError, RuntimeError), tree.open(name) as file:
            if member is None:
                yield file
            else:
                with zipfile.ZipFile(file) as archive, archive.open(member) as inner:
                    yield inner

    def header(key: str) -> tuple[tuple[int, ...], bool, np.dtype, int]:
        with opened(key) as file:
            read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, fortran_order, dtype = read(file)
            start = file.tell()
        if dtype.hasobject:
            raise InputError(
                f"'{key}' in {where} is pickled, and unpickling can run code. Save it as a plain array of "
                "numbers, or of text with astype(str)."
            )
        check_count(where, shape[0] if shape else 0)
        return shape, fortran_order, dtype, start

    def values(key: str) -> np.ndarray:
        shape, _, dtype, _ = header(key)
        if math.prod(shape) * dtype.itemsize > 2 * MAX_FILE_BYTES:
            raise InputError(
                f"'{key}' in {where} is too large to read whole. Save a part of it, or use C order."
            )
        with opened(key) as file:
            return npy.read_array(file, allow_pickle=False)

    def images(key: str) -> tuple[Store, int]:
        shape, fortran_order, dtype, start = header(key)
        title = encodable(key)
        if fortran_order or not shape:
            return Arrays(title, values(key), where), shape[0]
        return Records(title, where, partial(opened, key), start=start, shape=shape, dtype=dtype), shape[0]

    listing = read_named(Source(where, places, images, values), "NumPy arrays", labelled=options.labelled)
    if listing is None:
        raise InputError(
            f"{where} holds the arrays {listed(places)}. Name them x_train, y_train, x_test, y_test."
        )
    return listing
