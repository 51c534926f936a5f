"""Timings of pretrained nets. benchmarks.accuracy.pretrained times fine-tuning beside its peer."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

import foretrain
from benchmarks.accuracy.fullsize import task
from benchmarks.speed.cases import Case, command, timed
from benchmarks.speed.data import repeated_photos
from foretrain.data.images.preprocessing import Preprocessing
from foretrain.data.unlabelled import load_unlabelled
from foretrain.engine.features import Extractor
from foretrain.forecast.ladder import LADDER, Rung
from foretrain.nets.pretrained import create_backbone, published_weights
from foretrain.runs.fit import pretrained_on

_NET, _SIDE = "mobilenetv3_large_100.ra_in1k", 128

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
    for rung in LADDER:
        for folder, count in (shared / "photos", 190), (task(shared / "fullsize", "cars"), 1040):
            yield _features(rung, folder, count)


def _features(rung: Rung, folder: Path, count: int) -> Case:
    """From the files to the features, with both nets loaded. Ours also reads every depth of the net."""
    net, standardise = pretrained_on(torch.device("cpu"), rung.net, 2)
    extractor = Extractor(net, standardise, cache=False)
    stock = create_backbone(rung.net.model, rung.net.side, published_weights(rung.net.model))
    stock.to(memory_format=torch.channels_last)
    size = {"input_size": (3, rung.net.side, rung.net.side), "crop_pct": 1.0}
    transform = timm.data.create_transform(**timm.data.resolve_data_config(size, model=stock))

    def ours() -> None:
        batches = load_unlabelled(folder, side=net.side, preprocessing=Preprocessing())
        extractor(np.concatenate([batch.images for batch in batches]))

    @torch.inference_mode()
    def peer() -> None:
        loader = DataLoader(ImageFolder(folder, transform), 32, num_workers=os.cpu_count())
        torch.cat([stock(images) for images, _ in loader])

    repeats = 3 if count * rung.macs < 3e11 else 1
    return Case(
        f"frozen features in Python, `{rung.net.name}`",
        f"{count:,} photos",
        timed(ours, repeats=repeats),
        "timm with ImageFolder and a DataLoader",
        timed(peer, repeats=repeats),
    )
