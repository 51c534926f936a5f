"""A column of class names, ids or numbers, from Arrow or from Python, in one spelling."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foretrain.core.errors import InputError

_ID_NAMES = (
    *("id", "task", "sampleid", "imageid", "itemid", "taskid", "uid", "sample", "item"),
    *("path", "filepath", "file", "filename", "image"),
)
_INDEX_NAMES = ("row", "index", "idx", "unnamed0", "indexlevel0")
_MISSING = {"", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL"}
_WHOLE_NUMBER = re.compile(r"-?\d+(?=[.,]0{1,2}$)|-?\d\.\d+e\+\d\d$")


@dataclass(frozen=True)
class Coded:
    values: list[str | None]  # None for a missing one
    codes: np.ndarray  # each row's position in `values`

    def texts(self) -> list[str | None]:
        return np.array(self.values, dtype=object)[self.codes].tolist()


def spelled(value: Any) -> str | None:
    """`1`, `1.0` and `"1.0"` are one thing; so are None, NaN and an empty cell."""
    if type(value) is int:
        return str(value)
    text = "" if value is None else (value.decode() if isinstance(value, bytes) else str(value)).strip()
    if whole := _WHOLE_NUMBER.match(text):
        return whole[0] if "e" not in text else f"{float(text):.15g}"
    return None if text in _MISSING else text


def coded(column: pa.ChunkedArray | np.ndarray) -> Coded:
    if isinstance(column, pa.ChunkedArray):
        cells = column.combine_chunks()
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        cells = cells.dictionary_encode(null_encoding="encode")
        # Unlike to_numpy, DLPack does not import pandas.
        values, codes = cells.dictionary.to_pylist(), np.from_dlpack(cells.indices)
    elif column.dtype == object:
        positions: dict[str | None, int] = {}
        codes = np.array([positions.setdefault(spelled(cell), len(positions)) for cell in column], int)
        values = list(positions)
    elif column.dtype.kind in "iu" and column.size and 0 <= column.min() <= column.max() < len(column):
        present = np.bincount(column.astype(np.intp)) > 0  # far quicker than sorting
        values, codes = (
            np.flatnonzero(present).tolist(),
            np.take(np.cumsum(present, dtype=np.int32) - 1, column),
        )
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        values = distinct.tolist()
    return Coded([spelled(value) for value in values], codes)


def ids_of(column: pa.ChunkedArray) -> pa.Array:
    """Left in Arrow, since each row has its own. `1.0` is `1`, but `007` is not `7`."""
    return pc.replace_substring_regex(column.cast(pa.string()).combine_chunks(), r"^(\d+)\.0$", r"\1")


def numbers(columns: Iterable[pa.ChunkedArray]) -> np.ndarray | None:
    """(rows, columns) with NaN where empty, or None if a cell is not a number."""
    parsed = []
    for column in columns:
        cells = column.combine_chunks()
        if cells.type == pa.string():
            cells = pc.replace_substring_regex(
                pc.replace_substring(cells, ",", "."), "(?i)^(#?n/?a|null|<na>)$", "nan"
            )
        try:
            cells = cells.cast(pa.float32(), safe=False)
        except pa.ArrowException:
            return None
        parsed.append(cells.to_numpy(zero_copy_only=False) if cells.null_count else np.from_dlpack(cells))
    return np.stack(parsed, axis=1)


def named(table: pa.Table, roles: Iterable[str]) -> list[str]:
    """The columns whose names are among `roles`, in that order, whatever their case and punctuation."""
    plain = {name: re.sub(r"[\W_]", "", name.lower()) for name in table.column_names}
    return [name for role in roles for name in plain if plain[name] == role]


def id_columns(table: pa.Table) -> list[str]:
    """The best first."""
    return named(table, _ID_NAMES) + index_columns(table)


def index_columns(table: pa.Table) -> list[str]:
    """Those that may merely count the rows, such as the one that pandas writes without a name."""
    return named(table, _INDEX_NAMES) + ["column 1"] * ("column 1" in table.column_names)


def as_table(source: str, frame: Any, *, series_name: str = "", joined: bool = False) -> pa.Table:
    """A data frame or Series. A pandas index becomes a column; a mere range only if to be `joined`."""
    try:
        if not hasattr(frame, "iloc"):
            return pa.table(frame)
        frame = frame.to_frame(series_name) if frame.ndim == 1 else frame.rename(columns=str)
        return pa.Table.from_pandas(
            frame.rename_axis([None] * frame.index.nlevels), preserve_index=joined or None
        )
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{source} cannot be read as a table: {error}. Give arrays or paths.") from error
