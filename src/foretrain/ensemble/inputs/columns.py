"""A column of class names, ids or numbers, from Arrow or from Python, in one spelling."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foretrain.core.arguments import from_torch
from foretrain.core.errors import InputError
from foretrain.core.tables import MISSING
from foretrain.core.text import encodable, listed

Kind = Literal["classes", "probabilities", "logits", "embeddings"]
MOST_MEMBERS = 1000
MOST_VOTES = 10**9
MOST_ROWS = 50_000_000  # of one table
INSPECTED_ROWS = 2000
_ID_NAMES = (
    *("id", "task", "sampleid", "imageid", "itemid", "taskid", "uid", "sample", "item"),
    *("path", "filepath", "file", "filename", "image"),
)
_INDEX_NAMES = ("row", "index", "idx", "unnamed0", "indexlevel0")
_MISSING_CELL = f"^({'|'.join(map(re.escape, sorted(MISSING)))})$"
_WHOLE_NUMBER = re.compile(r"-?\d+(?=[.,]0{1,2}$)|-?\d\.\d+e\+\d\d$")


@dataclass(frozen=True)
class Coded:
    values: list[str | None]  # None for a missing one
    codes: np.ndarray  # each row's position in `values`


def spelled(value: Any) -> str | None:
    """`1`, `1.0` and `"1.0"` are one thing; so are None, NaN and an empty cell."""
    if type(value) is int:
        return str(value)
    value = value.decode(errors="backslashreplace") if isinstance(value, bytes) else from_torch(value)
    text = "" if value is None else encodable(str(value)).strip()
    if whole := _WHOLE_NUMBER.match(text):
        return whole[0] if "e" not in text else f"{float(text):.15g}"
    return None if text in MISSING else text


def coded(column: pa.ChunkedArray | np.ndarray) -> Coded:
    if isinstance(column, pa.ChunkedArray):
        cells = column.combine_chunks()
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        cells = cells.cast(pa.string()) if pa.types.is_temporal(cells.type) else cells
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


def ids_of(source: str, column: pa.ChunkedArray) -> pa.Array:
    """Left in Arrow, since each row has its own. `1.0` is `1`, but `007` is not `7`."""
    if column.null_count:
        row = pc.index(column.is_null(), True).as_py() + 1
        raise InputError(f"{source} has no id in row {row:,} below the header. Fill it in.")
    try:
        ids = column.cast(pa.string()).combine_chunks()
    except pa.ArrowException:  # hashes and UUIDs
        ids = pa.array([one.hex() if isinstance(one, bytes) else str(one) for one in column.to_pylist()])
    return pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1")


def numbers(columns: Iterable[pa.ChunkedArray]) -> np.ndarray | None:
    """(rows, columns) with NaN where empty, or None if a cell is not a number."""
    parsed = []
    for column in columns:
        cells = column.combine_chunks()
        if cells.type == pa.string():
            cells = pc.replace_substring_regex(pc.replace_substring(cells, ",", "."), _MISSING_CELL, "nan")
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


def id_columns(source: str, table: pa.Table) -> list[str]:
    """The best first."""
    if repeated := listed(name for name, count in Counter(table.column_names).items() if count > 1):
        raise InputError(f"{source} has two columns named {repeated}. Give each its own name.")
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


@dataclass(frozen=True)
class Predictions:
    """What one member said: `answers` for classes, else `matrix` (samples, columns)."""

    name: str
    source: str  # for messages
    kind: Kind
    ids: pa.Array | None = None
    answers: Coded | None = None
    matrix: np.ndarray | None = None
    classes: list[str | None] | None = None  # the names of the matrix's columns

    def __len__(self) -> int:
        return len(self.answers.codes if self.answers else self.matrix)  # type: ignore[arg-type]


def check_size(source: str, members: int, samples: int) -> None:
    if members > MOST_MEMBERS or members * samples > MOST_VOTES:
        raise InputError(
            f"{source} gives {members:,} members on {samples:,} samples; the limits are {MOST_MEMBERS:,} "
            f"members and {MOST_VOTES:,} votes. Keep fewer, with a row for each sample and a column for "
            "each member."
        )


def binary(name: str, source: str, scores: np.ndarray, kind: Kind | None) -> Predictions:
    """A lone column of scores is the chance of class 1."""
    if kind == "logits":
        return Predictions(
            name, source, kind, matrix=np.stack([scores * 0, scores], axis=1), classes=["0", "1"]
        )
    if (scores < 0).any() or (scores > 1).any():
        low, high = math.floor(np.nanmin(scores).clip(-1e9)), math.ceil(np.nanmax(scores).clip(max=1e9))
        raise InputError(
            f"{source}: the scores of {name} run from {low} to {high}, but a probability is between 0 and 1. "
            f"If they are preferences, rescale them as (score - {low}) / {high - low}; else say what they "
            "are with --kind: classes, logits or embeddings."
        )
    return Predictions(
        name, source, "probabilities", matrix=np.stack([1 - scores, scores], axis=1), classes=["0", "1"]
    )


def unclear(source: str) -> InputError:
    return InputError(
        f"{source} holds fractions that are not probabilities: a row sums to over 1, or a cell is negative. "
        "Fix it, or say what they are with --kind: classes, probabilities, logits or embeddings."
    )


def has_fractions(array: np.ndarray) -> bool:
    """A lone one among many whole numbers is a slip of the hand."""
    head = array[:INSPECTED_ROWS]
    slips = int(head.size > 20)
    return array.dtype.kind == "f" and int(np.count_nonzero(head[np.isfinite(head)] % 1)) > slips


def sums_to_one(matrix: np.ndarray) -> bool:
    head = np.nan_to_num(matrix[:INSPECTED_ROWS].astype(np.float32))
    sums = head.sum(axis=1)
    return bool(sums.any() and head.min() >= 0 and np.allclose(sums[sums > 0], 1, atol=0.05))
