"""Sets up a dataset's probe, and reads its signals."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foretrain.core.errors import InputError
from foretrain.data.dataset import Dataset, Split
from foretrain.engine.batches import Examples, on_device
from foretrain.engine.loop import Training
from foretrain.engine.mirroring import mirroring_helps
from foretrain.forecast.efforts import Effort
from foretrain.forecast.probe import averaged_logits, start_probe
from foretrain.forecast.signals import Signals

MOST_SCORED = 5000

_MIRROR_SAMPLE = 600
_SMOOTHING_TEMPERATURE = 0.3
_LEAST_LOG_PROBABILITY = -7.0  # one mislabelled image must not set the temperature


def probe_for(data: Dataset, effort: Effort, *, seed: int, device: torch.device) -> Training:
    """The dataset's probe, not yet trained."""
    return start_probe(
        Examples(data.train.images, data.train.labels, device),
        effort,
        classes=len(data.classes),
        steps=effort.steps(data.train.total, int(np.count_nonzero(data.train.class_counts))),
        mirror=mirroring_helps(data.train, _MIRROR_SAMPLE),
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
        majority=float(np.mean(test.labels[learnable] == train.class_counts.argmax())),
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
