"""K-means, started from the class means."""

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress, silent
from foretrain.difficulty.features import Points, centre_of, centred_chunks, one_hot

_TOLERANCE = 1e-4  # on the centroids' squared moves, as a share of a feature's mean variance
_MOST_ITERATIONS = 300


def cluster(points: Points, labels: NDArray[np.int64], progress: Progress = silent) -> NDArray[np.intp]:
    """(N,): each point's cluster, of as many as there are labels in use.

    These are Lloyd's iterations. A point is looked at again only once the centroids have moved far enough
    to change its nearest (Hamerly 2010), and only points that change cluster update the sums.
    """
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    count, mean = len(sizes), centre_of(points)
    sums, squares = np.zeros((count, len(mean))), np.empty(len(points), np.float32)
    for rows, chunk in centred_chunks(points, mean):
        sums += one_hot(clusters[rows], count) @ chunk
        squares[rows] = np.vecdot(chunk, chunk)
    tolerance = _TOLERANCE * squares.mean() / len(mean)
    margins = np.full(len(points), -1.0)  # at least how much further the second centroid is than the first

    def move(rows: NDArray[np.intp], chunk: NDArray[np.float32], targets: NDArray[np.intp]) -> None:
        sums[:] += (one_hot(targets, count) - one_hot(clusters[rows], count)) @ chunk
        clusters[rows] = targets

    def assign(centroids: NDArray[np.float32]) -> None:
        lengths, pull = np.vecdot(centroids, centroids), -2 * centroids.T
        for rows, chunk in centred_chunks(points, mean, np.flatnonzero(margins <= 0)):
            distances = chunk @ pull
            distances += lengths
            nearest, first = _take_smallest(distances)
            _, second = _take_smallest(distances)
            near, far = np.sqrt((np.stack([first, second]) + squares[rows]).clip(0))
            margins[rows] = far - near
            if (changed := nearest != clusters[rows]).any():
                move(rows[changed], chunk[changed], nearest[changed])

    def refill(empty: NDArray[np.intp], centroids: NDArray[np.float32]) -> None:
        """An empty cluster restarts at the point furthest from its centroid, as in scikit-learn."""
        offsets = (chunk - centroids[clusters[rows]] for rows, chunk in centred_chunks(points, mean))
        distances = np.concatenate([np.vecdot(offset, offset) for offset in offsets])
        rows = np.argsort(-distances, kind="stable")[: len(empty)]
        rows = rows[distances[rows] > tolerance]
        move(rows, points[rows] - mean, empty[: len(rows)])
        margins[rows] = -1

    centroids = (sums / sizes[:, None]).astype(np.float32)
    assign(centroids)
    for iteration in range(1, _MOST_ITERATIONS + 1):
        if len(empty := np.flatnonzero(np.bincount(clusters, minlength=count) == 0)):
            refill(empty, centroids)
        sizes = np.bincount(clusters, minlength=count)[:, None]
        moved = np.where(sizes > 0, sums / sizes.clip(1), centroids).astype(np.float32)
        steps = np.linalg.norm(moved - centroids, axis=1)
        centroids = moved
        margins -= steps[clusters] + steps.max()
        assign(centroids)
        progress("Clustering", iteration, _MOST_ITERATIONS)
        if steps @ steps <= tolerance:
            break
    return clusters


def _take_smallest(distances: NDArray[np.float32]) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Each row's smallest entry and its column. The entry is then struck out."""
    places = np.arange(len(distances)), distances.argmin(1)
    smallest = distances[places]
    distances[places] = np.inf
    return places[1], smallest
