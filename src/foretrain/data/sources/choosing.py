"""Of the tables that name a dataset's images, which give its split and which its labels."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.data.labels import natural_key, several_labels
from foretrain.data.sources import columns
from foretrain.data.sources.columns import could_be_classes, determines, groups_alike
from foretrain.data.sources.files import image_files, stem
from foretrain.data.sources.listing import Listing
from foretrain.data.sources.options import USE_FOLDERS, Options, spelled_as, usual
from foretrain.data.sources.tables import SEVERAL_FILES, Table
from foretrain.data.splits import Role, is_for_training, is_variant, role_of, words_of

_MADE_UP = {"submission", "predictions", "preds"}  # in the names of tables whose labels are a model's
_FEWEST_PLACEHOLDERS = 10
_SUSPECTS_COLUMNS = {"label", "suggested", "margin"}  # of what `estimate --suspects` writes


class Folders:
    """What each image's folders, or its own name, say of it. They may say nothing."""

    def __init__(self, listing: Listing | None, *, final: bool) -> None:
        self.listing = listing
        self.final = final  # whether the user asked for these labels
        self.labels = dict(zip(image_files(listing), listing.labels, strict=True)) if listing else {}
        self.splits = dict(zip(image_files(listing), listing.splits, strict=True)) if listing else {}

    @cached_property
    def classes(self) -> set[str]:
        return set(self.labels.values()) - {""}

    @cached_property
    def split_sizes(self) -> Counter[str]:
        return Counter(self.splits.values())

    def labels_of(self, files: Iterable[str]) -> list[str]:
        return [self.labels.get(file, "") for file in files]


@dataclass(frozen=True)
class Labels:
    table: Table
    columns: list[str]
    names: list[str]  # for each of the table's files
    findings: list[Finding]


def precedence(table: Table) -> tuple[object, ...]:
    """A split column first; then fold 1 before fold 2, train before test, and train before train_small."""
    numbers = [natural_key(number) for number in re.findall(r"\d+", table.name)]
    by_split = not table.split_column, not table.split
    return *by_split, numbers, not is_for_training(table.split), len(table.name), table.name


def is_made_up(table: Table) -> bool:
    in_name = _MADE_UP.intersection(words_of(posixpath.basename(table.name)))
    return bool(in_name) or _SUSPECTS_COLUMNS.issubset(table.columns)


def describing_dataset(tables: list[Table], folders: Folders, options: Options) -> list[Table]:
    """Not a model's output, nor a short list of images that the class folders already label."""

    def family(table: Table) -> str:
        """Shards, and the tables of one folder each, only describe the dataset together."""
        return re.sub(r"\d+", "", stem(table.name))

    def is_whole(table: Table) -> bool:
        placed = [folders.splits[file] for file in table.files if folders.labels.get(file)]
        if 2 * len(placed) <= len(table.files) or options.names_one_of(table.columns):
            return True
        own = set(placed)
        is_list = table.split and not table.split_column and role_of(table.split) not in map(role_of, own)
        if is_list and (divided or not (is_for_training(table.split) or "_" in table.split)):
            return True
        return 2 * sizes[family(table)] >= sum(folders.split_sizes[split] for split in own)

    tables = [table for table in tables if not is_made_up(table) and _is_clear(table, folders, options)]
    roles = {role_of(table.split) for table in tables} - {None}
    divided = Role.TRAIN in roles and len(roles) > 1
    sizes: Counter[str] = Counter()
    for table in tables:
        sizes[family(table)] += len(table.files)
    return list(filter(is_whole, tables))


def _is_clear(table: Table, folders: Folders, options: Options) -> bool:
    """Whether most names mean one file. If they do not, a table of labels or a split is refused."""
    unclear = [each for each in table.missing if each.reason.startswith(SEVERAL_FILES)]
    if len(unclear) <= len(table.files):
        return True
    matters = options.label or table.split or usual("label", table.columns) or not folders.listing
    if matters and not folders.final:
        remedy = f"Write their paths from the table's folder. {USE_FOLDERS if folders.listing else ''}"
        raise InputError(f"In {table.where}, '{unclear[0].path}' is {unclear[0].reason}. {remedy}".strip())
    return False


def split_lists(where: object, tables: list[Table]) -> list[Table]:
    """The tables that give the split. Of several folds, or of train and trainval, the first is taken."""
    chosen = []
    owners: dict[str, tuple[object, Role | None]] = {}
    for table in filter(_gives_split, tables):
        numbers = re.findall(r"\d+", table.name)
        fold = table.name if table.split_column else (posixpath.dirname(table.name), numbers)
        role = role_of(table.split)
        # Within one fold, an image in both train and test is a leak, which must stay to be counted.
        taken = [owners[file] for file in table.files if file in owners]
        if 10 * sum(other != fold or use is role for other, use in taken) <= len(table.files):
            chosen.append(table)
            owners |= dict.fromkeys(table.files, (fold, role))
    trains = [table for table in chosen if role_of(table.split) is Role.TRAIN]
    if (
        len({table.name.partition("/")[0] for table in trains if "/" in table.name and not _in_split(table)})
        > 1
    ):
        paths = listed(table.name for table in trains)
        raise InputError(f"{where} holds several datasets: {paths}. Give the path of one's folder.")
    return chosen


