"""The labels, splits and groups in a table's columns, whether it names its images or holds them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.tables import MISSING
from foretrain.core.text import counted, listed
from foretrain.data.labels import name_labels, natural_key, several_labels
from foretrain.data.sources.listing import Groups, Listing, Store
from foretrain.data.sources.options import FOLDER, Options, only, usual
from foretrain.data.splits import Role, is_for_training, is_only_a_split_name, role_of, words_of

Cells = Mapping[str, list[Any]]

_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True}
_FLAGS |= dict.fromkeys(("0", "0.0", "-1", "false", "no"), False)
_VAGUE = {"mode", "stage", "status", "purpose", "type", "use", "role", "group", "column"}  # may hold splits
_FEWEST_GROUPS = 5  # fewer in a column named 'group' are more likely the arms of a study


@dataclass(frozen=True)
class SplitColumn:
    name: str
    splits: list[str]
    meaning: str = ""  # of its codes

    def __str__(self) -> str:
        return f"column '{self.name}'" + (f" ({self.meaning})" if self.meaning else "")


def read_columns(
    where: str,
    layout: str,
    store: Store,
    cells: Cells,
    splits: list[str],
    options: Options,
    hints: Sequence[str] = (),
) -> Listing:
    """A table that holds its images, in `store`. `hints` are columns that are known to hold classes."""
    if not options.labelled:
        return Listing(layout, store, [""] * len(splits), splits)
    column = split_column(where, cells, options)
    splits = column.splits if column else splits
    names = [name for name in cells if not (column and name == column.name)]
    chosen = named_label_columns(where, cells, options, column)
    if not chosen and (hint := only("label", where, [name for name in hints if name in names])):
        chosen = [hint]
    if not chosen and any(map(is_for_training, set(splits))):
        chosen = guessed_label_columns(where, cells, options) or [
            name for name in names if len(names) == 1 and not usual("group", names)
        ]
        if not chosen:
            raise InputError(f"{where} has no column of labels among {listed(cells)}. Add one.")
    labels, findings = labels_in(where, cells, chosen, options) if chosen else ([""] * len(splits), [])
    group = group_column(where, [name for name in cells if options.group or name not in chosen], options)
    return Listing(
        f"{layout} and labels in {listed(chosen, 3)}" if chosen else layout,
        store,
        labels,
        splits,
        findings=findings + unused_split_columns(where, cells, splits),
        groups=as_groups(group, cells[group], labels, options) if group else None,
        labels_from=f"the column{'s' * (len(chosen) > 1)} {listed(chosen, 3)}" if chosen else "",
        split_from=f"the {column}" if column else "the splits' names",
    )


def split_column(where: str, cells: Cells, options: Options) -> SplitColumn | None:
    """The column that the user chose, or one whose name and values plainly give the splits."""
    if given := options.given("split", where, cells):
        if column := _as_splits(where, given, cells[given], chosen=True):
            return column
        raise InputError(
            f"The column '{given}' of {where} holds {listed(dict.fromkeys(map(str, cells[given])))}, which "
            "name no splits. Write train, validation or test in it."
        )
    columns = {name: _as_splits(where, name, cells[name], chosen=False) for name in _split_names(cells)}
    plain = only("split", where, [name for name in columns if columns[name] and name != options.label])
    return columns[plain] if plain else None


def unused_split_columns(where: str, cells: Cells, splits: Sequence[str]) -> list[Finding]:
    if not all(map(is_for_training, set(splits))):
        return []
    values = {name: set(map(str, cells[name])) - {"None"} for name in _split_names(cells)}
    coded = [
        name
        for name in values
        if len(values[name]) > 1 and (name.lower() == "split" or all(map(_is_code, values[name])))
    ]
    message = f"Did not use {listed(coded)} in {where} as the split, since its values are ambiguous."
    return [Finding(message, "To use it, give --split-column.", warning=True)] if coded else []


def _split_names(cells: Cells) -> list[str]:
    names = [name for name in cells if usual("split", [name]) or "split" in words_of(name)]
    names += [
        name
        for name in cells
        if name not in names and _VAGUE.intersection(words_of(name))
        if all(map(is_only_a_split_name, set(map(str, cells[name])))) and len(set(cells[name])) > 1
    ]
    flags = [name for name in cells if role_of(name) not in (None, Role.OTHER) and len(words_of(name)) <= 3]
    marked = [name for name in flags if words_of(name)[0] in ("is", "in", "for")]
    if flags and not marked and all(map(role_of, _one_hot(cells, list(cells)))):  # else 'train' is a vehicle
        return names + [name for name in flags if len(words_of(name)) == 1][:1]
    return names + marked[:1]


def _is_code(value: str) -> bool:
    return value.lower() in _FLAGS or value.isdecimal()


def _as_splits(where: str, name: str, cells: list[Any], *, chosen: bool) -> SplitColumn | None:
    """Words name splits themselves. Of codes, the most common is for training, and the last for testing."""
    if not _is_discrete(cells):
        return None
    values = name_labels(where, cells)
    counts = Counter(value for value in values if value not in MISSING)
    if set(map(role_of, counts)) - ({None} if chosen else {None, Role.OTHER}):
        return SplitColumn(name, values)
    if len(counts) < 2 or not all(map(_is_code, counts)):
        return None
    codes, most = sorted(counts, key=natural_key), counts.most_common(1)[0][0]
    if (role := role_of(name)) and all(code.lower() in _FLAGS for code in codes):
        other = "test" if role is Role.TRAIN else "train"
        splits = {code: role.value if _FLAGS[code.lower()] else other for code in codes}
        plain = role is Role.TRAIN or splits[most] == "train"  # else 'is_valid' may mean a usable image
    elif len(codes) == 3 and counts[codes[0]] == counts[most] and "fold" not in name.lower():
        splits = dict(zip(codes, ("train", "validation", "test"), strict=True))
        plain = 2 * counts[most] > len(values)
    else:
        test = codes[0] if len(codes) == 2 and counts[codes[0]] < counts[most] else codes[-1]
        splits, plain = {code: "test" if code == test else "train" for code in codes}, False
    meaning = ", ".join(f"{code} is {split}" for code, split in splits.items() if split != "train")
    return (
        SplitColumn(name, [splits.get(value, "") for value in values], meaning) if chosen or plain else None
    )


def named_label_columns(
    where: str, cells: Cells, options: Options, split: SplitColumn | None = None
) -> list[str]:
    """The column that the user chose, one with a usual name, or several one-hot columns."""
    names = [name for name in cells if not (split and name == split.name)]
    if (
        not options.label
        and len(numbered := [name for name in names if re.fullmatch(r"(?i)label[_ ]?\d", name)]) > 1
    ):
        raise several_labels(where, "in a row", f"Choose one of {listed(numbered)} with --label-column.")
    if column := options.given("label", where, cells) or only("label", where, usual("label", names)):
        return [column]
    return _one_hot(cells, names)


def guessed_label_columns(
    where: str, cells: Cells, options: Options, folders: list[str] | None = None
) -> list[str]:
    """The one column that groups the images. None if only their class `folders` do."""
    other_uses = {options.group, options.split, *_split_names(cells)}
    names = [name for name in cells if name not in other_uses and role_of(name) is not Role.OTHER]
    ways = {name: cells[name] for name in names if could_be_classes(cells[name])}
    if len(flags := [name for name in ways if _is_flags(ways[name])]) > 1 and not folders:
        remedy = f"Choose one of {listed(ways, 20)} with --label-column."
        if any(sum(map(_is_set, row)) > 1 for row in zip(*(ways[name] for name in flags), strict=True)):
            raise several_labels(where, "in a row", remedy)
    lists = [name for name in names if isinstance(next(iter(cells[name]), None), list)]
    if lists and not ways and not folders:
        raise several_labels(where, f"in a cell of '{lists[0]}'", "Keep one label for each image.")
    if said := [name for name in ways if {"label", "labels", "class"} & set(words_of(name))]:
        if folders and any(ways[name] == folders for name in said):
            return []
        ways = {name: ways[name] for name in said}
    # A column of patients is never the labels, though 'subject' or 'group' may be if nothing else is.
    topics = {name: ways[name] for name in ways if words_of(name) in (["subject"], ["group"]) and not folders}
    ways = {name: ways[name] for name in ways if not usual("group", [name])} or topics
    if folders:
        ways = {FOLDER: folders} | ways
    # Of columns that group the images alike, such as a class's name and its number, the name is enough.
    distinct: dict[tuple[int, ...], str] = {}
    for name, values in sorted(ways.items(), key=lambda way: str(way[1][0]).isdigit()):
        numbers: dict[Any, int] = {}
        distinct.setdefault(tuple(numbers.setdefault(value, len(numbers)) for value in values), name)
    column = only("label", where, list(distinct.values()))
    return [column] if column and column in cells else []


def could_be_classes(values: list[Any]) -> bool:
    return _is_discrete(values) and 2 <= len(set(values) - {None}) <= 0.75 * len(values)


def _is_discrete(values: list[Any]) -> bool:
    return all(
        isinstance(value, str | int | None) or (isinstance(value, float) and value.is_integer())
        for value in values
    )


def determines(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether rows that are equal in the first column are equal in the second."""
    return len(set(zip(first, second, strict=True))) == len(set(first))


