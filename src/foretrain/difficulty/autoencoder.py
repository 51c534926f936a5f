"""The autoencoder whose codes k-means can cluster. The paper does not describe its own."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from foretrain.core.progress import Progress, silent
from foretrain.engine.batches import Examples
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training, outputs
from foretrain.engine.recipes import Recipe
from foretrain.nets.build import build
from foretrain.nets.layers import Dense, Flatten

_HIDDEN, _CODE = 256, 32
_RECIPE = Recipe("autoencoder", "rmsprop", learning_rate=2e-3, batch=128, warmup=0.2, shift=0, flip=False)
_STEPS = 500


def autoencoder_codes(
    images: NDArray[np.uint8], *, seed: int, device: str | torch.device | None, progress: Progress = silent
) -> NDArray[np.float32]:
    """(N, 32), from an autoencoder trained on these images without their labels."""
    examples = Examples(images, np.zeros(len(images), np.int64), pick_device(device))
    run = Training(_autoencoder, examples, _RECIPE, steps=_STEPS, seed=seed, loss=_reconstruction_error)
    run.advance(progress=progress, stage="Training the autoencoder")
    encoder, _ = run.net.children()
    return outputs(encoder, examples.images, examples.standardise).cpu().numpy()


def _autoencoder() -> nn.Module:
    hidden = Dense(_HIDDEN, norm=True)
    return nn.Sequential(build([Flatten(), hidden], _CODE), build([hidden], 3 * 32 * 32, (_CODE, 1)))


def _reconstruction_error(rebuilt: Tensor, inputs: Tensor) -> Tensor:
    return functional.mse_loss(rebuilt, inputs.flatten(1).float())
