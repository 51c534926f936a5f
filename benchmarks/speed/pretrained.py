"""Timings of pretrained nets. benchmarks.accuracy.pretrained times fine-tuning beside its peer."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import foretrain
from benchmarks.speed.cases import Case, command
from benchmarks.speed.data import repeated_photos

_NET, _SIDE = "mobilenetv3_large_100.ra_in1k", 128
_TINY = "timm:mobilenetv3_small_050.lamb_in1k@224"

_STOCK_CLASSIFY = f"""
import csv, os, sys, timm, torch
from torchvision import datasets

net = timm.create_model("{_NET}", pretrained=True, num_classes=10)
net.eval().to(memory_format=torch.channels_last)
settings = timm.data.resolve_data_config(dict(input_size=(3, {_SIDE}, {_SIDE}), crop_pct=1.0), model=net)
folder = datasets.ImageFolder(sys.argv[1], timm.data.create_transform(**settings))
with torch.inference_mode():
    loader = torch.utils.data.DataLoader(folder, 32, num_workers=os.cpu_count())
    labels = torch.cat([net(images).argmax(1) for images, _ in loader])
with open(sys.argv[2], "w", newline="") as file:
    csv.writer(file).writerows((path, label) for (path, _), label in zip(folder.samples, labels.tolist()))
"""


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    model, photos = scratch / "model", repeated_photos(shared / "photos", scratch / "photos")
    foretrain.train(shared / "photos", f"timm:{_NET}@{_SIDE}", method="frozen", out=model, forecast=False)
    yield Case(
        "`classify` with MobileNetV3-large at 128 px",
        "5,000 photos",
        command("classify", model, photos, "--out", scratch / "ours.csv"),
        "timm with ImageFolder and a DataLoader",
        [sys.executable, "-c", _STOCK_CLASSIFY, str(photos), str(scratch / "stock.csv")],
    )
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
