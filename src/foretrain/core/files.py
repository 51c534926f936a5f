"""Where foretrain keeps its own files, how it writes any file, and the one guard on a user's outputs."""

import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path

import platformdirs
import xxhash

from foretrain.core.arguments import PathLike, as_path
from foretrain.core.errors import InputError

_LONGEST_NAME = 255  # bytes, on every usual file system


def cache_folder() -> Path:
    """For what can be computed again."""
    home = os.environ.get("FORETRAIN_HOME")
    return Path(home).expanduser() / "cache" if home else platformdirs.user_cache_path("foretrain")


def data_folder() -> Path:
    """For what must be kept."""
    home = os.environ.get("FORETRAIN_HOME")
    return Path(home).expanduser() if home else platformdirs.user_data_path("foretrain")


class Output(os.PathLike[str]):
    """A file that the user asked for. Make it before the work, and give it to `replacing` after.

    It is never one of the `inputs`, nor inside one. A file that exists is replaced only with `force`, or if
    the same `writer`, such as "classify --out", wrote it and it has not changed since. Its content alone
    would prove nothing, so each write leaves a receipt in the data folder. An input is a path, or a
    dataset that was read from one; any other is ignored.
    """

    def __init__(
        self, path: PathLike, writer: str, *, inputs: Iterable[object] = (), force: bool = False
    ) -> None:
        self.path, self.writer, self.force = as_path("The output", path), writer, force
        self._target = _real(self.path)
        self._receipt = data_folder() / "written" / xxhash.xxh3_128_hexdigest(os.fsencode(self._target))
        for source in (getattr(given, "source", given) for given in inputs):
            if isinstance(source, str | os.PathLike) and _is_within(
                self._target, as_path("An input", source)
            ):
                raise InputError(
                    f"Writing {self} would change {source}, which this command uses. "
                    "Choose a path outside it."
                )
        self.check()

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def check(self) -> None:
        target = self._target
        try:
            if any(len(os.fsencode(part)) > _LONGEST_NAME for part in target.parts):
                raise _unwritable(self, "its name is too long")
            with suppress(FileNotFoundError):
                found = target.stat()
                if not stat.S_ISREG(found.st_mode):
                    raise _unwritable(self, "it is a folder" if target.is_dir() else "it is not a plain file")
                if found.st_size and not self.force and not self._is_unchanged():
                    raise InputError(
                        f"{self} exists, and either `{self.writer}` did not write it or it has changed. "
                        "Choose another path, or use --force to replace it."
                    )
            tempfile.TemporaryFile(dir=next(folder for folder in target.parents if folder.exists())).close()
        except OSError as error:
            raise _unwritable(self, error.strerror or error) from error

    def keep_receipt(self) -> None:
        with suppress(InputError), replacing(self._receipt) as draft:  # without one, only --force replaces
            draft.write_text(self._signature())

    def _is_unchanged(self) -> bool:
        with suppress(OSError, ValueError):
            return self._receipt.read_text() == self._signature()
        return False

    def _signature(self) -> str:
        with self._target.open("rb") as file:
            return f"{self.writer}\n{file_digest(file, xxhash.xxh3_128).hexdigest()}\n"


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path that becomes `path` only if the block ends well, so no file is ever half-written.

    A file that is replaced keeps its mode.
    """
    target = _real(path)
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix[:16]}")
    if isinstance(path, Output):
        path.check()  # again, since the work may have taken hours
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            if target.exists():
                draft.touch(0o600)  # a private file's new content is never open to others
            yield draft
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error.strerror or error) from error
    if isinstance(path, Output):
        path.keep_receipt()


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links


def _is_within(target: Path, source: Path) -> bool:
    """By identity too, since a file system may ignore letter case."""
    for place in (target, *target.parents):
        with suppress(OSError):
            if place.samefile(source):
                return True
    return target == _real(source)


def _unwritable(path: PathLike, cause: object) -> InputError:
    return InputError(f"Cannot write {path}: {cause}. Choose another path.")
