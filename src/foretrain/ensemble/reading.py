"""Turns files, tables and arrays into one output for each member."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.tables import read_table
from foretrain.ensemble.columns import (
    Coded,
    as_table,
    coded,
    id_columns,
    ids_of,
    index_columns,
    listed,
    named,
    numbers,
    spelled,
)

Kind = Literal["classes", "probabilities", "logits", "embeddings"]

MOST_MEMBERS = 1000
MOST_VOTES = 10**9
LABEL_NAMES = ("label", "labels", "class", "answer")
TRUTH_NAMES = ("truth", "groundtruth", "true", "truelabel", "trueclass", "ytrue", "target", "gold", "actual")
_PREDICTION_NAMES = (
    "prediction",
    "predictions",
    "pred",
    "predicted",
    "predictedlabel",
    "predictedclass",
    "ypred",
)
_WORKER_NAMES = ("worker", "workerid", "model", "member", "classifier", "annotator")
_INSPECTED_ROWS = 2000


@dataclass(frozen=True)
class Output:
    """What one member said: `answers` for classes, else `matrix` (samples, columns)."""

    name: str
    source: str  # for messages
    kind: Kind
    ids: pa.Array | None = None
    answers: Coded | None = None
    matrix: np.ndarray | None = None
    classes: list[str | None] | None = None  # the names of the matrix's columns

    def __len__(self) -> int:
        return len(self.answers.codes if self.answers else self.matrix)  # type: ignore[arg-type]


def read_outputs(given: Any, kind: Kind | None, findings: list[Finding]) -> list[Output]:
    if kind is not None and kind not in get_args(Kind):
        raise InputError(f"There is no kind {kind!r}. Use {', '.join(get_args(Kind))}.")
    if isinstance(given, str | os.PathLike):
        given = [given]
    if isinstance(given, Mapping):
        outputs = [
            output
            for name, values in given.items()
            for output in _from_member(str(name), f"Member {name}", values, kind, findings)
        ]
    elif isinstance(given, np.ndarray):
        outputs = _from_stack("The array", given, kind)
    elif not isinstance(given, Sequence):
        outputs = list(_from_table("table", "The table", as_table("The table", given), kind, True, findings))
    elif all(isinstance(path, str | os.PathLike) for path in given):
        outputs = _from_files([Path(path) for path in given], kind, findings)
    else:
        return read_outputs(dict(enumerate(given)), kind, findings)
    if not outputs:
        raise InputError("There are no predictions. Give one column, array or file for each model.")
    _check_size(outputs[0].source, len(outputs), max(map(len, outputs)))
    return outputs


def read_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save numbers or strings with numpy.save.") from error


def _check_size(source: str, members: int, samples: int) -> None:
    if members > MOST_MEMBERS or members * samples > MOST_VOTES:
        raise InputError(
            f"{source} gives {members:,} members on {samples:,} samples; the limits are {MOST_MEMBERS:,} "
            f"members and {MOST_VOTES:,} votes. Keep fewer, with a row for each sample and a column for "
            "each member."
        )


def _from_files(paths: list[Path], kind: Kind | None, findings: list[Finding]) -> list[Output]:
    if repeated := [path for path, count in Counter(path.resolve() for path in paths).items() if count > 1]:
        raise InputError(f"{repeated[0]} is given twice. Give each file once.")
    stems = Counter(path.stem for path in paths)
    outputs: list[Output] = []
    for path in paths:
        name = path.stem if stems[path.stem] == 1 else str(path)
        outputs += _from_file(name, path, kind, len(paths) == 1, findings)
    names = Counter(output.name for output in outputs)
    return [replace(one, name=f"{one.source}:{one.name}") if names[one.name] > 1 else one for one in outputs]


def _from_file(
    name: str, path: Path, kind: Kind | None, alone: bool, findings: list[Finding]
) -> list[Output]:
    if path.suffix.lower() != ".npy":
        return list(_from_table(name, str(path), read_table(path), kind, alone, findings))
    array = read_array(path)
    return _from_stack(str(path), array, kind) if alone else [_from_array(name, str(path), array, kind)]


def _from_member(
    name: str, source: str, values: Any, kind: Kind | None, findings: list[Finding]
) -> list[Output]:
    if isinstance(values, str | os.PathLike):
        return _from_file(name, Path(values), kind, False, findings)
    if hasattr(values, "columns") or hasattr(values, "iloc"):  # as an array it would lose its ids and classes
        return list(
            _from_table(
                name,
                source,
                as_table(source, values, series_name="prediction", joined=True),
                kind,
                False,
                findings,
            )
        )
    return [_from_array(name, source, values, kind)]


def _from_stack(source: str, array: np.ndarray, kind: Kind | None) -> list[Output]:
    """(samples, members) classes, or (members, samples, columns) scores. Members are named by number."""
    if array.ndim == 2 and kind in (None, "classes") and not _has_fractions(array):
        array = array.T
    elif array.ndim != 3:
        array = np.atleast_1d(array)[None]
    _check_size(source, *array.shape[:2])
    return [_from_array(str(number), source, values, kind) for number, values in enumerate(array)]


def _from_array(name: str, source: str, values: Any, kind: Kind | None) -> Output:
    array = np.asarray(values)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 and kind != "embeddings" else array
    if array.ndim == 1 and array.size and kind != "embeddings":
        if kind == "classes" or not _has_fractions(array):
            return Output(name, source, "classes", answers=coded(array))
        return _binary(name, source, array, kind)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf" or kind == "classes":
        raise InputError(
            f"{source} holds {array.dtype} of shape {array.shape}. Give one class for each sample, "
            "or one row of probabilities or of an embedding."
        )
    if kind == "probabilities" and (array[:_INSPECTED_ROWS] < 0).any():
        raise _unclear(source)
    return Output(
        name, source, kind or ("probabilities" if _sums_to_one(array) else "embeddings"), matrix=array
    )


def _binary(name: str, source: str, scores: np.ndarray, kind: Kind | None) -> Output:
    """A lone column of scores is the chance of class 1."""
    if kind == "logits":
        return Output(name, source, kind, matrix=np.stack([scores * 0, scores], axis=1), classes=["0", "1"])
    if (scores < 0).any() or (scores > 1).any():
        raise _unclear(source)
    return Output(
        name, source, "probabilities", matrix=np.stack([1 - scores, scores], axis=1), classes=["0", "1"]
    )


def _unclear(source: str) -> InputError:
    return InputError(
        f"{source} holds fractions that are not probabilities: a row sums to over 1, or a cell is negative. "
        "Mend it, or say what they are with --kind: classes, probabilities, logits or embeddings."
    )


def _has_fractions(array: np.ndarray) -> bool:
    head = array[:_INSPECTED_ROWS]
    return array.dtype.kind == "f" and bool((head[np.isfinite(head)] % 1).any())


def _sums_to_one(matrix: np.ndarray) -> bool:
    head = np.nan_to_num(matrix[:_INSPECTED_ROWS].astype(np.float32))
    sums = head.sum(axis=1)
    return bool(sums.any() and head.min() >= 0 and np.allclose(sums[sums > 0], 1, atol=0.05))


def _from_table(
    name: str, source: str, table: pa.Table, kind: Kind | None, alone: bool, findings: list[Finding]
) -> Iterator[Output]:
    if not table.num_rows:
        raise InputError(f"{source} has no rows. It needs a row of column names, then one for each sample.")
    if nested := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
        raise InputError(
            f"{source} has lists in {listed(nested)}. Give each class a column, or use .npy files."
        )
    keys, workers = id_columns(table), named(table, _WORKER_NAMES)
    answers = named(table, _PREDICTION_NAMES + LABEL_NAMES)
    if keys and workers and answers and not _fractional(table[answers[0]]):
        yield from _from_long_table(
            source, ids_of(table[keys[0]]), coded(table[workers[0]]), coded(table[answers[0]])
        )
        return
    indexes = index_columns(table)
    if keys == indexes and (guess := _likely_ids(table.drop_columns(keys), alone, indexed=bool(keys))):
        keys = [guess, *keys]
        findings.append(Finding(f"Took column {guess} of {source} as the samples' ids."))
    ids = ids_of(table[keys[0]]) if keys else None
    columns = [column for column in table.column_names if column not in keys[:1]]
    columns = [column for column in columns if column not in indexes or _fractional(table[column])]
    head = numbers(table.select(columns)[:_INSPECTED_ROWS].columns) if len(columns) > 1 else None
    if head is None or not _sums_to_one(head):  # else they are classes, even one called "target" or "file"
        columns = _member_columns(source, table.drop_columns(keys), alone, findings)
    for output in _from_columns(name, source, table.select(columns), kind, alone):
        yield replace(output, ids=ids)


def _member_columns(source: str, table: pa.Table, alone: bool, findings: list[Finding]) -> list[str]:
    if not alone and (predictions := named(table, _PREDICTION_NAMES)):
        return predictions[:1]
    truths = named(table, TRUTH_NAMES + LABEL_NAMES) if table.num_columns > 1 else []
    others = [column for column in table.column_names if column not in truths]
    if not alone and len(others) == 1 and named(table, LABEL_NAMES) and _fractional(table[others[0]]):
        raise InputError(
            f"{source} has {truths[-1]} and {others[0]}, and either could be the model's answer. Rename "
            f"{truths[-1]} to prediction if it is, or to truth if {others[0]} is the chance of class 1."
        )
    if truths:
        message = f"Left out {listed(truths)} in {source}, which looks like the true class."
        findings.append(
            Finding(message, "Pass true classes with --labels, or rename the column if it is a model.")
        )
    if not others:
        raise InputError(f"{source} has no column of predictions. Add one, named prediction.")
    return others


def _likely_ids(table: pa.Table, alone: bool, *, indexed: bool) -> str | None:
    """A column that never repeats, beside one of answers: of text, or whole numbers that come first."""
    head, predictions = table[:_INSPECTED_ROWS], named(table, _PREDICTION_NAMES)
    spoken_for = predictions + named(table, TRUTH_NAMES + LABEL_NAMES)
    distinct = {name: len(head[name].unique()) for name in head.column_names}
    likely = [
        name
        for position, name in enumerate(head.column_names)
        if distinct[name] == len(head)
        and name not in spoken_for
        and (numbers([head[name]]) is None or not (position or indexed or _fractional(head[name])))
    ]
    repeating = len(head) >= 20 and min(distinct.values(), default=len(head)) < 0.9 * len(head)
    answered = repeating or (predictions and not alone) or any(map(_fractional, head.columns))
    return likely[0] if likely and answered else None


def _fractional(column: pa.ChunkedArray) -> bool:
    values = numbers([column[:_INSPECTED_ROWS]])
    return values is not None and _has_fractions(values)


def _from_columns(name: str, source: str, table: pa.Table, kind: Kind | None, alone: bool) -> list[Output]:
    names = table.column_names if table.num_columns > 1 else [name]
    head = None if kind == "classes" else numbers(table[:_INSPECTED_ROWS].columns)
    one_hot = head is not None and len(names) > 1 and not alone and _sums_to_one(head)
    if head is None or not (kind or one_hot or _has_fractions(head)):
        members = [
            Output(n, source, "classes", answers=coded(c)) for n, c in zip(names, table.columns, strict=True)
        ]
        _check_classes(table, members, kind)
        return members
    if (matrix := numbers(table.columns)) is None:
        raise _mixed(source, table)
    if len(names) == 1 or (alone and kind != "embeddings" and not _sums_to_one(head)):
        return [_binary(member, source, column, kind) for member, column in zip(names, matrix.T, strict=True)]
    if not kind and (np.nanmin(head) < 0 or np.nansum(head, axis=1).max() > 1.05):
        raise _unclear(source)
    return [Output(name, source, kind or "probabilities", matrix=matrix, classes=[spelled(n) for n in names])]


def _check_classes(table: pa.Table, members: list[Output], kind: Kind | None) -> None:
    header, source = table.column_names, members[0].source
    values = [member.answers.values for member in members if member.answers]
    numbered = header == [str(number) for number in range(len(header))]
    if not numbered and all(spelled(name) in seen for name, seen in zip(header, values, strict=True)):
        raise InputError(f"{source} starts with predictions. Add a first row that names its columns.")
    scores = (
        sum(text[:2] in ("0.", "0,") for text in seen if text) > max(2, len(seen) / 2) for seen in values
    )
    if kind != "classes" and (kind or any(scores)):
        raise _mixed(source, table)


def _mixed(source: str, table: pa.Table) -> InputError:
    wordy = listed(name for name in table.column_names if numbers([table[name]]) is None)
    return InputError(
        f"{source} mixes scores with text, in column {wordy}. Keep the ids, and either the predicted classes "
        "or a score for each class; leave a missing score empty."
    )


def _from_long_table(source: str, ids: pa.Array, workers: Coded, labels: Coded) -> Iterator[Output]:
    encoded = ids.dictionary_encode(null_encoding="encode")
    tasks, task_codes = encoded.dictionary, np.from_dlpack(encoded.indices).astype(int)
    _check_size(source, len(workers.values), len(tasks))
    if None in workers.values:
        raise InputError(f"{source} has rows that name no model. Fill them in, or remove them.")
    pairs, counts = np.unique(workers.codes.astype(np.int64) * len(tasks) + task_codes, return_counts=True)
    if counts.max() > 1:
        worker, task = divmod(pairs[counts.argmax()], len(tasks))
        raise InputError(
            f"{source} has {counts.max()} answers of {workers.values[worker]} for {tasks[task]}. Keep one."
        )
    codes = np.full((len(workers.values), len(tasks)), len(labels.values), np.int32)
    codes[workers.codes, task_codes] = labels.codes
    for worker, row in zip(workers.values, codes, strict=True):
        used, positions = np.unique(row, return_inverse=True)
        values = [labels.values[code] if code < len(labels.values) else None for code in used]
        yield Output(str(worker), source, "classes", tasks, Coded(values, positions))