def groups_alike(pairs: Iterable[tuple[str, str]]) -> bool:
    """Whether two labellings, given as each image's pair of labels, differ only in their names."""
    distinct = set(pairs)
    return len(distinct) == len({first for first, _ in distinct}) == len({second for _, second in distinct})


def labels_in(
    where: str, cells: Cells, chosen: list[str], options: Options
) -> tuple[list[str], list[Finding]]:
    if len(chosen) > 1:
        rows = zip(*(cells[name] for name in chosen), strict=True)
        hot = [
            next((name for name, cell in zip(chosen, row, strict=True) if _is_set(cell)), "") for row in rows
        ]
        return name_labels(where, hot), []
    labels = name_labels(where, cells[chosen[0]])
    counts, findings = Counter(labels), []
    classes = set(counts) - MISSING
    if example := _combination(classes):
        if not options.label:
            remedy = "Keep one label for each image, or give --label-column to make each combination a class."
            raise several_labels(where, f"in a cell of '{chosen[0]}', such as '{example}'", remedy)
        message = f"{where} looks like multi-label data. Each combination, such as '{example}', is one class."
        findings.append(Finding(message, warning=True))
    absent = set(counts) & MISSING - {""}
    if "NA" in absent and all(re.fullmatch("[A-Z]{2,4}", name) for name in classes):
        absent.remove("NA")
        message = "Read 'NA' as a class, since the others are codes too."
        findings.append(Finding(message, "If it means no label, leave those cells empty."))
    if not absent:
        return labels, findings
    rows_left = counted(sum(counts[name] for name in absent), "row")
    findings.append(
        Finding(f"Read {listed(sorted(absent))} as no label, in {rows_left}.", "If it is a class, rename it.")
    )
    return ["" if name in absent else name for name in labels], findings


