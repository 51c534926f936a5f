"""What a built net costs, for the nets that have no layer records."""

import torch
from torch import Tensor, nn

from foretrain.nets.layers import IMAGE_SHAPE


@torch.no_grad()
def params_and_macs(net: nn.Module) -> tuple[int, int]:
    """Parameters, and the convs' and linear layers' multiply-adds for an image. Leaves evaluation mode on."""
    macs = []

    def record(module: nn.Module, inputs: object, output: Tensor) -> None:
        macs.append(output.numel() * module.get_parameter("weight")[0].numel())

    layers = [module for module in net.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    hooks = [layer.register_forward_hook(record) for layer in layers]
    channels, side = IMAGE_SHAPE
    net.eval()(next(net.parameters()).new_zeros(1, channels, side, side))
    for hook in hooks:
        hook.remove()
    return sum(parameter.numel() for parameter in net.parameters()), sum(macs)
