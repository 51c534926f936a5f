"""The pretrained nets that `estimate` offers."""

from dataclasses import dataclass

from foretrain.nets.spec import Backbone

LEAST_SIDE = 64  # of the median image, for them to be offered by default


@dataclass(frozen=True)
class Rung:
    """The sizes are without the head. They are listed, so that a limit can be checked without timm."""

    title: str
    net: Backbone
    method: str
    params: int
    macs: int
    features: int  # that the head reads
    download_mb: float
    licence: str = "Apache-2.0"

    def sizes(self, classes: int) -> dict[str, int]:
        return {
            "macs": self.macs + self.features * classes,
            "params": self.params + (self.features + 1) * classes,
        }


SMALL = Rung(
    "MobileNetV3-small",
    Backbone("mobilenetv3_small_100.lamb_in1k", 160),
    "frozen",
    1_517_856,
    28_822_976,
    2384,
    10.2,
)
TUNED = Rung(
    "MobileNetV3-large",
    Backbone("mobilenetv3_large_100.ra_in1k", 128),
    "fine-tune",
    4_202_032,
    72_147_840,
    3584,
    22.1,
)
STRONG = Rung(
    "DINOv2-small",
    Backbone("vit_small_patch14_dinov2.lvd142m", 112),
    "frozen",
    21_555_072,
    1_433_576_448,
    9600,
    88.2,
)
LADDER = SMALL, TUNED, STRONG
