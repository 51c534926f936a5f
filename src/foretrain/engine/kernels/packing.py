"""Runs a net's convs and linear layers through oneDNN on packed weights, each fused with its activation.

PyTorch repacks a conv's weights on every call, and gives matrix products to MKL, which runs at half the
speed on AMD's processors. These are the operators that `torch.compile` emits, with no wait to compile.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from foretrain.engine.devices import Module
from foretrain.engine.kernels.folding import chained, folded, sharing_copy, still_gives
from foretrain.engine.loop import batch_size

_ACTIVATIONS = {"ReLU": "relu", "Hardswish": "hardswish", "SiLU": "swish", "GELU": "gelu"}


@torch.inference_mode(False)
@torch.no_grad()
def for_inference(net: Module, side: int) -> Module:
    """A copy for passes with no gradient. Off x86 processors, or below float32, its norms are only folded."""
    net = folded(net, side)
    weight = next(net.parameters())
    on_x86 = (
        torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    )
    if not (on_x86 and weight.is_cpu and weight.dtype is torch.float32):
        return net
    copy = sharing_copy(net)
    layers = [layer for layer in copy.modules() if _can_pack(layer)]
    activations = [layer for layer in copy.modules() if _activation(layer)]
    batch = batch_size(torch.device("cpu"), side)
    shapes: dict[nn.Module, list[int]] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        shapes[layer] = [batch * len(inputs[0]), *inputs[0].shape[1:]]

    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    fused, expected = chained(copy, side, layers, activations)
    for hook in hooks:
        hook.remove()
    for layer, shape in shapes.items():
        # Only `forward` is replaced, since some of timm's blocks read a layer's weights.
        layer.forward = _packed(layer, shape, _activation(fused.get(layer)) or "none")
    for activation in fused.values():
        activation.forward = nn.Identity().forward
    return copy if still_gives(expected, copy, side, tolerance=1e-4) else net


def _can_pack(layer: nn.Module) -> bool:
    if type(layer) is nn.Conv2d:
        return layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return type(layer) is nn.Linear


def _activation(layer: nn.Module | None) -> str | None:
    """By name, since timm has classes of its own for some."""
    exact = getattr(layer, "approximate", "none") == "none"
    return _ACTIVATIONS.get(type(layer).__name__) if exact else None


def _packed(layer: Any, shape: list[int], activation: str) -> Callable[[Tensor], Tensor]:
    operators, bias = torch.ops.mkldnn, layer.bias
    after: tuple[str, list[float], str] = activation, [], "none" if activation == "gelu" else ""
    if isinstance(layer, nn.Linear):
        matrix = operators._reorder_linear_weight(layer.weight, torch.Size(shape[:-1]).numel())
        return lambda inputs: operators._linear_pointwise(inputs, matrix, bias, *after)
    geometry = layer.padding, layer.stride, layer.dilation, layer.groups
    kernel = operators._reorder_convolution_weight(layer.weight, *geometry, shape)
    return lambda inputs: operators._convolution_pointwise(inputs, kernel, bias, *geometry, *after)
