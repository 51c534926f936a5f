from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics
from sklearn.cluster import KMeans

from foretrain.difficulty.agreement import agreement
from foretrain.difficulty.kmeans import cluster

ORACLES = {
    "ami": metrics.adjusted_mutual_info_score,
    "ari": metrics.adjusted_rand_score,
    "v-measure": metrics.v_measure_score,
    "homogeneity": metrics.homogeneity_score,
    "completeness": metrics.completeness_score,
}


def scikit_learns_clusters(points, labels):
    means = np.stack([points[labels == label].mean(0) for label in np.unique(labels)])
    return KMeans(len(means), init=means, n_init=1, tol=1e-4, max_iter=300).fit_predict(points)


@pytest.mark.parametrize("seed", range(12))
def test_clusters_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    classes, width = random.integers(2, 20), random.integers(2, 300)
    labels = random.integers(classes, size=2500)
    points = 50 + random.normal(size=(2500, width)) / np.arange(1, width + 1)
    points += 0.05 * random.normal(size=(classes, width))[labels]
    assert np.mean(cluster(points, labels) == scikit_learns_clusters(points, labels)) > 0.995


def test_an_emptied_cluster_restarts_as_in_scikit_learn():
    points = np.array([[0.0], [1], [-2], [13], [10], [11]])
    labels = np.array([0, 0, 1, 1, 2, 2])
    assert cluster(points, labels).tolist() == scikit_learns_clusters(points, labels).tolist()


def test_identical_points_make_one_cluster():
    assert len(set(cluster(np.full((9, 4), 7, np.uint8), np.arange(9) % 3))) == 1


@pytest.mark.parametrize("seed", range(12))
def test_measures_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    size = random.integers(10, 400)
    labels = np.append(random.choice(5, size, p=random.dirichlet(np.ones(5))), [0, 4])
    clusters = np.where(random.random(size + 2) < random.random(), labels, random.integers(4, size=size + 2))
    measures = agreement(labels, clusters)
    for name, oracle in ORACLES.items():
        assert measures[name] == pytest.approx(oracle(labels, clusters), abs=1e-9)
    matches = (np.mean(np.array(order)[clusters] == labels) for order in permutations(range(5)))
    assert measures["accuracy"] == pytest.approx(max(matches))


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 1, 2, 3]])
@pytest.mark.parametrize("clusters", [[0, 0, 0, 0], [1, 1, 0, 0], [0, 1, 2, 3]])
def test_measures_of_degenerate_clusterings_are_scikit_learns(labels, clusters):
    measures = agreement(np.array(labels), np.array(clusters))
    for name, oracle in ORACLES.items():
        assert measures[name] == pytest.approx(oracle(labels, clusters), abs=1e-9)
