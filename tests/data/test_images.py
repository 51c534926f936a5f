import io
import struct
import zlib

import numpy as np
import pytest
import simplejpeg
import tifffile
from PIL import Image, ImageOps

from foretrain import InputError, load
from foretrain.data.images.preprocessing import Preprocessing
from foretrain.data.images.stacks import decode_stack, header_of
from foretrain.data.unlabelled import load_unlabelled, prepare
from tests.data.made import by_pillow, encoded, everything, paths, picture, pictures, said, write


def read(files, **options):
    """The 32 px pixels of encoded files, in order, and the dataset."""
    data = load((files, np.arange(len(files)) % 2), test=(files[:2], [0, 1]), **options)
    return data.train.images, data


def opened(file):
    return Image.open(io.BytesIO(file))


def test_formats_modes_and_extensions(tmp_path):
    forms = {
        "a/1.JPEG": ("JPEG", "RGB"),
        "a/2.JPG": ("JPEG", "CMYK"),
        "a/3.png": ("PNG", "P"),
        "a/4.webp": ("WEBP", "RGB"),
        "a/5.bmp": ("BMP", "RGB"),
        "a/is_a_png.jpg": ("PNG", "1"),
        "b/1.tiff": ("TIFF", "CMYK"),
        "b/2.ppm": ("PPM", "RGB"),
        "b/3.gif": ("GIF", "P"),
        "b/4.pgm": ("PPM", "L"),
        "b/5.TIF": ("TIFF", "RGB"),
    }
    files = {
        name: encoded(picture(n, (50, 41 + n)).convert(mode), kind)
        for n, (name, (kind, mode)) in enumerate(forms.items())
    }
    found = everything(load(write(tmp_path, files)))
    for name, file in files.items():
        np.testing.assert_array_equal(found[name], by_pillow(opened(file)), name)


@pytest.mark.parametrize("size", [(32, 32), (28, 28), (64, 64), (37, 19), (13, 24)])
@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "JPEG", {"subsampling": 0}),
        ("RGB", "JPEG", {"subsampling": 2}),
        ("RGB", "JPEG", {"progressive": True, "subsampling": 0}),
        ("RGB", "JPEG", {"restart_marker_rows": 1, "subsampling": 0}),
        ("L", "JPEG", {}),
        ("RGB", "PNG", {}),
        ("L", "PNG", {"optimize": True}),
        ("RGBA", "PNG", {}),
    ],
)
def test_stacks_of_tiny_images_give_pillows_pixels(size, mode, kind, options):
    rng = np.random.default_rng(0)
    images = [
        np.asarray(picture(n, size)) ^ rng.integers(0, 32, (*size[::-1], 3), np.uint8) for n in range(12)
    ]
    files = [encoded(Image.fromarray(image).convert(mode), kind, **options) for image in images]
    np.testing.assert_array_equal(read(files)[0], [by_pillow(opened(file)) for file in files])
    if "progressive" not in options:  # its tables differ from file to file
        assert decode_stack(header_of(files[0]), files) is not None


def test_a_stack_taller_than_a_jpeg_can_be():
    files = [encoded(picture(n % 7, (8, 90)).convert("L"), "JPEG") for n in range(800)]
    np.testing.assert_array_equal(
        decode_stack(header_of(files[0]), files)[..., 0], np.stack([opened(file) for file in files])
    )


@pytest.mark.parametrize(("kind", "options"), [("JPEG", {"subsampling": 0}), ("PNG", {})])
def test_a_damaged_file_never_spoils_its_stack(kind, options):
    rng = np.random.default_rng(0)
    files = [encoded(image, kind, **options) for image in pictures(8)]
    clean = read(files)[0]
    for _ in range(60):
        bad, at = bytearray(files[4]), rng.integers(len(files[4]))
        bad[at : at + rng.choice([1, 40, 5000])] = [b"", b"\xff\xd3", b"\xff\xd9", rng.bytes(1)][
            rng.integers(4)
        ]
        found = everything(read([*files[:4], bytes(bad), *files[5:]])[1])
        for row in (0, 1, 2, 3, 5, 6, 7):
            np.testing.assert_array_equal(found[f"x_train[{row}]"], clean[row])


