"""Joins the tables and lists that name images to what the folders say of them.

An image takes its label, its split and its group from a table that gives one, and else from its folders.
Every table that is not used is named.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import counted, encodable, listed
from foretrain.data.labels import name_labels, natural_key
from foretrain.data.sources import choosing, columns
from foretrain.data.sources.choosing import Folders, Labels
from foretrain.data.sources.columns import groups_alike
from foretrain.data.sources.filenames import name_prefixes, suggestion
from foretrain.data.sources.files import Files, Tree, image_files, stem, unlabelled_files
from foretrain.data.sources.folders import are_batches
from foretrain.data.sources.listing import Groups, Listing
from foretrain.data.sources.options import FOLDER, KINDS, USE_FOLDERS, Options, spelled_as, usual
from foretrain.data.sources.tables import Table, open_tables
from foretrain.data.sources.unread import AS_CSV, lists_of_ids
from foretrain.data.splits import Role, folder_splits, role_of

_LABEL_TABLE = re.compile("label|class|anno|truth|list|data", re.IGNORECASE)


class _Row(NamedTuple):
    file: str
    label: str | None  # None where no table has one
    split: str


def read_tables(
    tree: Tree,
    names: list[str],
    images: list[str],
    read_folders: Callable[[list[str]], Listing | None],
    options: Options,
) -> Listing | None:
    """The tables with these `names`, beside the `images`. There are none if a table's own path was given."""
    tables, unread = open_tables(tree, names, images, options)
    tables.sort(key=choosing.precedence)
    named = list(chain.from_iterable(table.files for table in tables))
    if tables and not options.labelled:
        return replace(unlabelled_files(tree, named), missing=[each for t in tables for each in t.missing])
    _check_choices(tables, options)
    by_folder = options.label == FOLDER and not any(FOLDER in table.columns for table in tables)
    final = by_folder or bool(options.label_pattern)
    refusals = list(unread.values())
    listing = None if images or final else _join(tree, tables, Folders(None, final=False), [], options)
    if listing is None:
        try:
            placed = read_folders(images or sorted(set(named)))
        except InputError as refusal:
            placed = None
            refusals.insert(0 if final else len(refusals), refusal)
        lost = [name for name in unread if role_of(stem(name)) is Role.TRAIN]
        if lost and (not placed or any(table.split for table in tables)):
            raise unread[lost[0]]
        listing = _join(tree, tables, Folders(placed, final=final), images, options)
    if listing:
        findings = [Finding(f"Ignored a table. {each.message}", warning=True) for each in unread.values()]
        return replace(listing, findings=listing.findings + findings)
    if refusals:
        raise refusals[0]
    if not final and (bare := [table for table in tables if not choosing.is_made_up(table)]):
        remedy = suggestion(images or named) or "Name the column with --label-column."
        raise InputError(f"{bare[0].where} has no column of labels, nor are there class folders. {remedy}")
    return None


def _check_choices(tables: list[Table], options: Options) -> None:
    """A column that the user chose must be in some table."""
    for kind in KINDS if tables else ():
        wanted = getattr(options, kind)
        if wanted not in (None, FOLDER) and not any(spelled_as(wanted, table.columns) for table in tables):
            options.given(kind, tables[0].where, tables[0].columns)


