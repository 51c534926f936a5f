"""Results that were slow to compute, kept as JSON. A broken or unwritable cache costs only time."""

import contextlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
import xxhash

from foretrain.core.errors import InputError
from foretrain.core.files import cache_folder, replacing

T = TypeVar("T")


def cached(
    kind: str, key_parts: object, result_type: type[T], compute: Callable[[], T], *, enabled: bool = True
) -> T:
    """The stored result for this key, or else `compute()`, which is then stored.

    `key_parts` is anything that JSON can hold, and `result_type` anything that msgspec can: dataclasses,
    tuples, bytes, but no arrays. The key also covers the package's code and shipped tables.
    """
    if not enabled:
        return compute()
    key = msgspec.json.encode([package_digest(), key_parts], order="deterministic", enc_hook=_plain)
    path = cache_folder() / kind / f"{xxhash.xxh3_128_hexdigest(key)}.json"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        entry = msgspec.json.decode(path.read_bytes(), type=_Entry)
        if entry.checksum == xxhash.xxh3_64_hexdigest(entry.result):
            return msgspec.json.decode(entry.result, type=result_type)
    result = compute()
    with contextlib.suppress(InputError, UnicodeEncodeError), replacing(path) as draft:
        encoded = msgspec.json.encode(result, enc_hook=_plain)
        draft.write_bytes(
            msgspec.json.encode(_Entry(xxhash.xxh3_64_hexdigest(encoded), msgspec.Raw(encoded)))
        )
    return result


class _Entry(msgspec.Struct):
    checksum: str  # damage can leave valid JSON with another number in it
    result: msgspec.Raw


@cache
def package_digest() -> str:
    package = Path(__file__).parents[1]
    digest = xxhash.xxh3_128()
    for path in sorted(package.rglob("*")):
        if "__pycache__" not in path.parts and not path.name.startswith(".") and path.is_file():
            digest.update(path.relative_to(package).as_posix().encode() + b"\0" + path.read_bytes())
    return digest.hexdigest()


def _plain(value: object) -> object:
    """NumPy's numbers, and paths."""
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise NotImplementedError(f"{type(value).__name__} cannot be cached")
