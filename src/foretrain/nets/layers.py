"""Layer records: the one way to describe a sequential net. A linear layer to the classes follows the last."""

from collections.abc import Sequence
from typing import Literal

import msgspec


class Record(msgspec.Struct, frozen=True, tag_field="op", forbid_unknown_fields=True):
    """In JSON, `op` says which record an object is."""


class Whiten(Record, frozen=True, tag="whiten"):
    """A probe's first layer: the main components of the data's 3x3 patches, with both signs, max-pooled."""


class Conv(Record, frozen=True, tag="conv"):
    """Conv padded by `kernel // 2`, batch norm if `norm` (else a bias), ReLU."""

    width: int
    kernel: int = 3
    stride: int = 1
    norm: bool = True


class Residual(Record, frozen=True, tag="residual"):
    """ResNet's basic block."""

    width: int
    stride: int = 1


class Separable(Record, frozen=True, tag="separable"):
    """A depthwise conv at the stride, then a 1x1 conv, each with batch norm and ReLU."""

    width: int
    kernel: int = 3
    stride: int = 1


class Skip(Record, frozen=True, tag="skip"):
    """The input plus the output of `layers`, with no ReLU after."""

    layers: tuple["Layer", ...]


class Pool(Record, frozen=True, tag="pool"):
    """2x2, at stride 2."""

    kind: Literal["max", "avg"] = "max"


class Dropout(Record, frozen=True, tag="dropout"):
    p: float


class GlobalPool(Record, frozen=True, tag="global_pool"):
    """The mean over positions."""


class Flatten(Record, frozen=True, tag="flatten"):
    """All positions as one vector."""


class Dense(Record, frozen=True, tag="dense"):
    """Linear, batch norm if `norm` (else a bias), ReLU."""

    width: int
    norm: bool = False


Layer = Conv | Residual | Separable | Skip | Pool | Dropout | GlobalPool | Flatten | Dense | Whiten

Shape = tuple[int, int]
"""Channels and side. A vector has side 1."""

IMAGE_SHAPE: Shape = (3, 32)
WHITENED_COMPONENTS = 16


def is_probe(layers: Sequence[Layer] | None) -> bool:
    """Whether a net is of the kind of the forecast's probe, and so has that probe's recipe."""
    return Whiten() in (layers or ())


def shape_after(layer: Layer, shape: Shape) -> Shape:
    channels, side = shape
    match layer:
        case Whiten():
            return 2 * WHITENED_COMPONENTS, side // 2
        case Conv() | Separable():
            return layer.width, (side - layer.kernel % 2) // layer.stride + 1
        case Residual():
            return layer.width, (side - 1) // layer.stride + 1
        case Pool():
            return channels, side // 2
        case GlobalPool():
            return channels, 1
        case Flatten():
            return channels * side * side, 1
        case Dense():
            return layer.width, 1
    return shape
