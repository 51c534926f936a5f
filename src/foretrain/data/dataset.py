"""A labelled image dataset, decoded and ready to train on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foretrain.core.result import Finding

SIDE = 32


@dataclass(frozen=True, eq=False)
class Split:
    images: NDArray[np.uint8]  # (N, 32, 32, 3)
    labels: NDArray[np.int64]  # (N,), indices into the dataset's classes


@dataclass(frozen=True)
class DatasetSummary:
    classes: int
    n_train: int
    n_test: int


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    classes: tuple[str, ...]
    train: Split
    test: Split
    findings: tuple[Finding, ...] = ()

    @property
    def summary(self) -> DatasetSummary:
        return DatasetSummary(len(self.classes), len(self.train.labels), len(self.test.labels))
