"""Tells whether a dataset on disk has changed, without decoding it."""

import os
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import Unpack

import xxhash

from foretrain.data.dataset import Dataset, Reading
from foretrain.data.sources.files import (
    IDX_NAME,
    IMAGE_SUFFIXES,
    TABLES,
    TAR_ENDINGS,
    TEXT_TABLES,
    Folder,
    companions,
    existing,
    label_files,
    suffix,
    walk,
)

MAX_HASHED_FILES = 20_000
MAX_HASHED_BYTES = 1 << 29

_READ_SUFFIXES = IMAGE_SUFFIXES | {"", ".npz", ".npy", ".bin", ".cls"}
_CIFAR_NAMES = ("batches.meta.txt", "fine_label_names.txt")
_CELL = re.compile(r'"((?:[^"]|"")*)"|([^,;|\t\r\n]+)')
# The start of a path that is absolute, leads upwards, or enters a hidden folder.
_LEAVES_THE_WALK = re.compile(
    r"""(?:^|[\s,;|"'])(?:[/\\]|[a-zA-Z]:[/\\])|(?:^|[\s,;|"'/\\])(?:\.[^\d/\\]|__|@|\$)"""
)
_MOST_SCANNED_BYTES = 1 << 26


def identity(source: str | os.PathLike[str] | Dataset, **reading: Unpack[Reading]) -> str:
    """The one cache key of a dataset: equal keys give equal results. A path's images are not decoded."""
    if isinstance(source, Dataset):
        names = [list(split.names) for split in (source.train, source.test)]
        marks: object = source.digest, source.name, source.native_side, source.findings, names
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
        every = sorted(walk(path, lambda *_: None))
        tables = label_files(every)
        names = tables + list(filter(_may_be_read, every))
    else:
        tables = [path.name]
        names = [*companions(path), *(_CIFAR_NAMES if suffix(path.name) == ".bin" else ())]
    names += sorted(_files_named(folder, tables, walked=path.is_dir()).difference(names))
    full_names = [os.path.join(folder, name) for name in names]  # noqa: PTH118 - quicker, for a million files
    stats = list(map(_stat, full_names))
    by_content = len(names) <= MAX_HASHED_FILES and sum(size for size, *_ in stats) <= MAX_HASHED_BYTES
    marks = list(map(_content_hash, full_names, stats)) if by_content else stats
    whole = os.path.abspath(path), names, marks  # noqa: PTH100
    return xxhash.xxh3_128_hexdigest(ascii(whole).encode())


def _may_be_read(name: str) -> bool:
    return suffix(name) in _READ_SUFFIXES or name.lower().endswith(TAR_ENDINGS) or bool(IDX_NAME.search(name))


def _files_named(folder: Path, names: list[str], *, walked: bool) -> set[str]:
    """A table may name images anywhere. Most show which at a glance, without the slow import of PyArrow."""
    found: set[str] = set()
    unclear = []
    for name in names:
        if suffix(name) not in TABLES:
            continue
        text = _text(folder / name)
        is_inside = text is not None and not _LEAVES_THE_WALK.search(text)
        if is_inside and walked:
            continue
        if paths := _plain_paths(folder, name, text or ""):
            found.update(paths)
        elif is_inside:
            beside = walk(folder, lambda *_: None)
            found.update(each for each in beside if suffix(each) in IMAGE_SUFFIXES or not suffix(each))
        else:
            unclear.append(name)
    if not unclear:
        return found
    from foretrain.data.sources.tables import files_named

    return found | files_named(folder, unclear)


def _text(path: Path) -> str | None:
    if suffix(path.name) not in TEXT_TABLES or not 0 < _stat(str(path))[0] <= _MOST_SCANNED_BYTES:
        return None
    with suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return None


def _plain_paths(folder: Path, table: str, text: str) -> list[str]:
    """The images that a table names, if each row has the path of one that exists."""
    cells = [(quoted or bare).strip() for quoted, bare in _CELL.findall(text)]
    paths = [
        posixpath.join(posixpath.dirname(table), cell) for cell in cells if suffix(cell) in IMAGE_SUFFIXES
    ]
    paths = list(map(posixpath.normpath, paths))
    return paths if len(paths) >= text.strip().count("\n") and all(map(Folder(folder).has, paths)) else []


def _stat(path: str) -> tuple[int, ...]:
    try:
        stat = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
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
