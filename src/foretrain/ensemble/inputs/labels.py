"""True labels, from one round of labelling or from several."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from foretrain.core import table_suffixes
from foretrain.core.arguments import as_path, described, from_torch
from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.tables import read_table
from foretrain.core.text import listed
from foretrain.ensemble.inputs.align import STRAY_MARKS, loosely
from foretrain.ensemble.inputs.columns import (
    MOST_ROWS,
    Coded,
    as_table,
    coded,
    id_columns,
    ids_of,
    index_columns,
    named,
    spelled,
)
from foretrain.ensemble.inputs.read import read_array
from foretrain.ensemble.inputs.tables import LABEL_NAMES, TRUTH_NAMES
from foretrain.ensemble.votes import ABSTAINED, Votes

SKIPPED = -2


def rounds_of(labels: Any) -> list:
    """A list of files, mappings or tables holds several rounds. Any other holds a label for each sample."""

    def is_round(one: object) -> bool:
        is_file = isinstance(one, str) and one.lower().endswith((*table_suffixes.ALL, ".npy"))
        return (
            is_file
            or isinstance(one, os.PathLike | Mapping)
            or hasattr(one, "columns")
            or hasattr(one, "iloc")
        )

    rounds = labels if isinstance(labels, list | tuple) and all(map(is_round, labels)) else [labels]
    # A loop over rounds starts with an empty mapping.
    return [one for one in rounds if one is not None and not (isinstance(one, Mapping) and not one)]


def read_labels(rounds: list, votes: Votes, findings: list[Finding]) -> np.ndarray:
    """Each sample's true class: one past the last if no member predicts it, and ABSTAINED if it has no label.

    A sample that was left blank among labelled ones is SKIPPED.
    """
    similar = {"-1": ABSTAINED} | {_key(name): number for number, name in enumerate(votes.classes)}
    truth, unseen = np.full(len(votes.ids), ABSTAINED), len(votes.classes)
    strangers: list[str | None] = []
    sources = []
    for source, rows, labels in labelled_rows(rounds, votes.ids):
        numbers = [votes.numbers.get(one, similar.get(_key(one or ""), unseen)) for one in labels.values]
        strangers += [one for one, number in zip(labels.values, numbers, strict=True) if number == unseen]
        classes = np.array(numbers, int)[labels.codes]
        given, blank = classes != ABSTAINED, rows[classes == ABSTAINED]
        if 2 * len(blank) <= len(rows):
            truth[blank[truth[blank] == ABSTAINED]] = SKIPPED
        rows, classes = rows[given], classes[given]
        earlier, truth[rows] = truth[rows], classes
        if len(clashing := rows[(truth[rows] != classes) | ((earlier >= 0) & (earlier != classes))]):
            ids = listed(votes.ids[row] for row in np.unique(clashing))
            raise InputError(f"{source} gives a second, different label to {ids}. Keep one for each sample.")
        sources.append(source)
    truth[votes.votes.max(axis=0) == ABSTAINED] = ABSTAINED

    labelled, strange = np.flatnonzero(truth >= 0), listed(dict.fromkeys(strangers))
    if not len(labelled):
        raise InputError(f"There are no labels yet in {', '.join(sources)}. Fill in each row's true class.")
    if (truth == unseen).sum() > len(labelled) / 2:
        raise InputError(
            f"The labels have classes such as {strange}, but the members say {listed(votes.classes)}. "
            "Name them alike."
        )
    if strange:
        findings.append(Finding(f"No member predicts the labels {strange}.", "Check their spelling.", True))
    if 5 < len(labelled) == labelled[-1] - labelled[0] + 1 < 0.9 * len(truth):
        message = (
            "The labelled samples are consecutive rows, so the intervals hold only if the rows are shuffled."
        )
        findings.append(Finding(message, "Let --to-label pick them.", warning=True))
    return truth


def _key(name: str) -> str:
    return loosely(name.rstrip(STRAY_MARKS))


def labelled_rows(rounds: list, ids: Sequence) -> Iterator[tuple[str, np.ndarray, Coded]]:
    """For each round: its name, its samples' positions among `ids`, and their labels."""
    for given in rounds:
        source, keys, labels = _as_given(given, ids)
        if keys is None and len(labels.codes) != len(ids):
            raise InputError(
                f"{source} has {len(labels.codes):,} rows for {len(ids):,} samples. "
                "Add an id column, as --to-label writes, so that each label finds its sample."
            )
        yield source, np.arange(len(ids)) if keys is None else _rows_of(source, keys, ids), labels


def _as_given(given: Any, ids: Sequence) -> tuple[str, list[str] | None, Coded]:
    if isinstance(given, Mapping):
        keys = [key if isinstance(key, str) else spelled(key) or str(key) for key in given]
        return "`labels`", keys, coded(np.fromiter(given.values(), object))
    if hasattr(given, "columns") or (hasattr(given, "iloc") and _indexed_by_id(given, ids)):
        table = as_table("`labels`", given, series_name="label", joined=not hasattr(given, "columns"))
        return _from_table("`labels`", table)
    if isinstance(given, str | os.PathLike):
        if (path := as_path("--labels", given)).suffix.lower() == ".npy":
            return str(path), None, coded(read_array(path).ravel())
        return _from_table(str(path), read_table(path, most_rows=MOST_ROWS))
    if isinstance(given, Sequence):
        return "`labels`", None, coded(np.fromiter(given, object))
    if not hasattr(given, "__array__"):
        raise InputError(
            f"--labels cannot be {described(given)}. Give a mapping from ids to classes, or a table."
        )
    return "`labels`", None, coded(np.asarray(from_torch(given)).ravel())


def _indexed_by_id(series: Any, ids: Sequence) -> bool:
    """A label for every row goes by position, unless the predictions have those very ids."""
    return len(series) != len(ids) or set(map(str, series.index)) == set(ids)


def _from_table(source: str, table: pa.Table) -> tuple[str, list[str] | None, Coded]:
    if not table.num_rows:
        raise InputError(f"{source} has no rows. It needs an id and a label for each labelled sample.")
    keys = id_columns(source, table)
    columns = named(table, TRUTH_NAMES + LABEL_NAMES) or [n for n in table.column_names if n not in keys]
    if not (len(columns) == 1 or named(table, TRUTH_NAMES + LABEL_NAMES)) or pa.types.is_nested(
        table[columns[0]].type
    ):
        raise InputError(f"{source} has the columns {listed(table.column_names)}. It needs id and label.")
    if keys == index_columns(table):
        rest = [name for name in table.column_names if name not in columns + keys]
        keys = [name for name in rest if len(table[name].unique()) == len(table)] or keys or rest
    labels = coded(table[columns[0]])
    if not keys:
        return source, None, labels
    ids = ids_of(source, table[keys[0]]).to_pylist()
    # Files that were joined end to end repeat their header.
    kept = [row for row, key in enumerate(ids) if key != keys[0]]
    used, codes = np.unique(labels.codes[kept], return_inverse=True)
    return source, [ids[row] for row in kept], Coded([labels.values[code] for code in used], codes)


def _rows_of(source: str, keys: list[str], ids: Sequence) -> np.ndarray:
    wanted = set(keys)
    rows = {key: row for row, key in enumerate(map(str, ids)) if key in wanted}
    if unknown := listed(key for key in keys if key not in rows):
        raise InputError(
            f"{source} has ids that the predictions lack: {unknown}. "
            f"The predictions' ids begin with {listed(ids[:3])}."
        )
    return np.array([rows[key] for key in keys], int)