def _join(
    tree: Tree, tables: list[Table], folders: Folders, images: list[str], options: Options
) -> Listing | None:
    """None if nothing gives labels."""
    for table in tables if images and not folders.final else ():
        _refuse_ids(tree, table)
    usable = choosing.describing_dataset(tables, folders, options) if images else tables
    lists = choosing.split_lists(tree.path, usable)
    sources = [] if folders.final else choosing.label_sources(usable, lists, folders, options)
    if not sources and not folders.listing:
        return None
    listing = _listing(tree, lists, sources, folders, options)
    groups, grouping = _groups(usable, sources, listing, options)
    findings = list(listing.findings)
    for table in usable:
        findings += columns.unused_split_columns(table.where, table.cells, listing.splits)
    if left := set(images).difference(image_files(listing), (each.path for each in listing.skipped)):
        message = f"Left out {counted(len(left), 'image')} that no table lists, such as '{min(left)}'."
        findings += [Finding(message)] if lists or sources else []
    used = {*lists, *grouping, *(source.table for source in sources)}
    if unused := [table for table in tables if table not in used]:
        doubtful = not (lists or sources or folders.final or all(map(choosing.is_made_up, unused)))
        message = f"Ignored {_titles(unused)}, where images are also listed."
        findings.append(Finding(message, "To use a table, give its path.", warning=doubtful))
    return replace(listing, groups=groups, findings=findings)


def _listing(
    tree: Tree, lists: list[Table], sources: list[Labels], folders: Folders, options: Options
) -> Listing:
    leading = list(dict.fromkeys([*lists, *(source.table for source in sources)]))
    rows = _rows(leading, lists, sources, folders)
    pairs = {(row.label, name) for row in rows if row.label and (name := folders.labels.get(row.file))}
    findings = [finding for source in sources for finding in source.findings]
    if not groups_alike(pairs):
        findings += _disagreement(sources[0], pairs, options)
        if not _share_names(pairs):
            folders = Folders(None, final=False)  # they hold no classes
    # The folders supply each split of which the tables say nothing.
    covered = {role_of(split) or Role.TRAIN for split in {row.split for row in rows}}
    named = {row.file for row in rows}
    lacking = {split for split in folders.split_sizes if (role_of(split) or Role.TRAIN) not in covered}
    rest = [_Row(file, None, split) for file, split in folders.splits.items() if split in lacking]
    rows += [row for row in rest if row.file not in named]
    base = (
        folders.listing if any(row.label is None and folders.labels.get(row.file) for row in rows) else None
    )
    names = _better_names(sources[0].table, rows, pairs, mixed=bool(base)) if sources else {}

    layouts, label_origins = ([base.layout], [base.labels_from]) if base else ([], [])
    if sources:
        label_columns, titles = listed(sources[0].columns, 3), _titles(source.table for source in sources)
        image_column = sources[0].table.image_column
        layouts.append(f"the table {titles}, with files in '{image_column}' and labels in {label_columns}")
        label_origins.append(f"{label_columns} in {titles}")
    split_origins = [_split_origin(lists, sources)] if lists else []
    if not lists or any(row.split and folders.labels[row.file] for row in rest):
        split_origins.append(folders.listing.split_from if folders.listing else "the split folders")
    return Listing(
        " and ".join(layouts),
        Files(tree, [row.file for row in rows]),
        [
            folders.labels.get(file, "") if label is None else names.get(label, label)
            for file, label, _ in rows
        ],
        [row.split for row in rows],
        tuple(names.values()),
        list(dict.fromkeys((base.findings if base else []) + findings)),
        [each for each in base.skipped if each.path not in named] if base else [],
        [each for table in leading for each in table.missing],
        labels_from=" and ".join(label_origins),
        split_from=" and ".join(split_origins),
    )


def _rows(leading: list[Table], lists: list[Table], sources: list[Labels], folders: Folders) -> list[_Row]:
    own = {source.table: source.names for source in sources}
    known = {
        file: name for table in reversed(own) for file, name in zip(table.files, own[table], strict=True)
    }
    rows: list[_Row] = []
    seen: set[str] = set()
    for table in leading:
        splits = table.splits
        if not any(splits):
            by_folder = [folders.splits.get(file, "") for file in table.files]
            splits = by_folder if folders.listing else folder_splits(table.files)
        labels = own.get(table) or map(known.get, table.files)
        is_list = table in lists
        rows += [row for row in map(_Row, table.files, labels, splits) if is_list or row.file not in seen]
        seen.update(table.files)
    return rows


