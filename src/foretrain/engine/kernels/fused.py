"""A faster forward for training on a GPU: each conv, norm, ReLU and max pool in a row goes to `kernels`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_BLOCK = [nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d]
_COLUMNS = 32
_MOST_PROGRAMS = 1024  # whose moments `kernels.settle` takes in one load


@dataclass(frozen=True)
class _Tiling:
    rows: int
    programs: int
    warps: int = 4
    stages: int = 3

    def grid(self, winners: Tensor) -> tuple[int, int]:
        channels = winners.shape[3]
        across, down = -(-channels // _COLUMNS), -(-winners.numel() // channels // self.rows)
        return across, min(down, max(1, self.programs // across), _MOST_PROGRAMS)

    def launch(self, kernel: Any, winners: Tensor, *tensors: Tensor | None, **more: int) -> None:
        channels = winners.shape[3]
        sizes = {"windows": winners.numel() // channels, "octets": channels // 8, **more}
        options = {"ROWS": self.rows, "COLUMNS": _COLUMNS, "num_warps": self.warps, "num_stages": self.stages}
        kernel[self.grid(winners)](*tensors, **sizes, **options)


# As many programs as an H100's 132 processors hold at once, given each kernel's registers.
_POOL, _SPREAD = _Tiling(rows=32, programs=512), _Tiling(rows=32, programs=384)
_WINNERS = _Tiling(rows=64, programs=512)
_POOL_IMAGES = _SPREAD_IMAGES = _Tiling(rows=64, programs=256)


def fused_forward(net: nn.Module) -> Callable[[Tensor], Tensor]:
    """The net's forward on its own parameters and buffers, or the net if nothing fuses on its device.

    The first step, forward and backward, compiles the kernels, so it must not be inside a CUDA graph.
    """
    layers, steps = list(_layers(net)), []
    while layers:
        length = len(_BLOCK) if _is_block(layers[: len(_BLOCK)]) else 1
        steps.append(_Block(*layers[:length]) if length > 1 else layers[0])
        del layers[:length]
    if any(isinstance(step, _Block) for step in steps) and _triton_runs_on(next(net.parameters()).device):
        return nn.Sequential(*steps)
    return net


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _layers(child)
    else:
        yield module


def _is_block(layers: list[Any]) -> bool:
    if [type(layer) for layer in layers] != _BLOCK:
        return False
    _, norm, _, pool = layers
    usual_norm = norm.affine and norm.track_running_stats and norm.momentum is not None
    usual_pool = (pool.kernel_size, pool.stride, pool.padding, pool.dilation) == (2, 2, 0, 1)
    return usual_norm and usual_pool and norm.num_features % 8 == 0


def _triton_runs_on(device: torch.device) -> bool:
    try:
        import triton

        if triton.knobs.runtime.interpret:
            return True
        if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0):
            return False
        return triton.runtime.driver.active.get_current_target().backend == "cuda"
    except Exception:  # starting Triton's driver takes a C compiler and Python's headers
        return False


class _Block(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        conv: Any = self[0]
        norm: Any = self[1]
        if not norm.training:
            return super().forward(x)
        if _convolves_images(conv) and _fits(x, conv.out_channels) and not x.requires_grad:
            if torch.is_autocast_enabled(x.device.type):
                x = x.to(torch.get_autocast_dtype(x.device.type))
            source = functional.pad(x.permute(0, 2, 3, 1), (0, 1, 1, 1, 1, 1))
            weight = conv.weight.permute(0, 2, 3, 1).contiguous()
        elif _fits(x := conv(x), conv.out_channels):
            source, weight = x.permute(0, 2, 3, 1), None
        else:
            return self[3](self[2](norm(x)))
        with torch.cuda.device_of(x):
            return _Fused.apply(source.contiguous(), weight, norm.weight, norm.bias, norm).permute(0, 3, 1, 2)


def _convolves_images(conv: nn.Conv2d) -> bool:
    geometry = conv.weight.shape[1:], conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode
    return geometry == ((3, 3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros") and conv.bias is None


def _fits(x: Tensor, channels: int) -> bool:
    """Whole windows, and offsets well within 32 bits."""
    batch, _, height, width = x.shape
    return height == width and width % 2 == 0 and 0 < batch * height * width * channels <= 2**30


class _Fused(torch.autograd.Function):
    """On (N, H, W, C) tensors. With a `weight`, the source is padded images, not yet convolved."""

    @staticmethod
    def forward(
        ctx: Any, source: Tensor, weight: Tensor | None, gamma: Tensor, beta: Tensor, norm: Any
    ) -> Tensor:
        from foretrain.engine.kernels import triton_kernels as kernels

        image = 0 if weight is None else source.shape[1] - 2
        side, channels = (image or source.shape[1]) // 2, len(gamma)
        tiling = _POOL_IMAGES if image else _POOL
        winners = source.new_empty(len(source), side, side, channels)
        outputs = torch.empty_like(winners)
        parts = tiling.grid(winners)[1]
        moments, statistics = gamma.new_empty(channels, 3, parts), gamma.new_empty(4, channels)
        running = norm.running_mean, norm.running_var, norm.num_batches_tracked, norm.momentum, norm.eps
        tiling.launch(kernels.pool, winners, source, weight, gamma, winners, moments, side=side, IMAGE=image)
        kernels.settle[channels,](moments, gamma, beta, statistics, *running, parts, _MOST_PROGRAMS)
        _WINNERS.launch(kernels.activate, winners, winners, statistics, outputs)
        ctx.save_for_backward(source, weight, winners, statistics)
        ctx.image = image
        return outputs

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        from foretrain.engine.kernels import triton_kernels as kernels

        source, weight, winners, statistics = ctx.saved_tensors
        upstream, image = upstream.contiguous(), ctx.image
        _, _, side, channels = winners.shape
        sums = statistics.new_empty(2, channels, _WINNERS.grid(winners)[1])
        _WINNERS.launch(kernels.gather, winners, winners, statistics, upstream, sums)
        totals = sums.sum(2)
        tiling = _SPREAD_IMAGES if image else _SPREAD
        shares = 4 * tiling.grid(winners)[1]
        gradient = weight.new_empty(shares, *weight.shape) if image else torch.empty_like(source)
        tensors = source, weight, statistics, upstream, totals, gradient
        tiling.launch(kernels.spread, winners, *tensors, side=side, IMAGE=image)
        for_source, for_weight = (None, gradient.sum(0)) if image else (gradient, None)
        return for_source, for_weight, totals[0], totals[1], None
