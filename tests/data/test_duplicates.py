import io

import numpy as np
import pytest
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foretrain import load
from foretrain.data.dataset import Split
from foretrain.data.digits import digits
from foretrain.data.duplicates.neighbours import connected
from foretrain.data.duplicates.search import copy_groups, leaked_rows
from tests.data.made import encoded, paths, picture, pictures, write

X = pictures(3000)
Y = np.arange(3000) % 2


def groups_of(images):
    return copy_groups(Split(images, np.zeros(len(images), np.int64)))


def test_reencoded_resized_and_darker_copies_leak_and_other_images_do_not():
    large = [picture(seed, (200, 200)) for seed in range(80)]
    test = [
        *X[:20],
        *(encoded(image, "JPEG", quality=40) for image in large[20:40]),
        *(encoded(image.resize((90, 90)), "WEBP") for image in large[40:60]),
        *(X[60:80] * 0.92).astype(np.uint8),
        *pictures(200, first=5000),
    ]
    data = load((X, Y), test=(test, Y[:280]))
    assert leaked_rows(data).tolist() == [True] * 80 + [False] * 200


def test_look_alikes_are_not_copies():
    rng = np.random.default_rng(0)
    parts = (X[:2].repeat(200, axis=0) + rng.normal(0, 6, (400, 32, 32, 3))).clip(0, 255).astype(np.uint8)
    assert len(set(groups_of(parts))) == 400
    data = digits()
    assert len(set(groups_of(data.train.images))) >= len(data.train.labels) - 2


def test_one_shape_in_other_colours_and_flat_images_are_not_near_copies():
    grey = X[:30, ..., :1].repeat(3, axis=-1)
    tinted = [(grey * tint).astype(np.uint8) for tint in ([1, 0.5, 0.5], [0.5, 0.5, 1])]
    flat = np.arange(0, 250, 10, dtype=np.uint8)[:, None, None, None] + np.zeros((32, 32, 3), np.uint8)
    groups = groups_of(np.concatenate([*tinted, flat, flat[:1]]))
    assert groups.tolist() == [*range(85), 60]


def test_many_versions_of_one_image_form_one_group():
    versions = [
        Image.open(io.BytesIO(encoded(X[0], "JPEG", quality=q, subsampling=0))) for q in range(70, 100)
    ]
    groups = groups_of(np.concatenate([np.stack(versions), X[1:]]))
    assert groups.tolist() == [0] * 30 + list(range(30, 3029))


@pytest.mark.parametrize("source", ["folder", "arrays", "dataset"])
def test_copies_are_found_in_the_part_of_train_left_out_of_a_sample(tmp_path, source):
    test = np.concatenate([X[:10], X[100:110]])
    if source == "folder":
        names = paths("train/a", "train/b", count=40) + paths("test/a", "test/b", count=10)
        data = load(
            write(tmp_path, dict(zip(names, map(encoded, [*X[:80], *test]), strict=True))), max_train=4
        )
    else:
        arrays = (X[:80], Y[:80], test, Y[:20])
        data = load(load(arrays) if source == "dataset" else arrays, max_train=4)
    assert leaked_rows(data).tolist() == [True] * 10 + [False] * 10


def test_groups_are_the_connected_components():
    rng = np.random.default_rng(0)
    for links in (0, 50, 200, 400):
        first, second = rng.integers(300, size=(2, links))
        _, truth = connected_components(coo_array((np.ones(links), (first, second)), shape=(300, 300)))
        assert connected(300, [(first, second)]).tolist() == [truth.tolist().index(part) for part in truth]
