"""What a net costs, worked out from its layer records alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from foretrain.nets.layers import (
    IMAGE_SHAPE,
    WHITENED_COMPONENTS,
    Conv,
    Dense,
    Layer,
    Residual,
    Separable,
    Shape,
    Skip,
    Whiten,
    shape_after,
)

_FLOAT_BYTES = 4


@dataclass(frozen=True, slots=True)
class Cost:
    params: int
    macs: int  # multiply-adds of the convs and linear layers, for one image
    activation_bytes: int  # the outputs of those layers, for one image in float32


def cost(layers: Sequence[Layer], classes: int) -> Cost:
    """The whole net, with its last linear layer."""
    parts, (features, _) = _parts(layers, IMAGE_SHAPE)
    return _total([*parts, _linear(features, classes, 1, norm=False)])


@lru_cache(maxsize=2**16)
def layer_cost(layer: Layer, shape: Shape) -> tuple[Cost, Shape]:
    """One record on an input of `shape`, and the shape that it puts out."""
    inputs = shape[0]
    width, side = after = shape_after(layer, shape)
    parts = []
    match layer:
        case Whiten():  # its filters are not trained
            parts = [replace(_linear(inputs * 9, WHITENED_COMPONENTS, shape[1]), params=0)]
        case Conv(kernel=kernel, norm=norm):
            parts = [_linear(inputs * kernel**2, width, side, norm)]
        case Residual(stride=stride):
            parts = [_linear(inputs * 9, width, side), _linear(width * 9, width, side)]
            if inputs != width or stride != 1:
                parts.append(_linear(inputs, width, side))
        case Separable(kernel=kernel):
            parts = [_linear(kernel**2, inputs, side), _linear(inputs, width, side)]
        case Dense(norm=norm):
            parts = [_linear(inputs, width, 1, norm)]
        case Skip(inner):
            parts, _ = _parts(inner, shape)
    return _total(parts), after


def _parts(layers: Sequence[Layer], shape: Shape) -> tuple[list[Cost], Shape]:
    parts = []
    for layer in layers:
        part, shape = layer_cost(layer, shape)
        parts.append(part)
    return parts, shape


def _linear(fan_in: int, width: int, side: int, norm: bool = True) -> Cost:
    """A linear map at each position, with batch norm's scale and shift or else a bias."""
    outputs = width * side**2
    return Cost((fan_in + (2 if norm else 1)) * width, fan_in * outputs, _FLOAT_BYTES * outputs)


def _total(parts: Iterable[Cost]) -> Cost:
    params = macs = activation_bytes = 0
    for part in parts:
        params += part.params
        macs += part.macs
        activation_bytes += part.activation_bytes
    return Cost(params, macs, activation_bytes)
