"""MNIST's IDX files: two zero bytes, a type, the number of axes, their big-endian lengths, the values."""

import math
import struct
from dataclasses import dataclass
from functools import partial

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.data.columns import Columns
from foretrain.data.files import idx_set, printable
from foretrain.data.limits import check_count, check_expansion
from foretrain.data.listing import Listing, join
from foretrain.data.readers.named import pair
from foretrain.data.roles import is_for_training, split_in
from foretrain.data.stores import Records
from foretrain.data.trees import Tree

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@dataclass(frozen=True)
class _File:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def start(self) -> int:
        return 4 + 4 * len(self.shape)


def read_idx(tree: Tree, names: list[str], columns: Columns) -> Listing | None:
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
        if key not in labels and columns.labelled and is_for_training(splits[key]):
            raise InputError(f"{where} has no IDX file of labels beside it. Add one, named like it.")
        opener = partial(tree.open, file.name)
        store = Records(
            printable(file.name), where, opener, start=file.start, shape=file.shape, dtype=file.dtype
        )
        values = _labels(tree, labels[key]) if key in labels else None
        parts.append(pair(where, "IDX files", store, file.shape[0], values, splits[key]))
    return join(parts) if parts else None


def _header(tree: Tree, name: str) -> _File:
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
