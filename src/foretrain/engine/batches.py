"""Training data that stays on the device, and the way its pixels become a net's input."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foretrain.engine.devices import fast_dtype
from foretrain.engine.recipes import Recipe

_STATISTICS_SAMPLE = 2000


@dataclass(frozen=True)
class Standardisation:
    """Each channel's mean and deviation, on pixels from 0 to 255."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    @classmethod
    def of(cls, images: NDArray[np.uint8]) -> "Standardisation":
        # Evenly spaced rows, since a dataset may be sorted by class.
        sample = images[:: -(-len(images) // _STATISTICS_SAMPLE)]
        counts = np.stack([np.bincount(sample[..., channel].ravel(), minlength=256) for channel in range(3)])
        shares, levels = counts / counts[0].sum(), np.arange(256)
        mean = shares @ levels
        deviation = np.sqrt(np.maximum(shares @ levels**2 - mean**2, 1.0))
        return cls(tuple(mean.tolist()), tuple(deviation.tolist()))


class Standardiser:
    """uint8 pixels (N, 32, 32, 3) on a device to a net's input (N, 3, 32, 32), channels last in memory."""

    def __init__(self, standardisation: Standardisation, device: torch.device) -> None:
        self.device = device
        self._dtype = fast_dtype(device)
        # Tiled along a row of pixels: broadcasting over three channels alone does not vectorise.
        self._scale = 1 / torch.tensor(standardisation.deviation * 32, device=device)
        self._offset = -torch.tensor(standardisation.mean * 32, device=device) * self._scale

    def __call__(self, pixels: Tensor) -> Tensor:
        rows = torch.addcmul(self._offset, pixels.reshape(-1, 32 * 3).float(), self._scale)
        return rows.to(self._dtype).view(-1, 32, 32, 3).permute(0, 3, 1, 2)


class Examples:
    """Images and labels, copied to the device once and shared by any number of runs."""

    def __init__(
        self, images: NDArray[np.uint8], labels: NDArray[np.int64], device: torch.device, classes: int = 0
    ) -> None:
        self.device, self.classes = device, classes
        self.images = on_device(images, device)
        self.labels = on_device(labels, device).long()
        self.standardisation = Standardisation.of(images)
        self.standardise = Standardiser(self.standardisation, device)

    def __len__(self) -> int:
        return len(self.labels)

    def priors(self) -> Tensor:
        """Each class's share. One with no image counts as having one, which keeps its logarithm finite."""
        counts = self.labels.bincount(minlength=self.classes).clamp(min=1)
        return counts / counts.sum()


def on_device(array: NDArray[np.generic] | Tensor, device: torch.device) -> Tensor:
    """Shares the array's memory on a CPU, unless it is of a kind that torch cannot wrap."""
    if not isinstance(array, Tensor):
        array = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return array.to(device)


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
