"""The forecast's probe: a small net that learns as much as it can from each operation.

A fixed first layer of whitened patches, kernels that start as the identity, and Muon follow Keller Jordan's
CIFAR-10 airbench (2024).
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from foretrain.forecast.efforts import Effort
from foretrain.nets.building import build
from foretrain.training.engine import Training
from foretrain.training.examples import Examples, on_device

_PATCH_IMAGES = 500
_WHITENING_FLOOR = 0.03  # of the variance of a standardised pixel; keeps noise from being blown up


class WhitenedPatches(nn.Module):
    """The 3x3 patches' main components at unit variance and with both signs, max-pooled. Never trained."""

    filters: Tensor

    def __init__(self, examples: Examples, width: int) -> None:
        super().__init__()
        sample = examples.standardise(examples.images[:: -(-len(examples) // _PATCH_IMAGES)]).float()
        patches = sample.unfold(2, 3, 3).unfold(3, 3, 3).permute(0, 2, 3, 1, 4, 5).reshape(-1, 27)
        variances, components = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu())
        whitening = (components / (variances + _WHITENING_FLOOR).sqrt()).T.flip(0)[: width // 2]
        self.register_buffer("filters", torch.cat([whitening, -whitening]).view(width, 3, 3, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = functional.conv2d(x, self.filters, padding=1)
        # Quicker than max_pool2d, which also finds the indices that only a backward pass needs.
        x = torch.maximum(x[:, :, ::2], x[:, :, 1::2])
        return torch.maximum(x[..., ::2], x[..., 1::2]).relu_()


def start_probe(
    examples: Examples, effort: Effort, *, classes: int, steps: int, mirror: bool, seed: int
) -> Training:
    def make_net() -> nn.Module:
        body = list(build(effort.layers, classes, (effort.stem, 16)))
        for block, following in list(pairwise(body)):
            if isinstance(block, nn.Sequential) and isinstance(following, nn.MaxPool2d):
                body.remove(following)
                block.insert(1, following)  # before the norm, which then has a quarter of the work
        return nn.Sequential(WhitenedPatches(examples, effort.stem), *body)

    return Training(make_net, examples, replace(effort.recipe, flip=mirror), steps=steps, seed=seed)


def test_logits(probe: Training, images: NDArray[np.uint8]) -> Tensor:
    """Averaged with the mirror image's, if the probe trained on mirror images."""
    pixels = on_device(images, probe.device)
    logits = probe.logits(pixels)
    return (logits + probe.logits(pixels.flip(2))) / 2 if probe.recipe.flip else logits
