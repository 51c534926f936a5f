"""What Python holds: arrays, lists of images, and PyTorch datasets, known by their behaviour alone."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from foretrain.core.arguments import described
from foretrain.core.errors import InputError
from foretrain.data.images.formats import Raw, Unreadable, channels_last
from foretrain.data.labels import as_array, distinct_names, name_labels
from foretrain.data.limits import MAX_FILES, check_count
from foretrain.data.sources.arrays import Arrays, pair
from foretrain.data.sources.files import Files, Folder
from foretrain.data.sources.listing import Batch, Listing, Numbered, Rows, Store, in_batches
from foretrain.data.sources.options import Options, only, usual

_ITEMS_PER_BATCH = 16  # their size is not known in advance
_CHECKED_TARGETS = 16


def as_raw(image: Any, folder: str = "") -> Raw:
    """One image as Python code may hold it."""
    if isinstance(image, Mapping):
        image = image.get("bytes") or image.get("path")
    if image is None:
        return Unreadable("no image in this row")
    if isinstance(image, bytes | Image.Image):
        return image
    if isinstance(image, str | os.PathLike):
        return Folder(Path(folder)).content(os.fspath(image))
    try:
        return channels_last(as_array(image)[None])[0]
    except Unreadable as cause:
        return cause


class Items(Numbered):
    """Images fetched one at a time, on the caller's thread, since a user's dataset may not be thread-safe."""

    def __init__(self, title: str, fetch: Callable[[int], Any]) -> None:
        self.title, self.fetch = title, fetch

    def read(self, rows: Rows) -> Iterator[Batch]:
        for batch in in_batches(rows, _ITEMS_PER_BATCH):
            yield batch, [as_raw(self.fetch(row)) for row in batch.tolist()]


def image_store(title: str, images: Any) -> tuple[Store, int]:
    """An array or tensor of images, or a sequence of arrays, PIL images, encoded files or paths."""
    is_sequence = hasattr(images, "__len__") and hasattr(images, "__getitem__")
    if not is_sequence or isinstance(images, str | bytes | type | Mapping):
        raise InputError(f"{title} is {described(images)}. Give an array or a list of images.")
    if hasattr(images, "shape"):
        images = as_array(images)
        if images.dtype.kind not in "OU" or images.ndim != 1:
            return Arrays(title, images), len(images)
    if len(images) and all(isinstance(image, str | os.PathLike) for image in images):
        return Files(Folder(Path()), [os.fspath(path) for path in images]), len(images)
    return Items(title, images.__getitem__), len(images)


def read_pair(images: Any, labels: Any, split: str) -> Listing:
    title = f"x_{split}" if split else "x"
    return pair(title, "arrays", *image_store(title, images), labels, split)


def read_items(dataset: Any, split: str, options: Options) -> Listing:
    """A PyTorch dataset, or any sequence or iterable of (image, label) pairs or of dicts."""
    where = type(dataset).__name__
    if not hasattr(dataset, "__len__") or (
        hasattr(dataset, "__iter__") and not isinstance(dataset, Sequence)
    ):
        items = list(islice(dataset, MAX_FILES + 1))
    else:
        items = dataset
    count = len(items)
    check_count(where, count)
    if not count:
        raise InputError(f"The {where} is empty. Give it some images.")
    image_key, label_key = _keys(where, items[0], options)

    def fetch(row: int) -> Any:
        return items[row] if image_key is None else _part(where, items[row], image_key)

    labels = None if label_key is None else _labels(where, items, label_key)
    base, rows = _without_subsets(dataset, count)
    features, classes = getattr(dataset, "features", None), getattr(base, "classes", None)
    declared = getattr(features.get(label_key), "names", ()) if isinstance(features, Mapping) else ()
    if getattr(base, "target_transform", None) is None and isinstance(classes, list | tuple):
        declared = classes
    store = _plain_files(base, rows) or Items(split or where, fetch)
    return pair(where, f"a {where}", store, count, labels, split, distinct_names(declared))


def _keys(where: str, item: Any, options: Options) -> tuple[Any, Any]:
    """Where an item keeps its image and its label."""
    if isinstance(item, Mapping):
        keys = list(map(str, item))
        image = options.given("image", where, keys) or only("image", where, usual("image", keys) or keys)
        others = [key for key in keys if key != image]
        if not options.labelled:
            return image, None
        return image, options.given("label", where, keys) or only("label", where, others)
    if isinstance(item, tuple | list) and len(item) <= 3:
        return 0, 1 if len(item) > 1 and options.labelled else None
    return None, None


def _part(where: str, item: Any, key: Any) -> Any:
    try:
        return item[key]
    except (TypeError, LookupError):
        raise InputError(
            f"The items of the {where} differ in form. Give each an image and a label."
        ) from None


def _without_subsets(dataset: Any, count: int) -> tuple[Any, list[int]]:
    rows = list(range(count))
    while type(dataset).__name__ == "Subset" and hasattr(dataset, "indices"):
        dataset, rows = dataset.dataset, as_array(dataset.indices)[rows].tolist()
    return dataset, rows


def _labels(where: str, items: Any, key: Any) -> list[Any]:
    """Fetching an item decodes its image, so a list of targets is used if it agrees with the items."""
    base, rows = _without_subsets(items, len(items))
    targets = getattr(base, "targets", None)
    if getattr(base, "target_transform", None) is None and targets is not None and len(targets) == len(base):
        known = as_array(targets)[rows].tolist()
        some = np.random.default_rng(0).permutation(len(rows))[:_CHECKED_TARGETS].tolist()
        if name_labels(where, [known[row] for row in some]) == name_labels(
            where, [_part(where, items[row], key) for row in some]
        ):
            return known
    return [as_array(_part(where, items[row], key)).tolist() for row in range(len(items))]


def _plain_files(dataset: Any, rows: list[int]) -> Store | None:
    """An ImageFolder that only opens its files is read from them: quicker, and right for 16 bits and EXIF."""
    loader = getattr(getattr(dataset, "loader", None), "__name__", "")
    if type(dataset).__name__ != "ImageFolder" or dataset.transform is not None or loader != "default_loader":
        return None
    return Files(Folder(Path()), [os.fspath(dataset.samples[row][0]) for row in rows])
