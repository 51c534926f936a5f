"""ZIP and tar files, read in place."""

import io
import posixpath
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.text import encodable
from foretrain.data.images.formats import Raw, Unreadable
from foretrain.data.limits import MAX_FILE_BYTES, check_count, check_expansion
from foretrain.data.sources.files import (
    DAMAGE,
    LABEL_SUFFIXES,
    TOO_LARGE,
    Tree,
    is_clutter,
    refusing_damage,
    suffix,
)
from foretrain.data.sources.listing import BATCH_BYTES, BATCH_ROWS, Batch, Rows, Skipped

_KEPT_BYTES = 1 << 26
_MOST_PADDING = 4 << 20  # of the zeros that end a tar; more is a download that was never filled in


class _Archive(Tree):
    def _admit(self, stored: str) -> str | None:
        """The tidy name of a member, if it is to be read."""
        if ".." in stored.replace("\\", "/").split("/"):
            self.skipped.append(Skipped(encodable(stored), "a path that leads out of the archive"))
            return None
        # Beside slashes, a backslash is no separator: in Shift JIS it is half of a character.
        path = stored if "/" in stored.removeprefix("./") else stored.replace("\\", "/")
        name = posixpath.normpath(path).lstrip("/")
        return None if path.endswith("/") or any(map(is_clutter, name.split("/"))) else name


class Zip(_Archive):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with refusing_damage(path, UnicodeDecodeError):
            self._archive = zipfile.ZipFile(path)
        members = self._archive.infolist()
        check_count(path, len(members))
        check_expansion(path, path.stat().st_size, sum(member.file_size for member in members))
        self._members = {}
        for member in members:
            if member.flag_bits & 1:
                raise InputError(f"{path} is protected by a password. Unpack it first.")
            stored = member.filename
            # With no flag and no Unicode field, the name is UTF-8 from macOS or in an unknown code page.
            if not member.flag_bits & 0x800 and stored.replace("\\", "/") == member.orig_filename.replace(
                "\\", "/"
            ):
                stored = member.orig_filename.encode("cp437").decode(errors="surrogateescape")
            if name := self._admit(stored):
                self._members[name] = member

    def size(self, name: str) -> int:
        return self._members[name].file_size

    def _list(self) -> list[str]:
        return list(self._members)

    def _open(self, name: str) -> IO[bytes]:
        return self._archive.open(self._members[name])

    def read(self, names: Sequence[str], rows: Rows) -> Iterator[Batch]:
        return _read_in_turn(rows, lambda row: self.content(names[row]))


class Tar(_Archive):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._spans: dict[str, tuple[int, int]] = {}  # offset and size
        self._kept: dict[str, bytes] = {}  # tables and lists: to reach one again means to decompress again
        packed, room = path.stat().st_size, _KEPT_BYTES * (suffix(path.name) != ".tar")
        with refusing_damage(path), tarfile.open(path) as archive:
            for count, member in enumerate(iter(archive.next, None)):
                archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
                check_count(path, count)
                check_expansion(path, packed, member.offset_data + member.size)
                if member.isdir() or not (name := self._admit(member.name)):
                    continue
                if member.isfile() and not member.issparse():
                    self._spans[name] = member.offset_data, member.size
                    self._kept.pop(name, None)
                    if suffix(name) in LABEL_SUFFIXES and suffix(name) and member.size < room:
                        self._kept[name] = self._member(archive, name).read()
                        room -= member.size
                    continue
                beside = posixpath.dirname(name) if member.issym() else ""
                if span := self._spans.get(posixpath.normpath(posixpath.join(beside, member.linkname))):
                    self._spans[name] = span
                else:
                    self.skipped.append(Skipped(encodable(name), "a link or special file in the archive"))
            _check_end(archive)

    def size(self, name: str) -> int:
        return self._spans[name][1]

    def _list(self) -> list[str]:
        return list(self._spans)

    @contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        if name in self._kept:
            yield io.BytesIO(self._kept[name])
            return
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
                    return Unreadable(TOO_LARGE)
                archive.fileobj.seek(offset)
                return archive.fileobj.read(size)

            yield from _read_in_turn(rows[np.argsort(offsets)], lambda row: content(*self._spans[names[row]]))


def _check_end(archive: tarfile.TarFile) -> None:
    """`tarfile` takes a bad header, or a cut between members, for the end, which should be all zeros."""
    if archive.fileobj.tell() - archive.offset < tarfile.BLOCKSIZE:
        raise tarfile.ReadError(f"it is cut short at byte {archive.offset:,}")
    rest = archive.fileobj.read(_MOST_PADDING)
    if rest.strip(b"\0") or len(rest) == _MOST_PADDING:
        raise tarfile.ReadError(f"it is damaged: the header at byte {archive.offset:,} is bad")


def is_shard(path: Path) -> bool:
    """Whether a tar starts as WebDataset's do, with a .cls file beside each image."""
    with suppress(*DAMAGE), tarfile.open(path) as archive:
        return any(member.name.endswith(".cls") for member in islice(archive, 8))
    return False


class Shards(Tree):
    """Several tars of one folder as one tree, with each tar as a folder."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        super().__init__(path)
        self._members: dict[str, tuple[Tar, str]] = {}
        for name in names:
            tar = Tar(path / name)
            self._members |= {f"{name}/{member}": (tar, member) for member in tar.names}
            self.skipped += tar.skipped
            check_count(path, len(self._members))

    def size(self, name: str) -> int:
        tar, member = self._members[name]
        return tar.size(member)

    def _list(self) -> list[str]:
        return list(self._members)

    def _open(self, name: str) -> AbstractContextManager[IO[bytes]]:
        tar, member = self._members[name]
        return tar.open(member)

    def read(self, names: Sequence[str], rows: Rows) -> Iterator[Batch]:
        by_tar: dict[Tar, list[int]] = {}
        for row in rows.tolist():
            by_tar.setdefault(self._members[names[row]][0], []).append(row)
        for tar, own in by_tar.items():
            members, places = [self._members[names[row]][1] for row in own], np.array(own)
            for batch, raws in tar.read(members, np.arange(len(own))):
                yield places[batch], raws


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
