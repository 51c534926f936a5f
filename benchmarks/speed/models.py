"""Timings of training, classifying and the experiment database."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import foretrain
from benchmarks.papers.baselines import stock_epoch_seconds
from benchmarks.speed.cases import Case, command, timed
from foretrain.engine.flips import flipping_helps

_STOCK_CLASSIFY = """
import csv, os, sys, torch
from torchvision import datasets, transforms
import foretrain

model = foretrain.load_model(sys.argv[1])
steps = transforms.Compose([transforms.Resize(32), transforms.CenterCrop(32), transforms.ToTensor()])
folder = datasets.ImageFolder(sys.argv[2], steps)
with torch.no_grad():
    loader = torch.utils.data.DataLoader(folder, 256, num_workers=os.cpu_count())
    labels = torch.cat([model(images).argmax(1) for images, _ in loader])
rows = [(path, model.classes[label]) for (path, _), label in zip(folder.samples, labels.tolist())]
with open(sys.argv[3], "w", newline="") as file:
    csv.writer(file).writerows(rows)
"""


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    photos, datasets = shared / "photos", shared / "corpus" / "datasets"
    cifar = foretrain.load(datasets / "cifar10")
    for net, count in ("regular", 25_600), ("resnet20", 5120):
        part = foretrain.load(cifar, max_train=count, max_test=100)
        yield Case(
            f"`train()`, an epoch of {net}",
            f"{count:,} images of cifar10",
            timed(partial(foretrain.train, part, net, epochs=1, forecast=False, device="cpu"), repeats=2),
            "a stock PyTorch loop with a DataLoader",
            partial(stock_epoch_seconds, net, part.train, batch=256),
        )
    yield Case("flipping_helps()", "cifar10", timed(partial(flipping_helps, cifar.train), repeats=2))
    for data in photos, datasets / "cifar10":
        words = "train", data, "regular", "--out", scratch / "regular", "--no-cache"
        yield Case("`train regular`, with its forecast", data.name, command(*words))

    model = scratch / "resnet20"
    foretrain.train(photos, "resnet20", out=model, steps=2, forecast=False)
    for copies in 1, 26:
        folder = _repeated(photos, scratch / f"photos-{copies}", copies)
        yield Case(
            "`classify` with resnet20",
            f"{190 * copies:,} photos",
            command("classify", model, folder, "--out", scratch / "ours.csv"),
            "torchvision's ImageFolder with a DataLoader",
            [sys.executable, "-c", _STOCK_CLASSIFY, str(model), str(folder), str(scratch / "stock.csv")],
        )
    yield Case("`export`", "resnet20", command("export", model, "--out", scratch / "resnet20.onnx"))

    runs = scratch / "runs.jsonl"
    for words in ("list",), ("export", runs), ("import", runs):
        yield Case(f"`experiments {words[0]}`", "the shipped runs", command("experiments", *words))
    words = "experiments", "run", photos, "--count", 2, "--max-macs", "1M", "--no-cache"
    yield Case("`experiments run --count 2 --max-macs 1M`", "photos", command(*words))


def _repeated(photos: Path, folder: Path, copies: int) -> Path:
    (folder / "all").mkdir(parents=True, exist_ok=True)
    for number, photo in enumerate(sorted(photos.rglob("*.jpg")) * copies):
        (folder / "all" / f"{number}.jpg").write_bytes(photo.read_bytes())
    return folder
