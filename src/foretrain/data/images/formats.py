"""Opens one image, or says why it cannot be read."""

import io
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from foretrain.data.images.preprocessing import SIDE, Picture, Size
from foretrain.data.limits import MAX_PIXELS

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS:,} pixels"


class Unreadable(Exception):
    """Stands in for an image. Its text is the cause."""


Raw = bytes | Picture | Unreadable
"""An image as its source holds it."""


def draft_side(side: int) -> int:
    """A JPEG is shrunk while it is decoded, but to no less than this: the last step is the filter's."""
    return side * 3 // 2 if side == SIDE else side * 2


def open_picture(raw: Raw, side: int | None) -> tuple[Picture, Size]:
    """The upright picture, perhaps shrunk on its way to `side`, and its size before that."""
    if isinstance(raw, Unreadable):
        raise raw
    if isinstance(raw, np.ndarray):
        return raw, _size(raw)
    try:
        if isinstance(raw, Image.Image):
            return (picture := _upright(raw.copy())), _size(picture)
        return _decode(raw, side)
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


def _size(picture: Picture) -> Size:
    return picture.size if isinstance(picture, Image.Image) else (picture.shape[1], picture.shape[0])


def _decode(data: bytes, side: int | None) -> tuple[Picture, Size]:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError:
        if data.startswith((b"II*\0", b"MM\0*")):
            return open_picture(_scientific_tiff(data), side)
        if data.startswith(b"version https://git-lfs"):
            raise Unreadable("a Git LFS pointer, not the image (run `git lfs pull`)") from None
        raise Unreadable("not in an image format that foretrain reads" if data else "an empty file") from None
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    if image.mode in ("RGB", "RGBA") and image.tile and ";16" in _raw_mode(image.tile[0].args):
        return (picture := _deep_colour(image, data)), _size(picture)
    width, height = image.size
    if side:
        image.draft(None, (draft_side(side), draft_side(side)))
    drafted = image.size
    picture = _upright(image)
    return picture, (width, height) if image.size == drafted else (height, width)


def _upright(image: Image.Image) -> Picture:
    image.load()
    with suppress(Exception):  # malformed EXIF raises nearly anything, and the pixels are sound
        ImageOps.exif_transpose(image, in_place=True)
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
