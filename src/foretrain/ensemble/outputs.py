"""One member's output, and the checks on it that arrays and tables share."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from foretrain.core.errors import InputError
from foretrain.ensemble.columns import (
    Coded,
)

Kind = Literal["classes", "probabilities", "logits", "embeddings"]
MOST_MEMBERS = 1000
MOST_VOTES = 10**9
INSPECTED_ROWS = 2000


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


def check_size(source: str, members: int, samples: int) -> None:
    if members > MOST_MEMBERS or members * samples > MOST_VOTES:
        raise InputError(
            f"{source} gives {members:,} members on {samples:,} samples; the limits are {MOST_MEMBERS:,} "
            f"members and {MOST_VOTES:,} votes. Keep fewer, with a row for each sample and a column for "
            "each member."
        )


def binary(name: str, source: str, scores: np.ndarray, kind: Kind | None) -> Output:
    """A lone column of scores is the chance of class 1."""
    if kind == "logits":
        return Output(name, source, kind, matrix=np.stack([scores * 0, scores], axis=1), classes=["0", "1"])
    if (scores < 0).any() or (scores > 1).any():
        raise unclear(source)
    return Output(
        name, source, "probabilities", matrix=np.stack([1 - scores, scores], axis=1), classes=["0", "1"]
    )


def unclear(source: str) -> InputError:
    return InputError(
        f"{source} holds fractions that are not probabilities: a row sums to over 1, or a cell is negative. "
        "Mend it, or say what they are with --kind: classes, probabilities, logits or embeddings."
    )


def has_fractions(array: np.ndarray) -> bool:
    head = array[:INSPECTED_ROWS]
    return array.dtype.kind == "f" and bool((head[np.isfinite(head)] % 1).any())


def sums_to_one(matrix: np.ndarray) -> bool:
    head = np.nan_to_num(matrix[:INSPECTED_ROWS].astype(np.float32))
    sums = head.sum(axis=1)
    return bool(sums.any() and head.min() >= 0 and np.allclose(sums[sums > 0], 1, atol=0.05))
