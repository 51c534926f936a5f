"""The reference nets that layer records cannot express, in their usual forms for 32 px images."""

from collections.abc import Callable
from functools import partial

from torch import nn

from foretrain.nets import blocks
from foretrain.nets.build import MeanOverPositions, conv, conv_norm_relu
from foretrain.nets.catalogue import RESNET_DEPTHS, RESNET_WIDTHS, stages

Block = Callable[[int, int, int], nn.Module]
Maker = Callable[[int], nn.Module]

_BOTTLENECK_WIDTHS = (256, 512, 1024, 2048)
# The widths of the 1x1 branch, the 3x3's waist and end, the 5x5's waist and end, and the pooled branch.
_GOOGLENET_STAGES = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)


def _classifier(body: list[nn.Module], width: int, classes: int) -> nn.Module:
    return nn.Sequential(*body, MeanOverPositions(), nn.Linear(width, classes))


def _chain(block: Block, inputs: int, plan: list[tuple[int, int]]) -> list[nn.Module]:
    widths = [inputs, *(width for width, _ in plan)]
    return [block(before, width, stride) for before, (width, stride) in zip(widths, plan, strict=False)]


def _stacked(
    stem: int, stem_kernel: int, block: Block, plan: list[tuple[int, int]], classes: int
) -> nn.Module:
    return _classifier(
        [*conv_norm_relu(3, stem, stem_kernel), *_chain(block, stem, plan)], plan[-1][0], classes
    )


def _lenet(classes: int) -> nn.Module:
    convs = [[nn.Conv2d(inputs, width, 5), nn.ReLU(), nn.MaxPool2d(2)] for inputs, width in ((3, 6), (6, 16))]
    dense = [nn.Linear(16 * 5 * 5, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, classes)]
    return nn.Sequential(*convs[0], *convs[1], nn.Flatten(), *dense)


def _resnet(depth: int, classes: int) -> nn.Module:
    return _stacked(64, 3, blocks.bottleneck, stages(_BOTTLENECK_WIDTHS, RESNET_DEPTHS[depth]), classes)


def _preact_resnet(depth: int, classes: int) -> nn.Module:
    block: Block = blocks.preactivated_basic if depth < 50 else blocks.preactivated_bottleneck
    plan = stages(RESNET_WIDTHS if depth < 50 else _BOTTLENECK_WIDTHS, RESNET_DEPTHS[depth])
    return _classifier([conv(3, 64, 3), *_chain(block, 64, plan)], plan[-1][0], classes)


def _senet18(classes: int) -> nn.Module:
    block = partial(blocks.preactivated_basic, gated=True)
    return _stacked(64, 3, block, stages(RESNET_WIDTHS, RESNET_DEPTHS[18]), classes)


def _resnext29(groups: int, group_width: int, classes: int) -> nn.Module:
    width = 2 * groups * group_width
    block = partial(blocks.bottleneck, expansion=2, groups=groups)
    return _stacked(64, 1, block, stages((width, 2 * width, 4 * width), (3, 3, 3)), classes)


def _pnasnet(cell: Block, width: int, classes: int) -> nn.Module:
    return _stacked(width, 3, cell, stages((width, 2 * width, 4 * width), (6, 7, 7)), classes)


def _shufflenet(groups: int, width: int, classes: int) -> nn.Module:
    plan = stages((width, 2 * width, 4 * width), (4, 8, 4), (2, 2, 2))
    return _stacked(24, 1, partial(blocks.shuffle_unit, groups=groups), plan, classes)


def _mobilenet_v2(classes: int) -> nn.Module:
    plan = stages((16, 24, 32, 64, 96, 160, 320), (1, 2, 3, 4, 3, 3, 1), (1, 1, 2, 2, 1, 2, 1))
    body = [
        *conv_norm_relu(3, 32),
        *_chain(blocks.inverted_residual, 32, plan),
        *conv_norm_relu(320, 1280, 1),
    ]
    return _classifier(body, 1280, classes)


def _densenet(growth: int, depths: tuple[int, ...], classes: int) -> nn.Module:
    width = 2 * growth
    body = [conv(3, width, 3)]
    for stage, depth in enumerate(depths):
        if stage:
            body += [conv(width, width // 2, 1), nn.AvgPool2d(2)]
            width //= 2
        body += [blocks.dense_unit(width + position * growth, growth) for position in range(depth)]
        width += depth * growth
        body += blocks.norm_relu(width)
    return _classifier(body, width, classes)


def _dpn(depths: tuple[int, ...], classes: int) -> nn.Module:
    body, inputs = conv_norm_relu(3, 64), 64
    for width, growth, depth, stride in zip(
        _BOTTLENECK_WIDTHS, (16, 32, 24, 128), depths, (1, 2, 2, 2), strict=True
    ):
        for position in range(depth):
            opens = position == 0
            body.append(
                blocks.DualPath(inputs, width, stride if opens else 1, growth=growth, opens_stage=opens)
            )
            inputs = width + (position + 2) * growth
    return _classifier(body, inputs, classes)


def _googlenet(classes: int) -> nn.Module:
    body, inputs = conv_norm_relu(3, 192), 192
    for stage, modules in enumerate(_GOOGLENET_STAGES):
        if stage:
            body.append(nn.MaxPool2d(3, 2, 1))
        for ones, three_waist, threes, five_waist, fives, pooled in modules:
            body.append(blocks.inception(inputs, ones, three_waist, threes, five_waist, fives, pooled))
            inputs = ones + threes + fives + pooled
    return _classifier(body, inputs, classes)


MAKERS: dict[str, Maker] = {
    "lenet": _lenet,
    **{f"resnet{depth}": partial(_resnet, depth) for depth in (50, 101, 152)},
    **{f"preact-resnet{depth}": partial(_preact_resnet, depth) for depth in RESNET_DEPTHS},
    "densenet121": partial(_densenet, 32, (6, 12, 24, 16)),
    "densenet161": partial(_densenet, 48, (6, 12, 36, 24)),
    "densenet169": partial(_densenet, 32, (6, 12, 32, 32)),
    "densenet201": partial(_densenet, 32, (6, 12, 48, 32)),
    "densenet-cifar": partial(_densenet, 12, (6, 12, 24, 16)),
    **{f"resnext29-{groups}x64d": partial(_resnext29, groups, 64) for groups in (2, 4, 8)},
    "resnext29-32x4d": partial(_resnext29, 32, 4),
    "dpn26": partial(_dpn, (2, 2, 2, 2)),
    "dpn92": partial(_dpn, (3, 4, 20, 3)),
    "pnasnet-a": partial(_pnasnet, blocks.pnas_cell_a, 44),
    "pnasnet-b": partial(_pnasnet, blocks.pnas_cell_b, 32),
    "senet18": _senet18,
    "googlenet": _googlenet,
    "mobilenet-v2": _mobilenet_v2,
    "shufflenet-g2": partial(_shufflenet, 2, 200),
    "shufflenet-g3": partial(_shufflenet, 3, 240),
}
