"""Turns files, tables and arrays into one output for each member."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from foretrain.core.arguments import as_path, described, from_torch
from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.tables import read_table
from foretrain.core.text import encodable
from foretrain.ensemble.inputs.align import gather
from foretrain.ensemble.inputs.columns import (
    INSPECTED_ROWS,
    MOST_ROWS,
    Kind,
    Predictions,
    as_table,
    binary,
    check_size,
    coded,
    has_fractions,
    sums_to_one,
    unclear,
)
from foretrain.ensemble.inputs.tables import from_table


def read_predictions(given: Any, kind: Kind | None, findings: list[Finding]) -> list[Predictions]:
    given = [given] if isinstance(given, str | os.PathLike) else from_torch(given)
    if isinstance(given, Mapping):
        members = [
            member
            for name, values in given.items()
            for member in _from_member(encodable(str(name)), f"Member {name}", values, kind, findings)
        ]
    elif isinstance(given, np.ndarray):
        members = _from_stack("The array", given, kind)
    elif not isinstance(given, Sequence):
        if not hasattr(given, "columns"):
            raise InputError(f"The predictions cannot be {described(given)}. Give arrays, a table or paths.")
        members = list(from_table("table", "The table", as_table("The table", given), kind, True, findings))
    elif all(isinstance(path, str | os.PathLike) for path in given):
        members = _from_files([as_path("A file", path) for path in given], kind, findings)
    else:
        return read_predictions(dict(enumerate(given)), kind, findings)
    if not members:
        raise InputError("There are no predictions. Give one column, array or file for each model.")
    check_size(members[0].source, len(members), max(map(len, members)))
    return members


def read_classes(paths: Sequence[Path]) -> np.ndarray:
    """(members, samples) of class numbers. An abstention is one more answer."""
    members = read_predictions(paths, None, [])
    if embedded := [member.source for member in members if member.kind == "embeddings"]:
        raise InputError(f"{embedded[0]} looks like an embedding. For its bound, use `foretrain ensemble`.")
    return gather(members, None, []).votes


def read_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save numbers or strings with numpy.save.") from error


def _from_files(paths: list[Path], kind: Kind | None, findings: list[Finding]) -> list[Predictions]:
    if repeated := [path for path, count in Counter(map(os.path.realpath, paths)).items() if count > 1]:
        raise InputError(f"{repeated[0]} is given twice. Give each file once.")
    stems = Counter(path.stem for path in paths)
    members: list[Predictions] = []
    for path in paths:
        name = encodable(path.stem if stems[path.stem] == 1 else str(path))
        members += _from_file(name, path, kind, len(paths) == 1, findings)
    names = Counter(member.name for member in members)
    return [
        replace(one, name=encodable(f"{one.source}:{one.name}")) if names[one.name] > 1 else one
        for one in members
    ]


def _from_file(
    name: str, path: Path, kind: Kind | None, alone: bool, findings: list[Finding]
) -> list[Predictions]:
    if path.suffix.lower() != ".npy":
        return list(from_table(name, str(path), read_table(path, most_rows=MOST_ROWS), kind, alone, findings))
    array = read_array(path)
    return _from_stack(str(path), array, kind) if alone else [_from_array(name, str(path), array, kind)]


def _from_member(
    name: str, source: str, values: Any, kind: Kind | None, findings: list[Finding]
) -> list[Predictions]:
    if isinstance(values, str | os.PathLike):
        return _from_file(name, as_path(source, values), kind, False, findings)
    if hasattr(values, "columns") or hasattr(values, "iloc"):  # as an array it would lose its ids and classes
        table = as_table(source, values, series_name="prediction", joined=True)
        return list(from_table(name, source, table, kind, False, findings))
    return [_from_array(name, source, values, kind)]


def _from_stack(source: str, array: np.ndarray, kind: Kind | None) -> list[Predictions]:
    """(samples, members) classes, or (members, samples, columns) scores. Members are named by number."""
    if array.ndim == 2 and kind in (None, "classes") and not has_fractions(array):
        array = array.T
    elif array.ndim != 3:
        array = np.atleast_1d(array)[None]
    check_size(source, *array.shape[:2])
    return [_from_array(str(number), source, values, kind) for number, values in enumerate(array)]


def _from_array(name: str, source: str, values: Any, kind: Kind | None) -> Predictions:
    try:
        array = np.asarray(from_torch(values))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{source} is not an array: {error}. Give each sample the same columns.") from error
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 and kind != "embeddings" else array
    if array.ndim == 1 and array.size and kind != "embeddings":
        if kind == "classes" or not has_fractions(array):
            return Predictions(name, source, "classes", answers=coded(array))
        return binary(name, source, array, kind)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf" or kind == "classes":
        raise InputError(
            f"{source} holds {array.dtype} of shape {array.shape}. Give one class for each sample, "
            "or one row of probabilities or of an embedding."
        )
    if kind == "probabilities" and (array[:INSPECTED_ROWS] < 0).any():
        raise unclear(source)
    return Predictions(
        name, source, kind or ("probabilities" if sums_to_one(array) else "embeddings"), matrix=array
    )
