import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from foretrain import InputError
from foretrain.ensemble import learners

LABELS = np.arange(200) % 20
EMBEDDING = np.random.default_rng(0).normal(size=(200, 8)) + 1000


@pytest.mark.parametrize("per_class", [1, 3])
def test_an_embedding_classifies_by_its_nearest_representative(per_class):
    rows = learners.choose_representatives(LABELS, count=7, per_class=per_class)
    classes = LABELS[rows[:, 0]]
    assert len(set(classes)) == 7
    assert (classes == LABELS[rows].T).all()
    oracle = KNeighborsClassifier(1).fit(EMBEDDING[rows.ravel()], LABELS[rows.ravel()])
    assert (classes[learners.as_classifier(EMBEDDING, rows)] == oracle.predict(EMBEDDING)).all()


def test_a_classifier_survives_the_round_trip():
    assert (learners.as_classifier(learners.as_embedding(LABELS), np.arange(20)) == LABELS).all()


@pytest.mark.parametrize(("classes", "size"), [(423, 2), (10**6, 3), (10, 1), (2, 9)])
def test_there_are_more_cells_than_classes(classes, size):
    assert learners.representative_count(classes, size) ** size > classes


def test_a_line_has_its_origin_between_its_two_samples():
    points = np.array([[1.0, 1.0], [4.0, 5.0]])
    projected = learners.derive_learner(points, method="lines", dimensions=1).embedding
    assert sorted(projected.ravel()) == pytest.approx([-2.5, 2.5])


@pytest.mark.parametrize(("method", "per_class"), [("coordinates", 1), ("representatives", 3)])
def test_coordinates_are_distinct_columns(method, per_class):
    learner = learners.derive_learner(np.tile(np.arange(8), (3, 1)), method=method, dimensions=5)
    assert len(set(learner.embedding[0]) & set(range(8))) == 5
    assert learner.per_class == per_class


def test_too_many_dimensions_or_classes_are_refused():
    with pytest.raises(InputError, match="9 dimensions"):
        learners.derive_learner(EMBEDDING, method="coordinates", dimensions=9)
    with pytest.raises(InputError, match="Only 20 classes"):
        learners.choose_representatives(LABELS, count=21)
