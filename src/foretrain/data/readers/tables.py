"""Tables of file and label: CSV, TSV, Hugging Face's metadata.csv, or Parquet with paths in it."""

import posixpath
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.data.columns import Columns, only, split_column, usual
from foretrain.data.dataset import Skipped
from foretrain.data.files import IMAGE_SUFFIXES, printable, suffix
from foretrain.data.labels import name_labels
from foretrain.data.listing import Listing, join
from foretrain.data.readers.finding import Finder
from foretrain.data.readers.folders import read_folders
from foretrain.data.roles import is_only_a_split_name, role_of, split_in, words_of
from foretrain.data.trees import Files, Folder, Tree
from foretrain.data.words import counted, listed

FOLDER = "folder"
"""As the label column: each image's own folder."""

_TRIED_CELLS = 50
_NOT_LABELS = {"submission", "predictions", "preds"}  # their labels are made up


@dataclass(frozen=True)
class _Table:
    name: str
    cells: dict[str, list[Any]]
    file_columns: list[str]


def read_tables(tree: Tree, names: list[str], images: list[str], columns: Columns) -> Listing | None:
    """What the tables say of the images, or else what the folders say. With no `images`, the tables were asked for."""
    finder = Finder(tree)
    parts: dict[str, Listing] = {}
    unread = []
    for name in names:
        if images and _NOT_LABELS & set(words_of(posixpath.basename(name))):
            continue
        try:
            table = _open(finder, name)
        except InputError as refusal:
            unread.append(refusal)
            continue
        if table and table.file_columns:
            parts[name] = _read(finder, table, columns, in_folders=bool(images))
        elif table and not images:
            unread.append(
                InputError(
                    f"No column of {tree.where(name)} names image files that exist: it has {listed(table.cells)}. "
                    "Write their paths from the table's folder, and keep the images there."
                )
            )
    labelled = {name: part for name, part in parts.items() if any(part.labels) or not columns.labelled}
    if labelled:
        return _joined(tree, parts, labelled, images, unread)
    try:
        listing = read_folders(tree, images) if images else None
    except InputError:
        if not unread and not parts:
            raise
        listing = None
    if listing is None and parts:
        raise InputError(
            f"{tree.where(next(iter(parts)))} has no column of labels. Name one with --label-column."
        )
    if listing is None and unread:
        raise unread[0]
    return listing and replace(listing, findings=listing.findings + _passed_over(unread))


def files_named(folder: Path, names: list[str]) -> set[str]:
    """Every file that the tables name, in any column."""
    finder = Finder(Folder(folder))
    found: set[str] = set()
    for name in names:
        with suppress(InputError):
            if table := _open(finder, name):
                for column in table.file_columns:
                    found.update(*finder.candidates(name, table.cells[column]))
    return found


