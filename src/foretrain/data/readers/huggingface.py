"""A Hugging Face dataset, read as the Arrow table that it is, so that `datasets` decodes nothing."""

from collections.abc import Iterator
from typing import Any

from foretrain.core.errors import InputError
from foretrain.core.text import listed
from foretrain.data.columns import Columns, split_column
from foretrain.data.labels import distinct_names, name_labels
from foretrain.data.limits import check_count
from foretrain.data.listing import Listing
from foretrain.data.readers import arrow
from foretrain.data.stores import Batch, Numbered, Rows, in_batches, rows_per_batch


def read_huggingface(dataset: Any, split: str, columns: Columns) -> Listing:
    where, count = f"The {split or 'Hugging Face'} dataset", len(dataset)
    check_count(where, count)
    table = dataset.with_format("arrow")
    schema = table[:1].schema
    if (image := arrow.image_column(where, schema, columns)) is None:
        raise InputError(
            f"{where} has no column of images among {listed(schema.names)}. Make one with "
            "cast_column(name, datasets.Image())."
        )

    def cells(column: str) -> list[object]:
        return table.select_columns([column])[:].column(0).to_pylist()

    class_names = {name: kind.names for name, kind in dataset.features.items() if hasattr(kind, "names")}
    splits = split_column(where, schema.names, cells, columns)
    label = arrow.label_column(where, schema, columns, class_names, taken=(image, splits))
    declared = distinct_names(class_names.get(label, ()))
    return Listing(
        "a Hugging Face dataset",
        _Column(split or "dataset", table.select_columns([image])),
        name_labels(where, cells(label), declared) if label else [""] * count,
        name_labels(where, cells(splits)) if splits else [split] * count,
        declared,
    )


class _Column(Numbered):
    def __init__(self, title: str, table: Any) -> None:
        self.title, self.table = title, table

    def read(self, rows: Rows) -> Iterator[Batch]:
        for batch in in_batches(rows, rows_per_batch(self.table[:8].nbytes / 8)):
            first, last = int(batch[0]), int(batch[-1])
            wanted = slice(first, last + 1) if last - first < len(batch) else batch.tolist()
            yield batch, arrow.raws(self.table[wanted].column(0).combine_chunks(), range(len(batch)))
