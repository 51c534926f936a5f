"""Tells whether a dataset on disk has changed, without decoding it."""

import os
from pathlib import Path
from typing import Unpack

import xxhash

from foretrain.data.dataset import Dataset, Reading
from foretrain.data.sources.files import (
    IDX_NAME,
    IMAGE_SUFFIXES,
    TABLE_SUFFIXES,
    companions,
    existing,
    suffix,
    walk,
)

MAX_HASHED_FILES = 20_000
MAX_HASHED_BYTES = 1 << 29

_READ_SUFFIXES = IMAGE_SUFFIXES | TABLE_SUFFIXES | {"", ".parquet", ".npz", ".npy", ".bin"}
_CIFAR_NAMES = ("batches.meta.txt", "fine_label_names.txt")


def identity(source: str | os.PathLike[str] | Dataset, **reading: Unpack[Reading]) -> str:
    """The one cache key of a dataset: equal keys give equal results. A path's images are not decoded."""
    if isinstance(source, Dataset):
        names = [list(split.names) for split in (source.train, source.test)]
        marks: object = source.digest, source.name, source.findings, names
    else:
        marks = fingerprint(source), sorted((key, value) for key, value in reading.items() if value)
    return xxhash.xxh3_128_hexdigest(ascii(marks).encode())


def fingerprint(source: str | os.PathLike[str]) -> str:
    """A hash of the names and contents of the files that `load` may read.

    Reading them all would take longer than a forecast once they are many or large, so then each file's size
    and times of change stand for its content. Other files, such as a report beside the data, do not count.
    """
    path = existing(source)
    folder = path if path.is_dir() else path.parent
    if path.is_dir():
        names = sorted(name for name in walk(path, lambda *_: None) if _may_be_read(name))
    else:
        names = [*companions(path), *(_CIFAR_NAMES if suffix(path.name) == ".bin" else ())]
    names += _files_named_in_tables(folder, names)
    full_names = [os.path.join(folder, name) for name in names]  # noqa: PTH118 - quicker, for a million files
    stats = list(map(_stat, full_names))
    by_content = len(names) <= MAX_HASHED_FILES and sum(size for size, *_ in stats) <= MAX_HASHED_BYTES
    marks = list(map(_content_hash, full_names, stats)) if by_content else stats
    whole = os.path.abspath(path), names, marks  # noqa: PTH100
    return xxhash.xxh3_128_hexdigest(ascii(whole).encode())


def _may_be_read(name: str) -> bool:
    return suffix(name) in _READ_SUFFIXES or name.endswith(_CIFAR_NAMES) or bool(IDX_NAME.search(name))


def _files_named_in_tables(folder: Path, names: list[str]) -> list[str]:
    """A table may name images anywhere."""
    tables = [name for name in names if _may_name_files(folder, name)]
    if not tables:
        return []
    from foretrain.data.sources.tables import files_named  # PyArrow is slow to import

    return sorted(files_named(folder, tables) - set(names))


def _may_name_files(folder: Path, name: str) -> bool:
    """Most Parquet holds the images itself. A glance at its footer shows that without importing PyArrow."""
    if suffix(name) != ".parquet":
        return suffix(name) in TABLE_SUFFIXES
    try:
        with (folder / name).open("rb") as file:
            file.seek(-8, os.SEEK_END)
            file.seek(-8 - int.from_bytes(file.read(4), "little"), os.SEEK_END)
            return b"\x05bytes" not in file.read(1 << 16)  # the schema comes first
    except OSError:
        return False


def _stat(path: str) -> tuple[int, ...]:
    try:
        stat = os.stat(path)  # noqa: PTH116
    except OSError:
        return (0,)
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino


def _content_hash(path: str, stat: tuple[int, ...]) -> int | None:
    digest = xxhash.xxh3_64()
    try:
        if stat[0]:  # opening a pipe would wait for ever
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                while piece := file.read(min(stat[0], 1 << 20)):
                    digest.update(piece)
    except OSError:
        return None
    return digest.intdigest()
