"""Whether horizontal flips help a dataset, judged on its training images alone.

Kernel ridge regression on edge histograms is fitted with and without the mirror images. Its leave-one-out
errors have a closed form, so every sampled image is held out, for the price of two matrix inverses.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from foretrain.data.dataset import Split

_SAMPLE = 600
_LEAST_PER_CLASS = 20  # of many classes, a few seen well tell more than all seen once
_RIDGE = 0.1
_DIRECTIONS = 8
_TOLERATED_LOSS = 1.025  # deep nets gain more from extra images than this model does
_CLASS_HARM = 0.25  # the share of one class's right answers that mirroring may cost,
_CLASS_EVIDENCE = 3.0  # if the loss is this many standard errors


def flipping_helps(train: Split) -> bool:
    """False where flipping costs accuracy overall, as on digits, or in one class, as on a left arrow."""
    rows = _sample(train.labels, _SAMPLE)
    images = torch.from_numpy(train.images[rows])
    labels = torch.from_numpy(np.unique(train.labels[rows], return_inverse=True)[1])
    targets = functional.one_hot(labels).float()
    targets -= targets.mean(0)

    features = _features(images)
    distances = torch.cdist(features, features).square_()
    scale = -distances.mean().clamp(min=1e-4)
    kernel = (distances / scale).exp_()
    to_mirrored = (torch.cdist(_features(images.flip(2)), features).square_() / scale).exp_()
    # Adding the two kernels is the same as training on each image and its mirror image.
    plain, mirrored = _left_out(kernel, targets), _left_out(kernel + to_mirrored, targets)

    if (mirrored - targets).square().sum() > _TOLERATED_LOSS * (plain - targets).square().sum():
        return False
    right = (plain.argmax(1) == labels).float()
    lost = right - (mirrored.argmax(1) == labels).float()
    noise = labels.bincount(lost.abs()).sqrt()
    tolerated = torch.maximum(_CLASS_HARM * labels.bincount(right), _CLASS_EVIDENCE * noise)
    return not (labels.bincount(lost) > tolerated).any()


def _sample(labels: NDArray[np.int64], size: int) -> NDArray[np.intp]:
    """As many rows from each class. The choice has no seed, so all runs on a dataset agree."""
    random = np.random.default_rng(0)
    classes = random.permutation(np.unique(labels))
    quota = max(_LEAST_PER_CLASS, size // len(classes))
    parts = [random.permutation(np.flatnonzero(labels == label))[:quota] for label in classes[:size]]
    return np.concatenate(parts)[:size]


def _features(images: Tensor) -> Tensor:
    """The strength of edges in each direction on a 7x7 grid, and the colours on a 4x4 one."""
    pixels = images.permute(0, 3, 1, 2).float() / 255
    grey = functional.pad(pixels.mean(1, keepdim=True), (1, 1, 1, 1), mode="replicate")
    across, down = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    floor = torch.hypot(across, down) / 2
    cells = [
        functional.avg_pool2d((across * np.cos(angle) + down * np.sin(angle) - floor).relu_(), 4)
        for angle in np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    ]
    edges = functional.avg_pool2d(torch.cat(cells, 1), 2, stride=1).sqrt().flatten(1)
    colours = functional.avg_pool2d(pixels, 8).flatten(1)
    return torch.cat([functional.normalize(edges), colours / colours.shape[1] ** 0.5], 1)


def _left_out(kernel: Tensor, targets: Tensor) -> Tensor:
    """What the regression predicts for each row when fitted on all the others."""
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel + _RIDGE * torch.eye(len(kernel))))
    return targets - inverse @ targets / inverse.diagonal()[:, None]
