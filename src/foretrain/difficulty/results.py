"""What `score` and `reference` return."""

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


@dataclass(frozen=True)
class ReferenceRun:
    name: str
    test_accuracy: float
    params: int
    macs: int
    train_batch_seconds: float  # for 128 images, as in the paper
    test_batch_seconds: float
    device: str
    loss_to_best: float = 0.0


@dataclass(frozen=True)
class ReferencePlan:
    """What is about to be trained."""

    saved: tuple[str, ...]  # finished earlier, and not trained again
    seconds: dict[str, float]  # the expected time of each other net, from its first step


@dataclass(frozen=True, kw_only=True)
class Reference(Result):
    name: str
    dcn: float  # the mean test accuracy of the best `settings["best"]` nets
    best: str
    nets: tuple[ReferenceRun, ...]  # in the order asked for
    dataset: DatasetSummary
    findings: tuple[Finding, ...] = ()
