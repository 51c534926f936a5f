import numpy as np
from PIL import Image
from sklearn.decomposition import PCA

from foretrain.difficulty.features import principal_components, thumbnails


def test_thumbnails_are_pillows_box_filter(patterns):
    images = patterns(each=2).train.images
    expected = [np.asarray(Image.fromarray(image).reduce(4)) for image in images]
    np.testing.assert_allclose(thumbnails(images), expected, atol=0.51)


def test_principal_components_are_scikit_learns():
    random = np.random.default_rng(0)
    turn = np.linalg.qr(random.normal(size=(200, 200))).Q
    points = 100 + (random.normal(size=(3000, 200)) * 50 / np.arange(1, 201)) @ turn
    expected = PCA(10, svd_solver="full").fit_transform(points)
    np.testing.assert_allclose(abs(principal_components(points, seed=0)), abs(expected), atol=0.01)


def test_fewer_points_than_components_keep_their_distances(patterns):
    points = patterns(each=2).train.images.reshape(6, -1)
    components = principal_components(points, seed=0)
    expected = np.linalg.norm(points.astype(float) - points[0], axis=1)
    np.testing.assert_allclose(np.linalg.norm(components - components[0], axis=1), expected, rtol=1e-4)