def _in_split(table: Table) -> bool:
    return role_of(table.name.partition("/")[0]) is not None


def _gives_split(table: Table) -> bool:
    """A table inside train/ says no more of the images beside it than the folder does."""
    if table.split_column or role_of(stem(table.name)):
        return True
    folder = f"{posixpath.dirname(table.name)}/"
    return bool(table.split) and not all(file.startswith(folder) for file in table.files)


def label_sources(
    tables: list[Table], lists: list[Table], folders: Folders, options: Options
) -> list[Labels]:
    """The tables that label some image first. A column is only guessed where no plainer one serves."""
    tables = list(dict.fromkeys(lists + tables))
    if options.label:
        tables = [table for table in tables if spelled_as(options.label, table.columns)]
    elif any(role_of(table.split) is Role.TRAIN for table in lists):
        in_lists = {file for table in lists for file in table.files}
        tables = [table for table in tables if _has_a_place(table, in_lists, folders)]
    named = {
        table: columns.named_label_columns(table.where, table.cells, options.within(table.columns))
        for table in tables
    }
    plainly_labelled = {file for table in tables if named[table] for file in table.files}
    sources: list[Labels] = []
    known: dict[str, tuple[str, Table]] = {}
    for table in tables:
        chosen = named[table]
        if sources and _follows(table, sources[0].table):
            chosen = (
                list(filter(None, (spelled_as(name, table.cells) for name in sources[0].columns))) or chosen
            )
        elif not chosen and 2 * len(plainly_labelled.intersection(table.files)) <= len(table.files):
            is_aside = folders.listing and lists and table not in lists and not table.has_header
            chosen = [] if is_aside else _guessed_columns(table, folders, options)
        if chosen:
            source = Labels(table, chosen, *columns.labels_in(table.where, table.cells, chosen, options))
            if sources and _follows(table, sources[0].table) and _are_placeholders(source, folders):
                continue
            _refuse_conflicts(source, known, lists)
            if table in lists or not table.files or any(file not in known for file in table.files):
                sources.append(source)
                for file, name in zip(table.files, source.names, strict=True):
                    known.setdefault(file, (name, table))
    return sources


def _has_a_place(table: Table, in_lists: set[str], folders: Folders) -> bool:
    """Whether any of its images is in a split. A table of an icon for each class has none."""
    return bool(table.split) or any(file in in_lists or folders.splits.get(file) for file in table.files)


def _follows(table: Table, first: Table) -> bool:
    """A test table that lacks the training table's labels has none, whatever else it holds."""
    is_test = not is_for_training(table.split) and is_for_training(first.split)
    return is_test and table.has_header == first.has_header


def _are_placeholders(source: Labels, folders: Folders) -> bool:
    """A competition's test table gives every image the same label."""
    is_constant = len(source.names) >= _FEWEST_PLACEHOLDERS and len(set(source.names)) == 1
    return is_constant and folders.labels_of(source.table.files) != source.names


def _guessed_columns(table: Table, folders: Folders, options: Options) -> list[str]:
    cells, placed = table.cells, folders.labels_of(table.files)
    if not any(placed):  # as in a flat validation folder
        names = [name for name in cells if role_of(name) is not Role.OTHER]
        if len(alike := [name for name in names if folders.classes.issuperset(map(str, cells[name]))]) == 1:
            return alike
    if not table.has_header:
        # In a bare list the class comes first, and coarser classes or a box may follow it.
        names = [name for name in cells if not usual("split", [name])]
        is_box = [
            re.fullmatch(r"\d+(\.\d+)?", str(max(cells[name], key=str, default=""))) for name in names[-4:]
        ]
        if len(names) in (4, 5) and all(is_box) and len({cell for name in names for cell in cells[name]}) > 3:
            names = names[:-4]
        cells = {name: cells[name] for name in names if could_be_classes(cells[name])}
        if (first := next(iter(cells), None)) and all(
            determines(cells[first], cells[name]) for name in cells
        ):
            return [first]
    by_folder = placed if table.has_header and could_be_classes(placed) else None
    return columns.guessed_label_columns(table.where, cells, options, by_folder)


def _refuse_conflicts(source: Labels, known: dict[str, tuple[str, Table]], lists: Sequence[Table]) -> None:
    table, rows = source.table, set(zip(source.table.files, source.names, strict=True))
    if len(rows) > 1.1 * len(set(table.files)):
        raise several_labels(table.where, "in rows of their own", "Keep one row for each image.")
    shared = [(name, *known[file]) for file, name in rows if name and known.get(file, ("",))[0]]
    if table in lists or not shared or groups_alike((name, earlier) for name, earlier, _ in shared):
        return
    other = min((other for _, _, other in shared), key=precedence)
    if not (table.split and is_variant(table.name, other.name)):  # train_noisy gives way to train
        raise InputError(
            f"Several tables give the same images different labels: {other.where} and {table.where}. "
            "Give the path of one."
        )