def test_a_large_photo_is_close_to_a_full_decoding_and_its_original_is_whole():
    files = [encoded(picture(n, (640, 480)), "JPEG") for n in range(4)]
    images, data = read(files)
    assert np.abs(images - np.array([by_pillow(opened(file)) for file in files], int)).mean() < 1.5
    assert data.native_side == 480
    np.testing.assert_array_equal(next(data.train.originals([3])), opened(files[3]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_rotation(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    files = [encoded(picture(n, (48, 36)), kind, exif=exif) for n in range(4)]
    np.testing.assert_array_equal(
        read(files)[0], [by_pillow(ImageOps.exif_transpose(opened(file))) for file in files]
    )


def tiff(array):
    file = io.BytesIO()
    tifffile.imwrite(file, array, photometric="rgb" if array.ndim == 3 else "minisblack")
    return file.getvalue()


def png(width, height, depth, colour, lines):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(lines))
        + chunk(b"IEND", b"")
    )


def deep_png(array):
    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in array)
    return png(32, 32, 16, 2 if array.ndim == 3 else 0, lines)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("save", "top", "dtype"),
    [
        (deep_png, 65535, "u2"),
        (deep_png, 4095, "u2"),
        (tiff, 4095, "u2"),
        (tiff, 65535, ">u2"),
        (tiff, 1, "f4"),
        (tiff, 1, "f8"),
    ],
)
def test_deep_images_share_one_range(save, top, dtype, colour):
    clean = pictures(6) if colour else pictures(6)[..., 0]
    clean[1] //= 4  # a dark image must stay darker than the others
    scaled = clean * (top / 255)
    images, data = read([save((scaled if top == 1 else scaled.round()).astype(dtype)) for scaled in scaled])
    np.testing.assert_array_equal(images, [by_pillow(image) for image in clean])
    assert data.preprocessing.intensity_range == (0, top)


def test_an_unusual_range_is_stretched_past_hot_and_missing_pixels():
    clean = pictures(6)[..., 0]
    kelvin = clean.astype("f4") / 10 + 280
    kelvin[:, 0, :3] = np.nan, -3.4e38, np.inf
    kelvin[0, 0, 3] = 9000
    images, data = read(list(map(tiff, kelvin)))
    assert np.abs(images[:, 1:, :, 0] - clean[:, 1:].astype(int)).max() <= 1
    assert "280 is black and 305.5 white" in said(data)


def shape(seed, level, mode="RGBA"):
    alpha = np.where(np.asarray(picture(seed))[..., 0] > 128, 255, 0).astype(np.uint8)
    image = Image.fromarray(np.dstack([np.full((32, 32, 3), level, np.uint8), alpha]))
    return image.quantize() if mode == "P" else image.convert(mode)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("levels", "background"), [([0] * 6, 255), ([255] * 6, 0), ([0, 255] * 3, 128)])
def test_shapes_on_transparency_get_one_contrasting_background(mode, levels, background):
    images, data = read([encoded(shape(n, level, mode)) for n, level in enumerate(levels)])
    assert data.preprocessing.background == background
    for number, level in enumerate(levels):
        expected = np.where(np.asarray(shape(number, level))[..., 3], level, background)
        np.testing.assert_array_equal(images[number, ..., 1], expected)


def test_a_rare_deep_or_transparent_image_among_ordinary_ones():
    grey = pictures(1)[0, ..., 0]
    files = [*map(encoded, pictures(40)), encoded(shape(0, 255)), deep_png(grey.astype("u2") * 257)]
    images, _ = read(files)
    np.testing.assert_array_equal(images[:40], pictures(40))
    assert set(np.unique(images[40])) == {0, 255}
    np.testing.assert_array_equal(images[41, ..., 2], grey)


def test_new_images_are_read_with_the_choices_made_for_training(tmp_path):
    clean = pictures(6)[..., 0]
    clean[0] //= 8
    files = [deep_png(image.astype("u2") * 257) for image in clean]
    images, data = read(files)
    write(tmp_path, {"new/dark.png": files[0], "empty.png": b""})
    batches = list(load_unlabelled(tmp_path, preprocessing=data.preprocessing))
    assert [name for batch in batches for name in batch.names] == ["new/dark.png"]
    assert [each.path for batch in batches for each in batch.skipped] == ["empty.png"]
    np.testing.assert_array_equal(np.concatenate([batch.images for batch in batches]), images[:1])
    assert next(load_unlabelled(tmp_path / "new/dark.png")).names == ["dark.png"]