def _combination(classes: set[str]) -> str | None:
    """A label that is made of others, as 'rust scab' is beside 'rust' and 'scab'."""
    for separator in (r"\s*[,;|]\s*", r"\s+"):
        parts = {
            name: [part.strip("[]'\"") for part in re.split(separator, name)] for name in sorted(classes)
        }
        alone = {each[0] for each in parts.values() if len(each) == 1}
        several = [name for name in parts if len(set(parts[name])) > 1]
        if made := [name for name in several if alone.issuperset(parts[name])]:
            return made[0]
        # Tags that never come alone still make more labels than there are tags, and of every length.
        tags = {part for name in several for part in parts[name]}
        if len(several) > len(tags) and len({len(parts[name]) for name in several}) > 2:
            return several[0]
    return None


def group_column(where: str, names: Sequence[str], options: Options) -> str | None:
    return options.given("group", where, names) or next(iter(usual("group", names)), None)


def as_groups(column: str, cells: list[Any], labels: list[str], options: Options) -> Groups | None:
    """None if a column that the user did not choose is only another way to give the classes."""
    names = [None if cell is None or str(cell) in MISSING else str(cell).removesuffix(".0") for cell in cells]
    apart = [row if name is None else name for row, name in enumerate(names)]
    too_few = words_of(column) == ["group"] and len(set(apart)) < _FEWEST_GROUPS
    if not options.group and (too_few or not any(names) or (any(labels) and determines(labels, apart))):
        return None
    return Groups(column, names)


def _is_set(cell: object) -> bool:
    return _FLAGS.get(str(cell).lower(), False)


def _is_flags(values: list[Any]) -> bool:
    return all(str(value).lower() in _FLAGS for value in values)


def _one_hot(cells: Cells, names: list[str]) -> list[str]:
    flags = [name for name in names if _is_flags(cells[name])]
    rows = zip(*(cells[name] for name in flags), strict=True)
    return flags if len(flags) > 1 and all(sum(map(_is_set, row)) == 1 for row in rows) else []
