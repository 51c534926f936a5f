"""Tables that hold the images themselves: Parquet and Arrow files, Hugging Face datasets and data frames."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import IO, Any
from urllib.parse import unquote

import msgspec
import pyarrow as pa
from PIL import Image
from pyarrow.parquet import ParquetFile

from foretrain.core.errors import InputError
from foretrain.core.tables import arrow_batches
from foretrain.core.text import encodable, listed
from foretrain.data.images.formats import Raw
from foretrain.data.labels import distinct_names, is_missing, name_labels
from foretrain.data.limits import check_count, check_expansion
from foretrain.data.sources.columns import read_columns
from foretrain.data.sources.files import IMAGE_SUFFIXES, Tree, refusing_damage, stem, suffix
from foretrain.data.sources.listing import (
    Batch,
    Joined,
    Listing,
    Numbered,
    Rows,
    between,
    in_batches,
    rows_per_batch,
)
from foretrain.data.sources.objects import as_raw, image_store
from foretrain.data.sources.options import Options, only, usual
from foretrain.data.splits import Role, role_of, split_name

_ROWS_AT_ONCE = 256


class _Info(msgspec.Struct):
    features: dict[str, object] = {}


class _Metadata(msgspec.Struct):
    info: _Info = msgspec.field(default_factory=_Info)


class _Cells(Mapping[str, list[Any]]):
    """Columns that are read when they are first needed."""

    def __init__(self, names: Iterable[str], read: Callable[[str], list[Any]]) -> None:
        self._read = read
        self._cells: dict[str, list[Any] | None] = dict.fromkeys(names)

    def __getitem__(self, name: str) -> list[Any]:
        if (cells := self._cells[name]) is None:
            cells = self._cells[name] = self._read(name)
        return cells

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)


def values_of(cells: pa.Array | pa.ChunkedArray) -> list[Any]:
    try:
        return cells.to_pylist()
    except (OverflowError, ValueError):  # a time that Python cannot hold is neither a file nor a label
        return [None] * len(cells)


def partition_of(name: str) -> dict[str, str | None]:
    """The columns that Hive's partitioning keeps in a file's path, as in label=cat/part-0.parquet."""
    pairs = [part.split("=", 1) for part in encodable(name).split("/")[:-1] if "=" in part]
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def holds_images(tree: Tree, name: str) -> bool:
    embedded, nested = _pixel_columns(_File(tree, name).schema)
    return bool(embedded or usual("image", nested))


def linked_images(tree: Tree, name: str) -> Iterator[str]:
    """Hugging Face's cells may hold a path in place of the bytes. These start at the tree's root."""
    file = _File(tree, name)
    for column in _pixel_columns(file.schema)[0]:
        for cell in file.cells_without_bytes(column):
            if isinstance(cell, dict) and isinstance(path := cell.get("path"), str):
                yield posixpath.normpath(posixpath.join(posixpath.dirname(name), path))


def read_arrow_files(tree: Tree, names: list[str], options: Options) -> Listing | None:
    files = [_File(tree, name) for name in names if len(names) == 1 or not stem(name).startswith("cache-")]
    files = [file for file in files if file.choose_images(options)]
    if not files:
        return None
    files.sort(key=lambda file: role_of(file.split) not in (Role.TRAIN, None))
    # Hugging Face keeps each configuration of a dataset in a folder, with the same splits in each.
    homes = {file.home for file in files if role_of(file.split) is Role.TRAIN}
    if len(homes) > 1:
        raise InputError(
            f"{tree.path} holds several datasets: {listed(sorted(homes))}. Give the path of one."
        )
    first, counts = files[0], [file.count for file in files]
    check_count(first.where if len(files) == 1 else tree.path, sum(counts))
    cells = _Cells(
        [*_other_columns(first.schema, first.image), *first.partition],
        lambda column: [cell for file in files for cell in file.cells(column)],
    )
    kind = "Parquet" if first.is_parquet else "Arrow"
    splits = [split for file in files for split in [file.split] * file.count]
    hints = [*first.class_names] or [name for name in first.partition if not usual("split", [name])]
    layout = f"{kind}, with images in '{first.image}'"
    listing = read_columns(first.where, layout, Joined(files, counts), cells, splits, options, hints)
    return _with_declared(listing, cells, first.class_names)


def read_huggingface(dataset: Any, split: str, options: Options) -> Listing:
    """Read as the Arrow table that it is, so that `datasets` decodes nothing."""
    where, count = f"The {split or 'Hugging Face'} dataset", len(dataset)
    check_count(where, count)
    table = dataset.with_format("arrow")
    schema = table[:1].schema
    if (image := _image_column(where, schema, options)) is None:
        raise InputError(
            f"{where} has no column of images among {listed(schema.names)}. Make one with "
            "cast_column(name, datasets.Image())."
        )
    class_names = {
        name: distinct_names(kind.names) for name, kind in dataset.features.items() if hasattr(kind, "names")
    }

    def read(column: str) -> list[Any]:
        values = values_of(table.select_columns([column])[:].column(0))
        return name_labels(where, values, class_names[column]) if column in class_names else values

    cells = _Cells(_other_columns(schema, image), read)
    store = _DatasetColumn(split or "dataset", table.select_columns([image]))
    layout = f"a Hugging Face dataset, with images in '{image}'"
    listing = read_columns(where, layout, store, cells, [split] * count, options, list(class_names))
    return _with_declared(listing, cells, class_names)


def read_frame(frame: Any, split: str, options: Options) -> Listing:
    """A data frame of pandas or Polars, or an Arrow table, with a column of paths or of images."""
    where, is_arrow = "The data frame", isinstance(frame, pa.Table)
    keys = {str(key): key for key in (frame.column_names if is_arrow else frame.columns)}
    if len(keys) < len(frame.columns) or not len(frame):
        raise InputError(f"{where} has no rows, or two columns of one name. Give it a row for each image.")
    check_count(where, len(frame))

    def read(name: str) -> list[Any]:
        values = values_of(frame[name]) if is_arrow else frame[keys[name]].to_list()
        return [None if not hasattr(value, "__len__") and is_missing(value) else value for value in values]

    def is_image(cell: Any) -> bool:
        if isinstance(cell, str | os.PathLike):
            return suffix(os.fspath(cell)) in IMAGE_SUFFIXES
        return isinstance(cell, bytes | Mapping | Image.Image) or getattr(cell, "ndim", 0) > 1

    every = _Cells(keys, read)
    image = options.given("image", where, keys) or only(
        "image", where, [name for name in keys if any(map(is_image, every[name][:20]))]
    )
    if image is None:
        raise InputError(
            f"{where} has no column of images or paths among {listed(keys)}. Give --image-column."
        )
    store, count = image_store(split or "frame", every[image])
    cells = _Cells([name for name in keys if name != image], every.__getitem__)
    return read_columns(
        where, f"a data frame, with images in '{image}'", store, cells, [split] * count, options
    )


def _with_declared(listing: Listing, cells: _Cells, class_names: Mapping[str, tuple[str, ...]]) -> Listing:
    """The names and their order, if the labels came from a column that declares them."""
    used = [column for column in class_names if listing.labels_from == f"the column '{column}'"]
    return replace(listing, labels=cells[used[0]], declared=class_names[used[0]]) if used else listing


class _File(Numbered):
    """A Parquet or Arrow file, and the store of its column of images."""

    def __init__(self, tree: Tree, name: str) -> None:
        self.tree, self.file_name, self.title, self.where = tree, name, encodable(name), tree.where(name)
        self.partition, self.image = partition_of(name), ""
        folders = [part for part in name.split("/")[:-1] if "=" not in part]
        self.split = split_name("/".join([*folders, posixpath.basename(name)]))
        self.home = "/".join(part for part in folders if not role_of(part))
        with self._open() as file:
            self.schema = _parquet(file).schema_arrow if self.is_parquet else arrow_batches(file)[0]
            metadata = msgspec.json.decode(
                (self.schema.metadata or {}).get(b"huggingface", b"{}"), type=_Metadata
            )
        self.class_names = {
            column: distinct_names(feature["names"])
            for column, feature in metadata.info.features.items()
            if isinstance(feature, dict) and feature.get("names")
        }

    @property
    def is_parquet(self) -> bool:
        return suffix(self.file_name) == ".parquet"

    def choose_images(self, options: Options) -> bool:
        self.image = _image_column(self.where, self.schema, options) or ""
        return bool(self.image)

    @cached_property
    def count(self) -> int:
        if not self.is_parquet:
            return self._streamed[0]
        with self._open() as file:
            metadata = _parquet(file).metadata
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_expansion(
            self.where, self.tree.size(self.file_name), sum(group.total_byte_size for group in groups)
        )
        return metadata.num_rows

    def cells(self, column: str) -> list[Any]:
        if column not in self.schema.names:
            value = self.partition.get(column)
            values = [
                int(value) if value and value.isdecimal() and column in self.class_names else value
            ] * self.count
        elif self.is_parquet:
            with self._open() as file:
                values = values_of(_parquet(file).read([column], use_threads=False).column(0))
        else:
            values = self._streamed[1][column]
        return (
            name_labels(self.where, values, self.class_names[column])
            if column in self.class_names
            else values
        )

    def cells_without_bytes(self, column: str) -> Iterator[Any]:
        """No embedded image is read: Parquet's footer counts the nulls, and an Arrow file is mapped."""
        if not pa.types.is_struct(self.schema.field(column).type):
            return
        path = os.fsencode(self.tree.path / self.file_name)
        with refusing_damage(self.where, pa.ArrowException), pa.memory_map(path) as file:
            if self.is_parquet:
                parquet = _parquet(file)
                groups = _lacking(parquet, f"{column}.bytes")
                batches = parquet.iter_batches(_ROWS_AT_ONCE, groups, [column], use_threads=False)
            else:
                batches = arrow_batches(file)[1]
            for batch in batches:
                if (cells := batch.column(column)).field("bytes").null_count:
                    yield from values_of(cells.filter(cells.field("bytes").is_null()))

    def read(self, rows: Rows) -> Iterator[Batch]:
        folder = str((self.tree.path / self.file_name).parent)
        with self._open() as file:
            for start, cells in (
                self._parquet_images(file, rows) if self.is_parquet else self._arrow_images(file)
            ):
                if len(own := between(rows, start, start + len(cells))):
                    yield own, _raws(cells, (own - start).tolist(), folder)
                if start + len(cells) > rows[-1]:
                    return

    def _parquet_images(self, file: IO[bytes], rows: Rows) -> Iterator[tuple[int, pa.Array]]:
        parquet, end = _parquet(file), 0
        for number in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(number)
            start, end = end, end + group.num_rows
            if len(between(rows, start, end)):
                size = rows_per_batch(group.total_byte_size / group.num_rows)
                for batch in parquet.iter_batches(size, [number], [self.image], use_threads=False):
                    yield start, batch.column(0)
                    start += len(batch)

    def _arrow_images(self, file: IO[bytes]) -> Iterator[tuple[int, pa.Array]]:
        start = 0
        for batch in arrow_batches(file)[1]:
            cells = batch.column(self.schema.names.index(self.image))
            size = rows_per_batch(cells.get_total_buffer_size() / max(1, len(cells)))
            for offset in range(0, len(cells), size):
                yield start + offset, cells[offset : offset + size]
            start += len(cells)

    @cached_property
    def _streamed(self) -> tuple[int, dict[str, list[Any]]]:
        """An Arrow stream has no index, so its length and its other columns are read in one pass."""
        count, cells = 0, dict[str, list[Any]]({name: [] for name in _other_columns(self.schema, self.image)})
        with self._open() as file:
            for batch in arrow_batches(file)[1]:
                check_count(self.where, count := count + len(batch))
                for name, values in cells.items():
                    values += values_of(batch.column(self.schema.names.index(name)))
        return count, cells

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        with (
            refusing_damage(self.where, pa.ArrowException, msgspec.DecodeError),
            self.tree.open(self.file_name) as file,
        ):
            yield file


