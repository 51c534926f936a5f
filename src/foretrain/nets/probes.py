"""The ten probe nets of the difficulty paper, as layer records for a given number of classes."""

import math
from collections.abc import Callable

from foretrain.nets.layers import Conv, Dense, Flatten, Layer, Pool

_DEEP_WIDTHS = (8, 16, 32, 64, 128)


def _blocks(*widths: int, convs: int = 1) -> tuple[Layer, ...]:
    blocks: list[list[Layer]] = [[*[Conv(width)] * convs, Pool()] for width in widths]
    return (*(layer for block in blocks for layer in block), Flatten())


def _mlp(classes: int) -> tuple[Layer, ...]:
    widths = (round(1024 * share + classes * (1 - share)) for share in (0.75, 0.5, 0.25))
    return (Flatten(), *(Dense(width, norm=True) for width in widths))


def _kernel_depth_scaled(classes: int) -> tuple[Layer, ...]:
    blocks = _blocks(round(8 * math.log10(classes)), round(4 * math.sqrt(classes)), classes)
    return (*blocks, Dense(2 * classes, norm=True))


def _length_scaled(classes: int) -> tuple[Layer, ...]:
    blocks = _blocks(*_DEEP_WIDTHS, convs=max(1, round(math.log10(classes))))
    return (*blocks, Dense(round((classes + 256) / 2), norm=True))


PROBES: dict[str, Callable[[int], tuple[Layer, ...]]] = {
    "regular": lambda classes: _blocks(8, 16, 32),
    "narrow": lambda classes: _blocks(2, 4, 8),
    "wide": lambda classes: _blocks(32, 64, 128),
    "shallow": lambda classes: _blocks(8),
    "shallow-normalized": lambda classes: _blocks(2),
    "deep": lambda classes: _blocks(*_DEEP_WIDTHS),
    "deep-normalized": lambda classes: _blocks(32, 64, 128, 256, 512),
    "mlp": _mlp,
    "kernel-depth-scaled": _kernel_depth_scaled,
    "length-scaled": _length_scaled,
}
