"""What `score` returns."""

from dataclasses import dataclass

from foretrain.core.result import Finding, Result
from foretrain.data.dataset import DatasetSummary


@dataclass(frozen=True, kw_only=True)
class Score(Result):
    """A higher score means an easier dataset."""

    name: str
    method: str
    score: float
    dataset: DatasetSummary
    samples: int  # the training images that the score rests on
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ProbeScore(Score):
    by_epoch: tuple[float, ...]
    params: int
    macs: int


@dataclass(frozen=True, kw_only=True)
class SilhouetteScore(Score):
    by_class: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class KMeansScore(Score):
    metrics: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class FrechetScore(Score):
    by_class: dict[str, float]
    distances: tuple[tuple[float, ...], ...]  # in the order of `by_class`; the diagonal is half against half
