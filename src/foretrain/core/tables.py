"""Tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import itertools
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from foretrain.core.errors import InputError
from foretrain.core.files import replacing

MISSING = frozenset(
    {"", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "<NA>", "null", "NULL"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?"}
)
"""How pandas, R, databases and spreadsheets write a cell that has no value."""

_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 60
_FORMULA = r"'*[=+\-@]"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"


def read_table(path: str | os.PathLike[str], *, content: bytes | None = None) -> pa.Table:
    """Read CSV, TSV or Parquet. Given `content`, such as an archive's member, `path` only names it.

    Parquet keeps its types. Cells of a text file are trimmed strings, so `007` survives, and null when empty.
    Titles and blank rows are dropped. A column with no name, such as the index that pandas writes, is named
    by its position: `column 1`.
    """
    try:
        content = Path(path).read_bytes() if content is None else content
        if content.startswith(b"PAR1") or Path(path).suffix.lower() == ".parquet":
            from pyarrow.parquet import ParquetFile

            return ParquetFile(pa.BufferReader(content)).read()
        return _read_text(path, content)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as Parquet.") from None
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"Cannot read {path} as a table: {error}. Mend it, or export it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error


def write_csv(path: str | os.PathLike[str], columns: Mapping[str, Any]) -> None:
    """Write columns (lists, NumPy or Arrow arrays) atomically; None is an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off.
    """
    arrays = [pa.array(cells) for cells in columns.values()]
    names = _escaped(pa.array(list(columns), pa.string())).to_pylist()
    table = pa.table([_escaped(cells) for cells in arrays], names=names)
    with replacing(path) as draft:
        pyarrow.csv.write_csv(table, draft)


def _escaped(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    escaped = pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(cells, _SIGNED_NUMBER), cells, escaped)


def _unescaped(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")


def _read_text(path: str | os.PathLike[str], content: bytes) -> pa.Table:
    separator, lines_above, width = _layout(path, content)
    *_, body = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read().split("\n", lines_above)
    positions = [f"column {number + 1}" for number in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(column_names=positions, block_size=1 << 24, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f"{separator} \t") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
    )
    has_escapes = "'" in body
    columns: dict[str, pa.ChunkedArray] = {}
    filled_rows = None
    for position, cells in zip(positions, table.columns, strict=True):
        cells = pc.utf8_trim_whitespace(cells)
        cells = _unescaped(cells) if has_escapes else cells
        name, cells = cells[0].as_py(), cells[1:]
        filled = pc.binary_length(cells).cast(pa.bool_())
        if not name and not pc.any(filled).as_py():
            continue
        if name in columns:
            raise InputError(
                f"{path} has two columns named {name!r}. Give each its own name in the first row."
            )
        if not pc.all(filled).as_py():
            cells = pc.if_else(filled, cells, pa.nulls(1, pa.string())[0])
        columns[name or position] = cells
        filled_rows = filled if filled_rows is None else pc.or_(filled_rows, filled)
    table = pa.Table.from_arrays(list(columns.values()), names=list(columns))
    # In a lone column, "" is how a missing value is written; an empty line never got this far.
    return table if width == 1 or pc.all(filled_rows).as_py() else table.filter(filled_rows)


def _layout(path: str | os.PathLike[str], content: bytes) -> tuple[str, int, int]:
    """The separator, the number of lines above the header, and the number of cells in a row."""
    samples = {separator: _first_rows(content, separator) for separator in _SEPARATORS}
    separator = max(samples, key=lambda separator: _regularity(samples[separator]))
    if not _regularity(samples[separator]):
        separator = ","
    rows = samples[separator]
    if not rows:
        raise InputError(f"{path} is empty. It needs a row of column names, and rows below it.")
    width = _usual_width(rows)
    whole = [cells for cells in rows.values() if len(cells) == width]
    used = [column for column in range(width) if 2 * sum(bool(cells[column]) for cells in whole) > len(whole)]
    for lines_above, cells in rows.items():
        # pandas leaves its index unnamed, and a spreadsheet pads a title to the table's width.
        named = len(cells) == width and all(cells[column] for column in used[1:])
        if named and (any(cells[1:]) or not any(any(row[1:]) for row in whole)):
            return separator, lines_above, width
        if sum(map(bool, cells)) >= max(2, len(used) - 1) and lines_above + 1 in rows:
            break
    raise InputError(
        f"Line {lines_above + 1} of {path} does not name each of the {width} columns below it. "
        "Name them all, or remove the line if it is a title."
    )


def _first_rows(content: bytes, separator: str) -> dict[int, list[str]]:
    """The first rows that hold anything, keyed by the number of lines above each."""
    reader = csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), delimiter=separator)
    rows, lines_above = {}, 0
    try:
        for cells in itertools.islice(reader, _SAMPLE_ROWS):
            if any(trimmed := [cell.strip() for cell in cells]):
                rows[lines_above] = trimmed
            lines_above = reader.line_num
    except csv.Error:  # with the wrong separator, a wide row is one overlong cell
        return {}
    return rows


def _usual_width(rows: dict[int, list[str]]) -> int:
    return Counter(len(cells) for cells in reversed(rows.values())).most_common(1)[0][0]


def _regularity(rows: dict[int, list[str]]) -> int:
    """How many rows a separator splits alike. The header decides against commas inside cells."""
    width = _usual_width(rows) if rows else 1
    return sum(len(cells) == width for cells in rows.values()) if width > 1 else 0
