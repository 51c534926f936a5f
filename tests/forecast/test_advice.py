from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, recall_score

from foretrain.data.dataset import Dataset, Split
from foretrain.forecast.advice import confused_pairs, hardest_classes
from foretrain.runs.metrics import measure

CLASSES = tuple("abcdef")


@pytest.mark.parametrize("seed", range(5))
def test_classes_and_merges_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    labels = np.arange(600) % 6
    predictions = np.where(random.random(600) < 0.4, random.integers(6, size=600), labels)
    confusion = Counter(zip(labels.tolist(), predictions.tolist(), strict=True))
    recalls = recall_score(labels, predictions, average=None)

    split = Split(np.zeros((600, 32, 32, 3), "u1"), labels)
    hardest = hardest_classes(
        confusion, measure(labels, predictions, CLASSES).per_class, Dataset("letters", CLASSES, split, split)
    )
    assert [hard.accuracy for hard in hardest] == pytest.approx(sorted(recalls)[:5])

    def merged(first, second):
        return accuracy_score(
            *(np.where(column == second, first, column) for column in (labels, predictions))
        )

    gains = [merged(first, second) - merged(0, 0) for first in range(6) for second in range(first)]
    assert [pair.merge_gain for pair in confused_pairs(confusion, CLASSES)] == pytest.approx(
        sorted(gains)[:-6:-1]
    )
