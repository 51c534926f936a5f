"""Tables that hold the images themselves: Parquet files and Hugging Face datasets."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import msgspec
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from foretrain.core.errors import InputError
from foretrain.core.text import encodable, listed
from foretrain.data.images.formats import Raw
from foretrain.data.labels import distinct_names, name_labels
from foretrain.data.limits import check_count, check_expansion
from foretrain.data.sources.columns import Options, only, split_column, usual
from foretrain.data.sources.files import Tree, refusing_damage
from foretrain.data.sources.listing import (
    Batch,
    Listing,
    Numbered,
    Rows,
    between,
    in_batches,
    join,
    rows_per_batch,
)
from foretrain.data.sources.objects import as_raw
from foretrain.data.splits import is_for_training, role_of, split_in


def has_images(schema: pa.Schema) -> bool:
    embedded, nested = _pixel_columns(schema)
    return bool(embedded or usual("image", nested))


def image_column(where: str, schema: pa.Schema, options: Options) -> str | None:
    embedded, nested = _pixel_columns(schema)
    if given := options.given("image", where, schema.names):
        return given if given in embedded + nested else None
    return only("image", where, embedded or usual("image", nested))


def label_column(
    where: str,
    schema: pa.Schema,
    options: Options,
    named_classes: Iterable[str],
    taken: tuple[str | None, ...],
) -> str | None:
    """`named_classes` are the columns that come with class names."""
    if not options.labelled:
        return None
    others = [
        field.name
        for field in schema
        if field.name not in taken and not field.name.startswith("__index_level")
        if not _is_encoded(field.type)
        and not usual("split", [field.name])
        and not usual("image", [field.name])
    ]
    likely = usual("label", others) or [name for name in others if name in named_classes] or others
    return options.given("label", where, schema.names) or only("label", where, likely)


def raws(cells: pa.Array, places: Iterable[int], folder: str = "") -> Iterable[Raw]:
    """A cell may hold a file's bytes, its path from `folder`, or an array of pixels."""
    if pa.types.is_struct(cells.type) and not cells.null_count and not cells.field("bytes").null_count:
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
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return _is_binary(kind)


def _is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _is_tensor(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.BaseExtensionType) and pa.types.is_nested(kind.storage_type)


class _Info(msgspec.Struct):
    features: dict[str, object] = {}


class _Metadata(msgspec.Struct):
    info: _Info = msgspec.field(default_factory=_Info)


def read_parquet(tree: Tree, names: list[str], options: Options) -> Listing | None:
    found: dict[str, Listing] = {}
    for name in sorted(names, key=lambda name: not is_for_training(split_in(name))):
        if read := _read_file(tree, name, options):
            found[name], label = read
            options = replace(
                options, label=label or options.label
            )  # every file takes the first one's choice
    if not found:
        return None
    # Hugging Face keeps each configuration of a dataset in a folder, with the same splits in each.
    homes = {_home(name) for name in found if split_in(name) == "train"}
    if len(homes) > 1:
        raise InputError(
            f"{tree.path} holds several datasets: {listed(sorted(homes))}. Give the path of one."
        )
    return join(list(found.values()))


def holds_images(where: str, file: IO[bytes]) -> bool:
    with refusing_damage(where, pa.ArrowException):
        return has_images(ParquetFile(file).schema_arrow)


def _home(name: str) -> str:
    return "/".join(
        part for part in posixpath.dirname(name).split("/") if not role_of(part) and "=" not in part
    )


@contextmanager
def _open(tree: Tree, name: str) -> Iterator[ParquetFile]:
    with refusing_damage(tree.where(name), pa.ArrowException, msgspec.DecodeError), tree.open(name) as file:
        yield ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)


