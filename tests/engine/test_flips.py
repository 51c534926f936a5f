import numpy as np
import pytest
import torch

from foretrain.data.dataset import Split
from foretrain.data.digits import digits
from foretrain.engine.flips import _RIDGE, _left_out, flipping_helps


def blobs(classes, each, seed, twins=False):
    """Noisy patterns that face either way, but for twins: classes 0 and 1, each the other's mirror image."""
    random = np.random.default_rng(seed)
    patterns = random.uniform(60, 200, (classes, 8, 8, 3)).repeat(4, 1).repeat(4, 2)
    labels = np.arange(classes).repeat(each)
    turned = random.random(len(labels)) < 0.5
    if twins:
        patterns[1] = patterns[0]
        turned[labels < 2] = labels[labels < 2] == 1
    images = patterns[labels] + random.normal(0, 25, (len(labels), 32, 32, 3))
    images[turned] = images[turned, :, ::-1]
    return Split(images.clip(0, 255).astype(np.uint8), labels)


def test_digits_are_not_mirrored():
    assert not flipping_helps(digits().train.subset(slice(500)))


@pytest.mark.parametrize("seed", range(2))
def test_things_that_face_either_way_are_mirrored_unless_two_classes_are_twins(seed):
    assert flipping_helps(blobs(30, 20, seed))
    assert not flipping_helps(blobs(30, 20, seed, twins=True))


def test_blank_or_few_images_get_an_answer():
    assert isinstance(flipping_helps(Split(np.zeros((2, 32, 32, 3), np.uint8), np.array([0, 5]))), bool)


def test_left_out_predictions_are_those_of_refitting():
    points = torch.from_numpy(np.random.default_rng(0).normal(size=(9, 5))).float()
    kernel, targets = points[:, :3] @ points[:, :3].T, points[:, 3:]
    for row, predicted in enumerate(_left_out(kernel, targets)):
        rest = torch.arange(9) != row
        weights = torch.linalg.solve(kernel[rest][:, rest] + _RIDGE * torch.eye(8), targets[rest])
        torch.testing.assert_close(predicted, kernel[row, rest] @ weights, atol=1e-3, rtol=1e-3)
