"""Seeded samples that keep each class, and each class's share."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from foretrain.data.dataset import Rest, Split

Integers = NDArray[np.int64]


def quotas(counts: Integers, most: int | None) -> Integers:
    """How many of each class to take: `most` in all, unless one of each class is more."""
    if most is None or counts.sum() <= most:
        return counts
    floor = np.minimum(counts, 1)
    if most <= floor.sum():
        return floor
    # Classes too small for a whole image get one, and the others share what is left.
    small = counts < 0
    while True:
        exact = np.where(small, floor, counts * (most - floor[small].sum()) / counts[~small].sum())
        if not (exact < floor).any():
            break
        small |= exact < floor
    taken = exact.astype(np.int64)
    taken[np.argsort(taken - exact, kind="stable")[: most - taken.sum()]] += 1
    return taken


def shuffled_by_class(labels: Integers, rng: np.random.Generator) -> Integers:
    """Every row, class after class, in random order within each."""
    shuffled = rng.permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")]


def draw(labels: Integers, wanted: Integers, rng: np.random.Generator) -> NDArray[np.bool_]:
    """A mask of `wanted[c]` random rows of each class c."""
    if wanted.sum() >= len(labels):
        return np.ones(len(labels), bool)
    order = shuffled_by_class(labels, rng)
    rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    chosen = np.zeros(len(labels), bool)
    chosen[order] = rank < wanted[labels[order]]
    return chosen


def sampled(split: Split, most: int | None, rng: np.random.Generator) -> Split:
    """A sample of a decoded split, which still knows the whole."""
    counts = np.bincount(split.labels, minlength=split.n_classes)
    taken = quotas(counts, most)
    if taken.sum() == counts.sum():
        return split
    earlier = split.rest or Rest(np.zeros_like(counts))
    rest = replace(
        earlier,
        class_counts=earlier.class_counts + counts - taken,
        drawn_from=split.images if earlier.drawn_from is None else earlier.drawn_from,
    )
    return replace(split.subset(draw(split.labels, taken, rng)), rest=rest)


def spread_rows(total: int, most: int, seed: int = 0) -> Integers:
    """At most `most` rising rows, at random, since every nth row could follow a cycle of classes."""
    return np.sort(np.random.default_rng(seed).permutation(total)[:most])
