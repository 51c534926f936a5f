"""MNIST's IDX files and CIFAR's binary files."""

import math
import posixpath
import re
import struct
from dataclasses import dataclass
from functools import partial

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.text import encodable, listed
from foretrain.data.labels import distinct_names
from foretrain.data.limits import check_count, check_expansion
from foretrain.data.sources.arrays import Records, pair
from foretrain.data.sources.files import Tree, idx_set
from foretrain.data.sources.listing import BATCH_ROWS, Listing, join
from foretrain.data.sources.options import Options
from foretrain.data.splits import is_for_training, split_in

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@dataclass(frozen=True)
class _File:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def start(self) -> int:
        return 4 + 4 * len(self.shape)


def read_idx(tree: Tree, names: list[str], options: Options) -> Listing | None:
    images: dict[str | None, _File] = {}
    labels: dict[str | None, _File] = {}
    for name in names:  # a download often holds each file twice, packed and unpacked
        file = _header(tree, name)
        (labels if len(file.shape) == 1 else images).setdefault(idx_set(name.rpartition("/")[2]), file)
    if labels and not images:
        raise InputError(f"{tree.where(names[0])} holds labels. Put the IDX file of their images beside it.")
    splits = {key: split_in(file.name) for key, file in images.items()}
    if len(set(splits.values())) < len(splits):
        found = listed(file.name for file in images.values())
        raise InputError(f"{tree.path} holds several datasets: {found}. Put each in a folder of its own.")
    parts = []
    for key, file in images.items():
        where = tree.where(file.name)
        if key not in labels and options.labelled and is_for_training(splits[key]):
            raise InputError(f"{where} has no IDX file of labels beside it. Add one, named like it.")
        opener = partial(tree.open, file.name)
        store = Records(
            encodable(file.name), where, opener, start=file.start, shape=file.shape, dtype=file.dtype
        )
        values = _labels(tree, labels[key]) if key in labels else None
        parts.append(pair(where, "IDX files", store, file.shape[0], values, splits[key]))
    return join(parts) if parts else None


def _header(tree: Tree, name: str) -> _File:
    """Two zero bytes, a type, the number of axes, and their big-endian lengths."""
    with tree.open(name) as file:
        head = file.read(20)
    if (
        len(head) < 8
        or head[:2] != b"\0\0"
        or head[2] not in _TYPES
        or not 1 <= head[3] <= len(head) // 4 - 1
    ):
        raise InputError(f"{tree.where(name)} does not start like an IDX file. Download it again.")
    shape = struct.unpack_from(f">{head[3]}I", head, 4)
    check_count(tree.where(name), shape[0])
    check_expansion(tree.where(name), tree.size(name), math.prod(shape))
    return _File(name, shape, np.dtype(_TYPES[head[2]]))


def _labels(tree: Tree, labels: _File) -> np.ndarray:
    size = labels.start + labels.shape[0] * labels.dtype.itemsize
    with tree.open(labels.name) as file:
        data = file.read(size + 1)
    if len(data) != size:
        raise InputError(f"{tree.where(labels.name)} is not as long as its header says. Download it again.")
    return np.frombuffer(data, labels.dtype, offset=labels.start)


_PIXEL_BYTES = 3 * 32 * 32
_FORMS = {  # label bytes, and the file of class names
    r"(data_batch(_\d+)?|test_batch)\.bin": (1, "batches.meta.txt"),
    r"(train|test)\.bin": (2, "fine_label_names.txt"),
}


def read_cifar(tree: Tree, names: list[str]) -> Listing | None:
    for pattern, (label_bytes, names_file) in _FORMS.items():
        if own := [name for name in names if re.fullmatch(pattern, posixpath.basename(name).lower())]:
            declared = _class_names(tree, posixpath.join(posixpath.dirname(own[0]), names_file))
            return join([_read_batch(tree, name, label_bytes, declared) for name in own])
    return None


def _class_names(tree: Tree, name: str) -> tuple[str, ...]:
    if not tree.has(name):
        return ()
    with tree.open(name) as file:
        return distinct_names([line for line in file.read(1 << 20).splitlines() if line.strip()])


def _read_batch(tree: Tree, name: str, label_bytes: int, declared: tuple[str, ...]) -> Listing:
    """Each image is a label byte (CIFAR-100: coarse, then fine) and three planes."""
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
        encodable(name),
        where,
        opener,
        start=0,
        shape=(count, 3, 32, 32),
        dtype=np.dtype("u1"),
        gap=label_bytes,
    )
    split = "test" if posixpath.basename(name).lower().startswith("test") else "train"
    return pair(where, "CIFAR binary files", store, count, list(labels), split, declared)
