"""A few true labels: reading them, and what they say with the votes' help (prediction-powered inference)."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from foretrain.core.errors import InputError
from foretrain.core.result import Finding, Interval, wilson
from foretrain.core.tables import read_table
from foretrain.core.text import listed
from foretrain.ensemble.ballots import ABSTAINED
from foretrain.ensemble.columns import (
    Coded,
    as_table,
    coded,
    id_columns,
    ids_of,
    index_columns,
    named,
    spelled,
)
from foretrain.ensemble.joining import number_ids
from foretrain.ensemble.layouts import LABEL_NAMES, TRUTH_NAMES
from foretrain.ensemble.reading import read_array
from foretrain.ensemble.votes import Votes, loosely

_PRIOR_MISTAKES = 2
_UNSEEN_MISTAKES = 1  # that all members share, and that the labels may just have missed


def read_labels(given: Any, votes: Votes, findings: list[Finding]) -> np.ndarray:
    """Each sample's true class: ABSTAINED if it has no label, one past the last if no member predicts it."""
    source, ids, labels = _as_given(given, votes)
    if ids is None and len(labels.codes) != len(votes.ids):
        raise InputError(
            f"{source} has {len(labels.codes):,} rows for {len(votes.ids):,} samples. "
            "Add an id column, as --to-label writes, so that each label finds its sample."
        )
    unseen = len(votes.classes)
    similar = {"-1": ABSTAINED} | {loosely(name): number for number, name in enumerate(votes.classes)}
    numbers = [votes.numbers.get(value, similar.get(loosely(value or ""), unseen)) for value in labels.values]
    truth = np.full(len(votes.ids), ABSTAINED)
    truth[slice(None) if ids is None else _rows_of(source, ids, votes)] = np.array(numbers, int)[labels.codes]
    truth[votes.votes.max(axis=0) == ABSTAINED] = ABSTAINED

    labelled = np.flatnonzero(truth != ABSTAINED)
    strangers = listed(
        value for value, number in zip(labels.values, numbers, strict=True) if number == unseen
    )
    if not len(labelled):
        raise InputError(f"{source} has no labels yet. Fill in the true class of each row.")
    if (truth == unseen).sum() > len(labelled) / 2:
        raise InputError(
            f"{source} has classes such as {strangers}, but the members say {listed(votes.classes)}. "
            "Name them alike."
        )
    if strangers:
        findings.append(Finding(f"No member predicts the labels {strangers}.", "Check their spelling.", True))
    if 5 < len(labelled) == labelled[-1] - labelled[0] + 1 < 0.9 * len(truth):
        message = (
            "The labelled samples are one run of rows, so the intervals hold only if the rows are shuffled."
        )
        findings.append(Finding(message, "--to-label picks random ones.", warning=True))
    return truth


def _as_given(given: Any, votes: Votes) -> tuple[str, list[str] | None, Coded]:
    if isinstance(given, Mapping):
        return (
            "`labels`",
            [spelled(key) or str(key) for key in given],
            coded(np.array(list(given.values()), object)),
        )
    if hasattr(given, "columns") or (hasattr(given, "iloc") and _indexed_by_id(given, votes)):
        return _from_table(
            "`labels`", as_table("`labels`", given, series_name="label", joined=not hasattr(given, "columns"))
        )
    if not isinstance(given, str | os.PathLike):
        return "`labels`", None, coded(np.ravel(given))
    if Path(given).suffix.lower() == ".npy":
        return str(given), None, coded(read_array(Path(given)).ravel())
    return _from_table(str(given), read_table(given))


def _indexed_by_id(series: Any, votes: Votes) -> bool:
    """A label for every row goes by position, unless the predictions have those very ids."""
    return len(series) != len(votes.ids) or set(map(str, series.index)) == set(votes.ids)


def _from_table(source: str, table: pa.Table) -> tuple[str, list[str] | None, Coded]:
    if not table.num_rows:
        raise InputError(f"{source} has no rows. It needs an id and a label for each labelled sample.")
    keys = id_columns(table)
    columns = named(table, TRUTH_NAMES + LABEL_NAMES)[:1] or [n for n in table.column_names if n not in keys]
    if len(columns) != 1:
        raise InputError(f"{source} has the columns {listed(table.column_names)}. It needs id and label.")
    if keys == index_columns(table):
        rest = [name for name in table.column_names if name not in columns + keys]
        keys = [name for name in rest if len(table[name].unique()) == len(table)] or keys or rest
    ids = number_ids({source: ids_of(table[keys[0]])})[0] if keys else None
    return source, ids, coded(table[columns[0]])


def _rows_of(source: str, ids: list[str], votes: Votes) -> list[int]:
    wanted = set(ids)
    rows = {key: row for row, key in enumerate(map(str, votes.ids)) if key in wanted}
    if len(rows) < len(ids):
        unknown = listed(key for key in ids if key not in rows)
        raise InputError(
            f"{source} has ids that the predictions lack: {unknown}. Theirs are {listed(votes.ids, 3)}."
        )
    return [rows[key] for key in ids]


@dataclass(frozen=True)
class Check:
    """One member or ensemble, sample by sample."""

    right: np.ndarray  # on the labelled samples
    expected: np.ndarray  # on the same, by the label-free consensus
    overall: np.ndarray  # the same expectation, on the working sample of all of them


def powered_interval(check: Check, population: float) -> Interval:
    """Wilson's interval, for as many labels as the consensus makes these worth.

    The consensus is a control variate, so it can be wrong and leave this valid.
    A hundred labels may hold only a few mistakes, too few to measure how much it helps; so the moments are
    pooled with those that it predicts for itself, weighted as a few mistakes more.
    """
    count = len(check.right)
    if not count:
        return Interval(float(check.overall.mean()) if len(check.overall) else 0.0, 0.0, 1.0)
    seen = float(check.right.mean())
    if count >= population:
        return Interval(seen, seen, seen)
    mean, variance = float(check.overall.mean()), float(check.overall.var())
    bernoulli = max(mean * (1 - mean), 1e-4)
    prior_count = _PRIOR_MISTAKES / bernoulli
    own = prior_count * np.array([[bernoulli, variance], [variance, variance]])
    moments = (count * np.cov(check.right, check.expected, bias=True) + own) / (count + prior_count)
    slope = np.clip(moments[0, 1] / max(moments[1, 1], 1e-12), 0, 1)
    explained = 2 * slope * moments[0, 1] - slope**2 * moments[1, 1]
    left = moments[0, 0] - max(0, explained - _UNSEEN_MISTAKES / count)
    unsampled = slope**2 * variance * max(0, 1 / len(check.overall) - 1 / population)
    worth = moments[0, 0] / (left * (1 / count - 1 / population) + unsampled)
    return wilson(float(np.clip(seen + slope * (mean - check.expected.mean()), 0, 1)), float(worth))
