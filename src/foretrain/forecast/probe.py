"""The forecast's probe: a small net that is trained for seconds, and what is read from it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foretrain.data.dataset import Split, majority_rate
from foretrain.engine.batches import on_device
from foretrain.engine.loop import Training
from foretrain.forecast.baselines import Baselines
from foretrain.forecast.calibration import Signals
from foretrain.forecast.noise import Noise

MOST_SCORED = 5000

_FEW_IMAGES = 1500
_SMOOTHING_TEMPERATURE = 0.3
_LEAST_LOG_PROBABILITY = -7.0  # one mislabelled image must not set the temperature


def viewed_logits(probe: Training, images: Tensor) -> Tensor:
    """(views, N, classes): as they are, then shifted, and flipped if it trained so. Few get more views."""
    shifts = [(1, 1), (-1, 0), (0, -1)][: 3 if len(images) <= _FEW_IMAGES else 1]
    views = [probe.logits(images)]
    for index, shift in enumerate(shifts):
        moved = images.flip(2) if probe.recipe.flip and index % 2 == 0 else images
        views.append(probe.logits(moved.roll(shift, (1, 2))))
    return torch.stack(views)


def read_signals(
    probe: Training, train: Split, test: Split, baselines: Baselines
) -> tuple[Signals, NDArray[np.float32]]:
    """A trained probe's signals, and its `viewed_logits` of `test`. Classes absent from train give none."""
    learnable = train.class_counts[test.labels] > 0
    views = viewed_logits(probe, on_device(test.images, probe.device))
    logits = views.mean(0)[on_device(learnable, probe.device)]
    labels = on_device(test.labels[learnable], probe.device).long()
    true_logits = logits.gather(1, labels[:, None])

    def true_log_probabilities(temperature: float) -> Tensor:
        return true_logits[:, 0] / temperature - (logits / temperature).logsumexp(1)

    tempered = torch.stack([true_log_probabilities(temperature) for temperature in np.geomspace(0.25, 8, 16)])
    losses = -tempered.clamp(min=_LEAST_LOG_PROBABILITY).mean(1)
    right, leading = logits.argmax(1) == labels, logits.topk(2).values
    surest = (leading[:, 1] - leading[:, 0]).argsort(stable=True)[: len(labels) // 4]
    counts = train.class_counts[train.class_counts > 0]
    signals = Signals(
        n_train=train.total,
        n_test=len(labels),
        classes=len(counts),
        imbalance=float(counts.max() / np.sort(counts)[(len(counts) - 1) // 2]),
        majority=majority_rate(train, test.subset(learnable)),
        seen=probe.steps * probe.recipe.batch,
        mirrored=probe.recipe.flip,
        accuracy=_share(right),
        smooth_accuracy=_share(true_log_probabilities(_SMOOTHING_TEMPERATURE).exp()),
        tempered_probability=_share(tempered[losses.argmin()].exp()),
        curve=tuple(probe.curve()),
        sure_accuracy=(int(right[surest].sum()) + 0.5) / (len(surest) + 1),
        wrong_labels=Noise.of(logits.cpu().numpy(), test.labels[learnable]).wrong,
        texture=baselines.texture,
    )
    return signals, views.cpu().numpy()


def _share(values: Tensor) -> float:
    return float(values.double().mean())
