import io
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from benchmarks.accuracy.augmenting import CORNERS, augmented
from foretrain import check, load
from foretrain.data.dataset import Split
from foretrain.data.digits import digits
from foretrain.data.duplicates import keypoints
from foretrain.data.duplicates.alignment import Aligner
from foretrain.data.duplicates.names import named_pairs
from foretrain.data.duplicates.neighbours import connected
from foretrain.data.duplicates.search import copy_groups, find_leaks, leaked_rows
from tests.data.made import encoded, paths, picture, pictures, write

X = pictures(3000)
Y = np.arange(3000) % 2


def groups_of(images, labels=None):
    """With no labels, each image has a class of its own, which leaves only exact and near copies."""
    return copy_groups(Split(np.asarray(images), np.arange(len(images)) if labels is None else labels))


def photo(seed, size=(96, 80)):
    """It has finer detail than a `picture`."""
    grain = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (20, 20, 3), np.uint8))
    return Image.blend(picture(seed, size), grain.resize(size, Image.Resampling.BICUBIC), 0.3)


def leaks_of(train, test):
    return leaked_rows(load((train, Y[: len(train)], test, Y[: len(test)])))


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
    assert len(set(groups_of(parts, np.zeros(400, int)))) == 400
    data = digits()
    assert len(set(copy_groups(data.train))) >= 0.99 * len(data.train.labels)
    assert leaked_rows(data).sum() <= 1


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


@pytest.mark.parametrize("corners", CORNERS)
def test_copies_augmented_on_both_sides_leak(corners):
    rng = np.random.default_rng(0)
    train, test = (
        [augmented(photo(seed), rng, corners) for seed in seeds]
        for seeds in (range(60), [*range(40), *range(60, 90)])
    )
    leaked = leaks_of(train, test)
    assert leaked[:40].sum() >= 36
    assert not leaked[40:].any()


@pytest.mark.parametrize(
    "edit",
    [
        *(lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose),
        lambda image: image.rotate(40, Image.Resampling.BILINEAR),
        lambda image: image.rotate(12, Image.Resampling.BILINEAR),
        ImageOps.grayscale,
        lambda image: ImageEnhance.Color(ImageEnhance.Contrast(image).enhance(0.6)).enhance(1.5),
    ],
)
def test_each_edit_is_found_alone(edit):
    photos = list(map(photo, range(30)))
    assert (
        leaks_of(photos[:20], [*map(edit, photos[:10]), *photos[20:]]).tolist() == [True] * 10 + [False] * 10
    )


def test_a_crop_is_nearly_always_found():
    photos = list(map(photo, range(30)))
    leaked = leaks_of(photos[:20], [*(each.crop((12, 2, 92, 70)) for each in photos[:10]), *photos[20:]])
    assert leaked[:10].sum() >= 9  # the first is borderline, and its pixels depend on Pillow's version
    assert not leaked[10:].any()


