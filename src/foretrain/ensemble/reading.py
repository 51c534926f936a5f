"""Turns files, tables and arrays into one output for each member."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.result import Finding
from foretrain.core.tables import read_table
from foretrain.ensemble.columns import (
    as_table,
    coded,
)
from foretrain.ensemble.layouts import from_table
from foretrain.ensemble.outputs import (
    INSPECTED_ROWS,
    Kind,
    Output,
    binary,
    check_size,
    has_fractions,
    sums_to_one,
    unclear,
)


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
        outputs = list(from_table("table", "The table", as_table("The table", given), kind, True, findings))
    elif all(isinstance(path, str | os.PathLike) for path in given):
        outputs = _from_files([Path(path) for path in given], kind, findings)
    else:
        return read_outputs(dict(enumerate(given)), kind, findings)
    if not outputs:
        raise InputError("There are no predictions. Give one column, array or file for each model.")
    check_size(outputs[0].source, len(outputs), max(map(len, outputs)))
    return outputs


def read_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save numbers or strings with numpy.save.") from error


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
        return list(from_table(name, str(path), read_table(path), kind, alone, findings))
    array = read_array(path)
    return _from_stack(str(path), array, kind) if alone else [_from_array(name, str(path), array, kind)]


def _from_member(
    name: str, source: str, values: Any, kind: Kind | None, findings: list[Finding]
) -> list[Output]:
    if isinstance(values, str | os.PathLike):
        return _from_file(name, Path(values), kind, False, findings)
    if hasattr(values, "columns") or hasattr(values, "iloc"):  # as an array it would lose its ids and classes
        return list(
            from_table(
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
    if array.ndim == 2 and kind in (None, "classes") and not has_fractions(array):
        array = array.T
    elif array.ndim != 3:
        array = np.atleast_1d(array)[None]
    check_size(source, *array.shape[:2])
    return [_from_array(str(number), source, values, kind) for number, values in enumerate(array)]


def _from_array(name: str, source: str, values: Any, kind: Kind | None) -> Output:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(
            f"{source} has rows of different lengths. Give each sample the same columns."
        ) from error
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 and kind != "embeddings" else array
    if array.ndim == 1 and array.size and kind != "embeddings":
        if kind == "classes" or not has_fractions(array):
            return Output(name, source, "classes", answers=coded(array))
        return binary(name, source, array, kind)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "biuf" or kind == "classes":
        raise InputError(
            f"{source} holds {array.dtype} of shape {array.shape}. Give one class for each sample, "
            "or one row of probabilities or of an embedding."
        )
    if kind == "probabilities" and (array[:INSPECTED_ROWS] < 0).any():
        raise unclear(source)
    return Output(
        name, source, kind or ("probabilities" if sums_to_one(array) else "embeddings"), matrix=array
    )
