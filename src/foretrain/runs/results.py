"""What the `experiments` commands return."""

from dataclasses import dataclass, field
from typing import Any, Literal

from foretrain.core.result import NOT_IN_JSON, Finding, Result
from foretrain.runs.runs import Run

Action = Literal["imported", "exported", "removed"]


@dataclass(frozen=True)
class DatasetRuns:
    dataset: str
    shipped: int
    own: int
    comparable: int  # those that the predictor learns from
    best_accuracy: float


@dataclass(frozen=True, kw_only=True)
class _WithRuns(Result):
    database: str
    runs: tuple[Run, ...] = field(metadata=NOT_IN_JSON, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"runs": [run.to_dict() for run in self.runs]}


@dataclass(frozen=True, kw_only=True)
class ExperimentList(_WithRuns):
    datasets: tuple[DatasetRuns, ...]


@dataclass(frozen=True, kw_only=True)
class ExperimentBatch(_WithRuns):
    """`runs` are the new ones, in the order that they finished."""

    already_done: int
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExperimentTransfer(Result):
    action: Action
    count: int
    already_known: int = 0
    other_recipe: int = 0  # of `count`, those that the predictor does not use