def test_a_mirror_image_in_another_class_is_another_image():
    images = np.concatenate([X[:20], X[:20, :, ::-1]])
    assert len(set(groups_of(images, np.arange(40) // 20))) == 40
    assert len(set(groups_of(images, np.zeros(40, int)))) == 20


def test_plain_shapes_in_many_poses_are_not_copies():
    rng, labels, images = np.random.default_rng(0), np.arange(150) % 3, []
    for label in labels:
        image = Image.new("RGB", (96, 96), "white")
        circle, colour = (*rng.uniform(35, 61, 2), rng.uniform(15, 33)), tuple(rng.integers(0, 200, 3))
        ImageDraw.Draw(image).regular_polygon(circle, [3, 4, 40][label], rng.uniform(0, 360), fill=colour)
        images.append(image.resize((32, 32), Image.Resampling.BILINEAR))
    assert len(set(groups_of(images, labels))) >= 148


def test_flat_images_have_no_augmented_copies():
    flat = np.arange(0, 250, 50, dtype=np.uint8)[:, None, None, None] + np.zeros((32, 32, 3), np.uint8)
    assert groups_of(flat, np.zeros(5, int)).tolist() == list(range(5))


def test_many_augmented_versions_form_one_group_in_a_class_too_large_to_compare_whole(monkeypatch):
    monkeypatch.setattr(keypoints, "_LARGEST_CELL", 400)
    rng, sources = np.random.default_rng(0), np.arange(150) % 6
    images = [augmented(photo(seed, (64, 64)), rng, "black").resize((32, 32)) for seed in sources]
    assert groups_of(images, np.zeros(150, int)).tolist() == sources.tolist()


def test_alignment_recovers_a_warp_that_scipy_made():
    truth = np.array([[1.05, 0.2, 1.0], [-0.2, 0.95, -1.5], [0, 0, 1]])
    linear = truth[1::-1, 1::-1]  # SciPy counts rows first, from the corner
    offset = 15.5 - linear @ [15.5, 15.5] + truth[1::-1, 2]
    warped = np.dstack(
        [ndimage.affine_transform(X[0, ..., c] / 1, linear, offset, mode="nearest") for c in range(3)]
    )
    guess = np.array([[[1, 0.15, 0.5], [-0.15, 1, -1], [0, 0, 1]]] * 2, np.float32)
    aligner = Aligner(np.stack([warped.clip(0, 255).astype(np.uint8), X[0], X[1]]))
    warps, mismatch = aligner.align(np.array([0, 0]), np.array([1, 2]), guess)
    np.testing.assert_allclose(warps[0], truth, atol=0.04)
    assert mismatch[0] < 0.03 < 0.5 < mismatch[1]


def test_a_large_dataset_is_searched_whole_only_if_a_sample_shows_copies():
    clean = load((X[:2600], Y[:2600], X[2600:], Y[2600:]))
    assert "of 3,000 images were searched" in find_leaks(clean).findings[0].message
    assert find_leaks(clean).findings[0] in check(clean).findings
    leaks = find_leaks(load((X[:2000], Y[:2000], X[:200, :, ::-1], Y[:200])))
    assert (leaks.augmented, leaks.findings) == (200, ())


HASH = "0123456789abcdef" * 2


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        (
            f"train/a/x_jpg.rf.{HASH}.jpg test/a/x_jpg.rf.{HASH[::-1]}.jpg test/a/y_jpg.rf.{HASH}.jpg",
            [0, 0, 2],
        ),
        ("train/a/cat.jpg test/a/cat_flipped.jpg test/a/Cat_rot90_aug2.JPG test/a/cats.jpg", [0, 0, 0, 3]),
        (
            "train/a/im12_aug0.png test/a/im12_aug1.png test/a/aug_3_im12.png test/a/im1_aug2.png",
            [0, 0, 0, 3],
        ),
        ("a/leaf 1_90deg.jpg a/leaf 1_flipLR.jpg a/rotated_by_15_leaf 1.jpg", [0, 0, 0]),
        ("train/a/1.jpg train/a/1_flip.jpg test/a/1.jpg", [0, 0, 2]),
        ("train/a/1.jpg test/a/1.jpg test/a/1.png", [0, 1, 2]),
        ("a/cat_aug_1.jpg a/cat_aug_2.jpg a/aug_0_7.jpg a/aug_1_7.jpg a/7.jpg", [0, 1, 2, 3, 4]),
        ("a/2019_aug_12.jpg a/2019_aug_13.jpg a/tree3_rot_1.jpg a/tree3_rot_2.jpg", [0, 1, 2, 3]),
        (" ".join(f"a/image_jpg.rf.{number:032}.jpg" for number in range(60)), list(range(60))),
    ],
)
def test_names_that_tell_of_one_source(names, groups):
    names = re.split(r"(?<=[gG]) ", names)
    assert connected(len(names), [named_pairs([names], np.zeros(len(names), int))]).tolist() == groups


def test_a_hold_out_keeps_together_what_names_reveal_within_a_class(tmp_path):
    names = [
        f"{label}/{source}_jpg.rf.{n:032}.png" for label in "ab" for source in range(10) for n in range(3)
    ]
    data = load(write(tmp_path, names))
    train, test = ({name.partition(".rf.")[0] for name in split.names} for split in (data.train, data.test))
    assert (len(train), len(test)) == (16, 4)
    assert [len(group.images) for group in check(data).copy_groups] == [3] * 20


def test_mirrored_stripes_are_found():
    stripes = X[:40, 16:17].repeat(32, axis=1)
    assert groups_of(np.concatenate([stripes, stripes[:, :, ::-1]]), Y[:80]).tolist() == [*range(40)] * 2
