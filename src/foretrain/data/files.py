"""Which files count, and for what. Light to import, since a cached result needs only this."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from foretrain.core.errors import InputError
from foretrain.data.limits import check_count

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


def printable(name: str) -> str:
    """A file name as text, even if its bytes are not UTF-8."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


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
    name = printable(Path(os.path.abspath(path)).name)  # noqa: PTH100 - a link keeps the name that the user gave
    return name if path.is_dir() else re.sub(r"(\.tar)?\.\w+$", "", name)
