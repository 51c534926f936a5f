"""Parquet files with a column of images, as Hugging Face publishes them."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO

import msgspec
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.data.columns import Columns, split_column
from foretrain.data.files import printable
from foretrain.data.labels import distinct_names, name_labels
from foretrain.data.limits import check_count, check_expansion
from foretrain.data.listing import Listing, join
from foretrain.data.readers import arrow
from foretrain.data.roles import is_for_training, role_of, split_in
from foretrain.data.stores import Batch, Numbered, Rows, between, rows_per_batch
from foretrain.data.trees import Tree, refusing_damage


class _Info(msgspec.Struct):
    features: dict[str, object] = {}


class _Metadata(msgspec.Struct):
    info: _Info = msgspec.field(default_factory=_Info)


def read_parquet(tree: Tree, names: list[str], columns: Columns) -> Listing | None:
    found: dict[str, Listing] = {}
    for name in sorted(names, key=lambda name: not is_for_training(split_in(name))):
        if read := _read_file(tree, name, columns):
            found[name], label = read
            columns = replace(
                columns, label=label or columns.label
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
        return arrow.has_images(ParquetFile(file).schema_arrow)


def _home(name: str) -> str:
    return "/".join(
        part for part in posixpath.dirname(name).split("/") if not role_of(part) and "=" not in part
    )


@contextmanager
def _open(tree: Tree, name: str) -> Iterator[ParquetFile]:
    with refusing_damage(tree.where(name), pa.ArrowException, msgspec.DecodeError), tree.open(name) as file:
        yield ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)


def _read_file(tree: Tree, name: str, columns: Columns) -> tuple[Listing, str | None] | None:
    """The file's rows, and the name of its label column."""
    where = tree.where(name)
    with _open(tree, name) as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
        if (image := arrow.image_column(where, schema, columns)) is None:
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
        split = split_column(where, schema.names, cells, columns)
        needs_labels = columns.labelled and is_for_training(split_in(name))
        label = None
        if needs_labels or columns.label is None or columns.label.lower() in map(str.lower, schema.names):
            label = arrow.label_column(where, schema, columns, class_names, taken=(image, split))
        if label is None and needs_labels:
            raise InputError(f"{where} has no column of labels among {listed(schema.names)}. Add one.")
        declared = distinct_names(class_names.get(label or "", ()))
        listing = Listing(
            f"Parquet, with images in '{image}'" + (f" and labels in '{label}'" if label else ""),
            _Column(tree, name, image),
            name_labels(where, cells(label), declared) if label else [""] * count,
            name_labels(where, cells(split)) if split else [split_in(name)] * count,
            declared,
        )
    return listing, label


class _Column(Numbered):
    def __init__(self, tree: Tree, name: str, column: str) -> None:
        self.tree, self.file_name, self.column = tree, name, column
        self.title = printable(name)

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
                        yield own, arrow.raws(batch.column(0), (own - start).tolist(), folder)
                    start += len(batch)
                    if start > rows[-1]:
                        return
