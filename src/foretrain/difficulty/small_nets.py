"""The small nets that the scores train: the paper's probes, and an autoencoder for k-means."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Dataset
from foretrain.engine.batches import Examples, on_device
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training, advance_together, outputs
from foretrain.engine.recipes import PAPER, Recipe, steps_for_epochs
from foretrain.nets.build import build
from foretrain.nets.layers import Dense, Flatten
from foretrain.nets.spec import Named
from foretrain.runs.fit import from_scratch
from foretrain.runs.run import Plan

# The paper does not describe its autoencoder.
_HIDDEN, _CODE = 256, 32
_AUTOENCODER_RECIPE = Recipe(
    "autoencoder", "rmsprop", learning_rate=2e-3, batch=128, warmup=0.2, shift=0, flip=False
)
_AUTOENCODER_STEPS = 500


def accuracies_by_epoch(
    data: Dataset,
    nets: Sequence[str],
    *,
    epochs: int,
    flip: bool = True,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: Progress = silent,
) -> Iterator[list[float]]:
    """After each epoch, each net's test accuracy. The rate is constant, so fewer epochs are an early stop."""
    picked, steps = pick_device(device), steps_for_epochs(1, len(data.train.labels), PAPER)
    test_images = on_device(data.test.images, picked)
    plan = partial(Plan, recipe=PAPER.name, steps=epochs * steps, flip=flip, seed=seed)
    runs = [from_scratch(data, plan(network=Named(net)), picked) for net in nets]
    for _ in range(epochs):
        advance_together(runs, [steps] * len(runs), progress, "Training the probe")
        yield [run.accuracy(test_images, data.test.labels) for run in runs]


def autoencoder_codes(
    images: NDArray[np.uint8], *, seed: int, device: str | torch.device | None, progress: Progress = silent
) -> NDArray[np.float32]:
    """(N, 32), from an autoencoder trained on these images without their labels."""
    examples = Examples(images, np.zeros(len(images), np.int64), pick_device(device))
    run = Training(
        _autoencoder,
        examples,
        _AUTOENCODER_RECIPE,
        steps=_AUTOENCODER_STEPS,
        seed=seed,
        loss=_reconstruction_error,
    )
    run.advance(progress=progress, stage="Training the autoencoder")
    encoder, _ = run.net.children()
    return outputs(encoder, examples.images, examples.standardise).cpu().numpy()


def _autoencoder() -> nn.Module:
    hidden = Dense(_HIDDEN, norm=True)
    return nn.Sequential(build([Flatten(), hidden], _CODE), build([hidden], 3 * 32 * 32, (_CODE, 1)))


def _reconstruction_error(rebuilt: Tensor, inputs: Tensor) -> Tensor:
    return functional.mse_loss(rebuilt, inputs.flatten(1).float())
