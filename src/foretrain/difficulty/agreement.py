"""The paper's six measures of how well clusters agree with classes. All follow from one table of counts."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

Counts = NDArray[np.intp]


def agreement(labels: NDArray[np.int64], clusters: NDArray[np.intp]) -> dict[str, float]:
    """Each measure by name. The labels hold two classes or more."""
    rows, columns = (np.unique(marks, return_inverse=True)[1] for marks in (labels, clusters))
    table = np.zeros((rows.max() + 1, columns.max() + 1), np.intp)
    np.add.at(table, (rows, columns), 1)
    class_sizes, cluster_sizes = table.sum(1), table.sum(0)
    class_entropy, cluster_entropy = _entropy(class_sizes), _entropy(cluster_sizes)
    mean_entropy = (class_entropy + cluster_entropy) / 2
    information = max(0.0, 2 * mean_entropy - _entropy(table))
    together, in_class, in_cluster = _pairs(table), _pairs(class_sizes), _pairs(cluster_sizes)
    by_chance = in_class * in_cluster / _pairs(table.sum(keepdims=True))
    return {
        "accuracy": float(table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)),
        "ami": _above(_information_by_chance(class_sizes, cluster_sizes), information, mean_entropy),
        "ari": _above(by_chance, together, (in_class + in_cluster) / 2),
        "v-measure": _above(0, information, mean_entropy),
        "homogeneity": _above(0, information, class_entropy),
        "completeness": _above(0, information, cluster_entropy),
    }


def _above(floor: float, value: float, ceiling: float) -> float:
    return (value - floor) / (ceiling - floor) if ceiling - floor > 1e-9 else 1.0


def _pairs(counts: Counts) -> float:
    return float((counts * (counts - 1)).sum() / 2)


def _entropy(counts: Counts) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))


def _information_by_chance(class_sizes: Counts, cluster_sizes: Counts) -> float:
    """The expected mutual information when each cell of the table is hypergeometric (Vinh et al. 2010)."""
    total = class_sizes.sum()
    log_factorials = np.log(np.arange(total + 1).clip(1)).cumsum()

    def log_choose(many: Counts, few: Counts) -> NDArray[np.float64]:
        return log_factorials[many] - log_factorials[few] - log_factorials[many - few]

    others, other_repeats = np.unique(cluster_sizes, return_counts=True)
    expected = 0.0
    for size, repeats in zip(*np.unique(class_sizes, return_counts=True), strict=True):
        overlaps = np.arange(1, size + 1)
        which, place = np.nonzero(
            (overlaps <= others[:, None]) & (overlaps >= size + others[:, None] - total)
        )
        other, shared = others[which], overlaps[place]
        ways = log_choose(other, shared) + log_choose(total - other, size - shared) - log_choose(total, size)
        gains = shared / total * np.log(total * shared / (size * other))
        expected += repeats * float((other_repeats[which] * gains) @ np.exp(ways))
    return float(expected)
