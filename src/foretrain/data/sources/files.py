"""Which files count, and a folder or an archive as one thing: relative paths that can be opened."""

import gzip
import lzma
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np

from foretrain.core import table_suffixes
from foretrain.core.arguments import as_path
from foretrain.core.errors import InputError
from foretrain.core.text import encodable
from foretrain.data.images.formats import Raw, Unreadable
from foretrain.data.limits import MAX_FILE_BYTES, check_count
from foretrain.data.sources.listing import (
    Batch,
    Listing,
    Rows,
    Skipped,
    Store,
    in_batches,
    rows_per_batch,
)
from foretrain.data.splits import is_only_a_split_name

_READ = ".jpg .jpeg .jpe .jfif .png .webp .bmp .tif .tiff .ppm .pgm .pbm .pnm .gif .avif .jp2"
_NOT_READ = ".heic .heif .dcm .svg .psd .cr2 .nef .arw .dng .jxl"  # listed as skipped, not ignored
IMAGE_SUFFIXES = frozenset(f"{_READ} {_NOT_READ}".split())
LISTS = frozenset({".txt", ".lst", ".list", ""})  # most such files are something else
TEXT_TABLES = LISTS | table_suffixes.TEXT
ARROW_TABLES = table_suffixes.COLUMNAR
TABLES = LISTS | table_suffixes.ALL
OPAQUE = frozenset({".mat", ".pkl"})
UNREAD_LABELS = OPAQUE | {".json", ".xml", ".yaml", ".yml", ".gz"}  # named, if they could hold the labels
TAR_ENDINGS = (".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
IDX_NAME = re.compile(r"[-_.]idx\d[-_.]\w+(\.gz)?$|-ubyte(\.gz)?$", re.IGNORECASE)

LABEL_SUFFIXES = TABLES | UNREAD_LABELS
_MOST_LABEL_FILES = 200  # in one folder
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
    _, dot, ending = name.rpartition(".")
    return dot + ending.lower() if dot and "/" not in ending else ""


def stem(name: str) -> str:
    """The file's name without its folders and its extension."""
    base = name.rpartition("/")[2]
    return base.rpartition(".")[0] or base


def is_clutter(part: str) -> bool:
    """Hidden files, what systems leave behind, and Excel's lock files."""
    return part.startswith((".", "~$")) or part.lower() in _CLUTTER


def label_files(names: Sequence[str]) -> list[str]:
    """The files that could list the images: not those of which each image has its own, such as its boxes."""
    found = [name for name in names if suffix(name) in LABEL_SUFFIXES]
    found = [name for name in found if suffix(name) or is_only_a_split_name(stem(name))]
    found = [name for name in found if not name.lower().endswith(TAR_ENDINGS) and not IDX_NAME.search(name)]
    loose = [name for name in found if suffix(name) in LISTS or suffix(name) in UNREAD_LABELS]
    if not loose:
        return found
    stems = {stem(name) for name in names if suffix(name) in IMAGE_SUFFIXES}
    crowds = Counter(map(posixpath.dirname, loose))
    own = {
        name
        for name in loose
        if (stem(name) in stems or crowds[posixpath.dirname(name)] > _MOST_LABEL_FILES)
        and not is_only_a_split_name(stem(name))
    }
    return [name for name in found if name not in own]


def existing(source: str | os.PathLike[str]) -> Path:
    path = as_path("The dataset", source)
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist. Give the path of a dataset's folder or file.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its links.") from error
    return path


def companions(path: Path) -> list[str]:
    """The names of a lone file and, as IDX keeps labels apart from images, of the file that pairs with it."""
    if not IDX_NAME.search(path.name):
        return [path.name]
    with refusing_damage(path.parent):
        return sorted(each.name for each in path.parent.iterdir() if idx_set(each.name) == idx_set(path.name))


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
                    elif not os.path.isdir(target := Path(os.path.realpath(entry.path))):  # noqa: PTH112
                        if os.path.isfile(target) or not os.path.exists(target):  # noqa: PTH110, PTH113
                            yield name  # a broken link is reported when it is read; a pipe would never end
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
TOO_LARGE = f"larger than the limit of {MAX_FILE_BYTES:,} bytes"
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

    def head(self, name: str, size: int) -> bytes:
        """The start of a file; nothing if it cannot be read."""
        with suppress(InputError), self.open(name) as file:
            return file.read(size)
        return b""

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
                    return Unreadable(TOO_LARGE)
                return b"".join((start, more, file.read()))
        except (*DAMAGE, ValueError) as error:
            return Unreadable(str(getattr(error, "strerror", None) or "damaged in the archive").lower())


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


def image_files(listing: Listing) -> Sequence[str]:
    assert isinstance(listing.store, Files)
    return listing.store.names


def unlabelled_files(tree: Tree, names: Sequence[str]) -> Listing:
    return Listing("image files", Files(tree, names), [""] * len(names), [""] * len(names))
