"""Finds the ids and the members' outputs in a table, whether wide, long or of one model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.ensemble.inputs.columns import (
    INSPECTED_ROWS,
    Coded,
    Kind,
    Predictions,
    binary,
    check_size,
    coded,
    has_fractions,
    id_columns,
    ids_of,
    index_columns,
    named,
    numbers,
    spelled,
    sums_to_one,
    unclear,
)

LABEL_NAMES = ("label", "labels", "class", "answer")
TRUTH_NAMES = (
    *("truth", "groundtruth", "true", "truelabel", "trueclass", "target", "gold", "goldlabel", "actual"),
    *("ytrue", "truey", "ytest", "yval", "gt", "gtlabel", "expected", "y"),
)
_PREDICTION_NAMES = (
    *("prediction", "predictions", "pred", "preds", "predicted", "predictedlabel", "predictedclass"),
    *("predlabel", "ypred", "yhat"),
)
_REMARK_NAMES = ("remark", "remarks", "note", "notes", "comment", "comments", "description")
_WORKER_NAMES = ("worker", "workerid", "model", "member", "classifier", "annotator")


def from_table(
    name: str, source: str, table: pa.Table, kind: Kind | None, alone: bool, findings: list[Finding]
) -> Iterator[Predictions]:
    if not table.num_rows:
        raise InputError(f"{source} has no rows. It needs a row of column names, then one for each sample.")
    if nested := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
        raise InputError(
            f"{source} has lists in {listed(nested)}. Give each class a column, or use .npy files."
        )
    keys, workers = id_columns(source, table), named(table, _WORKER_NAMES)
    answers = named(table, _PREDICTION_NAMES + LABEL_NAMES)
    if keys and workers and answers and not _fractional(table[answers[0]]):
        yield from _from_long_table(source, table, keys[0], workers[0], answers[0])
        return
    indexes = index_columns(table)
    # Each file may number its own rows, so names are the safer thing to join on.
    doubtful = (
        keys[:1] if not alone and keys and numbers([table[keys[0]][:INSPECTED_ROWS]]) is not None else []
    )
    rest = table.drop_columns(keys if keys == indexes else doubtful)
    if (keys == indexes or doubtful) and (guess := _likely_ids(rest, alone, indexed=bool(keys))):
        keys = list(dict.fromkeys([guess, *keys]))
        findings.append(Finding(f"Took column {guess} of {source} as the samples' ids."))
    ids = ids_of(source, table[keys[0]]) if keys else None
    columns = [column for column in table.column_names if column not in keys[:1]]
    columns = [column for column in columns if column not in indexes or _fractional(table[column])]
    head = numbers(table.select(columns)[:INSPECTED_ROWS].columns) if len(columns) > 1 else None
    if head is None or not _row_total(head):  # else they are classes, even one called "target" or "file"
        columns = _member_columns(source, table.drop_columns(keys), kind, alone, findings)
    for member in _from_columns(name, source, table.select(columns), kind, alone):
        yield replace(member, ids=ids)


def _member_columns(
    source: str, table: pa.Table, kind: Kind | None, alone: bool, findings: list[Finding]
) -> list[str]:
    if not alone and (predictions := named(table, _PREDICTION_NAMES)):
        return predictions[:1]
    asides = named(table, _REMARK_NAMES) + [
        one.name for one in table.schema if pa.types.is_temporal(one.type)
    ]
    if asides:
        findings.append(Finding(f"Left out {listed(asides)} in {source}, which holds no predictions."))
        table = table.drop_columns(list(set(asides)))
    truths = named(table, TRUTH_NAMES + LABEL_NAMES) if table.num_columns > 1 else []
    truths = [name for name in truths if not (kind and _fractional(table[name]))]  # y may be a coordinate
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
    head, predictions = table[:INSPECTED_ROWS], named(table, _PREDICTION_NAMES)
    spoken_for = predictions + named(table, TRUTH_NAMES + LABEL_NAMES + _REMARK_NAMES)
    distinct = {name: len(head[name].unique()) for name in head.column_names}
    likely = [
        name
        for position, name in enumerate(head.column_names)
        if distinct[name] == len(head)
        and name not in spoken_for
        and not pa.types.is_temporal(head[name].type)
        and (numbers([head[name]]) is None or not (position or indexed or _fractional(head[name])))
    ]
    repeating = len(head) >= 20 and min(distinct.values(), default=len(head)) < 0.9 * len(head)
    answered = repeating or (predictions and not alone) or any(map(_fractional, head.columns))
    return likely[0] if likely and answered else None


def _row_total(head: np.ndarray) -> int | None:
    """1 for rows of probabilities, 100 for percentages."""
    return next((total for total in (1, 100) if sums_to_one(head / total)), None)


def _fractional(column: pa.ChunkedArray) -> bool:
    values = numbers([column[:INSPECTED_ROWS]])
    return values is not None and has_fractions(values)


def _from_columns(
    name: str, source: str, table: pa.Table, kind: Kind | None, alone: bool
) -> list[Predictions]:
    names = table.column_names if table.num_columns > 1 else [name]
    head = None if kind == "classes" else numbers(table[:INSPECTED_ROWS].columns)
    total = _row_total(head) if head is not None and len(names) > 1 and kind != "embeddings" else None
    percentages, one_hot = total == 100, total == 1 and not alone
    if head is None or not (kind or percentages or one_hot or has_fractions(head)):
        members = [
            Predictions(n, source, "classes", answers=coded(c))
            for n, c in zip(names, table.columns, strict=True)
        ]
        _check_classes(table, members, kind)
        return members
    if (matrix := numbers(table.columns)) is None:
        raise _mixed(source, table)
    if percentages:
        head, matrix, kind = head / 100, matrix / 100, "probabilities"
    if len(names) == 1 or (alone and kind != "embeddings" and not sums_to_one(head)):
        return [binary(member, source, column, kind) for member, column in zip(names, matrix.T, strict=True)]
    if not kind and (np.nanmin(head) < 0 or np.nansum(head, axis=1).max() > 1.05):
        raise unclear(source)
    return [
        Predictions(name, source, kind or "probabilities", matrix=matrix, classes=[spelled(n) for n in names])
    ]


def _check_classes(table: pa.Table, members: list[Predictions], kind: Kind | None) -> None:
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


def _from_long_table(
    source: str, table: pa.Table, key: str, worker: str, answer: str
) -> Iterator[Predictions]:
    encoded = ids_of(source, table[key]).dictionary_encode()
    workers, labels = coded(table[worker]), coded(table[answer])
    tasks, task_codes = encoded.dictionary, np.from_dlpack(encoded.indices).astype(int)
    check_size(source, len(workers.values), len(tasks))
    if None in workers.values:
        raise InputError(f"{source} has rows that name no model. Fill them in, or remove them.")
    pairs, counts = np.unique(workers.codes.astype(np.int64) * len(tasks) + task_codes, return_counts=True)
    if counts.max() > 1:
        member, task = divmod(pairs[counts.argmax()], len(tasks))
        raise InputError(
            f"{source} has {counts.max()} answers of {workers.values[member]} for {tasks[task]}. Keep one."
        )
    codes = np.full((len(workers.values), len(tasks)), len(labels.values), np.int32)
    codes[workers.codes, task_codes] = labels.codes
    others = [name for name in table.column_names if name not in (key, worker, answer)]
    if others and answer in named(table, LABEL_NAMES) and len(codes) > 1 and (codes == codes[0]).all():
        raise InputError(
            f"{source} has the same {answer} for every model, so that looks like the true class. "
            f"If the models' answers are in one of {listed(others)}, rename it to prediction."
        )
    for name, row in zip(workers.values, codes, strict=True):
        used, positions = np.unique(row, return_inverse=True)
        values = [labels.values[code] if code < len(labels.values) else None for code in used]
        yield Predictions(str(name), source, "classes", tasks, Coded(values, positions))
