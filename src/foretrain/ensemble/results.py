"""What `rank_ensembles` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from foretrain.core.arguments import PathLike, whole_number
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.result import NOT_IN_JSON, Finding, Interval, Tabular
from foretrain.core.tables import write_csv
from foretrain.ensemble.bound.certify import Bound
from foretrain.ensemble.classifiers import Classifiers
from foretrain.ensemble.embeddings import Embeddings

Pool = Classifiers | Embeddings
COMBINED_WRITER = "ensemble --out"
TO_LABEL_WRITER = "ensemble --to-label-out"


@dataclass(frozen=True)
class Member:
    name: str
    accuracy: Interval  # on the samples that it answered
    answered: float
    fault: str | None  # "constant", or "near chance or worse"
    copy_of: str | None
    chance_best: float | None  # that no member is more accurate; None without labels


@dataclass(frozen=True)
class Ensemble:
    members: list[str]
    accuracy: Interval  # on the samples that it answered
    answered: float
    bound: Bound | None


@dataclass(frozen=True)
class Recommendation:
    """The single model or the ensemble to deploy."""

    members: list[str]
    accuracy: Interval
    answered: float
    confidence: float | None  # that no other choice is better by over a point; None without labels
    settled: bool  # whether more labels are unlikely to show a better one


@dataclass(frozen=True, kw_only=True)
class Ranking(Tabular):
    """`members` and `ensembles` are best first, and `agreement` follows the order of `members`."""

    ROWS = "members"

    recommended: Recommendation
    kind: str
    samples: int
    labelled: int
    members: Sequence[Member]
    ensembles: Sequence[Ensemble]
    possible: int  # ensembles of the members that were worth a place
    scored: int  # fewer, if it took a search
    best_single: str
    single_is_as_good: bool
    comparable: bool  # if not, the order and the recommendation are guesses
    findings: Sequence[Finding]
    agreement: np.ndarray = field(metadata=NOT_IN_JSON, repr=False, compare=False)
    pool: Pool = field(metadata=NOT_IN_JSON, repr=False, compare=False)
    rivals: np.ndarray = field(metadata=NOT_IN_JSON, repr=False, compare=False)  # the leading ensembles
    inputs: Sequence[object] = field(metadata=NOT_IN_JSON, repr=False, compare=False)

    def write_combined(self, path: PathLike, *, force: bool = False) -> None:
        """The recommendation's predictions as CSV, or its joined embedding as `.npy`."""
        members = [self.pool.names.index(name) for name in self.recommended.members]
        self.pool.write(members, Output(path, COMBINED_WRITER, inputs=self.inputs, force=force))

    def to_label(self, count: int) -> list:
        """The ids of the unlabelled samples that decide most. A larger count keeps those of a smaller one."""
        if isinstance(self.pool, Embeddings):
            raise InputError("Labels apply to predictions, not to embeddings. Leave out --to-label.")
        count = whole_number("--to-label", count, 1)
        return self.pool.to_label(count, self.rivals, at_random=self.recommended.settled)

    def write_to_label(self, count: int, path: PathLike, *, force: bool = False) -> None:
        """A table of `id` and an empty `label`, to fill in and pass as `labels`."""
        output = Output(path, TO_LABEL_WRITER, inputs=self.inputs, force=force)
        write_csv(output, {"id": self.to_label(count), "label": [None] * count})
