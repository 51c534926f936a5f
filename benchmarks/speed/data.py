"""Loading and checking, beside torchvision and Pillow."""

import io
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import simplejpeg
from PIL import Image

import foretrain
from benchmarks.speed.cases import Case, command, timed
from foretrain.data.duplicates.search import leaked_rows


def repeated_photos(photos: Path, folder: Path, count: int = 5000) -> Path:
    files = sorted(photos.glob("*/*/*"))
    for number in range(count):
        source = files[number % len(files)]
        target = folder / source.parent.relative_to(photos) / f"{number}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
    return folder


def image_folder(folder: Path) -> None:
    import torch
    from torchvision import datasets, transforms

    prepare = transforms.Compose([transforms.Resize(32), transforms.CenterCrop(32), transforms.PILToTensor()])
    for split in ("train", "test"):
        images = datasets.ImageFolder(folder / split, prepare)
        list(torch.utils.data.DataLoader(images, batch_size=128, num_workers=len(os.sched_getaffinity(0))))


def pillow_loop(folder: Path) -> None:
    for path in sorted(folder.glob("*.parquet")):
        cells = pq.read_table(path)["image"].to_pylist()
        np.stack([Image.open(io.BytesIO(cell["bytes"])).convert("RGB") for cell in cells])


def blends(dataset: foretrain.Dataset, path: Path, count: int) -> Path:
    """A Parquet file of different JPEGs, each the top of one image on the bottom of another."""
    rng = np.random.default_rng(0)
    images, labels = dataset.train.images, dataset.train.labels
    schema = pa.schema({"image": pa.struct({"bytes": pa.binary()}), "label": pa.int64()})
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for _ in range(count // 10_000):
            tops, bottoms = rng.integers(len(images), size=(2, 10_000))
            joined = np.concatenate([images[tops, :16], images[bottoms, 16:]], axis=1)
            cells = [{"bytes": simplejpeg.encode_jpeg(image, quality=90)} for image in joined]
            writer.write_table(pa.table({"image": cells, "label": labels[tops]}, schema))
    return path


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    photos = repeated_photos(shared / "photos", scratch / "photos")
    cifar10 = shared / "corpus/datasets/cifar10"
    import torchvision  # noqa: F401 - so that the peer is not timed importing it

    yield Case(
        "load()",
        "5,000 photos of 400 px",
        timed(lambda: foretrain.load(photos), repeats=2),
        "ImageFolder, a worker for each core",
        timed(lambda: image_folder(photos), repeats=2),
    )
    yield Case(
        "load()",
        "cifar10, 60,000 JPEGs in Parquet",
        timed(lambda: foretrain.load(cifar10), repeats=3),
        "PyArrow and Pillow",
        timed(lambda: pillow_loop(cifar10)),
    )
    dataset = foretrain.load(cifar10)
    yield Case("leaked_rows()", "cifar10", timed(lambda: leaked_rows(replace(dataset)), repeats=3))
    yield Case("check", "190 photos", command("check", shared / "photos"))
    yield Case("check", "cifar10", command("check", cifar10))
    for count in (50_000, 500_000):
        path = blends(dataset, scratch / f"blends-{count}.parquet", count)
        yield Case("check", f"{count:,} JPEGs in Parquet, no test split", command("check", path))
    yield Case("estimate", "500,000 JPEGs in Parquet", command("estimate", path, "--no-cache"))
