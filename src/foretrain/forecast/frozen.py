"""The frozen nets of the ladder on a dataset, and the signals that are read from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from foretrain.core.progress import Progress
from foretrain.data.dataset import Dataset, Split
from foretrain.data.sampling import draw, quotas, shuffled_by_class
from foretrain.engine.features import Extractor
from foretrain.engine.head import Head, solve
from foretrain.engine.spill import images_at
from foretrain.forecast.ladder import Rung
from foretrain.forecast.noise import Noise
from foretrain.forecast.transfer import Signals
from foretrain.runs.fit import pretrained_on

SAMPLE = 400  # the images that the strong net sees when it is not measured

_SAMPLED_CLASSES = 25  # of more than 30, a few seen well tell more than all seen seldom
_MANY_CLASSES = 30
_SHARPENING = 2  # on calibrated logits, so that only near-ties count in part


@dataclass(frozen=True, eq=False)
class Frozen:
    """What `train --method frozen` does, in parts that are each worked out when they are first needed."""

    rung: Rung
    data: Dataset
    groups: Tensor  # of the training rows that must be left out together
    device: torch.device
    cache: bool
    progress: Progress

    @cached_property
    def extractor(self) -> Extractor:
        net, standardise = pretrained_on(self.device, self.rung.net, len(self.data.classes))
        return Extractor(net, standardise, self.cache, self.progress)

    @property
    def widths(self) -> list[int]:
        return self.extractor.net.widths

    def embed(self, split: Split) -> Tensor:
        images = images_at(split, self.rung.net.side, self.progress)
        return self.extractor(images, f"Running {self.rung.title}")

    @cached_property
    def train(self) -> Tensor:
        return self.embed(self.data.train)

    @cached_property
    def test(self) -> Tensor:
        return self.embed(self.data.test)

    @cached_property
    def head(self) -> Head:
        return self.solved()

    def solved(self, rows: Tensor | slice = slice(None), *, balance: bool = False) -> Head:
        """On some training rows."""
        labels, classes = torch.from_numpy(self.data.train.labels)[rows], len(self.data.classes)
        return solve(
            self.train[rows], labels, classes, self.widths, groups=self.groups[rows], balance=balance
        )


def read_signals(nets: Sequence[Frozen], scratch: float, seed: int, *, whole: bool) -> Signals:
    """`nets` are the ladder's. With `whole`, the strong net's features of all images are needed anyway."""
    small, untuned, strong = nets
    data, random = small.data, np.random.default_rng(seed)
    learnable = np.flatnonzero(data.train.class_counts[data.test.labels])
    labels, test_labels = torch.from_numpy(data.train.labels), torch.from_numpy(data.test.labels[learnable])
    test = small.test[learnable]

    def tested(head: Head) -> float:
        return _smooth_accuracy(head.logits(test), test_labels)

    order = torch.from_numpy(shuffled_by_class(data.train.labels, random))
    quarters = [
        (rows, small.solved(rows)) for rows in (order[start::4] for start in range(min(4, len(order))))
    ]

    in_train, in_test = _sample(data, learnable, random)
    parts = data.train.subset(in_train), data.test.subset(in_test)
    sample_labels = torch.from_numpy(
        np.unique(np.r_[parts[0].labels, parts[1].labels], return_inverse=True)[1]
    )
    known, unseen = sample_labels.split([len(in_train), len(in_test)])
    groups = torch.cat([small.groups[in_train], -1 - torch.arange(len(in_test))])

    def solved_on(frozen: Frozen, features: Tensor) -> Head:
        """On as many of the sample's images as there are features for. The training images come first."""
        rows, classes = slice(len(features)), int(sample_labels.max()) + 1
        return solve(features, sample_labels[rows], classes, frozen.widths, groups=groups[rows])

    features = (strong.train[in_train], strong.test[in_test]) if whole else tuple(map(strong.embed, parts))
    strong_head, pooled = solved_on(strong, features[0]), solved_on(strong, torch.cat(features))

    head, rejudged = small.head, labels[small.head.scored]
    # Left out, the only image of a class is always taken for a wrong label.
    fair = labels.bincount()[rejudged] > 1
    logits = torch.cat([head.left_out[fair], head.logits(test)])
    return Signals(
        n_train=len(labels),
        n_test=len(learnable),
        classes=len(labels.unique()),
        tested=tested(head),
        left_out=_smooth_accuracy(head.left_out, rejudged),
        quarter_tested=fmean(tested(each) for _, each in quarters),
        quarter_left_out=fmean(
            _smooth_accuracy(each.left_out, labels[rows][each.scored]) for rows, each in quarters
        ),
        untuned=_smooth_accuracy(untuned.head.logits(untuned.test[learnable]), test_labels),
        sample=_smooth_accuracy(solved_on(small, small.train[in_train]).logits(small.test[in_test]), unseen),
        strong_sample=_smooth_accuracy(strong_head.logits(features[1]), unseen),
        strong_left_out=_smooth_accuracy(strong_head.left_out, known[strong_head.scored]),
        strong_pooled=_smooth_accuracy(pooled.left_out, sample_labels[pooled.scored]),
        pooling=len(sample_labels) / len(known),
        scratch=scratch,
        wrong_labels=Noise.of(logits.numpy(), torch.cat([rejudged[fair], test_labels]).numpy()).wrong,
    )


def _sample(
    data: Dataset, learnable: NDArray[np.intp], random: np.random.Generator
) -> list[NDArray[np.intp]]:
    """Training rows and test rows, as near to half each as there are."""
    classes = np.intersect1d(data.train.labels, data.test.labels)
    if len(classes) > _MANY_CLASSES:
        size = len(data.train.labels) + len(learnable)
        classes = random.permutation(classes)[: max(_SAMPLED_CLASSES, SAMPLE * len(classes) // size)]
    else:  # classes with no test image still make the others harder to tell
        untested = np.setdiff1d(data.train.labels, classes)
        classes = np.r_[classes, untested[: max(0, _SAMPLED_CLASSES - len(classes))]]
    train, test = (np.flatnonzero(np.isin(split.labels, classes)) for split in (data.train, data.test))
    from_train = min(len(train), SAMPLE - min(len(test), SAMPLE // 2))
    return [
        rows[draw(split.labels[rows], quotas(np.bincount(split.labels[rows]), most), random)]
        for split, rows, most in ((data.train, train, from_train), (data.test, test, SAMPLE - from_train))
    ]


def _smooth_accuracy(logits: Tensor, labels: Tensor) -> float:
    return float((_SHARPENING * logits).softmax(1).gather(1, labels[:, None]).mean())
