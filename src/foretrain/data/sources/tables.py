"""Opens the tables and lists that name image files, and finds the files that they name."""

import posixpath
import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from foretrain.core.errors import InputError
from foretrain.core.tables import from_rows, lacks_header, read_sheets, with_header
from foretrain.core.text import encodable, listed
from foretrain.data import limits
from foretrain.data.sources.arrow import holds_images, linked_images, partition_of, values_of
from foretrain.data.sources.columns import SplitColumn, split_column
from foretrain.data.sources.files import ARROW_TABLES, IMAGE_SUFFIXES, Folder, Tree, stem, suffix
from foretrain.data.sources.listing import Skipped
from foretrain.data.sources.options import Options, only, usual
from foretrain.data.splits import role_of, split_in, split_name, words_of

SEVERAL_FILES = "the name of several files"

_TRIED_CELLS = 50
_FEWEST_PIXELS = 64
_PATH_FIRST = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))(?:\s+(.*))?", re.IGNORECASE)
_LABELLED_BOXES = re.compile(r"([^\s\d]\S*( \d+){4} ?)+")  # as Kaggle writes them
_ID_NAME = re.compile("id|im[ag]|file|name|photo|pic", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")  # which Label Studio puts before a name


class Finder:
    """A cell is a path from the table's folder, but may lack the extension or have other leading folders."""

    def __init__(self, tree: Tree, images: Sequence[str] = ()) -> None:
        self.tree, self._given, self._known = tree, images, set(images)

    def candidates(self, table: str, cells: Sequence[object]) -> list[list[str]]:
        """For each cell, the files that it could mean."""
        folder = posixpath.dirname(table)
        paths = [_as_path(cell) for cell in cells]
        uses = Counter(path.rpartition("/")[2] for path in set(paths))
        return [
            self._matches(folder, path, uses[path.rpartition("/")[2]] == 1) if path else [] for path in paths
        ]

    def find(
        self, table: str, cells: Sequence[object], splits: Sequence[str], labels: Sequence[object] | None
    ) -> list[str | Skipped]:
        """Each cell's file. Among files of one name, the table's folder, the split and the label decide."""
        folder = posixpath.dirname(table)
        found: list[str | Skipped] = []
        for row, (cell, files) in enumerate(zip(cells, self.candidates(table, cells), strict=True)):
            if len(files) > 1:
                files = _narrowed(files, folder, splits[row], str(labels[row]) if labels else "")
            if len(files) == 1:
                found.append(files[0])
            elif files:
                found.append(
                    Skipped(str(cell), encodable(f"{SEVERAL_FILES}, such as {files[0]} and {files[1]}"))
                )
            else:
                found.append(
                    Skipped(str(cell or f"row {row + 1}"), f"named in {encodable(table)}, but not found")
                )
        return found

    def _matches(self, folder: str, path: str, name_is_unique: bool) -> list[str]:
        direct = posixpath.normpath(posixpath.join(folder, path))
        if direct in self._known:
            return [direct]
        if (suffix(direct) in IMAGE_SUFFIXES or ("/" in path and not suffix(direct))) and self.tree.has(
            direct
        ):
            return [direct]
        parts = _key(posixpath.normpath(path)).lstrip("/").split("/")
        if parts[-1] not in self._file_names:
            parts[-1] = _UPLOAD_PREFIX.sub("", parts[-1], count=1)
        for dropped in range(len(parts) if parts[-1] in self._file_names else 0):
            files = self._by_ending.get(ending := "/".join(parts[dropped:]), [])
            # With folders dropped, dog/1.jpg must not become cat/1.jpg.
            if dropped and not name_is_unique:
                whole = (ending, _key(posixpath.join(folder, ending)))
                files = [name for name in files if _spellings(name).intersection(whole)]
            if files:
                return files
        return []

    @cached_property
    def _images(self) -> Sequence[str]:
        return self._given or [
            name for name in self.tree.names if suffix(name) in IMAGE_SUFFIXES or not suffix(name)
        ]

    @cached_property
    def _file_names(self) -> set[str]:
        """Far cheaper than the index, which a table of other things then never needs."""
        names = {_key(name.rpartition("/")[2]) for name in self._images}
        return names.union(map(stem, names))

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        """Images by each ending of their paths, with and without the extension."""
        index = defaultdict(list)
        for name in self._images:
            for spelling in _spellings(name):
                parts = spelling.split("/")
                for start in range(len(parts)):
                    index["/".join(parts[start:])].append(name)
        return index


def _as_path(cell: object) -> str:
    path = "" if cell is None else str(cell).strip()
    if "\\" in path:  # foretrain writes a byte that is not UTF-8 as \xe9
        path = re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), path)
    return path.replace("\\", "/")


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


def _spellings(name: str) -> set[str]:
    return {_key(name), _key(name[: len(name) - len(suffix(name))])}


