import pytest
import torch
from torch import nn

from foretrain.engine.kernels.folding import folded
from foretrain.nets.build import Sum
from foretrain.nets.pretrained import create_backbone


def norms(net):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in net.modules())


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_every_norm_goes_and_the_outputs_stay(random_weights, name):
    net, images = create_backbone(name, 32, random_weights(name)), torch.randn(3, 3, 32, 32)
    before, copy = norms(net), folded(net, 32)
    assert (norms(copy), norms(net)) == (0, before)
    torch.testing.assert_close(copy(images), net(images), atol=1e-4, rtol=1e-3)


def test_a_norm_whose_input_also_goes_past_it_is_kept():
    net = nn.Sequential(nn.Conv2d(3, 4, 3), Sum(norm := nn.BatchNorm2d(4), nn.Identity())).eval()
    norm.running_var.fill_(9)
    assert folded(net, 8) is net
