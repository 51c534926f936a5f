"""From a picture of any depth, mode and size to a square of 8-bit RGB."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIDE = 32

Resize = Literal["centre square, bilinear", "whole image, bilinear"]
CENTRE_SQUARE: Resize = "centre square, bilinear"
WHOLE_IMAGE: Resize = "whole image, bilinear"

Size = tuple[int, int]
"""Width and height."""

Picture = Image.Image | np.ndarray
"""An array is (height, width, 1 to 4 channels) of any numbers. It may be a stack of several images."""

Range = tuple[float, float]
USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 1023), (0, 4095), (0, 16383), (0, 65535))
_WIDEST = 2  # times the shorter side; beyond it the centre square would hold under half of an image
_BACKGROUNDS = (255, 0, 128)
_BILINEAR = Image.Resampling.BILINEAR


@dataclass(frozen=True)
class Preprocessing:
    """The choices made once for a whole dataset. A trained model keeps them, to read new images alike."""

    intensity_range: Range | None = None  # becomes 0 to 255 in images that are not 8-bit
    background: int | None = None  # the grey level behind transparent pixels
    resize: Resize = CENTRE_SQUARE
    ignore_alpha: bool = False  # the band after the colours is not transparency

    def covers(self, picture: Picture) -> bool:
        """Whether every choice that this picture needs has been made."""
        if self.intensity_range is None and is_deep(picture):
            return False
        return self.knows_alpha or not has_alpha(picture) or _is_opaque(picture)

    @property
    def knows_alpha(self) -> bool:
        return self.ignore_alpha or self.background is not None


class Extremes(NamedTuple):
    low: float
    high: float
    dtype: np.dtype


def choose_resize(sizes: np.ndarray) -> Resize:
    """From the widths and heights of a dataset's images."""
    is_long = len(sizes) and np.median(sizes.max(axis=1) / sizes.min(axis=1)) > _WIDEST
    return WHOLE_IMAGE if is_long else CENTRE_SQUARE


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


def extremes(picture: np.ndarray) -> Extremes | None:
    """The lowest and highest values, but for a few hot pixels."""
    step = max(1, min(picture.shape[:2]) // 128)
    values = picture[::step, ::step, : 1 if picture.shape[-1] < 3 else 3].astype(np.float64).ravel()
    values = np.sort(values[np.abs(values) < 1e30])  # drops NaN and the "no data" marks of float TIFF
    if not len(values):
        return None
    hot = len(values) // 1000
    hot = hot if values[hot] < values[-1 - hot] else 0
    return Extremes(float(values[hot]), float(values[-1 - hot]), picture.dtype)


def choose_range(seen: list[Extremes]) -> Range:
    """A usual range where the values fit and fill one, so 0-1 floats give the pixels that they came from."""
    low, high = min((each.low for each in seen), default=0.0), max((each.high for each in seen), default=1.0)
    for bottom, top in USUAL_RANGES:
        if fits(low, high, (bottom, top)) and high - low >= (top - bottom) / 8:
            return float(bottom), float(top)
    return low, high if high > low else low + 1


def fits(low: float, high: float, within: Range, slack: float = 0.001) -> bool:
    margin = slack * (within[1] - within[0])
    return within[0] - margin <= low and high <= within[1] + margin


def is_measured_band(picture: Picture) -> bool:
    """Whether the band after the colours varies as near infrared does. Alpha is mostly clear or opaque."""
    pixels = picture if isinstance(picture, np.ndarray) else np.asarray(picture.convert("RGBA"))
    step = max(1, min(pixels.shape[:2]) // 64)
    colours, band = pixels[::step, ::step, :-1], pixels[::step, ::step, -1]
    is_one_colour = (colours == colours[0, 0]).all()  # then alpha holds the whole picture
    return not is_one_colour and np.mean((band == 0) | (band == band.max())) < 0.25


def shape_brightness(picture: Picture, intensity_range: Range | None) -> float | None:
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
    if preprocessing.ignore_alpha and image.has_transparency_data:
        return image.convert("RGB")
    if image.has_transparency_data:
        shape = image.convert("RGBA")
        image = Image.new("RGB", image.size, (preprocessing.background or 0,) * 3)
        image.paste(shape, mask=shape)
    return image


def resized(picture: Picture, size: Size, preprocessing: Preprocessing, side: int) -> NDArray[np.uint8]:
    """(side, side, 3). `size` is the image's own, which a JPEG that was shrunk while decoding has lost."""
    image = flatten(picture, preprocessing)
    box: tuple[float, float, float, float]
    if side == SIDE:  # in whole pixels, since the calibration and stored digests rest on these values
        left, top, right, bottom = map(int, _kept_box(image.size, preprocessing))
        image = image.crop((left, top, right, bottom))
        box = 0, 0, *image.size
    else:
        shrunk = 2 ** round(math.log2(max(size) / max(image.size)))
        box = _kept_box((size[0] / shrunk, size[1] / shrunk), preprocessing)
    return np.asarray(image.resize((side, side), _BILINEAR, box).convert("RGB"))


def resized_stack(stack: np.ndarray, preprocessing: Preprocessing, side: int) -> NDArray[np.uint8]:
    """What `resized` gives for each of (count, height, width, channels), with less overhead."""
    count, height, width, channels = stack.shape
    if stack.shape[1:] == (side, side, 3) and not is_deep(stack):
        return stack
    if side != SIDE or preprocessing.resize == WHOLE_IMAGE:
        return np.stack([resized(picture, (width, height), preprocessing, side) for picture in stack])
    image = flatten(stack.reshape(-1, width, channels), preprocessing)
    left, top, right, bottom = map(int, _kept_box((width, height), preprocessing))
    # Pillow resizes a square across and then down, so two calls on the stack give each image's pixels.
    narrow = np.asarray(image.crop((left, 0, right, image.height)).resize((side, image.height), _BILINEAR))
    kept = narrow.reshape(count, height, -1)[:, top:bottom]
    row = Image.fromarray(kept.swapaxes(0, 1).reshape(bottom - top, -1))
    small = np.asarray(row.resize((row.width, side), _BILINEAR))
    small = small.reshape(side, count, side, -1).swapaxes(0, 1)
    return small if small.shape[-1] == 3 else np.stack([small[..., 0]] * 3, axis=-1)


def _kept_box(size: tuple[float, float], preprocessing: Preprocessing) -> tuple[float, float, float, float]:
    width, height = size
    if preprocessing.resize == WHOLE_IMAGE:
        return 0, 0, width, height
    side = min(size)
    return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


def _as_image(picture: Picture, intensity_range: Range | None) -> Image.Image:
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
