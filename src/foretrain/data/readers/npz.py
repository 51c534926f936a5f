"""NumPy's .npz and .npy files, read in pieces, and never unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.data.columns import Columns
from foretrain.data.files import printable, suffix
from foretrain.data.limits import MAX_FILE_BYTES, check_count, check_expansion
from foretrain.data.listing import Listing
from foretrain.data.readers.named import Source, read_named
from foretrain.data.stores import Arrays, Records, Store
from foretrain.data.trees import Tree, refusing_damage


def read_npz(tree: Tree, names: list[str], columns: Columns) -> Listing | None:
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
                f"'{key}' in {where} is too large to read whole. Save it smaller, or in C order."
            )
        with opened(key) as file:
            return npy.read_array(file, allow_pickle=False)

    def images(key: str) -> tuple[Store, int]:
        shape, fortran_order, dtype, start = header(key)
        title = printable(key)
        if fortran_order or not shape:
            return Arrays(title, values(key), where), shape[0]
        return Records(title, where, partial(opened, key), start=start, shape=shape, dtype=dtype), shape[0]

    listing = read_named(Source(where, places, images, values), "NumPy arrays", labelled=columns.labelled)
    if listing is None:
        raise InputError(
            f"{where} holds the arrays {listed(places)}. Name them x_train, y_train, x_test, y_test."
        )
    return listing
