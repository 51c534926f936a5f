from itertools import permutations

import numpy as np
import pytest

from foretrain.difficulty.kmeans import cluster, cluster_metrics


def lloyd(points, labels):
    while True:
        means = np.stack([points[labels == label].mean(0) for label in np.unique(labels)])
        nearest = np.square(points[:, None] - means).sum(2).argmin(1)
        if (nearest == labels).all():
            return labels
        labels = nearest


@pytest.mark.parametrize("seed", range(5))
def test_clusters_are_lloyds_from_the_class_means(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=200)
    points = (50 + random.normal(size=(200, 6)) + random.normal(size=(4, 6))[labels]).astype(np.float32)
    before = points.copy()
    assert np.mean(cluster(points, labels) == lloyd(points, labels)) > 0.99
    assert (points == before).all()


def test_identical_points_make_one_cluster():
    assert len(set(cluster(np.full((9, 4), 7, np.uint8), np.arange(9) % 3))) == 1


@pytest.mark.parametrize("seed", range(5))
def test_accuracy_is_that_of_the_best_matching(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(5, size=100)
    clusters = np.where(random.random(100) < 0.3, labels, random.integers(4, size=100))
    matches = (np.mean(np.array(order)[clusters] == labels) for order in permutations(range(5)))
    assert cluster_metrics(labels, clusters)["accuracy"] == pytest.approx(max(matches))


def test_split_classes_are_homogeneous_and_not_complete():
    found = cluster_metrics(np.arange(8) // 4, np.arange(8) // 2)
    assert [found[name] for name in ("homogeneity", "completeness", "v-measure")] == pytest.approx(
        [1, 1 / 2, 2 / 3]
    )


def test_classes_of_one_image_each_match_their_clusters():
    assert set(cluster_metrics(np.arange(40), np.arange(40)[::-1]).values()) == {1}
