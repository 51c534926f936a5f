"""Small datasets, made on the spot."""

import io
from pathlib import Path

import numpy as np
from PIL import Image


def picture(seed, size=(32, 32)):
    """A smooth colour image that no other seed resembles."""
    blobs = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def pictures(count, side=32, first=0):
    return np.stack([picture(first + number, (side, side)) for number in range(count)])


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return file.getvalue()


def write(root, files):
    """`files` maps relative paths to bytes or text. A list of paths gets a different PNG in each."""
    if not isinstance(files, dict):
        files = {name: encoded(picture(number)) for number, name in enumerate(files)}
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def paths(*folders, count=5):
    return [f"{folder}/{number}.png" for folder in folders for number in range(count)]


def labelled(dataset, split):
    """The class of each image of a split, by its name."""
    part = getattr(dataset, split)
    return {name: dataset.classes[label] for name, label in zip(part.names, part.labels, strict=True)}


def everything(dataset):
    """The pixels of each image of both splits, by its name."""
    return {
        name: image
        for part in (dataset.train, dataset.test)
        for name, image in zip(part.names, part.images, strict=True)
    }


def said(dataset):
    return " ".join(finding.message for finding in dataset.findings)


def by_pillow(image):
    """The stated rule, in plain Pillow."""
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    side = min(image.size)
    left, top = (image.width - side) // 2, (image.height - side) // 2
    square = image.convert("RGB").crop((left, top, left + side, top + side))
    return np.asarray(square.resize((32, 32), Image.Resampling.BILINEAR))


def assert_same(first, second):
    assert first.classes == second.classes
    for one, other in ((first.train, second.train), (first.test, second.test)):
        np.testing.assert_array_equal(one.labels, other.labels)
        np.testing.assert_array_equal(one.images, other.images)
