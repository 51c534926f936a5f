"""Opens one image, or says why it cannot be read."""

import io
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from foretrain.data.limits import MAX_PIXELS
from foretrain.data.pixels import SIDE, Picture

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS:,} pixels"
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

DRAFT_SIDE = SIDE * 3 // 2
"""A JPEG is shrunk while it is decoded, but to no less than this: the last step is the filter's."""


class Unreadable(Exception):
    """Stands in for an image. Its text is the cause."""


Raw = bytes | Picture | Unreadable
"""An image as its source holds it."""


def open_picture(raw: Raw, *, shrink: bool) -> tuple[Picture, int]:
    """The upright picture, and its shorter side before any shrinking."""
    if isinstance(raw, Unreadable):
        raise raw
    if isinstance(raw, np.ndarray):
        return raw, min(raw.shape[:2])
    try:
        if isinstance(raw, Image.Image):
            return _upright(raw), min(raw.size)
        return _decode(raw, shrink)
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
    if images.shape[1] * images.shape[2] > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    return images


def _decode(data: bytes, shrink: bool) -> tuple[Picture, int]:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        if data.startswith((b"II*\0", b"MM\0*")):
            return open_picture(_scientific_tiff(data), shrink=False)
        if data.startswith(b"version https://git-lfs"):
            raise Unreadable("a Git LFS pointer, not the image (run `git lfs pull`)") from None
        raise Unreadable("not in an image format that foretrain reads" if data else "an empty file") from None
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    side = min(image.size)
    if image.mode in ("RGB", "RGBA") and image.tile and ";16" in _raw_mode(image.tile[0].args):
        return _deep_colour(image, data), side
    if shrink:
        image.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
    return _upright(image), side


def _upright(image: Image.Image) -> Picture:
    image.load()
    if (turn := _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
        image = image.transpose(turn)
    if image.mode[0] in "IF":
        return np.asarray(image)[..., None]
    return (
        image
        if image.mode in ("L", "RGB")
        else image.convert("RGBA" if image.has_transparency_data else "RGB")
    )


def _scientific_tiff(data: bytes) -> np.ndarray:
    """Pillow has no mode for colour floats or 64-bit samples."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if page.size > MAX_PIXELS:
            raise Unreadable(_TOO_LARGE)
        return channels_last(page.asarray()[None])[0]


def _raw_mode(arguments: Any) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _deep_colour(image: ImageFile.ImageFile, data: bytes) -> Picture:
    """Pillow keeps the high byte of 16-bit colour. Decoding in the other byte order gives the low one."""
    mode = _raw_mode(image.tile[0].args)
    if not mode.startswith("RGB") or mode[-1] not in "BLN":
        return _upright(image)
    swapped = mode[:-1] + ("L" if mode[-1] == "B" else "B")
    again = Image.open(io.BytesIO(data), formats=_FORMATS)
    again.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in again.tile
    ]
    return np.asarray(_upright(image)).astype(np.uint16) << 8 | np.asarray(_upright(again))
