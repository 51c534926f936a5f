"""Tables of file and label: CSV, TSV, Hugging Face's metadata.csv, or Parquet with paths in it."""

import posixpath
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.tables import read_table
from foretrain.core.text import counted, listed
from foretrain.data.columns import Columns, only, split_column, usual
from foretrain.data.dataset import Skipped
from foretrain.data.files import IMAGE_SUFFIXES, printable, suffix
from foretrain.data.labels import name_labels
from foretrain.data.listing import Listing, join
from foretrain.data.readers.finding import Finder
from foretrain.data.readers.folders import read_folders
from foretrain.data.readers.parquet import holds_images
from foretrain.data.readers.table_labels import Cells, label_columns, labels_in
from foretrain.data.roles import is_for_training, is_only_a_split_name, split_in, words_of
from foretrain.data.trees import Files, Folder, Tree

_TRIED_CELLS = 50
_NOT_LABELS = {"submission", "predictions", "preds"}  # their labels are made up
_SUSPECTS_COLUMNS = {"label", "suggested", "margin"}  # of what `estimate --suspects` writes


@dataclass(frozen=True)
class _Table:
    name: str
    cells: Cells
    file_columns: list[str]


@dataclass(frozen=True)
class _Part:
    table: str
    files: list[str]
    label_columns: list[str]
    listing: Listing


def read_tables(tree: Tree, names: list[str], images: list[str], columns: Columns) -> Listing | None:
    """What the tables say of the `images` that lie beside them, or else what the folders say."""
    finder = Finder(tree)
    parts: list[_Part] = []
    unread: list[InputError] = []
    for name in sorted(names, key=lambda name: (not is_for_training(split_in(name)), not split_in(name))):
        if images and _NOT_LABELS & set(words_of(posixpath.basename(name))):
            continue
        try:
            table = _open(finder, name, required=not images)
        except InputError as refusal:
            unread.append(refusal)
            continue
        if table:
            # A test table that lacks the training table's labels has none, whatever else it holds.
            follows = parts and not is_for_training(split_in(name))
            parts.append(
                _read(finder, table, columns, bool(images), parts[0].label_columns if follows else None)
            )
    findings = [Finding(f"Passed over a table. {refusal}", warning=True) for refusal in unread]
    labelled = [part for part in parts if part.label_columns or not columns.labelled]
    unnamed = sorted(set(images).difference(*(part.files for part in parts)))
    if images and (not labelled or (2 * len(unnamed) > len(images) and not columns.label)):
        try:
            listing = read_folders(tree, images, columns)
        except InputError:
            if not parts and not unread:
                raise
        else:
            if labelled:
                message = (
                    f"Passed over {listed(part.table for part in labelled)}, which names few of the images."
                )
                findings.append(Finding(message, "To use it, give its path."))
            return replace(listing, findings=listing.findings + findings)
    if labelled:
        _refuse_overlap(tree, labelled)
        if unnamed:
            example = printable(unnamed[0])
            findings.append(
                Finding(f"Left out {counted(len(unnamed), 'image')} in no table, such as '{example}'.")
            )
        return replace(join([part.listing for part in parts]), findings=findings)
    if unread:
        raise unread[0]
    if parts:
        raise InputError(
            f"{tree.where(parts[0].table)} has no column of labels. Name one with --label-column."
        )
    return None


def files_named(folder: Path, names: list[str]) -> set[str]:
    """Every file that the tables name, in any column."""
    finder = Finder(Folder(folder))
    found: set[str] = set()
    for name in names:
        with suppress(InputError):
            if table := _open(finder, name, required=False):
                for column in table.file_columns:
                    found.update(*finder.candidates(name, table.cells[column]))
    return found


