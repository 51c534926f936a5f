"""What `train` and `classify` return."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from foretrain.core.result import NOT_IN_JSON, Finding, Interval, Result
from foretrain.data.dataset import DatasetSummary, Skipped
from foretrain.nets.architecture import Architecture

if TYPE_CHECKING:
    from foretrain.models.model import Model


@dataclass(frozen=True)
class ProbeContest:
    """Both nets' accuracy on a part of train, after training on the rest."""

    net_accuracy: float
    probe_accuracy: float
    held_out: int


@dataclass(frozen=True, kw_only=True)
class Trained(Result):
    """All but `forecast` and `probe_contest` describe the model returned: the probe, if `kept_probe`."""

    test_accuracy: float
    test_images: int  # those scored: the ones with no copy in train
    forecast: Interval | None  # for the net asked for, if the recipe is that of the measured runs
    dataset_name: str
    dataset: DatasetSummary
    net: str | None
    layers: Architecture | None
    params: int
    recipe: str
    steps: int
    flip: bool
    train_curve: tuple[float, ...]
    resumed_from_step: int
    kept_probe: bool
    probe_contest: ProbeContest | None
    run_id: str | None  # in the experiment database
    path: str | None
    findings: tuple[Finding, ...]
    model: "Model" = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True, kw_only=True)
class Classification(Result):
    images: int
    counts: dict[str, int]  # by predicted class
    skipped: tuple[Skipped, ...]
    path: str | None
    findings: tuple[Finding, ...]
    classes: tuple[str, ...] = field(metadata=NOT_IN_JSON, repr=False)
    ids: tuple[str, ...] = field(metadata=NOT_IN_JSON, repr=False)
    predictions: tuple[str, ...] = field(metadata=NOT_IN_JSON, repr=False)
    probabilities: NDArray[np.float32] | None = field(metadata=NOT_IN_JSON, repr=False)  # (images, classes)
