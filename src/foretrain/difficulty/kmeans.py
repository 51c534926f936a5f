"""K-means from the class means, and the paper's six measures of how well its clusters match the classes."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from foretrain.difficulty.features import Points


def cluster(points: Points, labels: NDArray[np.int64]) -> NDArray[np.intp]:
    """(N,): each point's cluster, of as many as there are labels in use."""
    points = points.astype(np.float32)  # our own copy, which scikit-learn may centre in place
    means = np.stack([points[labels == label].mean(0) for label in np.unique(labels)])
    kmeans = KMeans(len(means), init=means, n_init=1, tol=1e-4, max_iter=300, copy_x=False)
    # Identical images leave clusters empty, which the low score already shows.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return kmeans.fit_predict(points)


def cluster_metrics(labels: NDArray[np.int64], clusters: NDArray[np.intp]) -> dict[str, float]:
    table = metrics.cluster.contingency_matrix(labels, clusters)
    homogeneity, completeness, v_measure = metrics.homogeneity_completeness_v_measure(labels, clusters)
    values = {
        "accuracy": table[linear_sum_assignment(table, maximize=True)].sum() / len(labels),
        "ami": metrics.adjusted_mutual_info_score(labels, clusters),
        "ari": metrics.adjusted_rand_score(labels, clusters),
        "v-measure": v_measure,
        "homogeneity": homogeneity,
        "completeness": completeness,
    }
    return {name: float(value) for name, value in values.items()}
