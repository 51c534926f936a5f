"""What `predict` and `search` return."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from foretrain.core.files import Output
from foretrain.core.result import Finding, Interval, Result
from foretrain.data.dataset import DatasetSummary
from foretrain.nets.architecture import Architecture, write_architecture

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An architecture, with what it should reach and cost on one dataset."""

    name: str
    accuracy: Interval
    params: int
    macs: int
    activation_bytes: int
    familiar: bool  # whether nets like it were measured; if not, its accuracy is little more than a guess
    classes: int
    layers: Architecture

    def build(self) -> "nn.Module":
        """The untrained net, for 3x32x32 inputs."""
        from foretrain.nets.build import build

        return build(self.layers, self.classes)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """As an ARCH file."""
        write_architecture(self.layers, Output(path, "search --out", force=force))


@dataclass(frozen=True, kw_only=True)
class Basis(Result):
    """What the accuracies rest on."""

    dataset: DatasetSummary
    forecast: Interval  # of the reference nets, from `estimate`
    steps: int  # of the standard recipe, after which the accuracies hold
    runs_on_this_dataset: int
    runs_on_other_datasets: int  # the user's; the shipped ones are in the model
    findings: tuple[Finding, ...]


@dataclass(frozen=True, kw_only=True)
class Prediction(Basis):
    architectures: tuple[Candidate, ...]  # in the order given


@dataclass(frozen=True, kw_only=True)
class Search(Basis):
    best: Candidate
    front: tuple[Candidate, ...]  # cheapest first, each more accurate than the last
    front_cost: str  # "macs" or "params"
    candidates: int  # how many were scored
