import warnings

import numpy as np
import pytest
from sklearn import metrics

from foretrain.runs.metrics import measure


@pytest.mark.parametrize("seed", range(10))
def test_metrics_are_scikit_learns_with_classes_absent_or_never_predicted(seed):
    labels, predictions = np.random.default_rng(seed).integers(6, size=(2, 12))
    found = measure(labels, predictions, "abcdefg")
    with warnings.catch_warnings(action="ignore"):
        assert found.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(labels, predictions))
        assert found.macro_f1 == pytest.approx(metrics.f1_score(labels, predictions, average="macro"))
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        labels, predictions, labels=range(7), zero_division=np.nan
    )
    rows = np.array([(score.precision, score.recall, score.n_test) for score in found.per_class], float)
    np.testing.assert_allclose(rows.T, [precision, recall, support])