def _parquet(file: IO[bytes]) -> ParquetFile:
    return ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)


def _lacking(parquet: ParquetFile, leaf: str) -> list[int]:
    """The row groups in which that field may be null."""
    place = [column.path for column in parquet.schema].index(leaf)
    found = (
        parquet.metadata.row_group(group).column(place).statistics for group in range(parquet.num_row_groups)
    )
    return [
        group for group, known in enumerate(found) if not (known and known.has_null_count) or known.null_count
    ]


class _DatasetColumn(Numbered):
    def __init__(self, title: str, table: Any) -> None:
        self.title, self.table = title, table

    def read(self, rows: Rows) -> Iterator[Batch]:
        for batch in in_batches(rows, rows_per_batch(self.table[:8].nbytes / 8)):
            first, last = int(batch[0]), int(batch[-1])
            wanted = slice(first, last + 1) if last - first < len(batch) else batch.tolist()
            yield batch, _raws(self.table[wanted].column(0).combine_chunks(), range(len(batch)))


def _image_column(where: str, schema: pa.Schema, options: Options) -> str | None:
    embedded, nested = _pixel_columns(schema)
    if embedded + nested and (given := options.given("image", where, schema.names)):
        return given if given in embedded + nested else None
    return only("image", where, embedded or usual("image", nested))


