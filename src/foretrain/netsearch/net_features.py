"""What the predictor sees of an architecture: size, reach, resolution, normalisation and dropout."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import log, log1p, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from foretrain.nets.cost import layer_cost
from foretrain.nets.layers import (
    IMAGE_SHAPE,
    Conv,
    Dense,
    Dropout,
    Flatten,
    GlobalPool,
    Layer,
    Pool,
    Residual,
    Separable,
    Shape,
    Skip,
)

Floats = NDArray[np.float64]

_FEW_MACS = 100_000  # keeps the logarithm of an unused resolution near that of a barely used one


class _Block(NamedTuple):
    """The facts about one conv, residual or separable record on an input of a given shape."""

    macs: int
    params: int
    activation_bytes: int
    side_in: int
    level: int  # 0 to 3, for outputs of side about 32, 16, 8, and 4 or less
    log_width: float
    outputs: int
    convs: int
    unbypassed: int  # convs that no shortcut goes around
    spatial: int  # convs wider than 1x1
    filters: float  # in those convs
    residual: float
    separable: bool
    pointwise: bool
    large: bool
    strided: bool
    lossy: bool  # the stride steps over pixels that the kernel never sees
    unnormed: bool
    stride: int
    reach: int  # input positions added to the receptive field
    variance: float  # likewise to the effective receptive field, which a shortcut keeps narrower


def feature_matrix(architectures: Sequence[Sequence[Layer]]) -> Floats:
    """(architectures, features), in the order of `describe`."""
    return np.array([list(describe(layers).values()) for layers in architectures], dtype=np.float64)


def describe(layers: Sequence[Layer]) -> dict[str, float]:
    """Of a valid architecture. None of it depends on the number of classes."""
    blocks: list[_Block] = []
    dropped: list[tuple[float, float, int]] = []  # before a block: the odds of a drop, its noise, the block
    shape = last_map = IMAGE_SHAPE
    field, variance, jump = 1.0, 1 / 12, 1.0
    macs_at = [_FEW_MACS] * 4
    narrowest = 10**9
    pools = {"max": 0, "avg": 0}
    flat = flattened = ends_in_pool = False
    dense = dense_params = beyond_image = after_last_norm = 0
    pending = head_dropout = head_noise = 0.0
    for layer, bypassed in _unnested(layers):
        block, after = _step(layer, shape, bypassed)
        if block:
            if pending:
                dropped.append((pending / (1 - pending), _noise(pending, shape), len(blocks)))
            blocks.append(block)
            beyond_image += block.spatial * (field > 32)
            field += block.reach * jump
            variance += block.variance * jump**2
            jump = min(jump * block.stride, 32)
            macs_at[block.level] += block.macs
            narrowest = min(narrowest, block.outputs)
            after_last_norm = after_last_norm + 1 if block.unnormed else 0
            pending, ends_in_pool = 0.0, False
        elif isinstance(layer, Pool):
            pools[layer.kind] += 1
            field, variance, jump = field + jump, variance + jump**2 / 4, min(jump * 2, 32)
            narrowest, ends_in_pool = min(narrowest, after[0] * after[1] ** 2), True
        elif isinstance(layer, Dropout) and flat:
            head_dropout += layer.p
            head_noise += _noise(layer.p, shape)
        elif isinstance(layer, Dropout):
            pending = min(1 - (1 - pending) * (1 - layer.p), 0.999)
        elif isinstance(layer, Dense):
            dense += 1
            dense_params += layer_cost(layer, shape)[0].params
            after_last_norm = 0 if layer.norm else after_last_norm + 1
        elif isinstance(layer, GlobalPool | Flatten) and not flat:
            flat, flattened, last_map = True, isinstance(layer, Flatten), shape
        shape = after

    blocks = blocks or [_step(Conv(3, kernel=1), IMAGE_SHAPE, False)[0]]  # type: ignore[list-item]
    stem, last = blocks[0], blocks[-1]
    every = _Block(*zip(*blocks, strict=True))  # type: ignore[arg-type]
    total = _Block(*map(sum, every))  # type: ignore[arg-type]
    log_widths: Sequence[float] = every.log_width  # type: ignore[assignment]
    return {
        # Size
        "macs": log(total.macs),
        "conv_params": log(total.params),
        "params": log(total.params + dense_params + 10 * shape[0]),
        "activations": log(total.activation_bytes),
        "filters": log(8 + total.filters),
        "mean_width": total.log_width / len(blocks),
        "least_width": min(log_widths),
        "bottleneck": log(min(narrowest, stem.outputs)),
        # Depth, and the kinds of block
        "depth": log1p(total.convs),
        "spatial_depth": log1p(total.spatial),
        "unbypassed_depth": total.unbypassed,
        "residuals": total.residual,
        "separables": total.separable,
        "pointwise_convs": total.pointwise,
        "large_kernels": total.large,
        # Reach
        "receptive_field": log(field),
        "capped_field": log(min(field, 40)),
        "effective_field": log(variance) / 2,
        "layout_seen": log(32 if flattened else min(field, 32)),
        "convs_beyond_image": beyond_image,
        # Resolution
        "macs_at_32": log(macs_at[0]),
        "macs_at_16": log(macs_at[1]),
        "macs_at_8": log(macs_at[2]),
        "macs_at_4": log(macs_at[3]),
        "first_spatial_side": log(next((block.side_in for block in blocks if block.spatial), 2)),
        "max_pools": pools["max"],
        "average_pools": pools["avg"],
        "strides": total.strided,
        "lossy_strides": total.lossy,
        # Stem and head
        "stem_width": stem.log_width,
        "stem_pointwise": stem.pointwise,
        "stem_strided": stem.strided,
        "stem_lossy": stem.lossy,
        "stem_unnormed": stem.unnormed,
        "last_width": log(last_map[0]),
        "last_side": log(last_map[1]),
        "last_separable": last.separable,
        "last_residual": last.residual > 0,
        "ends_in_pool": ends_in_pool,
        "flattened": flattened,
        "vector_length": log(last_map[0] * (last_map[1] ** 2 if flattened else 1)),
        "dense": dense,
        "flattened_dense": dense * flattened,
        # Default initialisation shrinks the signal at each layer that has no norm after it.
        "unnormed": total.unnormed,
        "unnormed_share": total.unnormed / len(blocks),
        "last_unnormed": last.unnormed,
        "after_last_norm": after_last_norm,
        # Dropout before a norm shifts its statistics between training and testing.
        "dropout": sum(odds for odds, _, _ in dropped),
        "dropout_noise": sum(noise for _, noise, _ in dropped),
        "dropout_strongest": max((odds for odds, _, _ in dropped), default=0),
        "dropout_reach": log1p(sum(odds * (len(blocks) - 1 - at) for odds, _, at in dropped)),
        "dropout_early": sum(odds for odds, _, at in dropped if blocks[at].side_in >= 16),
        "dropout_before_separable": sum(odds for odds, _, at in dropped if blocks[at].separable),
        "dropout_before_residual": sum(odds for odds, _, at in dropped if blocks[at].residual),
        "dropout_last_map": pending,
        "dropout_head": head_dropout,
        "dropout_head_noise": head_noise,
    }


def _unnested(layers: Sequence[Layer], bypassed: bool = False) -> Iterator[tuple[Layer, bool]]:
    for layer in layers:
        if isinstance(layer, Skip):
            yield from _unnested(layer.layers, True)
        else:
            yield layer, bypassed


def _noise(p: float, shape: Shape) -> float:
    return sqrt(p / (1 - p) / shape[0])


@lru_cache(maxsize=2**16)
def _step(layer: Layer, shape: Shape, bypassed: bool) -> tuple[_Block | None, Shape]:
    cost, after = layer_cost(layer, shape)
    if not isinstance(layer, Conv | Residual | Separable):
        return None, after
    width, side = after
    residual, separable = isinstance(layer, Residual), isinstance(layer, Separable)
    kernel, stride = getattr(layer, "kernel", 3), layer.stride
    convs, spatial = 1 + residual + separable, (kernel > 1) + residual
    variance = (kernel**2 - 1) / 12 + residual * stride**2 * 2 / 3
    bypassed |= residual
    block = _Block(
        macs=cost.macs,
        params=cost.params,
        activation_bytes=cost.activation_bytes,
        side_in=shape[1],
        level=(side < 24) + (side < 12) + (side < 6),
        log_width=log(width),
        outputs=width * side**2,
        convs=convs,
        unbypassed=0 if bypassed else convs,
        spatial=spatial,
        filters=spatial * width / (1 + separable),
        residual=bypassed * convs / 2,
        separable=separable,
        pointwise=kernel == 1,
        large=kernel > 3,
        strided=stride > 1,
        lossy=stride > kernel,
        unnormed=not getattr(layer, "norm", True),
        stride=stride,
        reach=kernel - 1 + residual * 2 * stride,
        variance=variance / (1 + bypassed),
    )
    return block, after
