"""Decodes many tiny images of one kind as a single tall image, with the pixels that Pillow gives.

Setting up a decoder costs several times more than decoding 32x32 pixels, and it holds the GIL.
"""

import struct
import zlib
from dataclasses import dataclass

import numpy as np
import simplejpeg
from PIL import Image

from foretrain.data.images.formats import draft_side
from foretrain.data.images.preprocessing import SIDE

MAX_TINY_BYTES = 40_000
_MAX_SIDE = 2 * draft_side(SIDE) - 1  # larger JPEGs are quicker to shrink while decoding
_MAX_JPEG_HEIGHT = 65_500
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}
_RESTARTS = [bytes((0xFF, marker)) for marker in range(0xD0, 0xD8)]


def header_of(data: bytes) -> bytes:
    """What files must share to be stacked: all that comes before the pixels. Empty for other formats."""
    if data.startswith(b"\xff\xd8"):
        return data[: data.find(b"\xff\xda") + 1]
    return data[: _png_body(data)] if data.startswith(_PNG_START) else b""


def decode_stack(header: bytes, files: list[bytes]) -> np.ndarray | None:
    """(len(files), height, width, channels), or None if these files need decoding one by one."""
    try:
        return _png_stack(header, files) if header.startswith(_PNG_START) else _jpeg_stack(header, files)
    except (ValueError, KeyError, OSError, struct.error, zlib.error):  # KeyError: 4:4:1 sampling
        return None


@dataclass(frozen=True)
class _Jpeg:
    height: int
    width: int
    colours: str
    frame_at: int | None  # where the baseline frame header lies, if scans can be joined


def _describe_jpeg(header: bytes, data: bytes) -> _Jpeg | None:
    segments, at = {}, 2
    while at < len(header) - 1:
        marker, length = struct.unpack_from(">HH", header, at)
        segments[marker] = at
        at += 2 + length
    height, width, colours, subsampling = simplejpeg.decode_jpeg_header(data)
    may_be_turned = 0xFFE1 in segments
    if at != len(header) - 1 or may_be_turned or colours not in ("Gray", "YCbCr"):
        return None
    # Subsampled colour is smoothed across rows, so it would bleed from one image into the next.
    joinable = subsampling in ("444", "Gray") and 0xFFDD not in segments and 0xFFC0 in segments
    joinable = joinable and header[segments[0xFFC0] + 11] == 0x11
    return _Jpeg(
        height, width, "GRAY" if colours == "Gray" else "RGB", segments[0xFFC0] if joinable else None
    )


def _jpeg_stack(header: bytes, files: list[bytes]) -> np.ndarray | None:
    jpeg = _describe_jpeg(header, files[0])
    if jpeg is None or max(jpeg.height, jpeg.width) > _MAX_SIDE:
        return None
    if jpeg.frame_at is None or len(files) == 1:
        return np.stack([simplejpeg.decode_jpeg(data, jpeg.colours) for data in files])
    # A restart marker resets the decoder, so each file's scan can follow the last one's unchanged.
    scan_at = len(header) - 1
    body_at = scan_at + 2 + int.from_bytes(files[0][scan_at + 2 : scan_at + 4])
    blocks_down, blocks_across = -(-jpeg.height // 8), -(-jpeg.width // 8)
    padded = 8 * blocks_down
    stack = np.empty((len(files), padded, jpeg.width, 1 if jpeg.colours == "GRAY" else 3), np.uint8)
    step = _MAX_JPEG_HEIGHT // padded
    for start in range(0, len(files), step):
        some = files[start : start + step]
        pieces = [
            header[: jpeg.frame_at + 5],
            (padded * len(some)).to_bytes(2),
            header[jpeg.frame_at + 7 : scan_at],
            b"\xff\xdd\0\4" + (blocks_down * blocks_across).to_bytes(2),
            files[0][scan_at:body_at],
        ]
        for number, data in enumerate(some):
            if not data.endswith(b"\xff\xd9"):
                return None
            pieces += data[body_at:-2], _RESTARTS[number & 7]
        pieces[-1] = b"\xff\xd9"
        simplejpeg.decode_jpeg(
            b"".join(pieces), jpeg.colours, buffer=stack[start : start + step], strict=True
        )
    return stack[:, : jpeg.height]


def _png_body(data: bytes) -> int:
    return max(0, data.find(b"IDAT") - 4)


def _png_stack(header: bytes, files: list[bytes]) -> np.ndarray | None:
    width, height, depth, kind, interlaced = struct.unpack_from(">IIBBxxB", header, len(_PNG_START))
    if depth != 8 or kind not in _PNG_CHANNELS or interlaced or not 0 < max(width, height) <= _MAX_SIDE:
        return None
    if any(
        chunk in header for chunk in (b"tRNS", b"eXIf", b"tXt", b"tEXtRaw", b"TXt")
    ):  # may turn or mask it
        return None
    channels = _PNG_CHANNELS[kind]
    line = 1 + width * channels
    # A line's filter refers to the line above, which PNG defines as zeros for the first.
    zeros = bytes(line)
    lines: list[bytes] = []
    for data in files:
        if int.from_bytes(data[len(header) : len(header) + 4]) != len(data) - len(header) - 24:
            return None  # more than one chunk of pixels, or other chunks after it
        inflater = zlib.decompressobj()
        own = inflater.decompress(data[len(header) + 8 : -16], height * line + 1)
        if len(own) != height * line or not inflater.eof:
            return None
        lines += zeros, own
    mode = ("L", "LA", "RGB", "RGBA")[channels - 1]
    size = (width, len(files) * (height + 1))
    stack = Image.frombytes(mode, size, zlib.compress(b"".join(lines), 0), "zip", mode)
    return np.asarray(stack).reshape(len(files), height + 1, width, channels)[:, 1:]
