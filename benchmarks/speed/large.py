"""How fine-tuning's time and memory grow with the dataset."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import foretrain
from benchmarks.speed.cases import Case, command

_TINY = "timm:mobilenetv3_small_050.lamb_in1k@224"


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    for count in 5000, 50_000:
        data, path = (
            foretrain.load(shared / "corpus/datasets/cifar10", max_train=count, max_test=count // 50),
            scratch / "cifar.npz",
        )
        np.savez(
            path,
            x_train=data.train.images,
            y_train=data.train.labels,
            x_test=data.test.images,
            y_test=data.test.labels,
        )
        words = "train", path, _TINY, "--epochs", 1, "--out", scratch / "tiny", "--no-forecast", "--no-cache"
        yield Case(
            "`train --epochs 1` of MobileNetV3-small-0.5 at 224 px",
            f"{count:,} images of cifar10",
            command(*words),
        )