BAD = {
    "a/cut.jpg": (encoded(picture(0, (200, 200)), "JPEG")[:1500], "truncated"),
    "a/cut.png": (encoded(picture(0))[:900], "truncated"),
    "a/empty.png": (b"", "an empty file"),
    "b/pointer.jpg": (
        b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
        "Git LFS pointer",
    ),
    "b/page.jpg": (b"<html>404</html>", "not in an image format"),
    "b/phone.HEIC": (b"\0\0\0\x18ftypheic", "not in an image format"),
    "b/bomb.png": (png(60_000, 60_000, 8, 0, bytes(1000)), "limit of 120,000,000 pixels"),
    "b/large.png": (png(12_000, 12_000, 8, 0, bytes(1000)), "limit of 120,000,000 pixels"),
}


def test_bad_files_are_skipped_with_their_causes(tmp_path):
    write(tmp_path, paths("a", "b", count=10))
    data = load(write(tmp_path, {name: content for name, (content, _) in BAD.items()}))
    assert {each.path for each in data.skipped} == set(BAD)
    assert all(BAD[each.path][1] in each.reason for each in data.skipped)
    assert data.summary.n_train + data.summary.n_test == 20
    assert "Skipped 8 files" in said(data)
    found = everything(data)
    np.testing.assert_array_equal([found[name] for name in paths("a", "b", count=10)], pictures(20))


def test_many_bad_files_are_a_refusal(tmp_path):
    write(tmp_path, paths("a", "b", count=15))
    with pytest.raises(InputError, match=r"10 of 40.*git lfs pull"):
        load(write(tmp_path, dict.fromkeys(paths("c", count=10), BAD["b/pointer.jpg"][0])))


def tiffs(arrays, **options):
    files = [io.BytesIO() for _ in arrays]
    for file, array in zip(files, arrays, strict=True):
        tifffile.imwrite(file, array, **options)
    return [file.getvalue() for file in files]


COLOUR = pictures(4)
GREY = np.repeat(COLOUR[..., :1], 3, axis=-1)
DEEP = COLOUR.astype("u2") * 257
TIFF_KINDS = {
    "planar 16-bit": (DEEP.transpose(0, 3, 1, 2), COLOUR, {"photometric": "rgb", "planarconfig": "separate"}),
    "big-endian LZW": (DEEP, COLOUR, {"photometric": "rgb", "byteorder": ">", "compression": "lzw"}),
    "big-endian float": (GREY[..., 0] / np.float32(255), GREY, {"byteorder": ">", "compression": "zlib"}),
    "tiled BigTIFF": (COLOUR / 255, COLOUR, {"photometric": "rgb", "bigtiff": True, "tile": (16, 16)}),
    "signed 8-bit": ((GREY[..., 0] ^ 128).view("i1"), GREY, {}),
    "white is zero": (255 - GREY[..., 0], GREY, {"photometric": "miniswhite"}),
    "16-bit white is zero": (65535 - DEEP[..., 0], GREY, {"photometric": "miniswhite"}),
    "float white is zero": (1 - GREY[..., 0] / 255, GREY, {"photometric": "miniswhite"}),
    "one bit": (GREY[..., 0] > 99, (GREY > 99) * 255, {"photometric": "minisblack"}),
    "one bit, white is zero": (GREY[..., 0] < 100, (GREY > 99) * 255, {"photometric": "miniswhite"}),
    "12-bit": (
        np.rint(COLOUR * (4095 / 255)).astype("u2"),
        COLOUR,
        {"photometric": "rgb", "bitspersample": 12},
    ),
    "three grey bands": (DEEP, COLOUR, {"photometric": "minisblack", "planarconfig": "contig"}),
    "a stack": (COLOUR.transpose(0, 3, 1, 2), GREY, {"photometric": "minisblack"}),
}


@pytest.mark.parametrize("kind", TIFF_KINDS)
def test_kinds_of_tiff(kind):
    arrays, expected, options = TIFF_KINDS[kind]
    np.testing.assert_array_equal(read(tiffs(arrays, **options))[0], expected)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("RGB", "tiff_lzw"),
        ("RGB", "packbits"),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("1", "group4"),
        ("P", None),
    ],
)
def test_ordinary_tiffs_give_pillows_pixels(mode, compression):
    files = [encoded(picture(n, (50, 40)).convert(mode), "TIFF", compression=compression) for n in range(4)]
    np.testing.assert_array_equal(read(files)[0], [by_pillow(opened(file)) for file in files])


