"""Which rows each step sees, and the shifts and mirrors that it sees them under."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foretrain.training.recipes import Recipe


class Augmentation:
    """Every variant that a recipe allows, as a table of each pixel's source: one gather does a batch."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        shifted = torch.arange(32) + torch.arange(-recipe.shift, recipe.shift + 1)[:, None]
        ys = shifted.repeat_interleave(len(shifted), 0)
        xs = shifted.repeat(len(shifted), 1)
        if recipe.flip:  # mirrored variants are the second half
            ys, xs = ys.repeat(2, 1), torch.cat([xs, xs.flip(1)])
        rows, columns = (31 - (31 - places.abs()).abs() for places in (ys, xs))
        self._sources = (rows[:, :, None] * 32 + columns[:, None, :]).flatten(1).to(device)
        self._masks: Tensor | None = None
        if recipe.edges == "black":
            inside = (rows == ys)[:, :, None] & (columns == xs)[:, None, :]
            self._masks = inside.flatten(1).repeat_interleave(3, 1).byte().to(device)

    def __len__(self) -> int:
        return len(self._sources)

    def __call__(self, pixels: Tensor, variants: Tensor) -> Tensor:
        """uint8 (N, 32, 32, 3), and one variant for each image."""
        sources = self._sources.index_select(0, variants)[:, :, None].expand(-1, -1, 3)
        moved = pixels.view(-1, 32 * 32, 3).gather(1, sources).flatten(1)
        if self._masks is not None:
            moved *= self._masks.index_select(0, variants)
        return moved.view(-1, 32, 32, 3)


def draw_samples(seed: int, size: int, variants: int, start: int, stop: int) -> NDArray[np.int64]:
    """The (2, stop - start) rows and variants of a run's samples `start` to `stop`, reshuffled each epoch.

    They depend on the seed and the position alone, so a resumed run, on any device, sees the same batches.
    """
    epochs_at_once = max(1, 2**16 // size)
    block = epochs_at_once * size
    blocks = []
    for index in range(start // block, (stop - 1) // block + 1):
        random = np.random.default_rng([seed, index])
        rows = random.permuted(np.tile(np.arange(size), (epochs_at_once, 1)), axis=1)
        blocks.append(np.stack([rows.ravel(), random.integers(variants, size=block)]))
    return np.concatenate(blocks, axis=1)[:, start % block :][:, : stop - start]
