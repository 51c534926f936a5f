import copy

import pytest
import torch
from torch import nn

from foretrain.engine.kernels.narrow_norm import NarrowNorm, with_narrow_norms


@pytest.mark.parametrize("shape", [(4, 8, 6, 6), (3, 1, 5, 7), (2, 13, 1, 1)])
def test_matches_pytorchs_batch_norm(shape):
    random = torch.Generator().manual_seed(0)
    stock = nn.Sequential(nn.BatchNorm2d(shape[1]), nn.ReLU(inplace=True))
    for parameter in stock.parameters():
        nn.init.normal_(parameter, generator=random)
    ours = with_narrow_norms(own := copy.deepcopy(stock))
    assert isinstance(ours[0], NarrowNorm)
    x = (5 + 3 * torch.randn(shape, generator=random)).contiguous(memory_format=torch.channels_last)
    upstream, before = torch.randn(shape, generator=random), x.clone()
    x.requires_grad_()

    def results(forward, net):
        outputs = forward(x)
        gradients = torch.autograd.grad(outputs, [x, *net.parameters()], upstream)
        return outputs, gradients, net.state_dict(), net.eval()(x)

    torch.testing.assert_close(results(ours, own), results(stock, stock), atol=1e-4, rtol=1e-4)
    assert torch.equal(x, before)