def _better_names(
    table: Table, rows: list[_Row], pairs: set[tuple[str, str]], *, mixed: bool
) -> dict[str, str]:
    """The names of the folders or files for a table's labels, where they group the images alike.

    They replace a bare list's numbers, and any labels that are `mixed` with those of folders.
    """
    labels = {row.label for row in rows if row.label}
    is_numbered = not table.has_header and all(map(str.isdecimal, labels))
    if is_numbered and not (pairs and groups_alike(pairs)):
        prefixes = name_labels(table.where, name_prefixes([row.file for row in rows]))
        pairs = {(row.label, name) for row, name in zip(rows, prefixes, strict=True) if row.label}
    if not (mixed or is_numbered) or len(pairs) != len(labels) or not groups_alike(pairs):
        return {}
    ordered = sorted(pairs, key=lambda pair: natural_key(pair[0]))
    return dict(ordered) if all(name for _, name in pairs) else {}


def _share_names(pairs: set[tuple[str, str]]) -> bool:
    return bool({label.casefold() for label, _ in pairs} & {name.casefold() for _, name in pairs})


def _disagreement(source: Labels, pairs: set[tuple[str, str]], options: Options) -> list[Finding]:
    """Between a table's labels and the class folders. A column that may be no label at all is refused."""
    labels, names = (sorted(set(side), key=natural_key) for side in zip(*pairs, strict=True))
    if are_batches(names):
        return []
    table, shared = source.table, _share_names(pairs)
    message = (
        f"The labels in {listed(source.columns, 3)} of {_titles([table])} ({listed(labels, 3)}) do not match "
        f"the class folders ({listed(names, 3)})"
    )
    expected = bool(options.label) or (len(pairs) == len(labels) and not shared)  # finer than the folders
    is_named = "label" in source.columns[0].lower() or _LABEL_TABLE.search(stem(table.name))
    if not (expected or shared or is_named or any(table.splits)):
        raise InputError(f"{message}. Choose with --label-column: '{source.columns[0]}' or 'folder'.")
    return [Finding(f"{message}, and the table was used.", USE_FOLDERS, warning=not expected)]


def _groups(
    tables: list[Table], sources: list[Labels], listing: Listing, options: Options
) -> tuple[Groups | None, list[Table]]:
    """The groups, and the tables that give them."""
    taken = {name for source in sources for name in source.columns}
    names = [name for table in tables for name in table.cells if options.group or name not in taken]
    if not tables or not (column := columns.group_column(tables[0].where, names, options)):
        return None, []
    having = {table: table.cells[own] for table in tables if (own := spelled_as(column, table.cells))}
    known = {file: cell for table in having for file, cell in zip(table.files, having[table], strict=True)}
    groups = columns.as_groups(column, list(map(known.get, image_files(listing))), listing.labels, options)
    return groups, list(having) if groups else []


def _refuse_ids(tree: Tree, table: Table) -> None:
    """Lists that know the images only by the id that `table` gives to each."""
    if any(table.splits) or usual("label", table.columns) or not table.files:
        return
    for cells in table.cells.values():
        is_id = len(ids := set(map(str, cells))) == len(cells) and str(cells[0]) != stem(table.files[0])
        if is_id and (others := lists_of_ids(tree, table.name, ids)):
            raise InputError(
                f"{table.where} gives each image an id, and {listed(others)} use only those ids. foretrain "
                f"does not join lists by an id, so merge them, as `pandas.merge` does. {AS_CSV} {USE_FOLDERS}"
            )


def _split_origin(lists: list[Table], sources: list[Labels]) -> str:
    is_same = lists == [source.table for source in sources]
    if column := lists[0].split_column:
        return f"its {column}" if is_same else f"the {column} in {_titles(lists[:1])}"
    return ("their names" if len(lists) > 1 else "its name") if is_same else _titles(lists)


def _titles(tables: Iterable[Table]) -> str:
    return listed((encodable(table.name) for table in tables), 3)
