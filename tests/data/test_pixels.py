"""Images at sizes other than 32 px."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageOps

from foretrain import InputError, load
from foretrain.data.dataset import Split
from foretrain.data.unlabelled import load_unlabelled, prepare
from tests.data.made import encoded, paths, picture, pictures, write


def fitted(image, side):
    upright = ImageOps.exif_transpose(image).convert("RGB")
    return np.asarray(ImageOps.fit(upright, (side, side), Image.Resampling.BILINEAR))


@pytest.mark.parametrize("side", [17, 64, 112])
@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "L"), ("PNG", "RGB"), ("BMP", "P")])
def test_every_way_to_pixels_gives_pillows(side, kind, mode):
    sizes = [(41, 30), (41, 30), (32, 32), (50, 65), (9 * side, 7 * side + 1)]
    files = [encoded(picture(n, size).convert(mode), kind) for n, size in enumerate(sizes)]
    expected = np.stack([fitted(Image.open(io.BytesIO(file)), side) for file in files])
    data = load(files, [0, 1, 0, 1, 0], test=(files[:2], [0, 1]))
    np.testing.assert_array_equal(data.train.pixels(side), expected)
    np.testing.assert_array_equal(data.train.subset([4, 0, 4]).pixels(side), expected[[4, 0, 4]])
    np.testing.assert_array_equal(data.train.pixels(32), data.train.images)
    np.testing.assert_array_equal(next(load_unlabelled(files, side=side)).images, expected)
    np.testing.assert_array_equal([prepare(file, data.preprocessing, side) for file in files], expected)


def test_a_jpeg_that_is_shrunk_while_decoding_stays_in_place():
    files = [encoded(picture(n, (1201, 811)), "JPEG", quality=95) for n in range(2)]
    expected = np.array([fitted(Image.open(io.BytesIO(file)), 48) for file in files], int)
    assert np.abs(next(load_unlabelled(files, side=48)).images - expected).mean() < 0.5


@pytest.mark.parametrize("as_files", [False, True])
def test_batches_of_tiny_images_stay_small_at_a_large_size(as_files, tmp_path):
    images = pictures(300, side=8)
    np.savez(tmp_path / "data.npz", x_train=images, y_train=np.arange(300) % 2)
    files = {f"{n % 2}/{n}.png": encoded(image) for n, image in enumerate(images)}
    train = load(write(tmp_path / "files", files) if as_files else tmp_path / "data.npz").train
    seen = []
    for positions, pixels in train.pixel_batches(200):
        assert pixels.nbytes <= 8 << 20
        np.testing.assert_array_equal(
            pixels[-1], fitted(next(train.originals(positions[-1:])), len(pixels[0]))
        )
        seen += positions.tolist()
    assert sorted(seen) == list(range(240))


def test_a_source_that_is_gone_is_refused(tmp_path):
    data = load(write(tmp_path, paths("a", "b")))
    twice_pickled = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(data.train)).subset([1])))
    for read in (lambda: twice_pickled.pixels(64), twice_pickled.originals):
        with pytest.raises(InputError, match="Load it again"):
            read()
    (tmp_path / data.train.names[2]).unlink()
    with pytest.raises(InputError, match="has changed"):
        data.train.pixels(64)


def test_a_split_made_from_arrays_resizes_those():
    split = pickle.loads(pickle.dumps(Split(pictures(5), np.arange(5)).subset([3, 1])))
    np.testing.assert_array_equal(split.pixels(50), [fitted(picture(n), 50) for n in (3, 1)])
    assert replace(split, origin=None).subset([]).pixels(50).shape == (0, 50, 50, 3)
