"""Where foretrain keeps its own files, and how it writes any file."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from foretrain.core.errors import InputError


def cache_folder() -> Path:
    """For what can be computed again."""
    home = os.environ.get("FORETRAIN_HOME")
    return Path(home).expanduser() / "cache" if home else platformdirs.user_cache_path("foretrain")


def data_folder() -> Path:
    """For what must be kept."""
    home = os.environ.get("FORETRAIN_HOME")
    return Path(home).expanduser() if home else platformdirs.user_data_path("foretrain")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path that becomes `path` only if the block ends well, so no file is ever half-written."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error.strerror or error) from error


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse now what `replacing` would refuse once the work is done."""
    target = Path(path).resolve()
    try:
        if target.is_dir():
            raise _unwritable(path, "it is a folder")
        tempfile.TemporaryFile(dir=next(folder for folder in target.parents if folder.exists())).close()
    except OSError as error:
        raise _unwritable(path, error.strerror or error) from error


def _unwritable(path: str | os.PathLike[str], cause: object) -> InputError:
    return InputError(f"Cannot write {path}: {cause}. Choose another path.")


def refuse_inside(out: str | os.PathLike[str], source: object) -> None:
    """What is written among a user's images would be read as part of them the next time."""
    if isinstance(source, str | os.PathLike) and Path(out).resolve().is_relative_to(Path(source).resolve()):
        raise InputError(f"{out} would be written into your data, {source}. Give a path outside it.")
