"""Arrow columns of images, which Parquet files and Hugging Face datasets both hold."""

from collections.abc import Iterable

import pyarrow as pa

from foretrain.data.columns import Columns, only, usual
from foretrain.data.images import Raw
from foretrain.data.readers.memory import as_raw


def has_images(schema: pa.Schema) -> bool:
    embedded, nested = _pixel_columns(schema)
    return bool(embedded or usual("image", nested))


def image_column(where: str, schema: pa.Schema, columns: Columns) -> str | None:
    embedded, nested = _pixel_columns(schema)
    if given := columns.given("image", where, schema.names):
        return given if given in embedded + nested else None
    return only("image", where, embedded or usual("image", nested))


def label_column(
    where: str,
    schema: pa.Schema,
    columns: Columns,
    named_classes: Iterable[str],
    taken: tuple[str | None, ...],
) -> str | None:
    """`named_classes` are the columns that come with class names."""
    if not columns.labelled:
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
    return columns.given("label", where, schema.names) or only("label", where, likely)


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
