"""A folder, ZIP or tar as one thing: relative paths that can be opened. Nothing is ever unpacked."""

import gzip
import lzma
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.text import encodable
from foretrain.data.dataset import Skipped
from foretrain.data.images.formats import Raw, Unreadable
from foretrain.data.limits import MAX_FILE_BYTES, check_count, check_expansion
from foretrain.data.sources.listing import (
    BATCH_BYTES,
    BATCH_ROWS,
    Batch,
    Rows,
    Store,
    in_batches,
    rows_per_batch,
)

_READ = ".jpg .jpeg .jpe .jfif .png .webp .bmp .tif .tiff .ppm .pgm .pbm .pnm .gif .avif .jp2"
_NOT_READ = ".heic .heif .dcm .svg .psd .cr2 .nef .arw .dng .jxl"  # listed as skipped, not ignored
IMAGE_SUFFIXES = frozenset(f"{_READ} {_NOT_READ}".split())
TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
TAR_ENDINGS = (".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
IDX_NAME = re.compile(r"[-_.]idx\d[-_.]\w+(\.gz)?$|-ubyte(\.gz)?$", re.IGNORECASE)

_CLUTTER = frozenset(
    {
        "__macosx",
        "__pycache__",
        "thumbs.db",
        "desktop.ini",
        "@eadir",
        "$recycle.bin",
        "system volume information",
    }
)


def suffix(name: str) -> str:
    _, dot, ending = name.rpartition("/")[2].rpartition(".")
    return dot + ending.lower() if dot else ""


def is_clutter(part: str) -> bool:
    return part.startswith(".") or part.lower() in _CLUTTER


def existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a forbidden folder
        raise InputError(f"{path} does not exist. Give the path of a dataset's folder or file.")
    return path


def companions(path: Path) -> list[str]:
    """The names of a lone file and, as IDX keeps labels apart from images, of the file that pairs with it."""
    if not IDX_NAME.search(path.name):
        return [path.name]
    return sorted(other.name for other in path.parent.iterdir() if idx_set(other.name) == idx_set(path.name))


def idx_set(name: str) -> str | None:
    """What the names of a pair of IDX files share."""
    return re.sub(r"images?|labels?", "", IDX_NAME.sub("", name).lower()) if IDX_NAME.search(name) else None


def walk(root: Path, skip: Callable[[str, str], None]) -> Iterator[str]:
    """The relative paths of the files under `root`, following links. `skip` hears of folders passed over."""
    pending: list[tuple[str, tuple[Path, ...]]] = [("", (root.resolve(),))]
    count = 0
    while pending:
        prefix, trail = pending.pop()
        try:
            with os.scandir(trail[-1]) as entries:
                for entry in entries:
                    check_count(root, count := count + 1)
                    name = prefix + entry.name
                    if is_clutter(entry.name):
                        continue
                    if not entry.is_symlink():
                        if entry.is_dir():
                            pending.append((name + "/", (*trail, Path(entry.path))))
                        elif entry.is_file():
                            yield name
                    elif not (target := Path(os.path.realpath(entry.path))).is_dir():
                        yield name  # a broken link is reported when it is read
                    elif any(folder.is_relative_to(target) for folder in trail):
                        skip(name, "a link to a folder that holds it")
                    else:
                        pending.append((name + "/", (*trail, target)))
        except OSError as error:
            if not prefix:
                raise InputError(f"Cannot list {root}: {error.strerror}. Check its permissions.") from error
            skip(prefix, f"a folder that cannot be listed ({error.strerror})")


def dataset_name(path: Path) -> str:
    name = encodable(Path(os.path.abspath(path)).name)  # noqa: PTH100 - a link keeps the name that the user gave
    return name if path.is_dir() else re.sub(r"(\.tar)?\.\w+$", "", name)


DAMAGE = (
    OSError,
    EOFError,
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    NotImplementedError,
)
_TOO_LARGE = f"larger than the limit of {MAX_FILE_BYTES:,} bytes"
_FIRST_BYTES = 1 << 16  # a smaller file is read without asking its size


@contextmanager
def refusing_damage(where: object, *also: type[Exception]) -> Iterator[None]:
    damage: tuple[type[Exception], ...] = (*DAMAGE, *also)
    try:
        yield
    except InputError:
        raise
    except damage as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(
            f"Cannot read {where}: {cause}. Check that the file is whole and readable."
        ) from error


class Tree(ABC):
    path: Path

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: list[Skipped] = []

    @cached_property
    def names(self) -> list[str]:
        """Every file but hidden ones and the clutter of operating systems."""
        with refusing_damage(self.path):
            return sorted(self._list())

    def has(self, name: str) -> bool:
        return name in self._name_set

    def where(self, name: str) -> str:
        return encodable(str(self.path / name))

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        """The file's content, decompressed if its name ends in .gz."""
        with refusing_damage(self.where(name)), self._open(name) as file:
            if suffix(name) == ".gz":
                with gzip.open(file) as inner:
                    yield inner  # type: ignore[misc]
            else:
                yield file

    def read(self, names: Sequence[str], rows: Rows) -> Iterator[Batch]:
        typical = np.mean([self.size(names[row]) for row in rows[:: len(rows) // 8 + 1].tolist()])
        for batch in in_batches(rows, min(rows_per_batch(float(typical)), max(4, min(256, len(rows) // 64)))):
            yield batch, (self.content(names[row]) for row in batch.tolist())

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def _list(self) -> list[str]: ...

    @abstractmethod
    def _open(self, name: str) -> AbstractContextManager[IO[bytes]]: ...

    @cached_property
    def _name_set(self) -> set[str]:
        return set(self.names)

    def content(self, name: str) -> Raw:
        try:
            with self._open(name) as file:
                start = file.read(_FIRST_BYTES)
                if not (more := file.read(1)):
                    return start
                if self.size(name) > MAX_FILE_BYTES:
                    return Unreadable(_TOO_LARGE)
                return b"".join((start, more, file.read()))
        except DAMAGE as error:
            return Unreadable(str(getattr(error, "strerror", None) or "damaged in the archive").lower())

    def _admit(self, stored: str) -> str | None:
        """The tidy name of an archive's member, if it is to be read."""
        name = posixpath.normpath(stored.replace("\\", "/")).lstrip("/")
        if ".." in stored.replace("\\", "/").split("/"):
            self.skipped.append(Skipped(encodable(stored), "a path that leads out of the archive"))
            return None
        return None if any(map(is_clutter, name.split("/"))) else name


class Folder(Tree):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._root = str(path.absolute())  # images may be read again after the working folder has changed

    def has(self, name: str) -> bool:
        return os.path.isfile(self.full(name))  # noqa: PTH113

    def size(self, name: str) -> int:
        try:
            return os.stat(self.full(name)).st_size  # noqa: PTH116
        except (OSError, ValueError):
            return 0  # reading it will give the cause

    def _list(self) -> list[str]:
        return list(walk(self.path, lambda name, cause: self.skipped.append(Skipped(encodable(name), cause))))

    def _open(self, name: str) -> IO[bytes]:
        return open(self.full(name), "rb", buffering=0)  # noqa: PTH123

    def full(self, name: str) -> str:
        return os.path.join(self._root, name)  # noqa: PTH118 - a Path for each file costs more than reading it


class Zip(Tree):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with refusing_damage(path):
            self._archive = zipfile.ZipFile(path)
        members = self._archive.infolist()
        check_count(path, len(members))
        check_expansion(path, path.stat().st_size, sum(member.file_size for member in members))
        self._members = {}
        for member in members:
            if member.flag_bits & 1:
                raise InputError(f"{path} is protected by a password. Unpack it first.")
            stored = member.filename
            if not member.flag_bits & 0x800:  # macOS writes UTF-8 without saying so
                raw = member.orig_filename.replace("\\", "/").encode("cp437")
                stored = raw.decode(errors="backslashreplace").replace("\\x", "%")
            if not stored.endswith("/") and (name := self._admit(stored)):
                self._members[name] = member

    def size(self, name: str) -> int:
        return self._members[name].file_size

    def _list(self) -> list[str]:
        return list(self._members)

    def _open(self, name: str) -> IO[bytes]:
        return self._archive.open(self._members[name])

    def read(self, names: Sequence[str], rows: Rows) -> Iterator[Batch]:
        return _read_in_turn(rows, lambda row: self.content(names[row]))


class Tar(Tree):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._spans: dict[str, tuple[int, int]] = {}  # offset and size
        packed = path.stat().st_size
        with refusing_damage(path), tarfile.open(path) as archive:
            for count, member in enumerate(iter(archive.next, None)):
                archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
                check_count(path, count)
                check_expansion(path, packed, member.offset_data + member.size)
                if member.isdir() or not (name := self._admit(member.name)):
                    continue
                if member.isfile() and not member.issparse():
                    self._spans[name] = member.offset_data, member.size
                    continue
                beside = posixpath.dirname(name) if member.issym() else ""
                if span := self._spans.get(posixpath.normpath(posixpath.join(beside, member.linkname))):
                    self._spans[name] = span
                else:
                    self.skipped.append(Skipped(encodable(name), "a link or special file in the archive"))

    def size(self, name: str) -> int:
        return self._spans[name][1]

    def _list(self) -> list[str]:
        return list(self._spans)

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        with tarfile.open(self.path) as archive:
            yield self._member(archive, name)

    def _member(self, archive: tarfile.TarFile, name: str) -> IO[bytes]:
        member = tarfile.TarInfo(name)
        member.offset_data, member.size = self._spans[name]
        file = archive.extractfile(member)
        assert file is not None
        return file

    def read(self, names: Sequence[str], rows: Rows) -> Iterator[Batch]:
        # A compressed tar can only be read forwards, so links to one file must share one reading.
        offsets = [self._spans[names[row]][0] for row in rows.tolist()]
        with refusing_damage(self.path), tarfile.open(self.path) as archive:

            @lru_cache(maxsize=1)
            def content(offset: int, size: int) -> Raw:
                if size > MAX_FILE_BYTES:
                    return Unreadable(_TOO_LARGE)
                archive.fileobj.seek(offset)
                return archive.fileobj.read(size)

            yield from _read_in_turn(rows[np.argsort(offsets)], lambda row: content(*self._spans[names[row]]))


def _read_in_turn(rows: Rows, content: Callable[[int], Raw]) -> Iterator[Batch]:
    """For archives, whose one open file threads cannot share."""
    raws: list[Raw] = []
    size = 0
    for stop, row in enumerate(rows.tolist(), 1):
        raws.append(raw := content(row))
        size += len(raw) if isinstance(raw, bytes) else 0
        if size > BATCH_BYTES or len(raws) == BATCH_ROWS or stop == len(rows):
            yield rows[stop - len(raws) : stop], raws
            raws, size = [], 0


class Files(Store):
    """Image files of a tree."""

    def __init__(self, tree: Tree, names: Sequence[str]) -> None:
        self.tree, self.names = tree, names

    def name(self, row: int) -> str:
        return encodable(self.names[row])

    def read(self, rows: Rows) -> Iterator[Batch]:
        return self.tree.read(self.names, rows)

    def file(self, row: int) -> str | None:
        return self.tree.full(self.names[row]) if isinstance(self.tree, Folder) else None

    def could_equal(self, rows: Rows, others: Rows) -> Rows:
        sizes = self._sizes(others)
        if np.isin(self._sizes(rows[:: len(rows) // 100 + 1]), sizes).mean() > 0.5:
            return rows  # sizes would rule out too few to be worth asking for
        return rows[np.isin(self._sizes(rows), sizes)]

    def followed_by(self, others: Sequence[Store], lengths: Sequence[int]) -> Store:
        """As one list where the tree is the same, so that an archive is read once."""
        alike = [each for each in others if isinstance(each, Files) and each.tree is self.tree]
        if len(alike) < len(others):
            return super().followed_by(others, lengths)
        return Files(self.tree, [name for each in (self, *alike) for name in each.names])

    def _sizes(self, rows: Rows) -> list[int]:
        return [self.tree.size(self.names[row]) for row in rows.tolist()]
