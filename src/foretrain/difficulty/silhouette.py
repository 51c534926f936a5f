"""The silhouette: how much nearer an image is to its own class than to the next."""

from functools import partial
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from foretrain.core.parallel import thread_pool
from foretrain.core.progress import Progress, silent
from foretrain.difficulty.features import Points, centre_of, centred_chunks, one_hot

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]

_WINDOW = 7  # uniform, with the sample covariance, as scikit-image's default
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_TILE = 200  # images a side; a tile's four matrices fit a core's cache


def contrast(within: Floats, between: Floats) -> Floats:
    """The paper's equations 1 and 3: from -1 to 1, and 0 where the two distances are equal."""
    larger = np.maximum(within, between)
    return np.divide(between - within, larger, out=np.zeros_like(larger), where=larger > 0)


def silhouettes(
    samples: NDArray[Any], labels: NDArray[np.int64], distance: str, progress: Progress = silent
) -> Floats:
    """(N,): each sample's silhouette, which is 0 for the only one of its class. DSSIM needs images."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if distance == "dssim":
        sums = (dssim_matrix(samples, progress) @ one_hot(labels, len(sizes)).T).astype(np.float64)
    else:
        sums = _squared_distance_sums(samples.reshape(len(samples), -1), labels, sizes)
    own = np.arange(len(labels)), labels
    within = sums[own] / np.maximum(sizes[labels] - 1, 1)
    sums[own] = np.inf
    return np.where(sizes[labels] > 1, contrast(within, (sums / sizes).min(1)), 0)


def _squared_distance_sums(points: Points, labels: NDArray[np.intp], sizes: NDArray[np.intp]) -> Floats:
    """(N, classes), without the N² distances: the sum over a class follows from its sum and its squares."""
    mean = centre_of(points)
    class_sums = np.zeros((len(sizes), len(mean)), np.float32)
    squares, products = np.empty(len(points)), np.empty((len(points), len(sizes)))
    for rows, chunk in centred_chunks(points, mean):
        class_sums += one_hot(labels[rows], len(sizes)) @ chunk
        squares[rows] = np.vecdot(chunk, chunk)
    for rows, chunk in centred_chunks(points, mean):
        products[rows] = chunk @ class_sums.T
    scale = squares[:, None] * sizes + np.bincount(labels, squares)
    sums = scale - 2 * products
    return np.where(sums > 1e-5 * scale, sums, 0)  # duplicates are at 0, not at a rounding error


def dssim_matrix(images: NDArray[Any], progress: Progress = silent) -> Singles:
    """(N, N): (1 - SSIM) / 2 for images (N, side, side, 3) on the scale of 0 to 255.

    SSIM (Wang et al. 2004) is the mean over windows of
    (2 m m' + C1)(2 cov + C2) / ((m² + m'² + C1)(v + v' + C2)). For one window, each factor of the numerator,
    and the whole denominator, is an inner product of a vector from each image. So three matrix products give
    all pairs of images.
    """
    grey = bool((images[..., :1] == images[..., 1:]).all())
    planes = images.transpose(3, 0, 1, 2)[: 1 if grey else 3]
    places = images.shape[1] - _WINDOW + 1
    spans = [slice(start, start + _TILE) for start in range(0, len(images), _TILE)]
    tiles = list(combinations_with_replacement(spans, 2))
    total = np.zeros((len(images), len(images)), np.float32)
    with thread_pool() as pool:
        for done, (plane, top) in enumerate(product(planes, range(places)), 1):
            factors = _factors(plane[:, top : top + _WINDOW])
            list(pool.map(partial(_add_tile, total, factors), tiles))
            progress("Comparing images", done, len(planes) * places)
    for rows, columns in tiles:
        total[rows, columns] = (1 - total[rows, columns] / (len(planes) * places**2)).clip(0) / 2
        total[columns, rows] = total[rows, columns].T
    np.fill_diagonal(total, 0)
    return total


def _factors(strip: NDArray[Any]) -> list[tuple[Singles, Singles]]:
    """For each window along a strip (N, 7, side): the two sides of each of the three products."""
    columns = np.ascontiguousarray(strip.transpose(2, 1, 0), np.float32)
    windows = sliding_window_view(columns, _WINDOW, axis=0).transpose(0, 3, 1, 2)
    windows = windows.reshape(len(windows), _WINDOW**2, -1)
    mean = windows.mean(1, keepdims=True)
    centred = (windows - mean) * (2 / (_WINDOW**2 - 1)) ** 0.5
    one = np.ones_like(mean)
    light = mean**2 + _C1 / 2
    contrast = (np.einsum("wpn,wpn->wn", centred, centred)[:, None] + _C2) / 2
    luminance = np.concatenate([mean * 2**0.5, one * _C1**0.5], 1)
    structure = np.concatenate([centred, one * _C2**0.5], 1)
    terms = [light * contrast, light, contrast, one]
    denominator = np.concatenate(terms, 1), np.concatenate(terms[::-1], 1)
    return [(luminance, luminance), (structure, structure), denominator]


def _add_tile(total: Singles, factors: list[tuple[Singles, Singles]], tile: tuple[slice, slice]) -> None:
    rows, columns = tile
    # Copied, since NumPy takes a slower path for a matrix times its own transpose.
    sides = [(left[..., rows].transpose(0, 2, 1), right[..., columns].copy()) for left, right in factors]
    summed, luminance, structure, denominator = np.zeros((4, *total[tile].shape), np.float32)
    for window in range(len(factors[0][0])):
        for (left, right), out in zip(sides, (luminance, structure, denominator), strict=True):
            np.matmul(left[window], right[window], out=out)
        structure *= luminance
        structure /= denominator
        summed += structure
    total[tile] += summed
