import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits

from foretrain import InputError
from foretrain.data.images.preprocessing import Preprocessing
from foretrain.data.unlabelled import load_unlabelled, prepare
from tests.data.made import by_pillow, encoded, picture, pictures

X = pictures(6)
SCALES = {
    None: X,
    (0, 1): X / 255,
    (-1, 1): X / 127.5 - 1,
    (0, 255): X.astype("f4"),
    (0, 65535): X.astype("u2") * 257,
}


def read(images, trained=None):
    batches = list(load_unlabelled(images, preprocessing=Preprocessing(trained)))
    return np.concatenate([each.images for each in batches]), [f for each in batches for f in each.findings]


@pytest.mark.parametrize("trained", SCALES, ids=str)
@pytest.mark.parametrize("given", SCALES, ids=str)
def test_images_on_any_usual_scale_are_read_right(trained, given):
    images, findings = read(SCALES[given], trained)
    np.testing.assert_array_equal(images, X)
    assert len(findings) == (None not in (trained, given) and trained != given)
    assert any(each.warning for each in findings) == (
        (trained, given) in [((-1, 1), (0, 1)), ((0, 65535), (0, 255))]
    )


@pytest.mark.parametrize(
    ("images", "trained", "top", "warns"),
    [
        (X.astype("u2") * 8, (0, 65535), 65535, False),
        (X.astype("u2"), (0, 65535), 65535, True),
        (X.astype("f4") * 2, (0, 4095), 4095, False),
        (X / 10, (0, 255), 255, False),
        (X / 2550, (0, 1), 1, False),
        (X / 2550, None, 1, False),
        (X.astype(int) // 10, None, 255, False),
        (X.astype("u2") * 20, (0, 4095), 4095, True),
    ],
)
def test_dark_or_bright_images_are_not_stretched(images, trained, top, warns):
    found, findings = read(images, trained)
    np.testing.assert_allclose(found, np.minimum(255, images * (255 / top)), atol=0.501)
    assert any(each.warning for each in findings) == warns


@pytest.mark.parametrize(
    ("images", "trained"),
    [
        (X / 60 - 2, None),
        (X / 60 - 2, (0, 1)),
        (X / 60 - 2, (0, 255)),
        (X / 255, (280, 305)),
        (X / 255, (-2, 2.5)),
    ],
)
def test_a_doubtful_scale_is_a_warning(images, trained):
    assert [each.warning for each in read(images, trained)[1]] == [True]
    with pytest.warns(UserWarning, match="as black"):
        prepare(images[0], Preprocessing(trained), 32)


@pytest.mark.parametrize("size", [(32, 32), (64, 64), (64, 48), (50, 40)])
def test_one_image_is_one_image(size, tmp_path):
    image = picture(0, size)
    image.save(tmp_path / "one.png")
    pixels, grey = np.array(image), image.convert("L")
    forms = [image, encoded(image), tmp_path / "one.png", pixels, pixels / 255]
    for form in [*forms, torch.from_numpy(pixels).permute(2, 0, 1), np.array(grey), np.array(grey)[None]]:
        expected = by_pillow(grey if np.size(form) == size[0] * size[1] else image)
        np.testing.assert_array_equal(read(form)[0], [expected])
        np.testing.assert_array_equal(prepare(form, Preprocessing(), 32), expected)


@pytest.mark.parametrize("count", [1, 5, 50, 500])
def test_flattened_and_grey_images_stay_many(count):
    digits = load_digits()
    assert len(read(digits.data[:count])[0]) == len(read(digits.images[:count])[0]) == count


def test_a_callers_image_is_not_turned_in_place():
    image = picture(0, (48, 36))
    exif = Image.Exif()
    exif[0x0112] = 6
    image.info["exif"] = exif.tobytes()
    found = prepare(image, Preprocessing(), 32)
    assert image.size == (48, 36)
    np.testing.assert_array_equal(found, by_pillow(image.rotate(-90, expand=True)))


@pytest.mark.parametrize("image", [None, 3, "missing.png", b"text", X, object(), [[1], [2, 3]], {}])
def test_prepare_refuses_what_is_not_one_image(image):
    with pytest.raises(InputError):
        prepare(image, Preprocessing(), 32)