def test_a_cut_or_unsupported_tiff_is_skipped_with_its_cause(capfd):
    files = tiffs(pictures(8), photometric="rgb")
    cut = tiffs(COLOUR[:1], photometric="rgb", compression="zlib", rowsperstrip=4)[0][:-700]
    _, data = read([*files, files[0][:-700], cut, *tiffs([np.ones((8, 8), "c8")])])
    assert [each.reason.split()[-1] for each in data.skipped] == ["damaged", "damaged", "value"]
    assert capfd.readouterr().err == ""


INFRARED = np.concatenate([COLOUR, pictures(4, first=9)[..., :1]], axis=-1)
MANY_BANDS = np.concatenate([DEEP, DEEP[::-1], DEEP[::-1]], axis=-1)


@pytest.mark.parametrize(
    "images",
    [
        tiffs(INFRARED, photometric="rgb", extrasamples=["unspecified"]),
        tiffs(INFRARED.astype("u2") * 257, photometric="rgb", extrasamples=["unassalpha"]),
        tiffs(MANY_BANDS, photometric="minisblack", planarconfig="contig"),
        tiffs(MANY_BANDS, photometric="minisblack"),
        list(map(encoded, INFRARED)),
        INFRARED,
    ],
    ids=["unspecified", "called alpha", "nine bands", "a page for each row", "PNG", "array"],
)
def test_a_band_that_is_not_alpha_is_left_out_and_said(images):
    found, data = read(images)
    np.testing.assert_array_equal(found, COLOUR)
    assert "first three" in said(data) and "Transparent" not in said(data)
    np.testing.assert_array_equal(prepare(images[1], data.preprocessing, 32), COLOUR[1])


def test_a_picture_drawn_in_alpha_alone_is_composited():
    ink = np.concatenate([np.zeros_like(COLOUR), COLOUR[..., :1]], axis=-1)
    np.testing.assert_array_equal(read(ink)[0], 255 - GREY)


@pytest.mark.parametrize("size", [(32, 32), (200, 160)])
def test_a_jpeg_with_441_sampling(size):
    # Blocks of 32x8 become blocks of 8x32, so the same scan is a valid image of the transposed size.
    width, height = size
    files = []
    for image in pictures(4, side=200)[:, :height, :width]:
        file = bytearray(simplejpeg.encode_jpeg(image.copy(), colorsubsampling="411"))
        frame = file.index(b"\xff\xc0")
        file[frame + 11] = 0x14
        width_and_height = (-(-width // 32) * 32).to_bytes(2) + height.to_bytes(2)
        file[frame + 5 : frame + 9] = width_and_height
        files.append(bytes(file))
    found, data = read(files)
    assert not data.skipped
    assert np.abs(found - np.array([by_pillow(opened(file)) for file in files], int)).mean() < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("exif", [b"Exif\0\0rubbish", b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0MM\0*\0"])
def test_malformed_exif_is_ignored(kind, exif):
    found, _ = read([encoded(image, kind, exif=exif, dpi=(72, 72)) for image in COLOUR])
    np.testing.assert_array_equal(found, read([encoded(image, kind) for image in COLOUR])[0])


@pytest.mark.parametrize("kind", ["PNG", "BMP"])
@pytest.mark.parametrize("sizes", [[(128, 32)] * 6, [(20, 70)] * 6, [(30, 30)] * 30 + [(90, 30)] * 40])
def test_long_images_are_resized_whole(sizes, kind):
    images = [picture(n, size) for n, size in enumerate(sizes)]
    found, data = read([encoded(image, kind) for image in images])
    assert data.preprocessing.resize == "whole image, bilinear" and "resized whole" in said(data)
    for side, pixels in ((32, found), (50, data.train.pixels(50))):
        np.testing.assert_array_equal(
            pixels, [image.resize((side, side), Image.BILINEAR) for image in images]
        )
    np.testing.assert_array_equal(prepare(images[-1], data.preprocessing, 32), found[-1])
    np.testing.assert_array_equal(prepare(images[-1], Preprocessing(), 32), by_pillow(images[-1]))


def test_a_few_long_images_change_nothing():
    images = [picture(n, (90, 30) if n < 30 else (60, 30)) for n in range(70)]
    np.testing.assert_array_equal(read(images)[0], list(map(by_pillow, images)))
