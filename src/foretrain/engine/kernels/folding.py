"""Merges each batch norm into the conv that feeds it, which saves a pass over every feature map."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from foretrain.engine.devices import Module


@torch.inference_mode(False)
@torch.no_grad()
def folded(net: Module, side: int, *, only_frozen: bool = False) -> Module:
    """A copy in evaluation mode that shares the other tensors. Where merging would change it, the net.

    With `only_frozen`, a norm or conv that is trained is left alone, so training the copy trains the net.
    """
    copy = sharing_copy(net)
    names = {module: name for name, module in copy.named_modules()}
    convs = [module for module in names if isinstance(module, nn.Conv2d)]
    norms = [module for module in names if isinstance(module, nn.BatchNorm2d) and module.track_running_stats]
    if not norms:
        return copy
    pairs, expected = chained(copy, side, convs, norms)
    for conv, norm in pairs.items():
        if only_frozen and any(
            parameter.requires_grad for layer in (conv, norm) for parameter in layer.parameters()
        ):
            continue
        copy.set_submodule(names[conv], fuse_conv_bn_eval(conv, norm))
        # timm's norms hold the activation.
        copy.set_submodule(names[norm], getattr(norm, "act", nn.Identity()))
    return copy if still_gives(expected, copy, side, tolerance=1e-2) else net


def sharing_copy(net: Module) -> Module:
    """In evaluation mode, with modules of its own and the same tensors."""
    return deepcopy(net, {id(tensor): tensor for tensor in (*net.parameters(), *net.buffers())}).eval()


def chained(
    net: nn.Module, side: int, firsts: Sequence[nn.Module], seconds: Sequence[nn.Module]
) -> tuple[dict[Any, Any], Tensor]:
    """For each of `firsts`, the one of `seconds` that takes its output; and the net's output on a sample.

    A layer that is used twice is left out.
    """
    latest: list[Any] = [None] * 3  # the last of `firsts` that ran, its output, and the output's version
    pairs: dict[nn.Module, nn.Module] = {}
    uses: Counter[nn.Module] = Counter()

    def after_first(layer: nn.Module, _: Any, output: Tensor) -> None:
        uses[layer] += 1
        latest[:] = layer, output, output._version

    def before_second(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        uses[layer] += 1
        if inputs[0] is latest[1] and inputs[0]._version == latest[2]:  # a shortcut may be added in place
            pairs[latest[0]], latest[1] = layer, None

    hooks = [layer.register_forward_hook(after_first) for layer in firsts]
    hooks += [layer.register_forward_pre_hook(before_second) for layer in seconds]
    output = net(_sample(net, side))
    for hook in hooks:
        hook.remove()
    return {first: second for first, second in pairs.items() if uses[first] == uses[second] == 1}, output


def still_gives(expected: Tensor, net: nn.Module, side: int, *, tolerance: float) -> bool:
    """Merging changes a net where an output also skips the merged layer, or weights are standardised."""
    return bool((net(_sample(net, side)) - expected).norm() <= tolerance * expected.norm())


def _sample(net: nn.Module, side: int) -> Tensor:
    return torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0)).to(
        next(net.parameters())
    )