def _other_columns(schema: pa.Schema, image: str) -> list[str]:
    embedded, nested = _pixel_columns(schema)
    taken = {
        image,
        *embedded,
        *(name for name in nested if not re.search("(?i)label|class|target|tag|^y$", name)),
    }
    return [name for name in schema.names if name not in taken and not name.startswith("__index_level")]


def _raws(cells: pa.Array, places: Iterable[int], folder: str = "") -> Iterable[Raw]:
    """A cell may hold a file's bytes, its path from `folder`, or an array of pixels."""
    if (
        pa.types.is_struct(cells.type)
        and _is_encoded(cells.type)
        and not cells.null_count
        and not cells.field("bytes").null_count
    ):
        cells = cells.field("bytes")
    if _is_binary(cells.type) and not cells.null_count:
        contents = cells.to_pylist()
        return [contents[place] for place in places]
    if isinstance(cells.type, pa.FixedShapeTensorType):
        return map(as_raw, cells.to_numpy_ndarray()[list(places)])
    return (as_raw(cells[place].as_py(), folder) for place in places)


def _pixel_columns(schema: pa.Schema) -> tuple[list[str], list[str]]:
    """The columns of encoded files, and those of arrays."""
    embedded = [field.name for field in schema if _is_encoded(field.type)]
    return embedded, [
        field.name for field in schema if pa.types.is_nested(field.type) or _is_tensor(field.type)
    ]


def _is_encoded(kind: pa.DataType) -> bool:
    return kind.get_field_index("bytes") >= 0 if pa.types.is_struct(kind) else _is_binary(kind)


def _is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_tensor(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.BaseExtensionType) and pa.types.is_nested(kind.storage_type)
