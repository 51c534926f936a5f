"""Fréchet distances between classes, with no matrix square root.

For covariances FᵀF and GᵀG, the trace of the root of their product is the sum of the singular values of F Gᵀ.
A class's centred samples are such a factor, so the work on a pair follows their count, not their dimension.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.parallel import thread_pool
from foretrain.core.progress import Progress, silent
from foretrain.difficulty.silhouette import contrast

Floats = NDArray[np.float64]

_FACTOR_ROWS_IN_A_JOB = 1024


@dataclass(frozen=True)
class Gaussians:
    """A stack of K Gaussians whose factors have one shape."""

    means: Floats  # (K, D)
    factors: NDArray[np.floating[Any]]  # (K, rows, D)
    variances: Floats  # (K,), the trace of each covariance

    @classmethod
    def fitted(cls, groups: Sequence[NDArray[np.floating[Any]]]) -> "Gaussians":
        """One for each group of samples; the groups are equal in size."""
        samples = np.stack(groups)
        _, count, dimensions = samples.shape
        means = samples.mean(1, dtype=np.float64)
        factors = (samples - means[:, None].astype(samples.dtype)) / max(count - 1, 1) ** 0.5
        if count > dimensions:
            factors = np.linalg.qr(factors, mode="r")
        return cls(means, factors, np.square(factors).sum((1, 2), dtype=np.float64))

    def distances(self, others: "Gaussians", index: int, start: int = 0) -> Floats:
        """From the Gaussian at `index` here to each of `others` from `start` on."""
        factors = others.factors[start:]
        cross = factors.reshape(-1, factors.shape[2]) @ self.factors[index].T
        cross = cross.reshape(*factors.shape[:2], -1).astype(np.float64)
        # The eigenvalues of the smaller Gram matrix cost a third of what singular values do.
        gram = cross @ cross.mT if cross.shape[1] <= cross.shape[2] else cross.mT @ cross
        root_traces = np.sqrt(np.linalg.eigvalsh(gram).clip(0)).sum(1)
        gaps = others.means[start:] - self.means[index]
        scale = np.vecdot(gaps, gaps) + self.variances[index] + others.variances[start:]
        distances = scale - 2 * root_traces
        return np.where(distances > 1e-6 * scale, distances, 0)  # equal Gaussians are at 0, not at rounding


def frechet_distance(first: NDArray[np.floating[Any]], second: NDArray[np.floating[Any]]) -> float:
    """The paper's equation 2, between the Gaussians of two sets of samples (n, D) and (m, D)."""
    return float(Gaussians.fitted([first]).distances(Gaussians.fitted([second]), 0)[0])


def class_distances(
    embeddings: NDArray[np.floating[Any]], groups: Sequence[NDArray[np.intp]], progress: Progress = silent
) -> Floats:
    """(C, C) for the classes whose rows of `embeddings` are `groups`, each two or more in random order.

    The distance falls as samples grow, so every entry is between halves: a class's own two on the diagonal,
    and elsewhere the first of each class.
    """
    halves = [np.split(rows[: len(rows) // 2 * 2], 2) for rows in groups]
    stacks = _stacks_of_one_size([len(first) for first, _ in halves])
    matrix = np.zeros((len(groups), len(groups)))

    def fit(classes: list[int]) -> Gaussians:
        for label in classes:
            first, second = halves[label]
            matrix[label, label] = frechet_distance(embeddings[first], embeddings[second])
        return Gaussians.fitted([embeddings[halves[label][0]] for label in classes])

    def fill(job: tuple[int, int, int]) -> None:
        here, index, there = job
        start = index + 1 if here == there else 0
        row, columns = stacks[here][index], stacks[there][start:]
        if columns:
            matrix[row, columns] = matrix[columns, row] = fitted[here].distances(fitted[there], index, start)

    pairs = [*((here, here) for here in range(len(stacks))), *combinations(range(len(stacks)), 2)]
    jobs = [(here, index, there) for here, there in pairs for index in range(len(stacks[here]))]
    with thread_pool() as pool:
        fitted = list(pool.map(fit, stacks))
        for done, _ in enumerate(pool.map(fill, jobs), 1):
            progress("Comparing classes", done, len(jobs))
    return matrix


def class_scores(distances: Floats) -> Floats:
    """The paper's equation 3, for each class."""
    between = np.where(np.eye(len(distances), dtype=bool), np.inf, distances)
    return contrast(distances.diagonal(), between.min(1))


def _stacks_of_one_size(sizes: list[int]) -> list[list[int]]:
    """The classes in batches that can be stacked, each small enough to be a short job."""
    stacks = []
    for size, same in groupby(np.argsort(sizes, kind="stable").tolist(), key=sizes.__getitem__):
        classes, most = list(same), max(1, _FACTOR_ROWS_IN_A_JOB // size)
        stacks += [classes[start : start + most] for start in range(0, len(classes), most)]
    return stacks