def _read_file(tree: Tree, name: str, options: Options) -> tuple[Listing, str | None] | None:
    """The file's rows, and the name of its label column."""
    where = tree.where(name)
    with _open(tree, name) as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
        if (image := image_column(where, schema, options)) is None:
            return None
        check_count(where, count)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_expansion(where, tree.size(name), sum(group.total_byte_size for group in groups))

        def cells(column: str) -> list[object]:
            return file.read([column], use_threads=False).column(0).to_pylist()

        metadata = msgspec.json.decode((schema.metadata or {}).get(b"huggingface", b"{}"), type=_Metadata)
        class_names = {
            column: feature["names"]
            for column, feature in metadata.info.features.items()
            if isinstance(feature, dict) and feature.get("names")
        }
        split = split_column(where, schema.names, cells, options)
        needs_labels = options.labelled and is_for_training(split_in(name))
        label = None
        if needs_labels or options.label is None or options.label.lower() in map(str.lower, schema.names):
            label = label_column(where, schema, options, class_names, taken=(image, split))
        if label is None and needs_labels:
            raise InputError(f"{where} has no column of labels among {listed(schema.names)}. Add one.")
        declared = distinct_names(class_names.get(label or "", ()))
        listing = Listing(
            f"Parquet, with images in '{image}'" + (f" and labels in '{label}'" if label else ""),
            _Column(tree, name, image),
            name_labels(where, cells(label), declared) if label else [""] * count,
            name_labels(where, cells(split)) if split else [split_in(name)] * count,
            declared,
            labels_from=f"the column '{label}'",
            split_from=f"the column '{split}'" if split else "the files' names",
        )
    return listing, label


class _Column(Numbered):
    def __init__(self, tree: Tree, name: str, column: str) -> None:
        self.tree, self.file_name, self.column = tree, name, column
        self.title = encodable(name)

    def read(self, rows: Rows) -> Iterator[Batch]:
        folder = str((self.tree.path / self.file_name).parent)
        with _open(self.tree, self.file_name) as file:
            end = 0
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                start, end = end, end + group.num_rows
                if not len(between(rows, start, end)):
                    continue
                size = rows_per_batch(group.total_byte_size / group.num_rows)
                for batch in file.iter_batches(size, [number], [self.column], use_threads=False):
                    if len(own := between(rows, start, start + len(batch))):
                        yield own, raws(batch.column(0), (own - start).tolist(), folder)
                    start += len(batch)
                    if start > rows[-1]:
                        return


def read_huggingface(dataset: Any, split: str, options: Options) -> Listing:
    where, count = f"The {split or 'Hugging Face'} dataset", len(dataset)
    check_count(where, count)
    table = dataset.with_format("arrow")
    schema = table[:1].schema
    if (image := image_column(where, schema, options)) is None:
        raise InputError(
            f"{where} has no column of images among {listed(schema.names)}. Make one with "
            "cast_column(name, datasets.Image())."
        )

    def cells(column: str) -> list[object]:
        return table.select_columns([column])[:].column(0).to_pylist()

    class_names = {name: kind.names for name, kind in dataset.features.items() if hasattr(kind, "names")}
    splits = split_column(where, schema.names, cells, options)
    label = label_column(where, schema, options, class_names, taken=(image, splits))
    declared = distinct_names(class_names.get(label, ()))
    return Listing(
        "a Hugging Face dataset",
        _DatasetColumn(split or "dataset", table.select_columns([image])),
        name_labels(where, cells(label), declared) if label else [""] * count,
        name_labels(where, cells(splits)) if splits else [split] * count,
        declared,
    )


class _DatasetColumn(Numbered):
    def __init__(self, title: str, table: Any) -> None:
        self.title, self.table = title, table

    def read(self, rows: Rows) -> Iterator[Batch]:
        for batch in in_batches(rows, rows_per_batch(self.table[:8].nbytes / 8)):
            first, last = int(batch[0]), int(batch[-1])
            wanted = slice(first, last + 1) if last - first < len(batch) else batch.tolist()
            yield batch, raws(self.table[wanted].column(0).combine_chunks(), range(len(batch)))
