"""Pairs up arrays by their names: x_train with y_train, or MedMNIST's train_images with train_labels."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.data.labels import distinct_names, name_labels
from foretrain.data.listing import Listing, join
from foretrain.data.roles import is_for_training, split_in, words_of
from foretrain.data.stores import Store

_IMAGES = re.compile(r"x|images?|imgs?|inputs?")
_LABELS = re.compile(r"y|labels?|lbls?|targets?")
_CLASS_NAMES = ("classes", "class names", "classnames", "label names", "target names")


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
