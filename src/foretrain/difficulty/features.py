"""The plain ways to turn images into points: their pixels, a thumbnail, principal components."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = NDArray[Any]
"""(N, D), of any numeric type. Pixels stay uint8, and become floats a chunk at a time."""

_THUMBNAIL_SIDE = 8
_COMPONENTS = 10
_SPARE_DIRECTIONS = 22  # the gap between the 10th variance and the 33rd sets the speed of convergence
_PASSES = 5
_CHUNK_VALUES = 2**18


def thumbnails(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(N, 32, 32, 3) to (N, 8, 8, 3), each pixel the mean of those it covers."""
    box = images.shape[1] // _THUMBNAIL_SIDE
    strips = images.reshape(len(images), _THUMBNAIL_SIDE, box, -1).sum(2, dtype=np.uint16)
    boxes = strips.reshape(len(images), _THUMBNAIL_SIDE, _THUMBNAIL_SIDE, box, 3)
    return sum(boxes[..., column, :] for column in range(box)) / np.float32(box**2)  # type: ignore[return-value]


def principal_components(points: Points, seed: int) -> NDArray[np.float32]:
    """(N, 10): the points along their directions of most variance, found by subspace iteration.

    scikit-learn's PCA would hold all the pixels as floats, 6 GB for 500,000 images, and importing it takes
    longer than a whole silhouette score.
    """
    mean = centre_of(points)
    width = min(_COMPONENTS + _SPARE_DIRECTIONS, points.shape[1])
    spread = np.random.default_rng(seed).standard_normal((len(mean), width), np.float32)
    for _ in range(_PASSES):
        basis = np.linalg.qr(spread).Q
        spread = np.zeros_like(basis)
        for _, chunk in centred_chunks(points, mean):
            spread += chunk.T @ (chunk @ basis)
    basis = np.linalg.qr(spread).Q
    projected = np.concatenate([chunk @ basis for _, chunk in centred_chunks(points, mean)])
    directions = np.linalg.eigh(projected.T @ projected).eigenvectors
    return projected @ directions[:, ::-1][:, :_COMPONENTS]


def centre_of(points: Points) -> NDArray[np.float32]:
    sums = points.sum(0, dtype=np.uint32 if points.dtype == np.uint8 else np.float64)
    return (sums / len(points)).astype(np.float32)


def centred_chunks(
    points: Points, mean: NDArray[np.float32], rows: NDArray[np.intp] | None = None
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float32]]]:
    """The points at `rows`, or all, less their mean, in pieces that fit the cache, each with its rows."""
    rows = np.arange(len(points)) if rows is None else rows
    size = max(128, min(2048, _CHUNK_VALUES // points.shape[1]))
    for start in range(0, len(rows), size):
        some = rows[start : start + size]
        chunk = points[some].astype(np.float32, copy=False)
        chunk -= mean
        yield some, chunk


def one_hot(labels: NDArray[np.intp], classes: int) -> NDArray[np.float32]:
    """(classes, N): a product with it sums rows by class."""
    marks = np.zeros((classes, len(labels)), np.float32)
    marks[labels, np.arange(len(labels))] = 1
    return marks
