"""Opens one image, or says why it cannot be read."""

import io
import logging
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from foretrain.data.images.preprocessing import SIDE, Picture, Size
from foretrain.data.limits import MAX_PIXELS

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS:,} pixels"

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters comes back as a skipped file


class Unreadable(Exception):
    """Stands in for an image. Its text is the cause."""


Raw = bytes | Picture | Unreadable
"""An image as its source holds it."""


class Opened(NamedTuple):
    picture: Picture  # upright
    size: Size  # before a JPEG was shrunk
    bands: int = 0  # how many the file has, if some are left out


def draft_side(side: int) -> int:
    """A JPEG is shrunk while it is decoded, but to no less than this: the last step is the filter's.

    Above 32 px the margin is wide, so that a model predicts the same from plain Pillow's pixels.
    """
    return side * 3 // 2 if side == SIDE else side * 4


def open_picture(raw: Raw, side: int | None) -> Opened:
    """With the `side` that it will be resized to, a large JPEG comes partly shrunk."""
    if isinstance(raw, Unreadable):
        raise raw
    try:
        if isinstance(raw, np.ndarray):
            return _whole(raw)
        if isinstance(raw, Image.Image):
            return _whole(_upright(raw.copy()))
        return _tiff(raw) or _by_pillow(raw, side)
    except Unreadable:
        raise
    except Image.DecompressionBombError:
        raise Unreadable(_TOO_LARGE) from None
    except MemoryError:
        raise Unreadable("too large for the memory that is free") from None
    except Exception as error:  # decoders raise nearly anything on damaged files
        raise Unreadable("truncated or damaged") from error


def channels_last(images: np.ndarray) -> np.ndarray:
    """A view as (N, height, width, channels) of grey or colour images, with channels first or last."""
    shape = images.shape
    if images.dtype.kind not in "buif":
        raise Unreadable(f"its values are of type {images.dtype}, not numbers")
    if images.ndim == 2 and (side := round(shape[1] ** 0.5)) ** 2 == shape[1] and side >= 4:
        images = images.reshape(len(images), side, side)
    if images.ndim == 3:
        images = images[..., None]
    elif images.ndim == 4 and shape[1] <= 4 < shape[3]:
        images = images.transpose(0, 2, 3, 1)
    if images.ndim != 4 or images.shape[3] > 4 or 0 in shape[1:]:
        raise Unreadable(f"the shape {shape[1:]} is not that of a grey or colour image")
    _check_size(images.shape[1] * images.shape[2])
    return images


def _check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)


def _whole(picture: Picture, bands: int = 0) -> Opened:
    size = picture.size if isinstance(picture, Image.Image) else (picture.shape[1], picture.shape[0])
    return Opened(picture, size, bands)


def _by_pillow(data: bytes, side: int | None) -> Opened:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        if data.startswith(b"version https://git-lfs"):
            raise Unreadable("a Git LFS pointer, not the image (run `git lfs pull`)") from None
        raise Unreadable("not in an image format that foretrain reads" if data else "an empty file") from None
    _check_size(image.width * image.height)
    if image.format == "PNG" and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0].args):
        from imagecodecs import png_decode  # Pillow would keep only the high byte

        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return _whole(_turned(png_decode(data), orientation))
    width, height = image.size
    if side:
        image.draft(None, (draft_side(side), draft_side(side)))
    drafted = image.size
    picture = _upright(image)
    return Opened(picture, (width, height) if image.size == drafted else (height, width))


def _upright(image: Image.Image) -> Picture:
    image.load()
    with suppress(Exception):  # malformed EXIF raises nearly anything, and the pixels are sound
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":
        return np.asarray(image)[..., None]
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """`exif_transpose`, for the values that Pillow has no mode for."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _tiff(data: bytes) -> Opened | None:
    """Grey and RGB, of which Pillow misreads several kinds without an error. It converts other colours."""
    if not data.startswith(_TIFF_STARTS):
        return None
    from tifffile import EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile

    with TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if page.photometric not in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
            return None
        if page.compression not in TIFF.DECOMPRESSORS or page.dtype is None or page.dtype.kind == "c":
            raise Unreadable("a TIFF with an unsupported compression or type of value")
        # tifffile itself saves an array of (height, width, many bands) as a page for each row.
        shape = file.series[0].shape if file.is_shaped else ()
        is_rows = len(shape) == 3 and shape[1:] == page.shape and 2 * shape[2] < min(shape[:2])
        _check_size(file.series[0].size if is_rows else page.size // min(page.samplesperpixel, 4))
        if is_rows:
            pixels = file.asarray(maxworkers=1)
        else:
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # planes, height, width, samples
            pixels = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
        orientation = page.tags.valueof("Orientation", 1)
    if pixels.dtype.kind in "bu" and (bits := page.bitspersample) in (1, 2, 4):
        pixels = pixels.astype(np.uint8) * np.uint8(255 // (2**bits - 1))
    bands = pixels.shape[-1]
    colours = 3 if bands >= 3 else 1
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        white = {"f": 1, "i": -1}.get(pixels.dtype.kind, 2 ** max(8, page.bitspersample) - 1)
        pixels = np.dstack([white - pixels[..., :colours], pixels[..., colours:]])
    alpha = page.extrasamples[-1] if bands == colours + 1 and page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    pixels = _turned(pixels[..., : colours + (alpha != EXTRASAMPLE.UNSPECIFIED)], orientation)
    if alpha == EXTRASAMPLE.ASSOCALPHA and bands == 4 and pixels.dtype == np.uint8:
        return _whole(Image.frombytes("RGBa", _whole(pixels).size, pixels.tobytes()).convert("RGBA"))
    return _whole(pixels, bands if pixels.shape[-1] < bands else 0)
