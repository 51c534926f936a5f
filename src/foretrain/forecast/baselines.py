"""Two linear classifiers that tell what kind of dataset it is.

One sees only local texture and colour, as a shallow net with a global pool does; the other, coarse layout.
Where texture alone does well, a shallow net loses little to a deep one.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from foretrain.core.parallel import one_blas_thread
from foretrain.data.dataset import Dataset, majority_rate
from foretrain.data.sampling import sampled
from foretrain.difficulty.features import thumbnails

Floats = NDArray[np.float64]

_MOST_TRAIN, _MOST_TEST = 4000, 2000
_FILTERS = 64
_COLOUR_FILTERS = 16  # the rest ignore a patch's mean, and so answer to edges
_BATCH = 32  # whose responses stay in the processor's cache


@dataclass(frozen=True)
class Baselines:
    """The test accuracies of naming the largest class, and of the two linear classifiers."""

    majority: float
    texture: float
    layout: float


@one_blas_thread()
def measure_baselines(data: Dataset) -> Baselines:
    random = np.random.default_rng(0)
    data = replace(
        data, train=sampled(data.train, _MOST_TRAIN, random), test=sampled(data.test, _MOST_TEST, random)
    )
    some = data.train.images[:: -(-len(data.train.images) // 500)].reshape(-1, 3).astype(np.float32)
    mean, deviation = some.mean(0, dtype=np.float64), np.maximum(some.std(0, dtype=np.float64), 1)
    train, test = (_texture_and_layout(split.images, mean, deviation) for split in (data.train, data.test))
    texture, layout = (
        float(np.mean(discriminate(seen, data.train.labels, unseen) == data.test.labels))
        for seen, unseen in zip(train, test, strict=True)
    )
    return Baselines(majority_rate(data.train, data.test), texture, layout)


def discriminate(train: Floats, labels: NDArray[np.int64], test: Floats) -> NDArray[np.int64]:
    """The test rows' classes, by linear discriminant analysis with a shrunken covariance."""
    centre, scale = train.mean(0), train.std(0) + 1e-3
    train, test = (train - centre) / scale, (test - centre) / scale
    classes, members, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.add.reduceat(train[members.argsort()], counts.cumsum() - counts) / counts[:, None]
    within = train - means[members]
    rows, columns = train.shape
    covariance = within.T @ within / rows + (0.001 + 0.1 * columns / rows) * np.eye(columns)
    directions = np.linalg.solve(covariance, means.T)
    return classes[(test @ directions - (means.T * directions).sum(0) / 2 + np.log(counts)).argmax(1)]


def _texture_and_layout(images: NDArray[np.uint8], mean: Floats, deviation: Floats) -> tuple[Floats, Floats]:
    """Each image's mean responses to fixed random 3x3 filters, and its pixels at 8x8."""
    rng = np.random.default_rng(0)
    filters = rng.normal(size=(3, 3, 3, _FILTERS)) / 27**0.5  # row, column, channel, filter
    filters[..., _COLOUR_FILTERS:] -= filters[..., _COLOUR_FILTERS:].mean((0, 1))
    filters /= deviation[:, None]
    bias = (0.2 * rng.normal(size=_FILTERS) - (mean @ filters).sum((0, 1))).astype(np.float32)
    weights = filters.reshape(27, _FILTERS).astype(np.float32)
    textures = []
    for start in range(0, len(images), _BATCH):
        pixels = images[start : start + _BATCH].reshape(-1, 32, 96).astype(np.float32)
        patches = sliding_window_view(pixels, (3, 9), (1, 2))[:, ::3, ::9].reshape(-1, 27)
        responses = np.maximum(patches @ weights, -bias).reshape(len(pixels), -1, _FILTERS)
        textures.append(responses.mean(1) + bias)
    layouts = thumbnails(images).reshape(len(images), -1)
    return np.concatenate(textures, dtype=np.float64), layouts.astype(np.float64)
