"""The one way to say which net is meant. Nothing here imports torch until a net is built."""

import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from foretrain.core.arguments import PathLike, as_path, described, whole_number
from foretrain.core.errors import InputError
from foretrain.nets.architecture import Architecture, parse_architecture, read_architecture
from foretrain.nets.catalogue import NAMES, find_name, listed_name, named_layers
from foretrain.nets.layers import IMAGE_SHAPE

if TYPE_CHECKING:
    from torch import nn

    from foretrain.nets.pretrained import Classifier

MAX_SIDE = 1024

_TIMM_NAME = re.compile(
    r"timm:(?P<model>[^@#]*)(?:@(?P<side>[^#]*))?(?:#(?P<digest>[0-9a-f]+))?", re.IGNORECASE
)


class Net(ABC):
    """Layer records, a net from the catalogue, or a pretrained backbone."""

    @property
    def name(self) -> str | None:
        return None

    @property
    def side(self) -> int:
        """Of the square images that it takes."""
        return IMAGE_SHAPE[1]

    def layers(self, classes: int) -> Architecture | None:
        """None for a net that layer records cannot express."""
        return None

    @abstractmethod
    def build(self, classes: int) -> "nn.Module":
        """With random weights, and without the network."""


@dataclass(frozen=True)
class Layers(Net):
    records: Architecture

    def layers(self, classes: int) -> Architecture:
        return self.records

    def build(self, classes: int) -> "nn.Module":
        from foretrain.nets.build import build

        return build(self.records, classes)


@dataclass(frozen=True)
class Named(Net):
    listed: str  # as the catalogue spells it

    @property
    def name(self) -> str:
        return self.listed

    def layers(self, classes: int) -> Architecture | None:
        return named_layers(self.listed, classes)

    def build(self, classes: int) -> "nn.Module":
        if records := self.layers(classes):
            return Layers(records).build(classes)
        from foretrain.nets.reference_nets import MAKERS

        return MAKERS[self.listed](classes)


@dataclass(frozen=True)
class Backbone(Net):
    """A timm net under a linear head."""

    model: str  # timm's name, with the tag of its weights
    pixels: int
    weights_digest: str = ""  # of a user's own weights, which make it another net
    weights: Path | None = field(default=None, compare=False)  # their file, which is never stored

    @property
    def name(self) -> str:
        return f"timm:{self.model}@{self.pixels}{'#' if self.weights_digest else ''}{self.weights_digest}"

    @property
    def side(self) -> int:
        return self.pixels

    def build(self, classes: int) -> "nn.Module":
        from foretrain.nets.pretrained import Classifier, create_backbone

        return Classifier(create_backbone(self.model, self.side), self.side, classes)

    def pretrained(self, classes: int) -> "Classifier":
        """With its pretrained weights, and a head that is not solved yet."""
        from foretrain.nets.pretrained import Classifier, create_backbone, published_weights

        weights = self.weights or published_weights(self.model)
        return Classifier(create_backbone(self.model, self.side, weights), self.side, classes)


def read_net(given: Any, weights: PathLike | None = None) -> Net:
    """From an architecture file, a name, layer records, or whatever has them as its `layers`."""
    if isinstance(given, str) and (match := _TIMM_NAME.fullmatch(given.strip())):
        return _backbone(match["model"], match["side"], weights)
    if weights is not None:
        raise InputError("--weights is for a pretrained net. Name the net that they fit, as timm:NAME.")
    if isinstance(given, Net):
        return given
    if not isinstance(given, str | os.PathLike):
        records = getattr(given, "layers", given)
        if not isinstance(records, list | tuple | dict):
            raise InputError(
                f"The net cannot be {described(given)}. Give an architecture file, a list of layer records, "
                "or a name such as resnet20 or timm:resnet18."
            )
        return Layers(parse_architecture(records))
    path = as_path("The net", given)
    if not os.path.isfile(path) and (name := find_name(str(given))):  # noqa: PTH113 - Path's raises on a long name
        return Named(name)
    if not os.path.exists(path) and path.suffix.lower() != ".json":  # noqa: PTH110
        raise InputError(
            f"{given} is neither a file nor a net's name. For a pretrained net, write timm:{given}. "
            f"The other names are: {', '.join(NAMES)}."
        )
    return Layers(read_architecture(path))


def stored_net(name: Any, records: Architecture | None) -> Net:
    """The net of a stored run or model, which holds a net's `name`, its `layers`, or both."""
    if name is None and records is not None:
        return Layers(records)
    if (match := _TIMM_NAME.fullmatch(str(name))) and (match["side"] or "").isdecimal():
        return Backbone(match["model"], _side(match["side"]), match["digest"] or "")
    return Named(listed_name(str(name)))


def _backbone(model: str, side: str | None, weights: PathLike | None) -> Backbone:
    from foretrain.nets.pretrained import full_name, native_side, published_weights

    model = full_name(model, published=weights is None)
    pixels = native_side(model) if side is None else _side(side)
    if weights is None:
        return Backbone(model, pixels, weights=published_weights(model))  # before any image is read
    path = as_path("--weights", weights)
    try:
        with path.open("rb") as file:
            return Backbone(model, pixels, file_digest(file, "sha256").hexdigest()[:12], path)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give --weights a safetensors file."
        ) from error


def _side(written: str) -> int:
    return whole_number("The size after @", int(written) if written.isdecimal() else written, 32, MAX_SIDE)
