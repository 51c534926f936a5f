"""Makes a test split for a source that has none."""

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress
from foretrain.data.dataset import Split
from foretrain.data.duplicates.search import copy_groups
from foretrain.data.sampling import Integers

TEST_SHARE = 0.2


def test_counts(counts: Integers) -> Integers:
    """A fifth of each class. A class of one image stays in train."""
    return np.where(counts > 1, np.maximum(1, np.rint(TEST_SHARE * counts)), 0).astype(np.int64)


def hold_out(
    labels: Integers, groups: Integers, wanted: Integers, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """A mask of about `wanted[c]` rows of each class c, which takes each group whole or not at all."""
    _, first_rows, groups, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    room = wanted.tolist()
    held = np.zeros(len(sizes), bool)
    order = rng.permutation(len(sizes))
    for group, label, size in zip(
        order.tolist(), labels[first_rows[order]].tolist(), sizes[order].tolist(), strict=True
    ):
        if 2 * room[label] >= size:  # taking it lands no further from the aim
            held[group] = True
            room[label] -= size
    in_test = np.bincount(labels[held[groups]], minlength=len(wanted))
    for label in np.flatnonzero((in_test == 0) & (wanted > 0)):  # its groups are all large
        own = groups[labels == label]
        if len(own) and 2 * sizes[own].min() <= len(own):
            held[own[sizes[own].argmin()]] = True
    in_train = np.bincount(labels[~held[groups]], minlength=len(wanted))
    for label in np.flatnonzero((in_train == 0) & (np.bincount(labels, minlength=len(wanted)) > 0)):
        held[groups[np.argmax(labels == label)]] = False
    return held[groups]


def hold_out_of(train: Split, seed: int, progress: Progress) -> NDArray[np.bool_]:
    """A mask of a fifth of each class, with copies on one side. Empty where too few images differ."""
    wanted = test_counts(np.bincount(train.labels, minlength=train.n_classes))
    return hold_out(train.labels, copy_groups(train, progress), wanted, np.random.default_rng(seed))
