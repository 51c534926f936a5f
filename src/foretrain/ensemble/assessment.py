"""What the ranking needs to know of a pool, whether of predictions or of embeddings."""

import os
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from foretrain.core.result import Finding, Interval
from foretrain.ensemble.selection import Members

CONSTANT = "constant"
UNINFORMATIVE = "near chance or worse"


class Assessment(Protocol):
    kind: str
    names: list[str]
    ids: Sequence
    labelled: int
    accuracies: list[Interval]
    answered: np.ndarray  # (members,) the share of the samples
    agreement: np.ndarray  # (members, members)
    original: np.ndarray  # the member of which each is a copy, or itself
    faults: dict[int, str]  # CONSTANT or UNINFORMATIVE
    eligible: np.ndarray  # the members worth a place in an ensemble
    comparable: bool  # whether anything shows which members are the better ones
    findings: list[Finding]

    def score(self, ensembles: np.ndarray) -> np.ndarray:
        """(ensembles, size) -> their estimated accuracies."""

    def gain(self, members: Members, single: int) -> float:
        """The accuracy that the ensemble adds to that one member's."""

    def intervals(self, ensembles: np.ndarray, scores: Sequence[float]) -> list[Interval]: ...

    def answers(self, classes: int, size: int) -> np.ndarray:
        """(members, samples) of classes, whose cells give the bound."""

    def write(self, members: Members, path: os.PathLike[str]) -> None:
        """The ensemble's combined output."""
