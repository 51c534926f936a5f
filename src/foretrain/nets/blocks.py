"""The blocks of the reference nets that layer records cannot express. Each takes inputs, width and stride."""

import torch
from torch import Tensor, nn

from foretrain.nets.build import Sum, conv, conv_norm, conv_norm_relu, shortcut


class Concatenation(nn.ModuleList):
    """Branches on one input, joined along the channels."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


class ProjectedSum(nn.Module):
    """A pre-activation block that changes shape: both branches start from the activated input."""

    def __init__(self, inputs: int, width: int, stride: int, main: nn.Module) -> None:
        super().__init__()
        self.activate = nn.Sequential(*norm_relu(inputs))
        self.branches = Sum(main, conv(inputs, width, 1, stride))

    def forward(self, x: Tensor) -> Tensor:
        return self.branches(self.activate(x))


class SqueezeExcitation(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        squeeze, excite = nn.Linear(width, width // 16), nn.Linear(width // 16, width)
        self.gate = nn.Sequential(squeeze, nn.ReLU(inplace=True), excite, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((2, 3)))[:, :, None, None]


class ChannelShuffle(nn.Module):
    """Unlike `nn.ChannelShuffle`, this exports to ONNX."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        last = x.permute(0, 2, 3, 1)  # stays channels-last in memory
        return last.unflatten(3, (self.groups, -1)).transpose(3, 4).flatten(3).permute(0, 3, 1, 2)


class DualPath(nn.Module):
    """The first `width` channels are summed as in a ResNet, and the rest pile up as in a DenseNet."""

    def __init__(self, inputs: int, width: int, stride: int, *, growth: int, opens_stage: bool) -> None:
        super().__init__()
        self.width = width
        self.main = _narrow_waist(inputs, width * 3 // 8, width + growth, stride, groups=32)
        self.shortcut = nn.Sequential(*(conv_norm(inputs, width + growth, 1, stride) if opens_stage else []))

    def forward(self, x: Tensor) -> Tensor:
        old, new, cut = self.shortcut(x), self.main(x), self.width
        return torch.cat([old[:, :cut] + new[:, :cut], old[:, cut:], new[:, cut:]], 1).relu_()


def norm_relu(width: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]


def _then_relu(module: nn.Module) -> nn.Module:
    return nn.Sequential(module, nn.ReLU(inplace=True))


def _narrow_waist(inputs: int, waist: int, width: int, stride: int, groups: int = 1) -> nn.Module:
    return nn.Sequential(
        *conv_norm_relu(inputs, waist, 1),
        *conv_norm_relu(waist, waist, 3, stride, groups),
        *conv_norm(waist, width, 1),
    )


def bottleneck(inputs: int, width: int, stride: int, *, expansion: int = 4, groups: int = 1) -> nn.Module:
    """ResNet's, or with groups ResNeXt's."""
    main = _narrow_waist(inputs, width // expansion, width, stride, groups)
    return _then_relu(Sum(main, shortcut(inputs, width, stride)))


def _preactivated(inputs: int, width: int, stride: int, main: list[nn.Module]) -> nn.Module:
    if inputs == width and stride == 1:
        return Sum(nn.Sequential(*norm_relu(inputs), *main), nn.Identity())
    return ProjectedSum(inputs, width, stride, nn.Sequential(*main))


def preactivated_basic(inputs: int, width: int, stride: int, *, gated: bool = False) -> nn.Module:
    main = [*conv_norm_relu(inputs, width, 3, stride), conv(width, width, 3)]
    return _preactivated(inputs, width, stride, [*main, SqueezeExcitation(width)] if gated else main)


def preactivated_bottleneck(inputs: int, width: int, stride: int) -> nn.Module:
    waist = width // 4
    main = [*conv_norm_relu(inputs, waist, 1), *conv_norm_relu(waist, waist, 3, stride)]
    return _preactivated(inputs, width, stride, [*main, conv(waist, width, 1)])


def inverted_residual(inputs: int, width: int, stride: int) -> nn.Module:
    """MobileNet v2's. The net's first block, the one that narrows, does not expand."""
    waist = inputs if width < inputs else 6 * inputs
    main = _narrow_waist(inputs, waist, width, stride, groups=waist)
    return Sum(main, shortcut(inputs, width, stride)) if stride == 1 else main


def shuffle_unit(inputs: int, width: int, stride: int, *, groups: int) -> nn.Module:
    added = width - inputs if stride == 2 else width
    waist = added // 4
    first_groups = 1 if inputs == 24 else groups  # the stem is too narrow to split
    main = nn.Sequential(
        *conv_norm_relu(inputs, waist, 1, groups=first_groups),
        ChannelShuffle(first_groups),
        *conv_norm_relu(waist, waist, 3, stride, groups=waist),
        *conv_norm(waist, added, 1, groups=groups),
    )
    return _then_relu(
        Concatenation([main, nn.AvgPool2d(3, 2, 1)]) if stride == 2 else Sum(main, nn.Identity())
    )


def _depthwise(inputs: int, width: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(*conv_norm(inputs, width, kernel, stride, groups=inputs))


def _pool_plus_depthwise(inputs: int, width: int, kernel: int, stride: int) -> nn.Module:
    pool = nn.Sequential(nn.MaxPool2d(3, stride, 1), *(conv_norm(inputs, width, 1) if stride == 2 else []))
    return _then_relu(Sum(_depthwise(inputs, width, kernel, stride), pool))


def pnas_cell_a(inputs: int, width: int, stride: int) -> nn.Module:
    return _pool_plus_depthwise(inputs, width, 7, stride)


def pnas_cell_b(inputs: int, width: int, stride: int) -> nn.Module:
    left = _then_relu(Sum(_depthwise(inputs, width, 7, stride), _depthwise(inputs, width, 3, stride)))
    both = Concatenation([left, _pool_plus_depthwise(inputs, width, 5, stride)])
    return nn.Sequential(both, *conv_norm_relu(2 * width, width, 1))


def dense_unit(inputs: int, growth: int) -> nn.Module:
    main = [*norm_relu(inputs), *conv_norm_relu(inputs, 4 * growth, 1), conv(4 * growth, growth, 3)]
    return Concatenation([nn.Sequential(*main), nn.Identity()])


def inception(
    inputs: int, ones: int, three_waist: int, threes: int, five_waist: int, fives: int, pooled: int
) -> nn.Module:
    """GoogLeNet's, with two 3x3 convs in place of the 5x5."""
    branches = (
        conv_norm_relu(inputs, ones, 1),
        [*conv_norm_relu(inputs, three_waist, 1), *conv_norm_relu(three_waist, threes)],
        [
            *conv_norm_relu(inputs, five_waist, 1),
            *conv_norm_relu(five_waist, fives),
            *conv_norm_relu(fives, fives),
        ],
        [nn.MaxPool2d(3, 1, 1), *conv_norm_relu(inputs, pooled, 1)],
    )
    return Concatenation(nn.Sequential(*branch) for branch in branches)
