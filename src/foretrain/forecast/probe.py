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

from foretrain.core.errors import InputError
from foretrain.data.dataset import Dataset, Split, majority_rate
from foretrain.engine.batches import Examples, on_device
from foretrain.engine.flips import flipping_helps
from foretrain.engine.loop import Training
from foretrain.forecast.calibration import Signals
from foretrain.forecast.efforts import Effort
from foretrain.nets.build import build

_STEM_WIDTH = 32
_PATCH_IMAGES = 500
_FEW_IMAGES = 1500
_NORM_MOMENTUM = 0.3  # the usual 0.1 lags behind a run this short
_WHITENING_FLOOR = 0.1  # of the variance of a standardised pixel; keeps noise from being blown up
MOST_SCORED = 5000
_SMOOTHING_TEMPERATURE = 0.3
_LEAST_LOG_PROBABILITY = -7.0  # one mislabelled image must not set the temperature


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


def probe_for(data: Dataset, effort: Effort, *, seed: int, device: torch.device) -> Training:
    """The dataset's probe, not yet trained."""
    return start_probe(
        Examples(data.train.images, data.train.labels, device),
        effort,
        classes=len(data.classes),
        steps=effort.steps(data.train.total, int(np.count_nonzero(data.train.class_counts))),
        mirror=flipping_helps(data.train),
        seed=seed,
    )


def read_signals(probe: Training, train: Split, test: Split) -> tuple[Signals, NDArray[np.float32]]:
    """The signals of a trained probe, and its logits on `test`. Classes absent from train give no signal."""
    learnable = train.class_counts[test.labels] > 0
    if not learnable.any():
        raise InputError(
            "No test image is left that has a class with training images. Give both splits the same classes."
        )
    all_logits = averaged_logits(probe, on_device(test.images, probe.device))
    logits = all_logits[on_device(learnable, probe.device)]
    labels = on_device(test.labels[learnable], probe.device).long()
    true_logits = logits.gather(1, labels[:, None])

    def true_log_probabilities(temperature: float) -> Tensor:
        return true_logits[:, 0] / temperature - (logits / temperature).logsumexp(1)

    tempered = torch.stack([true_log_probabilities(temperature) for temperature in np.geomspace(0.25, 8, 16)])
    losses = -tempered.clamp(min=_LEAST_LOG_PROBABILITY).mean(1)
    counts = train.class_counts[train.class_counts > 0]
    signals = Signals(
        n_train=train.total,
        n_test=len(labels),
        classes=len(counts),
        imbalance=float(counts.max() / np.sort(counts)[(len(counts) - 1) // 2]),
        majority=majority_rate(train, test.subset(learnable)),
        seen=probe.steps * probe.recipe.batch,
        mirrored=probe.recipe.flip,
        accuracy=_share(logits.argmax(1) == labels),
        smooth_accuracy=_share(true_log_probabilities(_SMOOTHING_TEMPERATURE).exp()),
        true_probability=_share(true_log_probabilities(1).exp()),
        tempered_probability=_share(tempered[losses.argmin()].exp()),
        curve=tuple(probe.curve()),
    )
    return signals, all_logits.cpu().numpy()


def _share(values: Tensor) -> float:
    return float(values.double().mean())
