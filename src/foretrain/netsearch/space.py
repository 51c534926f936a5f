"""The space that the measured architectures were drawn from: its bounds, random draws and mutations."""

import random
from collections.abc import Sequence

from foretrain.nets.architecture import Architecture
from foretrain.nets.cost import cost
from foretrain.nets.layers import (
    Conv,
    Dense,
    Dropout,
    Flatten,
    GlobalPool,
    Layer,
    Pool,
    Residual,
    Separable,
)

WIDTHS = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
DENSE_WIDTHS = (64, 128, 256)
DROPOUTS = (0.1, 0.2, 0.3, 0.4, 0.5)
MAX_BLOCKS = 9
MAX_MACS = 400_000_000
SMALLEST: Architecture = (Conv(8, kernel=1, stride=2, norm=False), GlobalPool())
"""No net of the space has fewer parameters or multiply-adds."""

_RUNG = {width: rung for rung, width in enumerate(WIDTHS)}
_WIDEST_STEM = 64
_SMALLEST_SIDE = 4
_LARGEST_FLATTENED_SIDE = 8
_POOLS = (Pool("max"), Pool("max"), Pool("avg"))

Block = Conv | Residual | Separable


def in_space(layers: Sequence[Layer]) -> bool:
    """Whether the records are of the kind that was measured. Every such net is valid."""
    stem = layers[0]
    if not isinstance(stem, Conv) or stem.width > _WIDEST_STEM:
        return False
    side, rung, blocks, previous = 32, _RUNG.get(stem.width, 0), 0, None
    for index, layer in enumerate(layers):
        kind = type(layer)
        if isinstance(layer, Conv | Residual | Separable):
            before, rung = rung, _RUNG.get(layer.width, -99)
            if not -1 <= rung - before <= 3:
                return False
            side //= layer.stride
            blocks += 1
        elif kind is Pool and previous not in (Pool, Dropout):
            side //= 2
        elif kind is GlobalPool or (kind is Flatten and side <= _LARGEST_FLATTENED_SIDE):
            head = [type(rest) for rest in layers[index + 1 :]]
            known_head = head in ([], [Dense], [Dropout], [Dense, Dropout])
            return known_head and side >= _SMALLEST_SIDE and blocks <= MAX_BLOCKS
        elif kind is not Dropout or previous is Dropout:
            return False
        previous = kind
    return False


def sample_architectures(count: int, *, seed: int, max_macs: int = MAX_MACS) -> list[Architecture]:
    """Different random nets, within `max_macs` at 10 classes. Fewer, if so many cannot be found.

    A seed's longer list begins with its shorter one.
    """
    rng = random.Random(seed)
    found: dict[Architecture, None] = {}
    misses = 0
    while len(found) < count and misses < 5000:
        layers = random_architecture(rng)
        if layers not in found and cost(layers, 10).macs <= max_macs:
            found[layers], misses = None, 0
        else:
            misses += 1
    return list(found)


def random_architecture(rng: random.Random) -> Architecture:
    """Up to four stages that widen as the side halves, then a head."""
    while True:
        rung = _RUNG[rng.choice((8, 16, 16, 24, 32, 32, 48, 64))]
        layers: list[Layer] = []
        for stage in range(rng.choice((1, 2, 2, 3, 3, 4, 4, 4))):
            stride = 2 if stage and rng.random() < 0.35 else 1
            if stage and stride == 1:
                layers.append(rng.choice(_POOLS))
            for _ in range(rng.choice((1, 1, 2, 2, 3, 4))):
                if layers:
                    layers.append(_random_block(rng, _width(rung + rng.choice((-1, 0, 0, 0))), stride))
                else:
                    layers.append(_random_conv(rng, WIDTHS[rung], rng.choice((1, 1, 1, 1, 2))))
                if rng.random() < 0.08:
                    layers.append(Dropout(rng.choice(DROPOUTS)))
                stride = 1
            rung += 2
        if rng.random() < 0.15:
            layers.append(rng.choice(_POOLS))
        layers.append(Flatten() if rng.random() < 0.35 else GlobalPool())
        if rng.random() < 0.33:
            layers.append(Dense(rng.choice(DENSE_WIDTHS)))
        if rng.random() < 0.18:
            layers.append(Dropout(rng.choice(DROPOUTS)))
        if in_space(layers):
            return tuple(layers)


def mutate(layers: Architecture, rng: random.Random) -> Architecture:
    """Another net of the space, a small change away."""
    while True:
        changed = list(layers)
        for _ in range(rng.choice((1, 1, 2))):  # some good moves, such as a pool for a stride, take two
            if changed:
                _change(changed, rng)
        if changed and in_space(changed) and (child := tuple(changed)) != layers:
            return child


def _change(layers: list[Layer], rng: random.Random) -> None:
    index = rng.randrange(len(layers))
    move = rng.random()
    if move < 0.2:
        layers.insert(index + 1, _newcomer(layers[: index + 1], rng))
    elif move < 0.35:
        del layers[index]
    elif move < 0.45:
        layers[index - 1], layers[index] = layers[index], layers[index - 1]
    elif move < 0.55:
        step = rng.choice((-1, 1))
        layers[index:] = [_widened(layer, step) for layer in layers[index:]]
    else:
        layers[index] = _altered(layers[index], rng)


def _newcomer(before: list[Layer], rng: random.Random) -> Layer:
    draw = rng.random()
    if draw < 0.1:
        return Dropout(rng.choice(DROPOUTS))
    if isinstance(before[-1], GlobalPool | Flatten):
        return Dense(rng.choice(DENSE_WIDTHS))
    if draw < 0.35:
        return rng.choice(_POOLS)
    width = next((layer.width for layer in reversed(before) if isinstance(layer, Block)), WIDTHS[0])
    return _random_block(rng, _width(_RUNG[width] + rng.choice((0, 0, 1, 2))), rng.choice((1, 1, 1, 2)))


def _altered(layer: Layer, rng: random.Random) -> Layer:
    match layer:
        case Conv() | Residual() | Separable():
            draw = rng.random()
            if draw < 0.45:
                return _widened(layer, rng.choice((-1, 1)))
            return _random_block(rng, layer.width, layer.stride if draw < 0.85 else 3 - layer.stride)
        case Pool(kind):
            return Pool("avg" if kind == "max" else "max")
        case Dropout():
            return Dropout(rng.choice(DROPOUTS))
        case Dense():
            return Dense(rng.choice(DENSE_WIDTHS))
        case GlobalPool():
            return Flatten()
    return GlobalPool()


def _widened(layer: Layer, step: int) -> Layer:
    match layer:
        case Conv(width, kernel, stride, norm):
            return Conv(_width(_RUNG[width] + step), kernel, stride, norm)
        case Residual(width, stride):
            return Residual(_width(_RUNG[width] + step), stride)
        case Separable(width, kernel, stride):
            return Separable(_width(_RUNG[width] + step), kernel, stride)
    return layer


def _width(rung: int) -> int:
    return WIDTHS[min(max(rung, 0), len(WIDTHS) - 1)]


def _random_block(rng: random.Random, width: int, stride: int) -> Block:
    draw = rng.random()
    if draw < 0.37:
        return _random_conv(rng, width, stride)
    return Residual(width, stride) if draw < 0.68 else Separable(width, rng.choice((3, 3, 5)), stride)


def _random_conv(rng: random.Random, width: int, stride: int) -> Conv:
    return Conv(width, rng.choice((1, 3, 3, 3, 3, 5)), stride, norm=rng.random() < 0.8)
