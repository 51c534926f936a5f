"""Offline augmentation, as people apply it before they publish a dataset."""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

CORNERS = ("black", "white", "reflected", "cropped")


def augmented(image: Image.Image, rng: np.random.Generator, corners: str) -> Image.Image:
    """A random mirror, a crop of up to 20% of each side, a turn of up to 15 degrees, and 15% brightness."""
    if rng.random() < 0.5:
        image = ImageOps.mirror(image)
    angle = rng.uniform(-15, 15)
    if rng.random() < 0.5:
        image = rotated(cropped(image, rng), angle, corners)
    else:
        image = cropped(rotated(image, angle, corners), rng)
    return ImageEnhance.Brightness(image).enhance(rng.uniform(0.85, 1.15))


def cropped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Resized back. Half of all crops keep the shape, and the others are stretched."""
    kept = rng.uniform(0.8, 1, size=rng.integers(1, 3)) * np.ones(2)
    corner = rng.uniform(0, 1 - kept)
    box = np.append(corner, corner + kept) * np.tile(image.size, 2)
    return image.resize(image.size, Image.Resampling.BILINEAR, tuple(box))


def rotated(image: Image.Image, angle: float, corners: str) -> Image.Image:
    if corners in ("black", "white"):
        return image.rotate(angle, Image.Resampling.BILINEAR, fillcolor=corners)
    margin, (width, height) = max(image.size) // 4, image.size
    padded = Image.fromarray(np.pad(image, [(margin, margin), (margin, margin), (0, 0)], "reflect"))
    turned = ImageOps.crop(padded.rotate(angle, Image.Resampling.BILINEAR), margin)
    if corners == "reflected":
        return turned
    radians = math.radians(abs(angle))
    lost = (1 - 1 / (math.cos(radians) + math.sin(radians) * max(width / height, height / width))) / 2
    return ImageOps.crop(turned, (round(lost * width), round(lost * height)))
