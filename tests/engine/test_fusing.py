import copy
import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from foretrain.engine.batches import Examples
from foretrain.engine.kernels import fused as fusing
from foretrain.engine.kernels.fused import fused_forward
from foretrain.engine.loop import Training
from foretrain.engine.recipes import PAPER
from foretrain.nets.build import build
from foretrain.nets.catalogue import PROBES
from foretrain.nets.layers import Conv, Flatten, Pool

needs_triton = pytest.mark.skipif(importlib.util.find_spec("triton") is None, reason="needs Triton")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def made(layers, side, device):
    """With gammas of both signs, and one of zero, which ties every window."""
    torch.manual_seed(0)
    net = build(layers, 10, (3, side))
    for norm in net.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.normal_(norm.weight)
            nn.init.normal_(norm.bias, std=0.5)
            norm.weight.data[1], norm.bias.data[1] = 0, 0.5
    return net.to(device, memory_format=torch.channels_last)


def outcome(net, forward, x):
    """The outputs, every gradient and every buffer, after two passes."""
    forward(x)
    outputs = forward(x).float()
    probe = torch.arange(outputs.numel(), device=x.device).view(outputs.shape).sin()
    wanted = dict(net.named_parameters()) | ({"input": x} if x.requires_grad else {})
    gradients = torch.autograd.grad((outputs * probe).sum(), list(wanted.values()))
    return {
        "outputs": outputs.detach(),
        **dict(zip(wanted, gradients, strict=True)),
        **dict(net.named_buffers()),
    }


def error(found, expected):
    return float((found.double() - expected.double()).norm() / expected.double().norm())


def assert_as_stock(net, x, tolerance=1e-4):
    stock, forward = copy.deepcopy(net), fused_forward(net)
    assert forward is not net
    expected = outcome(stock, stock, x)
    for name, found in outcome(net, forward, x).items():
        assert error(found, expected[name]) < tolerance, name
    assert error(forward.eval()(x).detach(), stock.eval()(x).detach()) < tolerance


def check_whole_numbers(device, dtype, batch, side):
    """Every precision convolves small whole numbers exactly, so the many ties are the same as in float64."""
    for kernel, offset in (3, -1), (1, -1), (1, 200):  # 200 would ruin a variance taken from raw squares
        net = made([Conv(40, kernel), Pool(), Flatten()], side, "cpu")[:2]
        weight = net[0][0].weight.data.random_(-1, 2)
        if kernel == 1:
            weight.copy_(torch.eye(3).repeat(14, 1)[:40, :, None, None])
        x = (torch.randint(3, (batch, 3, side, side)) + offset).float().requires_grad_(kernel == 1)
        stock = copy.deepcopy(net).double()
        expected = outcome(stock, stock, x.double())
        forward = fused_forward(net.to(device))
        assert forward is not net
        with torch.autocast(device, dtype, enabled=dtype is not torch.float32):
            found = outcome(net, forward, x.to(device))
        if kernel == 1:
            del found["0.0.weight"]  # stock code's, and lost to rounding at such an offset
        for name, value in found.items():
            exact = dtype is torch.float32 or "running" in name
            assert error(value.cpu(), expected[name]) < (2e-4 if exact else 2e-2), (kernel, offset, name)


def check_in_the_interpreter():
    for tiling in "_POOL", "_SPREAD", "_WINNERS", "_POOL_IMAGES", "_SPREAD_IMAGES":
        setattr(fusing, tiling, fusing._Tiling(32, programs=2))  # so that small inputs take several turns
    for dtype in torch.float32, torch.float16:  # the interpreter cannot multiply bfloat16 matrices
        check_whole_numbers("cpu", dtype, batch=17, side=6)
    # The last two blocks are stock's: one for its channels, one for its odd side.
    layers = [Conv(8), Pool(), Conv(16), Pool(), Conv(6), Pool(), Conv(8), Pool(), Flatten()]
    assert_as_stock(made(layers, 24, "cpu"), torch.randn(3, 3, 24, 24))
    assert_as_stock(made([Conv(40), Pool(), Flatten()], 6, "cpu"), torch.randn(9, 3, 6, 6) + 1)
    assert_as_stock(made([Conv(8), Pool(), Flatten()], 2, "cpu"), torch.randn(3, 3, 2, 2, requires_grad=True))


@needs_triton
@pytest.mark.skipif(torch.cuda.is_available(), reason="the kernels are tested on the GPU itself")
def test_kernels_match_stock_modules_in_the_interpreter():
    # Triton reads the switch once, as it is imported.
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    if "only 0-dimensional arrays can be converted" in done.stderr:
        pytest.skip("Triton 3.6's interpreter cannot loop under NumPy 2.4")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["mlp", "deep"])
def test_a_net_on_the_cpu_comes_back_as_it_is(name):
    net = build(PROBES[name](10), 10)
    assert fused_forward(net) is net


@needs_triton
@needs_gpu
def test_whole_numbers_on_the_gpu():
    check_whole_numbers("cuda", torch.bfloat16, batch=131, side=32)


@needs_triton
@needs_gpu
@pytest.mark.parametrize(("name", "batch"), [("deep", 37), ("deep", 1024), ("deep-normalized", 1024)])
def test_bfloat16_is_as_near_to_float32_as_stock_is(name, batch):
    net = made(PROBES[name](10), 32, "cuda")
    precise, stock, forward = copy.deepcopy(net), copy.deepcopy(net), fused_forward(net)
    assert forward is not net
    x = torch.randn(batch, 32, 32, 3, device="cuda").bfloat16().permute(0, 3, 1, 2)
    expected = outcome(precise, precise, x.float())
    with torch.autocast("cuda", torch.bfloat16):
        usual, found = outcome(stock, stock, x), outcome(net, forward, x)
    # Rounding moves a few winners, and chance decides in which layer.
    gradients = dict(net.named_parameters())
    worst = max(error(usual[key], expected[key]) for key in gradients)
    for key, value in found.items():
        allowed = worst if key in gradients else error(usual[key], expected[key])
        assert error(value, expected[key]) < 1.5 * allowed + 0.01, key


@needs_triton
@needs_gpu
def test_a_captured_run_learns_as_a_stock_one_does():
    random = np.random.default_rng(0)
    labels = random.integers(10, size=2048)
    images = random.integers(128, size=(10, 1, 1, 3))[labels] + random.integers(128, size=(2048, 32, 32, 3))
    images = images.astype(np.uint8)
    examples, accuracies = Examples(images, labels, torch.device("cuda", 0)), []
    for fused in False, True:
        run = Training(lambda: build(PROBES["deep"](10), 10), examples, PAPER, steps=600, seed=0, fused=fused)
        run.advance()
        assert run.net[0][1].num_batches_tracked == 600
        accuracies.append(run.accuracy(images, labels))
    assert accuracies[1] > max(0.8, accuracies[0] - 0.05)


if __name__ == "__main__":
    check_in_the_interpreter()
