"""The silhouette: how much nearer an image is to its own class than to the next."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress, silent
from foretrain.difficulty.dssim import dssim_matrix
from foretrain.difficulty.features import Points, centre_of, centred_chunks, one_hot

Floats = NDArray[np.float64]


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
    return np.where(sums > 1e-5 * scale, sums, 0)  # copies of one image are at 0, not at a rounding error
