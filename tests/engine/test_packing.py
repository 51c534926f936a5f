import pytest
import torch
from torch import nn

from foretrain.engine.kernels.packing import for_inference
from foretrain.nets.build import Sum
from foretrain.nets.pretrained import create_backbone

pytestmark = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="needs an x86 processor"
)


def packed(net):
    return sum(
        "forward" in vars(layer) for layer in net.modules() if isinstance(layer, nn.Conv2d | nn.Linear)
    )


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_convnext", "test_vit"])
@pytest.mark.parametrize("count", [1, 7])
@torch.no_grad()
def test_layers_are_packed_and_the_outputs_stay(random_weights, name, count):
    net, images = create_backbone(name, 32, random_weights(name)), torch.randn(count, 3, 32, 32)
    expected, copy = net(images), for_inference(net, 32)
    assert packed(copy) > 3 and packed(net) == 0
    torch.testing.assert_close(copy(images), expected, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(net(images), expected, atol=0, rtol=0)


@torch.no_grad()
def test_an_activation_that_two_layers_share_is_not_fused():
    shared, images = nn.ReLU(), torch.randn(2, 3, 8, 8)
    net = nn.Sequential(nn.Conv2d(3, 4, 3), shared, nn.Conv2d(4, 4, 3), nn.AvgPool2d(2), shared)
    copy = for_inference(net, 8)
    assert packed(copy) == 2
    torch.testing.assert_close(copy(images), net(images))


@torch.no_grad()
def test_an_output_that_also_skips_its_activation_is_kept():
    net, images = nn.Sequential(nn.Conv2d(3, 4, 3), Sum(nn.ReLU(), nn.Identity())), torch.randn(2, 3, 8, 8)
    torch.testing.assert_close(for_inference(net, 8)(images), net(images))


@torch.inference_mode()
def test_it_works_in_inference_mode():
    net, images = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), torch.randn(2, 3, 8, 8)
    torch.testing.assert_close(for_inference(net, 8)(images), net(images))
