import numpy as np
import pytest

from foretrain import load
from tests.data.made import encoded, paths, picture, said, write
from tests.data.sources.listed import read, touch

MASK, PHOTO = encoded(np.tri(32, dtype=np.uint8) * 255), encoded(picture(0))
PHOTOS = [f"{name[:-4]}.jpg" for name in paths("images/cat", "images/dog")]


def test_segmentation_masks_are_not_images_of_their_class(tmp_path):
    images = [*paths("covid/images", "normal", "mask"), "normal/only_mask.png"]
    masks = [*paths("covid/Masks"), "normal/0_mask.png", "normal/0_mask_1.png"]
    data = load(write(tmp_path, images + masks))
    assert data.classes == ("covid", "mask", "normal")
    assert sorted([*data.train.names, *data.test.names]) == sorted(images)
    assert {each.path: each.reason for each in data.skipped} == dict.fromkeys(masks, "a segmentation mask")
    assert "subfolders" not in said(data)


@pytest.mark.parametrize(
    "place", ["images/{}.png", "masks/{}.png", "annotations/trimaps/{}.png", "ground_truth/{}_gt.png"]
)
def test_masks_are_known_by_their_names_and_their_few_values(tmp_path, place):
    masks = {place.format(name[7:-4]): MASK for name in PHOTOS}
    found = read(touch(tmp_path, PHOTOS, masks))
    assert found.rows == {name: (name[7:10], "") for name in PHOTOS}
    assert found.skipped == dict.fromkeys(masks, "a segmentation mask")


@pytest.mark.parametrize("folder", ["images/cat", "images/with_mask", "images/masks"])
def test_photos_with_the_names_of_masks_are_kept(tmp_path, folder):
    assert read(touch(tmp_path, PHOTOS, dict.fromkeys(paths(folder), PHOTO))).count == 15
