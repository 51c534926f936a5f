"""Tables of file and label: CSV, TSV, Hugging Face's metadata.csv, or Parquet with paths in it."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.tables import read_table
from foretrain.core.text import counted, encodable, listed
from foretrain.data.dataset import Skipped
from foretrain.data.labels import name_labels
from foretrain.data.sources.arrow import holds_images
from foretrain.data.sources.columns import Cells, Options, label_columns, labels_in, only, split_column, usual
from foretrain.data.sources.files import IMAGE_SUFFIXES, Files, Folder, Tree, suffix
from foretrain.data.sources.folders import read_folders
from foretrain.data.sources.listing import Groups, Listing, join
from foretrain.data.splits import is_for_training, is_only_a_split_name, role_of, split_in, words_of

_TRIED_CELLS = 50
_NOT_LABELS = {"submission", "predictions", "preds"}  # their labels are made up
_SUSPECTS_COLUMNS = {"label", "suggested", "margin"}  # of what `estimate --suspects` writes


class Finder:
    """A cell is a path from the table's folder, but may lack the extension or have other leading folders."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def candidates(self, table: str, cells: Sequence[object]) -> list[list[str]]:
        """For each cell, the files that it could mean."""
        folder = posixpath.dirname(table)
        paths = ["" if cell is None else str(cell).strip().replace("\\", "/") for cell in cells]
        uses = Counter(posixpath.basename(path) for path in set(paths))
        return [
            self._matches(folder, path, uses[posixpath.basename(path)] == 1) if path else [] for path in paths
        ]

    def find(
        self, table: str, cells: Sequence[object], splits: Sequence[str], labels: Sequence[str] | None
    ) -> list[str | Skipped]:
        """Each cell's file. Among files of one name, the table's folder, the split and the label decide."""
        folder = posixpath.dirname(table)
        found: list[str | Skipped] = []
        for row, (cell, files) in enumerate(zip(cells, self.candidates(table, cells), strict=True)):
            if len(files) > 1:
                files = _narrowed(files, folder, splits[row], labels[row] if labels else "")
            if len(files) == 1:
                found.append(files[0])
            elif files:
                found.append(
                    Skipped(str(cell), f"the name of several files, such as {files[0]} and {files[1]}")
                )
            else:
                found.append(Skipped(str(cell or f"row {row + 1}"), f"named in {table}, but not found"))
        return found

    def _matches(self, folder: str, path: str, name_is_unique: bool) -> list[str]:
        direct = posixpath.normpath(posixpath.join(folder, path))
        if suffix(direct) in IMAGE_SUFFIXES and self.tree.has(direct):
            return [direct]
        parts = _key(posixpath.normpath(path)).split("/")
        for dropped in range(len(parts)):
            files = self._by_ending.get(ending := "/".join(parts[dropped:]), [])
            # With folders dropped, dog/1.jpg must not become cat/1.jpg.
            if dropped and not name_is_unique:
                whole = (ending, _key(posixpath.join(folder, ending)))
                files = [name for name in files if _key(name) in whole or _key(_stem(name)) in whole]
            if files:
                return files
        return []

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Images by each ending of their paths, with and without the extension."""
        index = defaultdict(list)
        for name in self.tree.names:
            if suffix(name) in IMAGE_SUFFIXES or not suffix(name):
                for spelling in {name, _stem(name)}:
                    parts = _key(spelling).split("/")
                    for start in range(len(parts)):
                        index["/".join(parts[start:])].append(name)
        return index


def _narrowed(files: list[str], folder: str, split: str, label: str) -> list[str]:
    clues: list[Callable[[str], bool]] = [
        lambda name: name.startswith(f"{folder}/"),
        lambda name: label in name.split("/")[:-1],
        lambda name: role_of(split_in(posixpath.dirname(name))) is role_of(split or "train"),
    ]
    for clue in clues:
        files = list(filter(clue, files)) or files
    return files


def _key(path: str) -> str:
    return unicodedata.normalize("NFKC", path).casefold()


def _stem(name: str) -> str:
    return name[: len(name) - len(suffix(name))]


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


def read_tables(tree: Tree, names: list[str], images: list[str], options: Options) -> Listing | None:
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
                _read(finder, table, options, bool(images), parts[0].label_columns if follows else None)
            )
    findings = [Finding(f"Passed over a table. {refusal}", warning=True) for refusal in unread]
    labelled = [part for part in parts if part.label_columns or not options.labelled]
    unnamed = sorted(set(images).difference(*(part.files for part in parts)))
    if images and (not labelled or (2 * len(unnamed) > len(images) and not options.label)):
        try:
            listing = read_folders(tree, images, options)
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
            example = encodable(unnamed[0])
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
    finder: Finder, table: _Table, options: Options, in_folders: bool, chosen: list[str] | None
) -> _Part:
    where, cells = finder.tree.where(table.name), table.cells
    image = options.given("image", where, list(cells)) or only("image", where, table.file_columns)
    assert image is not None
    split = split_column(where, list(cells), cells.__getitem__, options)
    splits = name_labels(where, cells[split]) if split else [split_in(table.name)] * len(cells[image])
    taken = {image, split, *table.file_columns} - {options.label, *usual("label", list(cells))}
    others = [name for name in cells if name not in taken]
    hints = [str(cell) for cell in cells[likely[0]]] if (likely := usual("label", others)) else None
    found = finder.find(table.name, cells[image], splits, hints)
    files = {row: file for row, file in enumerate(found) if isinstance(file, str)}
    names, splits = list(files.values()), [splits[row] for row in files]
    if not any(splits) and all(folders := list(map(_split_folder, names))):
        splits = folders
    cells = {name: [cells[name][row] for row in files] for name in others}
    if not options.labelled:
        chosen = []
    elif chosen is None:
        chosen = label_columns(where, cells, names, options, in_folders=in_folders)
    else:
        spelt = {name.casefold(): name for name in cells}
        chosen = [spelt[name.casefold()] for name in chosen if name.casefold() in spelt]
    labels = labels_in(where, cells, chosen) if chosen else [""] * len(names)
    if len(set(zip(names, labels, strict=True))) > 1.1 * len(set(names)):
        raise InputError(f"{where} gives many images several labels each. Keep one row for each image.")
    layout = f"the table {encodable(table.name)}, with files in '{image}' and labels in {listed(chosen, 3)}"
    missing = [file for file in found if isinstance(file, Skipped)]
    group = options.given("group", where, list(table.cells)) or next(
        iter(usual("group", [name for name in others if name not in chosen])), None
    )
    groups = (
        Groups(
            group, [name or None for name in name_labels(where, [table.cells[group][row] for row in files])]
        )
        if group
        else None
    )
    title = f"'{encodable(table.name)}'"
    listing = Listing(
        layout,
        Files(finder.tree, names),
        labels,
        splits,
        missing=missing,
        groups=groups,
        labels_from=f"{listed(chosen, 3)} in {title}",
        split_from=f"the column '{split}'" if split else "the names of the tables or folders",
    )
    return _Part(table.name, names, chosen, listing)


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
