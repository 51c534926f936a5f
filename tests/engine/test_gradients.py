"""Every kind of layer, as the engine runs it on a CPU, against float64 in the default layout."""

import copy

import pytest
import torch

from foretrain.engine.kernels.narrow_norm import with_narrow_norms
from foretrain.nets.layers import Conv, Dense, Dropout, Flatten, GlobalPool, Pool, Residual, Separable, Skip
from foretrain.nets.spec import Layers, Named

STRIDED = [
    *(
        Conv(8, kernel, stride, norm)
        for kernel in (1, 2, 3, 5)
        for stride in (1, 2, 8)
        for norm in (True, False)
    ),
    *(kind(16, stride=stride) for kind in (Residual, Separable) for stride in (1, 2)),
    Separable(8, kernel=1, stride=2),
    Pool("max"),
    Pool("avg"),
    Dropout(0.0),
]


def gradient_error(net, images):
    """The worst parameter's, as a share of its gradient."""
    exact = copy.deepcopy(net).double()
    net.to(memory_format=torch.channels_last)
    logits = with_narrow_norms(net)(images.contiguous(memory_format=torch.channels_last))
    weights = torch.randn(logits.shape)
    (logits * weights).sum().backward()
    (exact(images.double()) * weights).sum().backward()
    floor = 1e-3 * max(parameter.grad.norm() for parameter in exact.parameters())  # some cancel to nothing
    pairs = zip(net.parameters(), exact.parameters(), strict=True)
    return max((ours.grad - true.grad).norm() / max(true.grad.norm(), floor) for ours, true in pairs)


@pytest.fixture(autouse=True)
def seed():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


@pytest.mark.parametrize("before", [(), (Conv(4),), (Conv(12),), (Conv(20),)], ids=["3", "4", "12", "20"])
def test_each_layer_on_few_and_many_channels(before):
    tails = [
        (Flatten(), Dense(8, norm=True), Dense(8)),
        (Skip((Conv(before[0].width if before else 3),)), GlobalPool()),
    ]
    for layers in [*((layer, GlobalPool()) for layer in STRIDED), *tails]:
        assert gradient_error(Layers((*before, *layers)).build(3), torch.randn(6, 3, 32, 32)) < 0.02, layers


@pytest.mark.parametrize(
    "name",
    [
        "lenet",
        "senet18",
        "densenet-cifar",
        "dpn26",
        "pnasnet-b",
        "mobilenet-v2",
        "shufflenet-g3",
        "googlenet",
    ],
)
def test_each_kind_of_block(name):
    images = torch.randn(2, 3, 32, 32) if name == "lenet" else torch.randn(2, 3, 16, 16)
    # In training mode, the norms of so few values would blow up the rounding.
    assert gradient_error(Named(name).build(3).eval(), images) < 0.02