@dataclass(frozen=True, eq=False)
class Table:
    """The rows of a table whose images were found."""

    name: str  # its path in the tree; a sheet of several is named like a file in its workbook
    where: str
    columns: list[str]
    image_column: str
    has_header: bool
    files: list[str]
    cells: dict[str, list[Any]]  # of the columns that hold neither files nor splits
    splits: list[str]
    split_column: SplitColumn | None
    missing: list[Skipped]

    @property
    def split(self) -> str:
        """The one that its name gives."""
        return split_name(self.name)


@dataclass(frozen=True)
class _Sheet:
    name: str
    cells: dict[str, list[Any]]
    file_columns: list[str]
    has_header: bool


def open_tables(
    tree: Tree, names: list[str], images: list[str], options: Options
) -> tuple[list[Table], dict[str, InputError]]:
    """The tables that name images, and why any could not be read. With no `images`, each must name some."""
    finder = Finder(tree, images)
    tables, unread = [], {}
    for name in names:
        try:
            sheets = [
                (
                    sheet,
                    options.within(sheet.cells).given("image", tree.where(name), sheet.cells)
                    or only("image", tree.where(name), sheet.file_columns),
                )
                for sheet in _sheets_of(finder, name, required=not images)
            ]
        except InputError as refusal:
            unread[name] = refusal
        else:
            tables += [
                _found(finder, name, sheet, image, options.within(sheet.cells))
                for sheet, image in sheets
                if image
            ]
    return tables, unread


def _found(finder: Finder, name: str, sheet: _Sheet, image: str, options: Options) -> Table:
    where, cells = finder.tree.where(sheet.name), sheet.cells
    column = split_column(where, cells, options) if options.labelled else None
    splits = column.splits if column else [split_name(sheet.name)] * len(cells[image])
    label = options.given("label", where, cells)
    taken = {image, *sheet.file_columns, column and column.name}
    taken -= {label, options.given("group", where, cells), *usual("label", cells)}
    others = [each for each in cells if each not in taken]
    found = finder.find(
        name, cells[image], splits, cells.get(label or next(iter(usual("label", others) or others), ""))
    )
    files = {row: file for row, file in enumerate(found) if isinstance(file, str)}
    return Table(
        sheet.name,
        where,
        list(cells),
        image,
        sheet.has_header,
        list(files.values()),
        {each: [cells[each][row] for row in files] for each in others},
        [splits[row] for row in files],
        column,
        [file for file in found if isinstance(file, Skipped)],
    )


def files_named(folder: Path, names: list[str]) -> set[str]:
    """Every file that the tables name, in any column."""
    finder = Finder(Folder(folder))
    found: set[str] = set()
    for name in names:
        with suppress(InputError):
            if suffix(name) in ARROW_TABLES:
                found.update(linked_images(finder.tree, name))
            for sheet in _sheets_of(finder, name, required=True):
                for column in sheet.file_columns:
                    found.update(*finder.candidates(name, sheet.cells[column]))
    return found


def _sheets_of(finder: Finder, name: str, *, required: bool) -> Iterator[_Sheet]:
    """The tables in a file that name images. If one is `required`, a file with none is refused."""
    where = finder.tree.where(name)
    if suffix(name) in ARROW_TABLES and holds_images(finder.tree, name):
        return
    with finder.tree.open(name) as file:
        if suffix(name) in (".xlsx", ".xlsm", ".ods") and zipfile.is_zipfile(file):
            unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            limits.check_expansion(where, finder.tree.size(name), unpacked)
        file.seek(0)
        sheets = read_sheets(where, file, limits.MAX_FILES)
    for sheet, table in sheets.items():
        if lacks_header(table) and table.num_columns == 1:
            table = _split_at_spaces(finder, name, table.column(0).drop_null().to_pylist())
        has_header = not lacks_header(table) or _starts_with_header(finder, name, table)
        if has_header and lacks_header(table):
            table = with_header(where, table)
        samples = _samples(table)
        if not (file_columns := _file_columns(finder, name, samples, has_header and not required)):
            names_some = any(_has_suffix(cells[0]) for cells in samples.values() if cells)
            if len(sheets) == 1 and (required or names_some):
                raise _no_files(where, samples)
            continue
        cells = {key: [value] * len(table) for key, value in partition_of(name).items()}
        cells |= {column: values_of(table.column(at)) for at, column in enumerate(table.column_names)}
        cells = _without_boxes(cells) if has_header else _with_split_named(name, cells, file_columns)
        yield _Sheet(f"{name}/{sheet}" if len(sheets) > 1 else name, cells, file_columns, has_header)


