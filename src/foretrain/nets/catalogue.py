"""Nets by name: the difficulty paper's ten probes, the forecast's probes, and the reference nets."""

import math
from collections.abc import Callable, Collection

from foretrain.core.arguments import bare
from foretrain.core.errors import InputError
from foretrain.nets.layers import (
    Conv,
    Dense,
    Flatten,
    GlobalPool,
    Layer,
    Pool,
    Residual,
    Separable,
    Skip,
    Whiten,
)

_DEEP_WIDTHS = (8, 16, 32, 64, 128)


def _blocks(*widths: int, convs: int = 1) -> tuple[Layer, ...]:
    blocks: list[list[Layer]] = [[*[Conv(width)] * convs, Pool()] for width in widths]
    return (*(layer for block in blocks for layer in block), Flatten())


def _mlp(classes: int) -> tuple[Layer, ...]:
    widths = (round(1024 * share + classes * (1 - share)) for share in (0.75, 0.5, 0.25))
    return (Flatten(), *(Dense(width, norm=True) for width in widths))


def _kernel_depth_scaled(classes: int) -> tuple[Layer, ...]:
    blocks = _blocks(round(8 * math.log10(classes)), round(4 * math.sqrt(classes)), classes)
    return (*blocks, Dense(2 * classes, norm=True))


def _length_scaled(classes: int) -> tuple[Layer, ...]:
    blocks = _blocks(*_DEEP_WIDTHS, convs=max(1, round(math.log10(classes))))
    return (*blocks, Dense(round((classes + 256) / 2), norm=True))


PROBES: dict[str, Callable[[int], tuple[Layer, ...]]] = {
    "regular": lambda classes: _blocks(8, 16, 32),
    "narrow": lambda classes: _blocks(2, 4, 8),
    "wide": lambda classes: _blocks(32, 64, 128),
    "shallow": lambda classes: _blocks(8),
    "shallow-normalized": lambda classes: _blocks(2),
    "deep": lambda classes: _blocks(*_DEEP_WIDTHS),
    "deep-normalized": lambda classes: _blocks(32, 64, 128, 256, 512),
    "mlp": _mlp,
    "kernel-depth-scaled": _kernel_depth_scaled,
    "length-scaled": _length_scaled,
}


def _forecast_probe(width: int) -> tuple[Layer, ...]:
    return Whiten(), Conv(width), Pool(), Conv(2 * width), Pool(), Conv(2 * width), Pool("avg"), Flatten()


FORECAST_PROBES = {
    "probe-tiny": _forecast_probe(8),
    "probe-narrow": _forecast_probe(16),
    "probe": _forecast_probe(32),
    "probe-long": _forecast_probe(32),
    "probe-quick": _forecast_probe(32),
    "probe-thorough": _forecast_probe(64),
}

CORPUS_NETS = ("resnet9", "resnet18", "resnet20", "vgg13")
"""`estimate` forecasts the mean of the best three of these."""

PAPER_NETS = (
    "lenet",
    *(f"vgg{depth}" for depth in (11, 13, 16, 19)),
    *(f"{family}{depth}" for family in ("resnet", "preact-resnet") for depth in (18, 34, 50, 101, 152)),
    *(f"densenet{size}" for size in (121, 161, 169, 201, "-cifar")),
    *(f"resnext29-{groups}d" for groups in ("2x64", "4x64", "8x64", "32x4")),
    "dpn26",
    "dpn92",
    "pnasnet-a",
    "pnasnet-b",
    "senet18",
    "googlenet",
    "mobilenet-v1",
    "mobilenet-v2",
    "shufflenet-g2",
    "shufflenet-g3",
)

RESNET_WIDTHS = (64, 128, 256, 512)
RESNET_DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def stages(
    widths: tuple[int, ...], depths: tuple[int, ...], strides: tuple[int, ...] = (1, 2, 2, 2, 2)
) -> list[tuple[int, int]]:
    """Each block's width and stride. Only the first block of a stage takes the stage's stride."""
    return [
        (width, 1 if position else stride)
        for width, depth, stride in zip(widths, depths, strides, strict=False)
        for position in range(depth)
    ]


def _resnet(widths: tuple[int, ...], depths: tuple[int, ...]) -> tuple[Layer, ...]:
    return (Conv(widths[0]), *(Residual(*block) for block in stages(widths, depths)), GlobalPool())


def _vgg(*depths: int) -> tuple[Layer, ...]:
    widths = (64, 128, 256, 512, 512)
    blocks: list[list[Layer]] = [
        [*[Conv(width)] * depth, Pool()] for width, depth in zip(widths, depths, strict=True)
    ]
    return (*(layer for block in blocks for layer in block), GlobalPool())


REFERENCE_LAYERS: dict[str, tuple[Layer, ...]] = {
    "resnet9": (
        Conv(64),
        Conv(128),
        Pool(),
        Skip((Conv(128), Conv(128))),
        Conv(256),
        Pool(),
        Conv(512),
        Pool(),
        Skip((Conv(512), Conv(512))),
        GlobalPool(),
    ),
    "resnet18": _resnet(RESNET_WIDTHS, RESNET_DEPTHS[18]),
    "resnet20": _resnet((16, 32, 64), (3, 3, 3)),
    "resnet34": _resnet(RESNET_WIDTHS, RESNET_DEPTHS[34]),
    "vgg11": _vgg(1, 1, 2, 2, 2),
    "vgg13": _vgg(2, 2, 2, 2, 2),
    "vgg16": _vgg(2, 2, 3, 3, 3),
    "vgg19": _vgg(2, 2, 4, 4, 4),
    "mobilenet-v1": (
        Conv(32),
        *(Separable(width, 3, stride) for width, stride in stages((*RESNET_WIDTHS, 1024), (1, 2, 2, 6, 2))),
        GlobalPool(),
    ),
}

LONG_NET = "resnet9-long"  # ResNet-9, under a name that also chooses the `long` recipe
_OFFERED = {**FORECAST_PROBES, LONG_NET: REFERENCE_LAYERS["resnet9"]}

NAMES = tuple(dict.fromkeys((*CORPUS_NETS, *PAPER_NETS, *PROBES, *_OFFERED)))


def find_name(name: str, among: Collection[str] = NAMES) -> str | None:
    """The listed spelling of a name. Case and punctuation do not matter: `ResNeXt29_2x64d` is found."""
    wanted = "mobilenetv1" if bare(name) == "mobilenet" else bare(name)
    return name if name in among else next((listed for listed in among if bare(listed) == wanted), None)


def listed_name(name: str, among: Collection[str] = NAMES) -> str:
    if found := find_name(name, among):
        return found
    raise InputError(f"There is no net named {name!r}. Choose from: {', '.join(among)}.")


def named_layers(name: str, classes: int) -> tuple[Layer, ...] | None:
    """The net's records, or None for a net that records cannot express."""
    name = listed_name(name)
    return PROBES[name](classes) if name in PROBES else (REFERENCE_LAYERS | _OFFERED).get(name)
