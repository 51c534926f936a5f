"""The forecast's probe: a small net that learns as much as it can from each operation.

A fixed first layer of whitened patches, kernels that start as the identity, and Muon follow Keller Jordan's
CIFAR-10 airbench (2024).
"""

from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from foretrain.engine.batches import Examples
from foretrain.engine.loop import Training
from foretrain.forecast.efforts import Effort
from foretrain.nets.build import build

_STEM_WIDTH = 32
_PATCH_IMAGES = 500
_FEW_IMAGES = 1500
_NORM_MOMENTUM = 0.3  # the usual 0.1 lags behind a run this short
_WHITENING_FLOOR = 0.1  # of the variance of a standardised pixel; keeps noise from being blown up


class WhitenedPatches(nn.Module):
    """The 3x3 patches' main components at unit variance and with both signs, max-pooled. Never trained."""

    filters: Tensor

    def __init__(self, examples: Examples) -> None:
        super().__init__()
        sample = examples.standardise(examples.images[:: -(-len(examples) // _PATCH_IMAGES)]).float()
        patches = sample.unfold(2, 3, 3).unfold(3, 3, 3).permute(0, 2, 3, 1, 4, 5).reshape(-1, 27)
        variances, components = torch.linalg.eigh((patches.T @ patches / len(patches)).cpu())
        whitening = (components / (variances + _WHITENING_FLOOR).sqrt()).T.flip(0)[: _STEM_WIDTH // 2]
        self.register_buffer("filters", torch.cat([whitening, -whitening]).view(-1, 3, 3, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = functional.conv2d(x, self.filters, padding=1)
        # Quicker than max_pool2d, which also finds the indices that only a backward pass needs.
        x = torch.maximum(x[:, :, ::2], x[:, :, 1::2])
        return torch.maximum(x[..., ::2], x[..., 1::2]).relu_()


def start_probe(
    examples: Examples, effort: Effort, *, classes: int, steps: int, mirror: bool, seed: int
) -> Training:
    def make_net() -> nn.Module:
        body = list(build(effort.layers, classes, (_STEM_WIDTH, 16)))
        for block, following in list(pairwise(body)):
            if isinstance(block, nn.Sequential) and isinstance(following, nn.MaxPool2d):
                body.remove(following)
                block.insert(1, following)  # before the norm, which then has a quarter of the work
        net = nn.Sequential(WhitenedPatches(examples), *body)
        for module in net.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = _NORM_MOMENTUM
        return net

    return Training(make_net, examples, replace(effort.recipe, flip=mirror), steps=steps, seed=seed)


def averaged_logits(probe: Training, images: Tensor) -> Tensor:
    """Averaged over shifted views, mirrored too if the probe trained so. Few images get more views."""
    shifts = [(1, 1), (-1, 0), (0, -1)][: 3 if len(images) <= _FEW_IMAGES else 1]
    logits = probe.logits(images)
    for index, shift in enumerate(shifts):
        moved = images.flip(2) if probe.recipe.flip and index % 2 == 0 else images
        logits += probe.logits(moved.roll(shift, (1, 2)))
    return logits / (len(shifts) + 1)
