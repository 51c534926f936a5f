"""Training data that stays on the device, and the way its pixels become a net's input."""

from dataclasses import dataclass

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from foretrain.data.images.preprocessing import SIDE
from foretrain.engine.devices import fast_dtype
from foretrain.engine.recipes import Recipe
from foretrain.engine.spill import Images, SpilledImages

_STATISTICS_SAMPLE = 2000
_PLANNED_SAMPLES = 2**21  # drawn at once, which bounds the memory of a long run
_STAGED_BYTES, _LEAST_STAGED = 2**26, 256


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
    """Pixels (N, side, side, 3) from 0 to 255 to a net's input (N, 3, side, side), channels last.

    Unless `precise`, the net then computes in the device's fast type.
    """

    def __init__(
        self,
        standardisation: Standardisation,
        device: torch.device,
        side: int = SIDE,
        *,
        precise: bool = False,
    ) -> None:
        self.standardisation, self.device, self.side = standardisation, device, side
        self.dtype = torch.float32 if precise else fast_dtype(device)
        # Tiled along a row of pixels: broadcasting over three channels alone does not vectorise.
        self._scale = 1 / torch.tensor(standardisation.deviation * side, device=device)
        self._offset = -torch.tensor(standardisation.mean * side, device=device) * self._scale

    def __call__(self, pixels: Tensor) -> Tensor:
        rows = torch.addcmul(self._offset, pixels.reshape(-1, self.side * 3).float(), self._scale)
        return rows.to(self.dtype).view(-1, self.side, self.side, 3).permute(0, 3, 1, 2)


class Examples:
    """Images and labels on the device, which any number of runs may share.

    Of images that were spilled to disk, the device holds only the `capacity` that one run will see next.
    By default the pixels are standardised by their own statistics.
    """

    def __init__(
        self,
        images: Images,
        labels: NDArray[np.int64],
        device: torch.device,
        classes: int = 0,
        standardisation: Standardisation | None = None,
        *,
        precise: bool = False,
    ) -> None:
        self.source, self.source_labels, self.device, self.classes = images, labels, device, classes
        self.side, self.capacity = images.shape[1], _PLANNED_SAMPLES
        if isinstance(images, SpilledImages):
            self.capacity = max(_LEAST_STAGED, _STAGED_BYTES // (3 * self.side**2))
            images, labels = (
                np.empty((self.capacity, *images.shape[1:]), np.uint8),
                np.empty(self.capacity, np.int64),
            )
        self.images, self.labels = on_device(images, device), on_device(labels, device).long()
        self.standardisation = standardisation or Standardisation.of(images)
        self.standardise = Standardiser(self.standardisation, device, self.side, precise=precise)

    def __len__(self) -> int:
        return len(self.source_labels)

    def staged(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Where `images` and `labels` hold these rows of the source, until the next call."""
        if not isinstance(self.source, SpilledImages):
            return rows
        self.images[: len(rows)] = torch.from_numpy(self.source[rows])
        self.labels[: len(rows)] = torch.from_numpy(self.source_labels[rows])
        return np.arange(len(rows))

    def priors(self) -> Tensor:
        """Each class's share. One with no image counts as having one, which keeps its logarithm finite."""
        counts = np.bincount(self.source_labels, minlength=self.classes).clip(1)
        return torch.tensor(counts / counts.sum(), dtype=torch.float32, device=self.device)

    def digest(self) -> str:
        digest = xxhash.xxh3_128(self.source_labels.astype(np.int64).tobytes())
        for start in range(0, len(self), _LEAST_STAGED):
            digest.update(np.ascontiguousarray(self.source[start : start + _LEAST_STAGED]).data)
        return digest.hexdigest()


def on_device(array: NDArray[np.generic] | Tensor, device: torch.device) -> Tensor:
    """Shares the array's memory on a CPU, unless it is of a kind that torch cannot wrap."""
    if not isinstance(array, Tensor):
        array = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    return array.to(device)


class Shifts:
    """A recipe's shifts and flips at 32 px, as a table of each pixel's source: one gather does a batch."""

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


class Crops:
    """Random squares of images of any size, enlarged to that size, and perhaps flipped.

    A variant's bytes are the square's size, its places across and down, and whether it is flipped.
    """

    def __init__(self, recipe: Recipe, device: torch.device, side: int) -> None:
        self._recipe = recipe
        self._centres = torch.linspace(1 / side - 1, 1 - 1 / side, side, device=device)  # of the pixels

    def __len__(self) -> int:
        return 2**24 * (2 if self._recipe.flip else 1)

    def __call__(self, pixels: Tensor, variants: Tensor) -> Tensor:
        """uint8 (N, side, side, 3) to floats of that shape and range."""
        size, left, top, flipped = (variants[:, None] >> shift & 255 for shift in (0, 8, 16, 24))
        margin = (1 - self._recipe.smallest_crop) * size / 255
        line = (1 - margin) * self._centres
        across = (1 - 2 * flipped) * line + margin * (left / 127.5 - 1)
        down = line + margin * (top / 127.5 - 1)
        grid = torch.stack(torch.broadcast_tensors(across[:, None, :], down[:, :, None]), 3)
        images = pixels.permute(0, 3, 1, 2).float()
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False).permute(
            0, 2, 3, 1
        )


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
