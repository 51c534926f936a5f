import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from foretrain.nets.build import build
from foretrain.nets.catalogue import named_layers
from foretrain.nets.cost import cost
from foretrain.nets.layers import Conv, Dense, Dropout, Flatten, GlobalPool, Pool, Residual, Separable, Skip
from foretrain.netsearch.space import sample_architectures

ODD = [
    (Flatten(),),
    (Conv(5, kernel=2), Residual(5, 3), Pool(), Separable(7, 4, 2), Flatten(), Dense(9, norm=True)),
    (
        Conv(4),
        Skip((Conv(6), Skip((Residual(6),)), Conv(4, norm=False))),
        GlobalPool(),
        Skip((Dense(4), Dropout(0.1))),
    ),
    named_layers("resnet9", 7),
]


@pytest.mark.parametrize("layers", [*ODD, *sample_architectures(12, seed=3, max_macs=20_000_000)])
def test_cost_is_that_of_the_built_net(layers):
    net, outputs = build(layers, 7).eval(), []
    for module in net.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.register_forward_hook(lambda _, __, output: outputs.append(output.nbytes))
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        net(torch.zeros(1, 3, 32, 32))
    found = cost(layers, 7)
    assert found.params == sum(parameter.numel() for parameter in net.parameters())
    assert found.macs == counter.get_total_flops() // 2
    assert found.activation_bytes == sum(outputs)
