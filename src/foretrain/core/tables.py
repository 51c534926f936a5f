"""Tables as people save them, and CSV that is safe to open in a spreadsheet."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from foretrain.core import table_suffixes
from foretrain.core.arguments import PathLike
from foretrain.core.errors import InputError
from foretrain.core.files import replacing
from foretrain.core.text import encodable, listed

MISSING = frozenset(
    {"", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "<NA>", "null", "NULL"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?"}
)
"""How pandas, R, databases and spreadsheets write a cell that has no value."""

_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 60
_FORMULA = r"'*[=+\-@]"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"


def read_table(path: PathLike, *, most_rows: int | None = None) -> pa.Table:
    """Read CSV, TSV, Excel, JSON Lines, Parquet or Arrow. More than `most_rows` are refused unread.

    The last three keep their types. Other cells are trimmed strings, so `007` survives, and null when empty.
    Titles and blank rows are dropped. A column with no name, such as the index that pandas writes, is named
    by its position: `column 1`.
    """
    with refusing_bad_tables(path), Path(path).open("rb") as file:
        sheets = read_sheets(path, file if file.seekable() else io.BytesIO(file.read()), most_rows)
    if len(sheets) > 1:
        raise InputError(f"{path} has tables on the sheets {listed(sheets)}. Save the one to read as CSV.")
    (table,) = sheets.values()
    return with_header(path, table) if lacks_header(table) else table


def read_sheets(path: PathLike, file: IO[bytes], most_rows: int | None) -> dict[str, pa.Table]:
    """The tables of an open file: only a workbook has several. A header that is a row of cells stays one."""
    ending, start = Path(path).suffix.lower(), file.read(4)
    file.seek(0)
    with refusing_bad_tables(path):
        if start == b"PAR1" or ending == ".parquet":
            from pyarrow.parquet import ParquetFile

            parquet = ParquetFile(file, pre_buffer=False)
            _check_rows(path, parquet.metadata.num_rows, most_rows)
            return {"": parquet.read(use_threads=False)}
        if ending in table_suffixes.ARROW:
            schema, batches = arrow_batches(file)
            kept, count = [], 0
            for batch in batches:
                _check_rows(path, count := count + len(batch), most_rows)
                kept.append(batch)
            return {"": pa.Table.from_batches(kept, schema)}
        if ending in table_suffixes.WORKBOOKS:
            return _read_workbook(path, file)
        if most_rows is not None:
            _check_lines(path, file, most_rows)
        if ending in table_suffixes.JSON_LINES:
            from pyarrow import json

            content = file.read().decode("utf-8-sig").encode()
            options = json.ReadOptions(use_threads=False, block_size=1 << 24)
            return {"": json.read_json(pa.BufferReader(content), options)}
        return {"": _read_text(path, file.read())}


def from_rows(path: PathLike, rows: Iterable[Iterable[object]]) -> pa.Table:
    """Rows of cells go the way of a CSV file, since they have the same titles and blank rows."""
    csv.writer(text := io.StringIO()).writerows(rows)
    return _read_text(path, text.getvalue().encode(), ",")


def arrow_batches(file: IO[bytes]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """Of either of Arrow's two formats: the file, which Feather is, or the stream."""
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    if is_stream:
        stream = pa.ipc.open_stream(file)
        return stream.schema, iter(stream)
    reader = pa.ipc.open_file(file)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def lacks_header(table: pa.Table) -> bool:
    return table.column_names == positions(table.num_columns)


def positions(width: int) -> list[str]:
    return [f"column {number + 1}" for number in range(width)]


def with_header(path: PathLike, table: pa.Table) -> pa.Table:
    """The table below its first row, which names its columns."""
    columns: dict[str, pa.ChunkedArray] = {}
    for position, cells in zip(table.column_names, table.columns, strict=True):
        if (name := cells[0].as_py()) in columns:
            raise InputError(
                f"{path} has two columns named {name!r}. Give each its own name in the first row."
            )
        if cells.null_count < len(cells):
            columns[name or position] = cells[1:]
    return pa.Table.from_arrays(list(columns.values()), names=list(columns))


@contextmanager
def refusing_bad_tables(path: PathLike) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as Parquet.") from None
    except MemoryError:
        raise InputError(f"{path} is too large for the free memory. Use a part of it.") from None
    except (pa.ArrowException, csv.Error) as error:
        cause = str(error).rstrip(". ")
        raise InputError(f"Cannot read {path} as a table: {cause}. Fix it, or export it again.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the file.") from error


def write_csv(path: PathLike, columns: Mapping[str, Any]) -> None:
    """Write columns (lists, NumPy or Arrow arrays) atomically; None is an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off.
    """
    arrays = [_array(cells) for cells in columns.values()]
    names = _escaped(_array(list(columns))).to_pylist()
    table = pa.table([_escaped(cells) for cells in arrays], names=names)
    with replacing(path) as draft:
        pyarrow.csv.write_csv(table, draft)


def _array(cells: Any) -> pa.Array:
    try:
        return pa.array(cells)
    except UnicodeError:  # file names that are not UTF-8
        return pa.array([cell and encodable(cell) for cell in cells])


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


def _check_rows(path: PathLike, count: int, most_rows: int | None) -> None:
    if most_rows is not None and count > most_rows:
        raise InputError(f"{path} holds more than the limit of {most_rows:,} rows. Use a part of it.")


def _check_lines(path: PathLike, file: IO[bytes], most_rows: int) -> None:
    count = -1  # for the header
    while piece := file.read(1 << 20):
        count += piece.count(b"\n") or piece.count(b"\r")
        _check_rows(path, count, most_rows)
    file.seek(0)


def _read_workbook(path: PathLike, file: IO[bytes]) -> dict[str, pa.Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    def text(cell: object) -> object:
        return int(cell) if isinstance(cell, float) and cell.is_integer() else cell

    tables = {}
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        for sheet in workbook.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                rows = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
                with suppress(InputError):  # a sheet of notes, or an empty one
                    tables[sheet.name] = from_rows(path, (map(text, row) for row in rows))
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it again, or as CSV.") from error
    if not tables:
        raise InputError(f"No sheet of {path} holds a table. Give each column a name in the first row.")
    return {name: table for name, table in tables.items() if table.num_columns > 1} or tables


def _read_text(path: PathLike, content: bytes, separators: str = _SEPARATORS) -> pa.Table:
    separator, lines_above, width = _layout(path, content, separators)
    *_, body = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read().split("\n", lines_above)
    names = positions(width)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        pyarrow.csv.ReadOptions(column_names=names, block_size=1 << 24, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f"{separator} \t") else "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    has_escapes = "'" in body
    columns, filled_rows = [], None
    for cells in table.columns:
        cells = pc.utf8_trim_whitespace(cells)
        cells = _unescaped(cells) if has_escapes else cells
        filled = pc.binary_length(cells).cast(pa.bool_())
        if not pc.all(filled).as_py():
            cells = pc.if_else(filled, cells, pa.nulls(1, pa.string())[0])
        columns.append(cells)
        filled_rows = filled if filled_rows is None else pc.or_(filled_rows, filled)
    table = pa.Table.from_arrays(columns, names=names)
    # In a lone column, "" is how a missing value is written; an empty line never got this far.
    return table if width == 1 or pc.all(filled_rows).as_py() else table.filter(filled_rows)


def _layout(path: PathLike, content: bytes, separators: str) -> tuple[str, int, int]:
    """The separator, the number of lines above the header, and the number of cells in a row."""
    samples = {separator: _first_rows(content, separator) for separator in separators}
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