def _open(finder: Finder, name: str) -> _Table | None:
    """None for Parquet that holds the images themselves."""
    where = finder.tree.where(name)
    with finder.tree.open(name) as file:
        if suffix(name) == ".parquet":
            from foretrain.data.readers.parquet import holds_images

            if holds_images(where, file):
                return None
            file.seek(0)
        from foretrain.core.tables import read_table

        table = read_table(where, content=file.read())

    def names_files(values: list[Any]) -> bool:
        some = [value for value in values if isinstance(value, str | int)]
        found = sum(map(bool, finder.candidates(name, some)))
        # Labels 0 to 9 also match 0.png to 9.png, but they repeat.
        return 2 * len(set(some)) > len(some) and (
            2 * found > len(some) or (found > 0 and _has_suffix(some[0]))
        )

    step = max(1, len(table) // _TRIED_CELLS)
    file_columns = [
        column
        for column in table.column_names
        if names_files([table[column][row].as_py() for row in range(0, len(table), step)])
    ]
    cells = table.to_pydict() if file_columns else {column: [] for column in table.column_names}
    if any(
        finder.candidates(name, [column])[0] for column in file_columns
    ):  # no header: that was the first row
        renamed = {column: f"column {number}" for number, column in enumerate(cells, 1)}
        cells = {renamed[column]: [column, *values] for column, values in cells.items()}
        file_columns = [renamed[column] for column in file_columns]
    return _Table(name, cells, file_columns)


def _has_suffix(value: object) -> bool:
    return suffix(str(value)) in IMAGE_SUFFIXES


def _read(finder: Finder, table: _Table, columns: Columns, *, in_folders: bool) -> Listing:
    where, cells = finder.tree.where(table.name), table.cells
    full_names = [
        column for column in table.file_columns if any(map(_has_suffix, cells[column][:_TRIED_CELLS]))
    ]
    image = columns.given("image", where, list(cells)) or only(
        "image", where, full_names or table.file_columns
    )
    assert image is not None
    split = split_column(where, list(cells), cells.__getitem__, columns)
    splits = name_labels(where, cells[split]) if split else [split_in(table.name)] * len(cells[image])
    others = {
        name: values for name, values in cells.items() if name not in (*table.file_columns, image, split)
    }
    hint = usual("label", list(others))
    files = finder.find(
        table.name, cells[image], splits, name_labels(where, others[hint[0]]) if hint else None
    )
    rows = [row for row, file in enumerate(files) if isinstance(file, str)]
    names = [str(files[row]) for row in rows]
    splits = [splits[row] for row in rows]
    if not any(splits):
        splits = [_split_folder(name) for name in names]
    others = {name: [values[row] for row in rows] for name, values in others.items()}
    label, labels = None, [""] * len(rows)
    if columns.labelled:
        unlabelled_is_usual = split_in(table.name) not in ("", "train")
        label, labels = _labels(where, others, names, columns, in_folders, unlabelled_is_usual)
    return Listing(
        f"the table {printable(table.name)}, with files in '{image}'"
        + (f" and labels in {label}" if label else ""),
        Files(finder.tree, names),
        labels,
        splits,
        missing=[file for file in files if isinstance(file, Skipped)],
    )


def _split_folder(name: str) -> str:
    return next((part for part in name.split("/")[:-1] if is_only_a_split_name(part)), "")


def _labels(
    where: str,
    cells: dict[str, list[Any]],
    files: list[str],
    columns: Columns,
    in_folders: bool,
    optional: bool,
) -> tuple[str | None, list[str]]:
    """Where the labels are, in words, and the labels."""
    if columns.label == FOLDER and FOLDER not in cells:
        return None, [""] * len(files)
    if optional and columns.label and columns.label.casefold() not in map(str.casefold, cells):
        return None, [""] * len(files)
    if column := columns.given("label", where, list(cells)) or only(
        "label", where, usual("label", list(cells))
    ):
        return f"'{column}'", name_labels(where, cells[column])
    if len(flags := _one_hot_columns(cells)) > 1:
        hot = [next(name for name in flags if _is_one(cells[name][row])) for row in range(len(files))]
        return f"the one-hot columns {listed(flags, 3)}", name_labels(where, hot)

    # Of columns that group the images alike, such as a class's name and its number, one is enough.
    folders = [posixpath.basename(posixpath.dirname(name)) for name in files]
    ways = {name: values for name, values in cells.items() if _could_be_classes(values)}
    if in_folders and _could_be_classes(folders) and not all(map(role_of, set(folders))):
        ways = {FOLDER: folders} | ways
    distinct: dict[tuple[int, ...], str] = {}
    for name, values in sorted(ways.items(), key=lambda way: str(way[1][0]).isdigit()):
        numbers: dict[Any, int] = {}
        distinct.setdefault(tuple(numbers.setdefault(value, len(numbers)) for value in values), name)
    column = only("label", where, list(distinct.values()))
    if column not in cells:
        return None, [""] * len(files)
    return f"'{column}'", name_labels(where, cells[column])


def _could_be_classes(values: list[Any]) -> bool:
    return all(isinstance(value, str | int | None) for value in values) and 2 <= len(
        set(values)
    ) <= 0.75 * len(values)


def _is_one(value: object) -> bool:
    return str(value).lower() in ("1", "1.0", "true")


def _one_hot_columns(cells: dict[str, list[Any]]) -> list[str]:
    truths = {"0", "0.0", "false", "1", "1.0", "true"}
    flags = [name for name, values in cells.items() if all(str(value).lower() in truths for value in values)]
    rows = zip(*(cells[name] for name in flags), strict=True)
    return flags if all(sum(map(_is_one, row)) == 1 for row in rows) else []


def _joined(
    tree: Tree,
    parts: dict[str, Listing],
    labelled: dict[str, Listing],
    images: list[str],
    unread: list[InputError],
) -> Listing:
    files = {name: set(part.store.names) for name, part in labelled.items() if isinstance(part.store, Files)}
    uses = Counter((split_in(name), file) for name, own in files.items() for file in own)
    whole = {file for split, file in uses if not split}
    if any(count > 1 or (split and file in whole) for (split, file), count in uses.items()):
        raise InputError(
            f"Several tables in {tree.path} label the same images: {listed(labelled)}. Give the path of one."
        )
    listing = join(list({**labelled, **parts}.values()))
    findings = _passed_over(unread)
    named = {name for part in parts.values() if isinstance(part.store, Files) for name in part.store.names}
    if unnamed := [name for name in images if name not in named]:
        findings.append(
            Finding(
                f"Left out {counted(len(unnamed), 'image')} that no table names, such as '{printable(unnamed[0])}'."
            )
        )
    return replace(listing, findings=findings)


def _passed_over(refusals: list[InputError]) -> list[Finding]:
    return [Finding(f"Passed over a table. {refusal}", warning=True) for refusal in refusals]