def _open(finder: Finder, name: str, *, required: bool) -> _Table | None:
    """None unless the table names image files."""
    where = finder.tree.where(name)
    with finder.tree.open(name) as file:
        if suffix(name) == ".parquet" and holds_images(where, file):
            return None
        file.seek(0)
        table = read_table(where, content=file.read())
    if not required and _SUSPECTS_COLUMNS.issubset(table.column_names):
        return None
    tried = range(0, len(table), max(1, len(table) // _TRIED_CELLS))
    samples = {column: [table[column][row].as_py() for row in tried] for column in table.column_names}
    full_names = [column for column, cells in samples.items() if any(map(_has_suffix, cells))]

    def names_files(cells: list[Any]) -> bool:
        some = [cell for cell in cells if isinstance(cell, str | int)]
        found = sum(map(bool, finder.candidates(name, some)))
        # Labels 0 to 9 also match 0.png to 9.png, but they repeat.
        return found > 0 if full_names else 2 * min(found, len(set(some))) > len(some)

    file_columns = [column for column in full_names or samples if names_files(samples[column])]
    if not file_columns and required:
        raise InputError(
            f"No column of {where} names image files that exist: it has {listed(samples)}. "
            "Write their paths from the table's folder, and keep the images there."
        )
    if not file_columns:
        return None
    cells = table.to_pydict()
    header = file_columns[0]
    if _has_suffix(header) if full_names else finder.candidates(name, [header])[0]:  # it is the first row
        renamed = {column: f"column {number}" for number, column in enumerate(cells, 1)}
        cells = {renamed[column]: [column, *values] for column, values in cells.items()}
        file_columns = [renamed[column] for column in file_columns]
    return _Table(name, cells, file_columns)


def _has_suffix(cell: object) -> bool:
    return suffix(str(cell)) in IMAGE_SUFFIXES


def _read(
    finder: Finder, table: _Table, columns: Columns, in_folders: bool, chosen: list[str] | None
) -> _Part:
    where, cells = finder.tree.where(table.name), table.cells
    image = columns.given("image", where, list(cells)) or only("image", where, table.file_columns)
    assert image is not None
    split = split_column(where, list(cells), cells.__getitem__, columns)
    splits = name_labels(where, cells[split]) if split else [split_in(table.name)] * len(cells[image])
    taken = {image, split, *table.file_columns} - {columns.label, *usual("label", list(cells))}
    others = [name for name in cells if name not in taken]
    hints = [str(cell) for cell in cells[likely[0]]] if (likely := usual("label", others)) else None
    found = finder.find(table.name, cells[image], splits, hints)
    files = {row: file for row, file in enumerate(found) if isinstance(file, str)}
    names, splits = list(files.values()), [splits[row] for row in files]
    if not any(splits) and all(folders := list(map(_split_folder, names))):
        splits = folders
    cells = {name: [cells[name][row] for row in files] for name in others}
    if not columns.labelled:
        chosen = []
    elif chosen is None:
        chosen = label_columns(where, cells, names, columns, in_folders=in_folders)
    else:
        spelt = {name.casefold(): name for name in cells}
        chosen = [spelt[name.casefold()] for name in chosen if name.casefold() in spelt]
    labels = labels_in(where, cells, chosen) if chosen else [""] * len(names)
    if len(set(zip(names, labels, strict=True))) > 1.1 * len(set(names)):
        raise InputError(f"{where} gives many images several labels each. Keep one row for each image.")
    layout = f"the table {printable(table.name)}, with files in '{image}' and labels in {listed(chosen, 3)}"
    missing = [file for file in found if isinstance(file, Skipped)]
    return _Part(
        table.name, names, chosen, Listing(layout, Files(finder.tree, names), labels, splits, missing=missing)
    )


def _split_folder(name: str) -> str:
    return next((part for part in name.split("/")[:-1] if is_only_a_split_name(part)), "")


def _refuse_overlap(tree: Tree, parts: list[_Part]) -> None:
    """An image in train.csv and test.csv is a leak, but in two tables of one split it has two labels."""
    uses = Counter((split_in(part.table), file) for part in parts for file in set(part.files))
    if any(count > 1 or (split and ("", file) in uses) for (split, file), count in uses.items()):
        raise InputError(
            f"Several tables in {tree.path} label the same images: {listed(part.table for part in parts)}. "
            "Give the path of one."
        )
