import numpy as np
import pytest
from skimage.metrics import structural_similarity
from sklearn.metrics import silhouette_samples

from foretrain.difficulty import silhouette
from foretrain.difficulty.features import thumbnails
from foretrain.difficulty.silhouette import silhouettes


def pairwise_dssim(images):
    similarity = [
        [structural_similarity(a, b, channel_axis=2, data_range=255) for b in images.astype(float)]
        for a in images.astype(float)
    ]
    return (1 - np.array(similarity)) / 2


@pytest.mark.parametrize("kind", ["colour", "grey", "thumbnails", "flat"])
def test_dssim_is_scikit_images(patterns, monkeypatch, kind):
    monkeypatch.setattr(silhouette, "_TILE", 4)
    images = patterns(each=3).train.images
    images = {
        "colour": images,
        "grey": images[..., :1].repeat(3, 3),
        "thumbnails": thumbnails(images),
        "flat": np.array([0, 1, 254, 255], np.uint8)[:, None, None, None] * np.ones_like(images[0]),
    }[kind]
    np.testing.assert_allclose(silhouette.dssim_matrix(images), pairwise_dssim(images), atol=1e-5)


def test_dssim_silhouettes_are_scikit_learns(patterns):
    train = patterns(each=4).train
    distances = pairwise_dssim(train.images).round(12)
    expected = silhouette_samples(distances, train.labels, metric="precomputed")
    np.testing.assert_allclose(silhouettes(train.images, train.labels, "dssim"), expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_mse_silhouettes_are_scikit_learns(seed):
    """With uneven classes, gaps in the labels and a class of one."""
    random = np.random.default_rng(seed)
    labels = np.append(2 * random.integers(random.integers(2, 30), size=300), 99)
    points = (random.integers(0, 150, (301, random.integers(1, 3000))) + labels[:, None]).astype(np.uint8)
    expected = silhouette_samples(points.astype(float), labels, metric="sqeuclidean")
    np.testing.assert_allclose(silhouettes(points, labels, "mse"), expected, atol=1e-4)


@pytest.mark.parametrize("distance", ["mse", "dssim"])
def test_copies_of_one_image_score_zero(patterns, distance):
    images = patterns().train.images[:1].repeat(12, 0)
    np.testing.assert_allclose(silhouettes(images, np.arange(12) % 3, distance), 0, atol=1e-6)
