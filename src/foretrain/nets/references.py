"""The reference nets' names, and the layer records of those that records can express."""

from foretrain.nets.layers import Conv, GlobalPool, Layer, Pool, Residual, Separable, Skip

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
