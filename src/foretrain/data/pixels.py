"""From a picture of any depth, mode and size to 32 px of 8-bit RGB."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 32
RESIZE_RULE = "centre square, bilinear"

Picture = Image.Image | np.ndarray
"""An array is (height, width, 1 to 4 channels) of any numbers. It may be a pile of several images."""

_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 1023), (0, 4095), (0, 16383), (0, 65535))
_BACKGROUNDS = (255, 0, 128)


@dataclass(frozen=True)
class Preprocessing:
    """The choices made once for a whole dataset. A trained model keeps them, to read new images alike."""

    intensity_range: tuple[float, float] | None = None  # becomes 0 to 255 in images that are not 8-bit
    background: int | None = None  # the grey level behind transparent pixels
    resize: str = RESIZE_RULE

    def covers(self, picture: Picture) -> bool:
        """Whether every choice that this picture needs has been made."""
        return not (
            (self.intensity_range is None and is_deep(picture))
            or (self.background is None and has_alpha(picture) and not _is_opaque(picture))
        )


def is_deep(picture: Picture) -> bool:
    return isinstance(picture, np.ndarray) and picture.dtype != np.uint8


def has_alpha(picture: Picture) -> bool:
    if isinstance(picture, np.ndarray):
        return picture.shape[-1] in (2, 4)
    return picture.has_transparency_data


def _is_opaque(picture: Picture) -> bool:
    if isinstance(picture, np.ndarray):
        return picture.dtype == np.uint8 and picture[..., -1].min() == 255
    return picture.convert("RGBA").getchannel("A").getextrema()[0] == 255


def extremes(picture: np.ndarray) -> tuple[float, float] | None:
    """The lowest and highest values, but for a few hot pixels."""
    step = max(1, min(picture.shape[:2]) // 128)
    values = picture[::step, ::step, : 1 if picture.shape[-1] < 3 else 3].astype(np.float64).ravel()
    values = np.sort(values[np.abs(values) < 1e30])  # drops NaN and the "no data" marks of float TIFF
    if not len(values):
        return None
    hot = len(values) // 1000
    return (values[hot], values[-1 - hot]) if values[hot] < values[-1 - hot] else (values[0], values[-1])


def choose_range(seen: list[tuple[float, float]]) -> tuple[float, float]:
    """A usual range where the values fit and fill one, so 0-1 floats give the pixels that they came from."""
    low, high = (float(np.min(seen)), float(np.max(seen))) if seen else (0.0, 1.0)
    for bottom, top in _USUAL_RANGES:
        slack = (top - bottom) / 1000
        if bottom - slack <= low and high <= top + slack and high - low >= (top - bottom) / 8:
            return float(bottom), float(top)
    return low, high if high > low else low + 1


def shape_brightness(picture: Picture, intensity_range: tuple[float, float] | None) -> float | None:
    """The mean grey level of what shows in a picture with transparent parts."""
    image = _as_image(picture, intensity_range).convert("RGBA")
    step = max(1, min(image.size) // 64)
    grey, alpha = np.asarray(image.convert("LA"))[::step, ::step].reshape(-1, 2).T
    return float(np.average(grey, weights=alpha)) if alpha.any() and alpha.min() < 255 else None


def choose_background(brightnesses: list[float]) -> int:
    """The background on which even the faintest shapes show."""
    if not brightnesses:
        return _BACKGROUNDS[0]
    return max(_BACKGROUNDS, key=lambda level: np.quantile(np.abs(np.subtract(brightnesses, level)), 0.02))


def flatten(picture: Picture, preprocessing: Preprocessing) -> Image.Image:
    """An opaque 8-bit image of the same size, grey or RGB."""
    image = _as_image(picture, preprocessing.intensity_range)
    if image.has_transparency_data:
        shape = image.convert("RGBA")
        image = Image.new("RGB", image.size, (preprocessing.background or 0,) * 3)
        image.paste(shape, mask=shape)
    return image


def thumbnails(picture: Picture, count: int, preprocessing: Preprocessing) -> NDArray[np.uint8]:
    """(count, 32, 32, 1 or 3) from `count` images of one size that lie one above another."""
    if isinstance(picture, np.ndarray) and picture.shape == (count * SIDE, SIDE, 3) and not is_deep(picture):
        return picture.reshape(count, SIDE, SIDE, 3)
    image = flatten(picture, preprocessing)
    width, height = image.width, image.height // count
    side = min(width, height)
    left, top = (width - side) // 2, (height - side) // 2
    if count == 1:
        square = image.crop((left, top, left + side, top + side))
        return np.asarray(square.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).reshape(1, SIDE, SIDE, -1)
    # Pillow resizes across and then down, so two calls on the whole pile give each image's own pixels.
    pile = image.crop((left, 0, left + side, image.height))
    narrow = np.asarray(pile.resize((SIDE, pile.height), Image.Resampling.BILINEAR))
    squares = narrow.reshape(count, height, -1)[:, top : top + side]
    row = Image.fromarray(squares.swapaxes(0, 1).reshape(side, -1))
    small = np.asarray(row.resize((row.width, SIDE), Image.Resampling.BILINEAR))
    return small.reshape(SIDE, count, SIDE, -1).swapaxes(0, 1)


def _as_image(picture: Picture, intensity_range: tuple[float, float] | None) -> Image.Image:
    if isinstance(picture, Image.Image):
        return picture
    if is_deep(picture):
        assert intensity_range is not None
        colours = 1 if picture.shape[-1] < 3 else 3
        colour, alpha = picture[..., :colours], picture[..., colours:]
        picture = _to_bytes(colour, *intensity_range)
        if alpha.size:
            opaque = next((top for top in (1, 255) if alpha.max() <= top), 65535)
            picture = np.dstack([picture, _to_bytes(alpha, 0, opaque)])
    return Image.fromarray(picture[..., 0] if picture.shape[-1] == 1 else picture)


def _to_bytes(values: np.ndarray, low: float, high: float) -> NDArray[np.uint8]:
    scaled = values.astype(np.result_type(values.dtype, np.float32))
    np.fmin(np.fmax(scaled, low, out=scaled), high, out=scaled)  # NaN becomes `low`
    scaled -= low
    scaled *= 255 / (high - low)
    return np.rint(scaled, out=scaled).astype(np.uint8)
