"""Layer records to PyTorch modules."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from foretrain.nets import layers as records
from foretrain.nets.layers import IMAGE_SHAPE, WHITENED_COMPONENTS, Layer, Shape, is_probe, shape_after

_VECTOR = 16  # channels in the widest vector of a CPU
_WHITENING_FLOOR = 0.1  # of the variance of a standardised pixel; keeps noise from being blown up
_PROBE_NORM_MOMENTUM = 0.3  # the usual 0.1 lags behind a run so short


class Sum(nn.Module):
    """Two branches on one input, added."""

    def __init__(self, main: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.main = main
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.shortcut(x)


class WhitenedPatches(nn.Module):
    """The filters are random until `fit` sets them, and are never trained."""

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("filters", nn.init.orthogonal_(torch.empty(WHITENED_COMPONENTS, 3, 3, 3)))

    def fit(self, images: Tensor) -> None:
        """To the main components of the patches of some standardised images, at unit variance."""
        patches = images.float().unfold(2, 3, 3).unfold(3, 3, 3).permute(0, 2, 3, 1, 4, 5).reshape(-1, 27)
        variances, components = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu())
        whitening = (components / (variances + _WHITENING_FLOOR).sqrt()).T.flip(0)[:WHITENED_COMPONENTS]
        self.filters.copy_(whitening.view_as(self.filters))

    def forward(self, x: Tensor) -> Tensor:
        x, pooled = functional.conv2d(x, self.filters, padding=1), []
        # Quicker than max_pool2d, which also finds the indices that only a backward pass needs.
        for extreme in torch.maximum, torch.minimum:
            rows = extreme(x[:, :, ::2], x[:, :, 1::2])
            pooled.append(extreme(rows[..., ::2], rows[..., 1::2]))
        return torch.cat([pooled[0], -pooled[1]], 1).relu_()


class MeanOverPositions(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))


class SubsampledConv(nn.Conv2d):
    """A strided 1x1 conv that picks its pixels first.

    On few channels in channels-last, oneDNN's own kernel gives a wrong weight gradient or corrupts memory.
    """

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(
            x[:, :, :: self.stride[0], :: self.stride[1]], self.weight, self.bias, groups=self.groups
        )


def conv(
    inputs: int, width: int, kernel: int, stride: int = 1, groups: int = 1, bias: bool = False
) -> nn.Module:
    kind = SubsampledConv if kernel == 1 < stride and inputs // groups < _VECTOR else nn.Conv2d
    return kind(inputs, width, kernel, stride, kernel // 2, groups=groups, bias=bias)


def conv_norm(inputs: int, width: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [conv(inputs, width, kernel, stride, groups), nn.BatchNorm2d(width)]


def conv_norm_relu(
    inputs: int, width: int, kernel: int = 3, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    return [*conv_norm(inputs, width, kernel, stride, groups), nn.ReLU(inplace=True)]


def shortcut(inputs: int, width: int, stride: int) -> nn.Module:
    """The input itself, through a 1x1 conv and norm only if the shape changes."""
    if inputs == width and stride == 1:
        return nn.Identity()
    return nn.Sequential(*conv_norm(inputs, width, 1, stride))


def build(layers: Sequence[Layer], classes: int, shape: Shape = IMAGE_SHAPE) -> nn.Sequential:
    """One child for each record, in order, then the linear layer."""
    children, (features, _) = _children(layers, shape)
    if is_probe(layers):
        _hasten(layers, children)
    return nn.Sequential(*children, nn.Linear(features, classes))


def _hasten(layers: Sequence[Layer], children: list[nn.Module]) -> None:
    """In a probe, a conv's max pool comes before its norm, which then has a quarter of the work."""
    for place, (layer, following) in enumerate(pairwise(layers)):
        if isinstance(layer, records.Conv) and following == records.Pool("max"):
            children[place].insert(1, children[place + 1])  # type: ignore[operator]
            children[place + 1] = nn.Identity()
    for module in nn.Sequential(*children).modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = _PROBE_NORM_MOMENTUM


def _children(layers: Sequence[Layer], shape: Shape) -> tuple[list[nn.Module], Shape]:
    children = []
    for layer in layers:
        children.append(_module(layer, shape))
        shape = shape_after(layer, shape)
    return children, shape


def _module(layer: Layer, shape: Shape) -> nn.Module:
    inputs = shape[0]
    match layer:
        case records.Whiten():
            return WhitenedPatches()
        case records.Conv(width, kernel, stride, norm=True):
            return nn.Sequential(*conv_norm_relu(inputs, width, kernel, stride))
        case records.Conv(width, kernel, stride):
            return nn.Sequential(conv(inputs, width, kernel, stride, bias=True), nn.ReLU(inplace=True))
        case records.Residual(width, stride):
            main = nn.Sequential(*conv_norm_relu(inputs, width, 3, stride), *conv_norm(width, width))
            return nn.Sequential(Sum(main, shortcut(inputs, width, stride)), nn.ReLU(inplace=True))
        case records.Separable(width, kernel, stride):
            depthwise = conv_norm_relu(inputs, inputs, kernel, stride, groups=inputs)
            return nn.Sequential(*depthwise, *conv_norm_relu(inputs, width, 1))
        case records.Skip(inner):
            return Sum(nn.Sequential(*_children(inner, shape)[0]), nn.Identity())
        case records.Pool(kind):
            return nn.MaxPool2d(2) if kind == "max" else nn.AvgPool2d(2)
        case records.Dropout(p):
            return nn.Dropout(p)
        case records.GlobalPool():
            return MeanOverPositions()
        case records.Flatten():
            return nn.Flatten()
        case records.Dense(width, norm):
            norms = [nn.BatchNorm1d(width)] if norm else []
            return nn.Sequential(nn.Linear(inputs, width, bias=not norm), *norms, nn.ReLU(inplace=True))
    raise TypeError(f"{layer!r} is not a layer record")


@torch.no_grad()
def params_and_macs(net: nn.Module, side: int = IMAGE_SHAPE[1]) -> tuple[int, int]:
    """Parameters, and an image's multiply-adds, attention included. Leaves evaluation mode on."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    # The counter does not know the CPU's fused attention.
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        net.eval()(next(net.parameters()).new_zeros(1, IMAGE_SHAPE[0], side, side))
    return sum(parameter.numel() for parameter in net.parameters()), counter.get_total_flops() // 2
