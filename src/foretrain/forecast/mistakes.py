"""What the probe's mistakes say about classes and labels."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from foretrain.data.dataset import Dataset, Split
from foretrain.forecast.results import ConfusedPair, HardClass, Picture, Suspect

Confusion = Counter[tuple[int, int]]
"""Test images by label and prediction."""

_LISTED = 5
_PICTURES_OF_A_PAIR = 8


def class_accuracies(confusion: Confusion) -> dict[int, tuple[float, int]]:
    """The accuracy and the number of test images, for each class that has some."""
    sizes: Counter[int] = Counter()
    for (label, _), count in confusion.items():
        sizes[label] += count
    return {label: (confusion[label, label] / size, size) for label, size in sorted(sizes.items())}


def hardest_classes(confusion: Confusion, data: Dataset) -> list[HardClass]:
    # Rising counts, so each class keeps the one that it is most often taken for.
    rivals = {label: other for (label, other), _ in reversed(confusion.most_common()) if label != other}
    accuracies, n_train = class_accuracies(confusion), data.train.class_counts

    def shrunk(label: int) -> float:  # so that one miss in one image does not head the list
        accuracy, size = accuracies[label]
        return (accuracy * size + 1) / (size + 1)

    return [
        HardClass(
            name=data.classes[label],
            accuracy=accuracies[label][0],
            n_train=int(n_train[label]),
            n_test=accuracies[label][1],
            taken_for=data.classes[rivals[label]],
        )
        for label in sorted(rivals, key=shrunk)[:_LISTED]
    ]


def confused_pairs(confusion: Confusion, classes: tuple[str, ...]) -> list[ConfusedPair]:
    pairs: Confusion = Counter()
    for (label, other), count in sorted(confusion.items()):
        if label != other:
            pairs[min(label, other), max(label, other)] += count
    return [
        ConfusedPair(classes[first], classes[second], count, count / confusion.total())
        for (first, second), count in pairs.most_common(_LISTED)
    ]


def confused_pictures(
    pairs: list[ConfusedPair], test: Split, predictions: NDArray[np.int64], classes: tuple[str, ...]
) -> list[Picture]:
    pictures = []
    for pair in pairs[:3]:
        both = [classes.index(pair.first), classes.index(pair.second)]
        rows = np.flatnonzero(np.isin(test.labels, both) & np.isin(predictions, both))
        pictures += [
            Picture(test.images[row].tobytes(), classes[test.labels[row]], classes[predictions[row]])
            for row in rows[test.labels[rows] != predictions[rows]][:_PICTURES_OF_A_PAIR]
        ]
    return pictures


def doubted(
    logits: NDArray[np.float32], labels: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Each image's prediction, and its lead over the label: 0 where the two agree."""
    return logits.argmax(1), logits.max(1) - logits[np.arange(len(labels)), labels]


def suspects(
    split: Split,
    name: str,
    rows: NDArray[np.intp],
    doubts: tuple[NDArray[np.intp], NDArray[np.float32]],
    data: Dataset,
    most: int,
) -> list[tuple[Suspect, Picture]]:
    """Of the split's `rows`, those whose label the probe most firmly rejects."""
    predictions, margins = doubts
    # The probe rejects every image of a class that it never saw.
    margins = np.where(data.train.class_counts[split.labels[rows]] > 0, margins, 0)
    found = []
    for place in np.argsort(-margins, kind="stable")[: min(most, int(np.count_nonzero(margins)))]:
        row = rows[place]
        label, suggested = data.classes[split.labels[row]], data.classes[predictions[place]]
        suspect = Suspect(split.names[row], name, label, suggested, round(float(margins[place]), 3))
        found.append((suspect, Picture(split.images[row].tobytes(), label, suggested)))
    return found
