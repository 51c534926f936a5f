"""Where a measured model goes wrong: hard classes, confused pairs and likely wrong labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress
from foretrain.data.dataset import Dataset, Split
from foretrain.data.images.preprocessing import SIDE
from foretrain.forecast.noise import Noise
from foretrain.forecast.results import (
    Advice,
    ConfusedPair,
    Exhibits,
    HardClass,
    Picture,
    Suspect,
    WrongLabels,
)
from foretrain.runs.metrics import ClassScore, measure

MOST_SEARCHED = 5000  # training images that are looked at for wrong labels, unless all are asked for

_TRAIN_SUSPECTS, _TEST_SUSPECTS, _SUSPECT_PICTURES = 100, 20, 12
_LIKELY = 0.5
_CLASS_ALLOWANCE, _LEAST_ALLOWED = 2, 0.2  # a class may fill twice its share of the list, or a fifth
_LISTED = 5
_PICTURES_OF_A_PAIR = 4
_PICTURE_SIDE = 160

Confusion = Counter[tuple[int, int]]
"""Test images by label and prediction."""


@dataclass(frozen=True)
class Opinions:
    """What a model says of some rows of a split, which it has not learned by heart."""

    rows: NDArray[np.int64]
    predictions: NDArray[np.intp]
    margins: NDArray[np.float32]  # each prediction's lead over the label: 0 where the two agree
    chances: NDArray[np.float64]  # that the label is wrong
    noise: Noise
    known: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        known: NDArray[np.bool_],
        split: Split,
        rows: NDArray[np.int64],
        logits: NDArray[np.float32],
        noise: Noise | None = None,
    ) -> "Opinions":
        """`known` marks the classes of which the model saw other images. It rejects all of the rest."""
        labels = split.labels[rows]
        fair = known[labels]
        noise = noise or Noise.of(logits[fair], labels[fair])
        margins = logits.max(1) - logits[np.arange(len(rows)), labels]
        return cls(rows, logits.argmax(1), margins * fair, noise.chances(logits, labels) * fair, noise, known)

    def extended(
        self, split: Split, logits_of: Callable[[Split], NDArray[np.float32]], progress: Progress
    ) -> "Opinions":
        """With those on the other rows of the split."""
        parts, others = [self], np.setdiff1d(np.arange(len(split.labels)), self.rows)
        for start in range(0, len(others), MOST_SEARCHED):
            rows = others[start : start + MOST_SEARCHED]
            parts.append(self.of(self.known, split, rows, logits_of(split.subset(rows)), self.noise))
            progress("Looking for wrong labels", start + len(rows), len(others))
        columns = zip(
            *((part.rows, part.predictions, part.margins, part.chances) for part in parts), strict=True
        )
        rows, predictions, margins, chances = map(np.concatenate, columns)
        return Opinions(rows, predictions, margins, chances, self.noise, self.known)


def advise(data: Dataset, net: str, train: Opinions, test: Opinions) -> Advice:
    labels = data.test.labels[test.rows]
    confusion = Counter(zip(labels.tolist(), test.predictions.tolist(), strict=True))
    pairs = confused_pairs(confusion, data.classes)
    in_train, in_test = most_suspect(data, data.train, train), most_suspect(data, data.test, test)
    likely = train.chances[in_train][train.chances[in_train] >= _LIKELY]
    in_train = in_train[: max(_TRAIN_SUSPECTS, len(likely))]
    return Advice(
        advice_from=net,
        hardest_classes=hardest_classes(
            confusion, measure(labels, test.predictions, data.classes).per_class, data
        ),
        confused_pairs=pairs,
        suspects=_suspects(data, "train", train, in_train)
        + _suspects(data, "test", test, in_test[:_TEST_SUSPECTS]),
        searched_for_suspects=len(train.rows),
        wrong_labels=WrongLabels(
            float(train.chances.mean()), len(likely), float(likely.mean()) if len(likely) else None
        ),
        exhibits=Exhibits(
            classes=list(data.classes),
            confusion=[(*cell, count) for cell, count in sorted(confusion.items())],
            confused=_pictures(data, data.test, test, _confused_places(pairs, labels, test, data.classes)),
            suspects=_pictures(data, data.train, train, in_train[:_SUSPECT_PICTURES]),
        ),
    )


def hardest_classes(confusion: Confusion, scores: Sequence[ClassScore], data: Dataset) -> list[HardClass]:
    # Rising counts, so each class keeps the one that it is most often taken for.
    rivals = {label: other for (label, other), _ in reversed(confusion.most_common()) if label != other}
    n_train = data.train.class_counts

    def shrunk(label: int) -> float:  # so that one miss in one image does not head the list
        return (confusion[label, label] + 1) / (scores[label].n_test + 1)

    return [
        HardClass(
            name=data.classes[label],
            accuracy=scores[label].recall or 0.0,
            n_train=int(n_train[label]),
            n_test=scores[label].n_test,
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


def most_suspect(data: Dataset, split: Split, opinions: Opinions) -> NDArray[np.intp]:
    """The places of the rejected labels, the likeliest first, but so that no class fills the list."""
    labels, counts = split.labels[opinions.rows], data.train.class_counts
    places = np.flatnonzero(opinions.margins)
    places = places[np.lexsort((-opinions.margins[places], -opinions.chances[places]))]
    allowed, seen = (
        np.maximum(_CLASS_ALLOWANCE * counts / counts.sum(), _LEAST_ALLOWED),
        np.zeros(len(counts)),
    )
    turns, undelayed = [], 0
    for label in labels[places].tolist():
        turns.append(max(undelayed, seen[label] / allowed[label]))
        undelayed += turns[-1] == undelayed
        seen[label] += 1
    return places[np.lexsort((np.array(turns), opinions.chances[places] < _LIKELY))]


def _suspects(data: Dataset, name: str, opinions: Opinions, places: NDArray[np.intp]) -> list[Suspect]:
    split: Split = getattr(data, name)
    return [
        Suspect(
            path=split.names[opinions.rows[place]],
            split=name,
            label=data.classes[split.labels[opinions.rows[place]]],
            suggested=data.classes[opinions.predictions[place]],
            margin=round(float(opinions.margins[place]), 3),
            chance=round(float(opinions.chances[place]), 3),
        )
        for place in places
    ]


def _confused_places(
    pairs: list[ConfusedPair], labels: NDArray[np.int64], test: Opinions, classes: tuple[str, ...]
) -> NDArray[np.intp]:
    places: list[int] = []
    for pair in pairs[:3]:
        both = [classes.index(pair.first), classes.index(pair.second)]
        confused = np.isin(labels, both) & np.isin(test.predictions, both) & (labels != test.predictions)
        places += np.flatnonzero(confused)[:_PICTURES_OF_A_PAIR].tolist()
    return np.array(places, np.intp)


def _pictures(data: Dataset, split: Split, opinions: Opinions, places: NDArray[np.intp]) -> list[Picture]:
    shown = split.subset(opinions.rows[places])
    sharp = len(places) and data.native_side > SIDE and shown.has_originals
    images = shown.pixels(min(data.native_side, _PICTURE_SIDE)) if sharp else shown.images
    return [
        Picture(image.tobytes(), data.classes[label], data.classes[prediction])
        for image, label, prediction in zip(images, shown.labels, opinions.predictions[places], strict=True)
    ]
