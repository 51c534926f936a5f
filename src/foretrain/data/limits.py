"""The sizes past which input is refused. docs/guide/inputs.md states them."""

from foretrain.core.errors import InputError

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 1 << 30
MAX_FILES = 5_000_000
MAX_CLASSES = 25_000
MAX_EXPANSION = 200
SMALL_ARCHIVE_BYTES = 1 << 30  # unpacked; below this any expansion is harmless


def check_count(where: object, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(
            f"{where} holds more than the limit of {MAX_FILES:,} files or rows. Use a part of it."
        )


def check_expansion(where: object, packed: int, unpacked: int) -> None:
    if unpacked > max(SMALL_ARCHIVE_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{where} would expand from {packed:,} to {unpacked:,} bytes, past the limit of {MAX_EXPANSION} "
            "times. If you trust it, unpack it first."
        )
