import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from foretrain.data.dataset import Dataset, Split
from foretrain.forecast.baselines import discriminate, measure_baselines


def test_discriminant_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 2, 5], 3000, p=[0.6, 0.3, 0.1])
    rows = (rng.normal(size=(6, 8))[labels] / 2 + rng.normal(size=(3000, 8))) @ (np.eye(8) + 0.3)
    expected = LinearDiscriminantAnalysis().fit(rows[:2000], labels[:2000]).predict(rows[2000:])
    assert np.mean(discriminate(rows[:2000], labels[:2000], rows[2000:]) == expected) > 0.99


def baselines_of(draw):
    labels = (np.arange(600) % 3 == 0).astype(np.int64)
    images = np.random.default_rng(0).integers(0, 128, (600, 32, 32, 3), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        draw(image, label)
    return measure_baselines(
        Dataset("d", ("a", "b"), Split(images[:300], labels[:300]), Split(images[300:], labels[300:]))
    )


def test_stripes_are_texture_and_not_layout():
    def stripes(image, label):
        (image[::2] if label else image[:, ::2])[:] += 100

    found = baselines_of(stripes)
    assert found.texture > 0.95 > 0.75 > found.layout
    assert found.majority == pytest.approx(2 / 3)


def test_a_place_is_layout_and_not_texture():
    def patch(image, label):
        image[3 + 15 * label : 12 + 15 * label, 3:12] += 100

    found = baselines_of(patch)
    assert found.layout > 0.95 > 0.75 > found.texture


def test_blank_images_give_the_largest_class():
    found = baselines_of(lambda image, _: image.fill(7))
    assert found.texture == found.layout == pytest.approx(2 / 3)
