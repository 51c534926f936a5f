"""Batch norm over few channels on a CPU.

PyTorch's channels-last kernel vectorises along the channels, and so runs one number at a time when there are
fewer than a vector holds. Here a whole row of pixels stands for the channels.
"""

from typing import Any

import torch
from torch import Tensor, nn

_VECTOR = 16  # float32 numbers, with AVX-512


def with_narrow_norms(net: nn.Module) -> nn.Module:
    """The net's forward on its own parameters and buffers, with each narrow norm of a sequence replaced."""
    if type(net) is nn.Sequential:
        return nn.Sequential(*map(with_narrow_norms, net))
    return NarrowNorm(net) if _is_narrow_norm(net) else net


def _is_narrow_norm(layer: nn.Module) -> bool:
    if type(layer) is not nn.BatchNorm2d or layer.num_features >= _VECTOR:
        return False
    return layer.affine and layer.track_running_stats and layer.momentum is not None


class NarrowNorm(nn.Module):
    """Trains `norm` just as calling it would."""

    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm: Any = norm

    def forward(self, x: Tensor) -> Tensor:
        if not self.norm.training:
            return self.norm(x)
        return _Normalise.apply(x, self.norm.weight, self.norm.bias, self.norm)


class _Normalise(torch.autograd.Function):
    """The stock kernels see W * C channels; their sums are then pooled over W."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gamma: Tensor, beta: Tensor, norm: Any) -> Tensor:
        width, count = x.shape[3], x.numel() // len(gamma)
        rows = _as_rows(x)
        unused = gamma.new_zeros(2, rows.shape[1])  # float32 buffers make the statistics float32
        statistics = torch.batch_norm_update_stats(rows, unused[0], unused[1], 0.0)
        means, variances = (part.view(width, -1) for part in statistics)
        mean = means.mean(0)
        variance = (variances + (means - mean).square()).mean(0)
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)
        norm.num_batches_tracked += 1
        tiled = torch.stack([mean, variance + norm.eps, gamma, beta]).repeat(1, width)
        ctx.save_for_backward(rows, tiled)
        return _as_maps(_affine(rows, *tiled), x).detach()  # a view could not be changed in place

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        rows, (mean, variance, gamma, _) = ctx.saved_tensors
        batch, _, height, width = upstream.shape
        direct, *sums = torch.ops.aten.native_batch_norm_backward(
            _as_rows(upstream), rows, gamma, mean, variance, None, None, False, 0.0, [True] * 3
        )
        totals = torch.stack(sums).view(2, width, -1).sum(1)
        slope, offset = totals.repeat(1, width) * (gamma * variance.rsqrt() / (batch * height * width))
        through_statistics = _affine(rows, mean, variance, slope, offset)
        return _as_maps(direct.sub_(through_statistics), upstream), *totals, None


def _affine(rows: Tensor, mean: Tensor, variance: Tensor, slope: Tensor, offset: Tensor) -> Tensor:
    return torch.native_batch_norm(rows, slope, offset, mean, variance, False, 0.0, 0.0)[0]


def _as_rows(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).contiguous().view(len(maps) * maps.shape[2], -1)


def _as_maps(rows: Tensor, like: Tensor) -> Tensor:
    return rows.view(len(like), *like.shape[2:], -1).permute(0, 3, 1, 2)
