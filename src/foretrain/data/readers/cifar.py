"""CIFAR's binary files: each image is a label byte (CIFAR-100: coarse, then fine) and three planes."""

import posixpath
import re
from functools import partial

import numpy as np

from foretrain.core.errors import InputError
from foretrain.data.files import printable
from foretrain.data.labels import distinct_names
from foretrain.data.limits import check_count
from foretrain.data.listing import Listing, join
from foretrain.data.readers.named import pair
from foretrain.data.stores import BATCH_ROWS, Records
from foretrain.data.trees import Tree

_PIXEL_BYTES = 3 * 32 * 32
_FORMS = {  # label bytes, and the file of class names
    r"(data_batch(_\d+)?|test_batch)\.bin": (1, "batches.meta.txt"),
    r"(train|test)\.bin": (2, "fine_label_names.txt"),
}


def read_cifar(tree: Tree, names: list[str]) -> Listing | None:
    for pattern, (label_bytes, names_file) in _FORMS.items():
        if own := [name for name in names if re.fullmatch(pattern, posixpath.basename(name).lower())]:
            declared = _class_names(tree, posixpath.join(posixpath.dirname(own[0]), names_file))
            return join([_read_file(tree, name, label_bytes, declared) for name in own])
    return None


def _class_names(tree: Tree, name: str) -> tuple[str, ...]:
    if not tree.has(name):
        return ()
    with tree.open(name) as file:
        return distinct_names([line for line in file.read(1 << 20).splitlines() if line.strip()])


def _read_file(tree: Tree, name: str, label_bytes: int, declared: tuple[str, ...]) -> Listing:
    where, record = tree.where(name), label_bytes + _PIXEL_BYTES
    labels = bytearray()
    with tree.open(name) as file:
        count, extra = divmod(tree.size(name), record)
        if extra or not count:
            raise InputError(
                f"{where} is not a whole number of CIFAR's {record:,}-byte records. Download it again."
            )
        check_count(where, count)
        while records := file.read(BATCH_ROWS * record):
            labels += records[label_bytes - 1 :: record]
    opener = partial(tree.open, name)
    store = Records(
        printable(name),
        where,
        opener,
        start=0,
        shape=(count, 3, 32, 32),
        dtype=np.dtype("u1"),
        gap=label_bytes,
    )
    split = "test" if posixpath.basename(name).lower().startswith("test") else "train"
    return pair(where, "CIFAR binary files", store, count, list(labels), split, declared)
