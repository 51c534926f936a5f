"""Merges each batch norm into the conv that feeds it, which saves a pass over every feature map."""

from copy import deepcopy
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

Module = TypeVar("Module", bound=nn.Module)


@torch.no_grad()
def folded(net: Module, side: int, *, only_frozen: bool = False) -> Module:
    """A copy in evaluation mode that shares the other tensors. Where merging would change it, the net.

    With `only_frozen`, a norm or conv that is trained is left alone, so training the copy trains the net.
    """
    copy = deepcopy(net, {id(tensor): tensor for tensor in (*net.parameters(), *net.buffers())}).eval()
    sample = torch.randn(1, 3, side, side, generator=torch.Generator().manual_seed(0)).to(
        next(net.parameters())
    )
    names = {module: name for name, module in copy.named_modules()}
    latest: list[Any] = [None, None]  # the last conv that ran, and its output
    pairs: list[tuple[nn.Conv2d, nn.BatchNorm2d]] = []

    def watch(module: Any, inputs: Any, output: Any) -> None:
        if isinstance(module, nn.Conv2d):
            latest[:] = module, output
        elif inputs[0] is latest[1] and module.running_mean is not None:
            pairs.append((latest[0], module))

    hooks = [
        module.register_forward_hook(watch)
        for module in names
        if isinstance(module, nn.Conv2d | nn.BatchNorm2d)
    ]
    expected = copy(sample)
    for hook in hooks:
        hook.remove()
    for conv, norm in pairs:
        if only_frozen and any(
            parameter.requires_grad for layer in (conv, norm) for parameter in layer.parameters()
        ):
            continue
        copy.set_submodule(names[conv], fuse_conv_bn_eval(conv, norm))
        copy.set_submodule(
            names[norm], getattr(norm, "act", nn.Identity())
        )  # timm's norms hold the activation
    # It changes where a conv's output also goes past the norm, or its weights are standardised.
    return copy if (copy(sample) - expected).norm() <= 1e-2 * expected.norm() else net
