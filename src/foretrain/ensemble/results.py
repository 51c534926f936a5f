"""What `rank_ensembles` returns."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.result import NOT_IN_JSON, Finding, Interval, Result
from foretrain.core.tables import write_csv
from foretrain.ensemble.assessment import Assessment
from foretrain.ensemble.bound import Bound


@dataclass(frozen=True)
class Member:
    name: str
    accuracy: Interval  # on the samples that it answered
    answered: float
    fault: str | None  # "constant", or "near chance or worse"
    copy_of: str | None


@dataclass(frozen=True)
class Ensemble:
    members: list[str]
    accuracy: Interval
    bound: Bound | None


@dataclass(frozen=True, kw_only=True)
class Ranking(Result):
    """`members` and `ensembles` are best first, and `agreement` follows the order of `members`."""

    kind: str
    samples: int
    labelled: int
    members: Sequence[Member]
    ensembles: Sequence[Ensemble]
    possible: int  # ensembles of the members that were worth a place
    scored: int  # fewer, if it took a search
    best_single: str
    single_is_as_good: bool
    comparable: bool  # if not, the order and the two fields above are guesses
    findings: Sequence[Finding]
    agreement: np.ndarray = field(metadata=NOT_IN_JSON, repr=False, compare=False)
    pool: Assessment = field(metadata=NOT_IN_JSON, repr=False, compare=False)

    def write_combined(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """The first ensemble's predictions as CSV, or its joined embedding as `.npy`."""
        self.pool.write(
            tuple(map(self.pool.names.index, self.ensembles[0].members)),
            Output(path, "ensemble --out", force=force),
        )

    def to_label(self, count: int) -> list:
        """The ids of random samples, in random order. A larger count keeps those of a smaller one."""
        if self.kind == "embeddings":
            raise InputError("Labels apply to predictions, not to embeddings. Leave out --to-label.")
        if not 0 < count <= self.samples:
            raise InputError(f"Cannot pick {count:,} of {self.samples:,} samples. Ask for fewer.")
        rows = np.random.default_rng([self.seed, 1]).permutation(self.samples)[:count]
        return [self.pool.ids[row] for row in rows]

    def write_to_label(self, count: int, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """A table of `id` and an empty `label`, to fill in and pass as `labels`."""
        write_csv(
            Output(path, "ensemble --to-label-out", force=force),
            {"id": self.to_label(count), "label": [None] * count},
        )