def _without_boxes(cells: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """A column of cells such as 'cat 10 20 90 80' gives the labels, if no other does."""
    boxes = [name for name in cells if cells[name] and _LABELLED_BOXES.fullmatch(str(cells[name][0]))]
    if not boxes or usual("label", cells):
        return cells
    return cells | {"label": [cell and str(cell).split()[0] for cell in cells[boxes[0]]]}


def _with_split_named(
    table: str, cells: dict[str, list[Any]], file_columns: list[str]
) -> dict[str, list[Any]]:
    """In a bare list such as partition.txt, the column beside the files holds the split."""
    words = [word for word in words_of(stem(table)) if word != "eval"]
    if len(cells) != 2 or not {"split", "partition"}.intersection(words) or role_of(" ".join(words)):
        return cells
    return {
        name if name in file_columns or len(set(cells[name])) > 3 else "split": cells[name] for name in cells
    }


def _samples(table: pa.Table) -> dict[str, list[Any]]:
    """Cells from all along each column."""
    tried = range(0, len(table), max(1, len(table) // _TRIED_CELLS))
    some = pa.concat_tables([table[:0], *(table[row : row + 1] for row in tried)]).combine_chunks()
    return {column: values_of(some.column(at)) for at, column in enumerate(table.column_names)}


def _file_columns(finder: Finder, name: str, samples: dict[str, list[Any]], wary: bool) -> list[str]:
    """If `wary`, bare numbers must be called ids: epochs 1 to 30 also match 1.png to 30.png."""
    if full := [column for column, cells in samples.items() if any(map(_has_suffix, cells))]:
        return [column for column in full if any(finder.candidates(name, samples[column]))]

    def names_files(column: str) -> bool:
        some = [cell for cell in samples[column] if isinstance(cell, str | int)]
        if wary and all(str(cell).isdecimal() for cell in some) and not _ID_NAME.search(column):
            return False
        distinct = len(set(some))  # labels 0 to 9 also match 0.png to 9.png, but they repeat
        return 2 * distinct > len(some) and 2 * sum(map(bool, finder.candidates(name, some))) > len(some)

    return list(filter(names_files, samples))


def _starts_with_header(finder: Finder, name: str, table: pa.Table) -> bool:
    first = [str(cells[0].as_py() or "") for cells in table.columns]
    if any(map(_has_suffix, first)):
        return False
    below = _samples(table[1:])
    if any(any(map(_has_suffix, cells)) for cells in below.values()) or usual("image", first):
        return True
    cell_of = dict(zip(table.column_names, first, strict=True))
    columns = _file_columns(finder, name, below, wary=False)
    return not any(finder.candidates(name, [cell_of[column] for column in columns]))


def _split_at_spaces(finder: Finder, name: str, lines: list[str]) -> pa.Table:
    """A list such as `cat/1.jpg 0`. Paths and labels may hold spaces too, and `#` starts a comment."""
    where = finder.tree.where(name)
    lines = [line for line in lines if not line.startswith("#") or _has_suffix(line.split()[0])]
    tried = lines[:: len(lines) // _TRIED_CELLS + 1]

    def found(paths: list[str]) -> int:
        """In full: 'cat images/1.jpg' is no path, though its end is one."""
        return sum(
            any(_key(path.split("/")[0]).strip(".") in _key(file) for file in files)
            or " " not in path.split("/")[0]
            for path, files in zip(paths, finder.candidates(name, paths), strict=True)
            if files
        )

    def at_path(line: str) -> list[str]:
        match = _PATH_FIRST.fullmatch(line)
        return [match[1], *(match[2] or "").split()] if match else line.split()

    if not any(" " in line for line in lines):
        return from_rows(where, ([line] for line in lines))
    cuts: list[Callable[[str], list[str]]] = [lambda line: [line], at_path, str.split]
    scores = [found([cut(line)[0] for line in tried]) for cut in cuts]
    rows = list(map(cuts[scores.index(max(scores))] if any(scores) else str.split, lines))
    if len(rows) > 2 and len(rows[0]) == 1 and rows[0][0].isdecimal() and len(rows[-1]) > 1:
        del rows[0]  # the number of rows
    if len(set(map(len, rows[1:]))) == 1 and len(rows[0]) == len(rows[1]) - 1 > 2:
        rows[0].insert(0, "file")  # a header that leaves the files unnamed
    if len(set(map(len, rows))) > 1:
        rows = [[row[0], " ".join(row[1:])] if any(scores) else [" ".join(row[:-1]), row[-1]] for row in rows]
    return from_rows(where, rows)


def _has_suffix(cell: object) -> bool:
    return isinstance(cell, str) and suffix(cell) in IMAGE_SUFFIXES


def _no_files(where: str, samples: dict[str, list[Any]]) -> InputError:
    first = [str(cells[0]) for cells in samples.values() if cells]
    if not first:
        return InputError(f"{where} has no rows. Write a row for each image, with its file and its label.")
    if len(re.findall(r"(?:^|[\s,\[])\d+(?:\.\d+)?(?=$|[\s,\]])", " ".join(first))) >= _FEWEST_PIXELS:
        return InputError(
            f"{where} holds pixel values, not the names of image files. Reshape them to (N, height, width), "
            "and save them as .npz with `numpy.savez('data.npz', x_train=images, y_train=labels)`."
        )
    return InputError(
        f"No column of {where} names image files that exist: it has {listed(samples)}, and starts with "
        f"{listed((cell[:60] for cell in first), 3)}. Write their paths from the table's folder, or give the "
        "folder that holds both the table and the images."
    )
