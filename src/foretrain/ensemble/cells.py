"""The paper's cells: groups of samples on which all of an ensemble's classifiers give the same answers."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from foretrain.core.errors import InputError

_MOST_KEYS = 2**62


def count_cells(outputs: Iterable[ArrayLike]) -> np.ndarray:
    """The sizes of the occupied cells, given one array of answers for each classifier."""
    keys: np.ndarray | None = None
    possible = 1
    for output in map(np.asarray, outputs):
        keys = np.zeros(output.size, np.int64) if keys is None else keys
        if output.shape != keys.shape or not output.size:
            raise InputError("Each classifier needs one answer for each sample, and all the same samples.")
        codes, count = _numbered(output)
        if possible * count > _MOST_KEYS:
            occupied, keys = np.unique(keys, return_inverse=True)
            possible = len(occupied)
        keys *= count
        keys += codes
        possible *= count
    if keys is None:
        raise InputError("Cells need the outputs of at least one classifier.")
    keys.sort()
    return np.diff(np.flatnonzero(keys[1:] != keys[:-1]), prepend=-1, append=len(keys) - 1)


def _numbered(answers: np.ndarray) -> tuple[np.ndarray, int]:
    """Equal answers get equal numbers below the returned count."""
    if answers.dtype.kind == "i" and (span := int(answers.max()) - int(answers.min())) <= len(answers):
        return np.subtract(answers, answers.min(), dtype=np.int64), span + 1
    distinct, codes = np.unique(
        answers.astype(str) if answers.dtype == object else answers, return_inverse=True
    )
    return codes, len(distinct)
