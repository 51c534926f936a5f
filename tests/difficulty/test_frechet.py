import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm

import foretrain
from foretrain.difficulty import frechet


def by_sqrtm(first, second):
    a, b = np.cov(first, rowvar=False), np.cov(second, rowvar=False)
    return np.sum((first.mean(0) - second.mean(0)) ** 2) + np.trace(a + b - 2 * sqrtm(a @ b).real)


def gaussians(sizes, dimensions, spread=1.0, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(len(sizes)).repeat(sizes)
    centres, scales = random.normal(size=(2, len(sizes), dimensions)) * spread
    return 5 + centres[labels] + random.normal(size=(len(labels), dimensions)) * (
        1 + abs(scales[labels])
    ), labels


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("sizes", [(200, 300), (10, 300), (300, 10), (8, 12), (2, 2)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distance_is_the_one_by_sqrtm(sizes, dtype):
    points, labels = gaussians(sizes, 24)
    first, second = points[labels == 0], points[labels == 1]
    found = frechet.frechet_distance(first.astype(dtype), second.astype(dtype))
    assert found == pytest.approx(by_sqrtm(first, second), rel=1e-5)


def test_the_matrix_compares_halves_of_uneven_classes(monkeypatch):
    monkeypatch.setattr(frechet, "_FACTOR_ROWS_IN_A_JOB", 40)
    points, labels = gaussians([40, 41, 100, 40, 23, 40], 6)
    groups = [np.flatnonzero(labels == label) for label in range(6)]
    firsts = [points[rows[: len(rows) // 2]] for rows in groups]
    expected = np.array([[by_sqrtm(a, b) for b in firsts] for a in firsts])
    for label, (first, rows) in enumerate(zip(firsts, groups, strict=True)):
        expected[label, label] = by_sqrtm(first, points[rows[len(first) : 2 * len(first)]])
    np.testing.assert_allclose(frechet.class_distances(points, groups), expected, rtol=1e-6)


def test_class_scores_follow_equation_3():
    distances = np.array([[1.0, 4, 9], [4, 4, 5], [9, 5, 10]])
    assert frechet.class_scores(distances).tolist() == [1 - 1 / 4, 0, 5 / 10 - 1]


def test_classes_of_one_distribution_score_near_zero_and_distant_ones_near_one():
    alike, apart = (foretrain.frechet_score(*gaussians([60] * 4, 200, spread)) for spread in (0, 1))
    assert abs(alike.score) < 0.05 < 0.2 < apart.score


def test_classes_far_smaller_than_the_dimension_give_a_finite_score():
    points, labels = gaussians([2, 3, 5, 1], 2048)
    result = foretrain.frechet_score(points, np.array(["a", "b", "c", "d"])[labels])
    assert list(result.by_class) == ["a", "b", "c"]
    assert np.isfinite(result.distances).all() and -1 <= result.score <= 1
    assert "fewer than two" in result.findings[0].message


def test_identical_embeddings_score_zero():
    assert foretrain.frechet_score(np.full((20, 8), 0.1, np.float32), np.arange(20) % 2).score == 0


@pytest.mark.parametrize(
    ("embeddings", "labels", "cause"),
    [
        (np.zeros((4, 2)), [0, 0, 1], "one label for each"),
        (np.zeros(4), [0, 0, 1, 1], "one label for each"),
        (np.full((4, 2), np.nan), [0, 0, 1, 1], "finite"),
        (np.zeros((4, 2)), [0, 0, 0, 1], "two classes"),
        ([[1, 2], [3]], [0, 1], "of one length"),
        (np.zeros((2, 2)), [0, None], "of one type"),
        (None, None, "one label for each"),
        (np.full((4, 2), "a"), [0, 0, 1, 1], "finite"),
    ],
)
def test_bad_embeddings_are_refused(embeddings, labels, cause):
    with pytest.raises(foretrain.InputError, match=cause):
        foretrain.frechet_score(embeddings, labels)


def test_embeddings_may_come_straight_from_a_net():
    points, labels = gaussians([20] * 2, 8, 1)
    from_net = foretrain.frechet_score(torch.tensor(points, requires_grad=True), torch.tensor(labels))
    assert from_net.score == foretrain.frechet_score(points, labels).score
