"""Makes a test split for a source that has none."""

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress
from foretrain.core.result import Finding
from foretrain.data.dataset import Split
from foretrain.data.duplicates.neighbours import connected
from foretrain.data.duplicates.search import copy_groups
from foretrain.data.sampling import Integers

TEST_SHARE = 0.2
_FEW_GROUPS = 5


def test_counts(counts: Integers) -> Integers:
    """A fifth of each class. A class of one image stays in train."""
    return np.where(counts > 1, np.maximum(1, np.rint(TEST_SHARE * counts)), 0).astype(np.int64)


def linked(copies: Integers, groups: Integers | None) -> Integers:
    """A number that each row shares with all the rows that copies or groups tie it to."""
    if groups is None:
        return copies
    rows = np.arange(len(copies))
    numberings = [np.unique(each, return_index=True, return_inverse=True) for each in (copies, groups)]
    return connected(len(rows), [(rows, firsts[numbers]) for _, firsts, numbers in numberings])


def hold_out(
    labels: Integers, groups: Integers, wanted: Integers, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """A mask of about `wanted[c]` rows of each class c, which takes each group whole or not at all.

    A group may hold several classes. Every class keeps an image in train.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    cells, sizes = np.unique(groups * len(wanted) + labels, return_counts=True)
    cell_groups, cell_labels = np.divmod(cells, len(wanted))
    starts = np.searchsorted(cell_groups, np.arange(groups.max(initial=-1) + 2)).tolist()
    contents = list(zip(cell_labels.tolist(), sizes.tolist(), strict=True))
    aims, totals = wanted.tolist(), np.bincount(labels, minlength=len(wanted)).tolist()
    taken = [0] * len(aims)
    held = np.zeros(len(starts) - 1, bool)

    def content(group: int) -> list[tuple[int, int]]:
        return contents[starts[group] : starts[group + 1]]

    def take(group: int) -> None:
        if all(taken[label] + size < totals[label] for label, size in content(group)):
            held[group] = True
            for label, size in content(group):
                taken[label] += size

    for group in rng.permutation(len(held)).tolist():
        # By how much the squared misses of the aims would fall, each relative to its class's size.
        gains = (size * (2 * (aims[c] - taken[c]) - size) / totals[c] for c, size in content(group))
        if sum(gains) >= 0:
            take(group)
    # A class whose groups are all large gets its smallest one.
    untested = np.flatnonzero((np.array(taken) == 0)[cell_labels])
    for cell in untested[np.argsort(sizes[untested], kind="stable")].tolist():
        label, group = contents[cell][0], int(cell_groups[cell])
        if aims[label] and not taken[label] and all(3 * size <= 2 * totals[c] for c, size in content(group)):
            take(group)
    return held[groups]


def hold_out_for_test(
    pool: Split, wanted: Integers, group_column: str, rng: np.random.Generator, progress: Progress
) -> tuple[NDArray[np.bool_], Finding]:
    """A mask of the test rows, and what to say of it. It parts groups, then copies, only if it must."""
    copies = copy_groups(pool, progress)
    start = f"There is no test split, so about {TEST_SHARE:.0%} of each class was held out at random"
    held = hold_out(pool.labels, linked(copies, pool.groups), wanted, rng)
    if held.any() and pool.groups is None:
        advice = "If images share a patient or a video, list those in a table and give --group-column."
        return held, Finding(f"{start}, with copies of one image kept on one side.", advice)
    if held.any() and pool.groups is not None:
        tested, in_all = len(np.unique(pool.groups[held])), len(np.unique(pool.groups))
        message = (
            f"There is no test split, so a random {tested:,} of the {in_all:,} groups in '{group_column}' "
            f"served as one, with {held.mean():.0%} of the images. Each group, and the copies of one image, "
            "were kept on one side."
        )
        if tested >= _FEW_GROUPS:
            return held, Finding(message)
        advice = "With so few groups, accuracy is less certain than its interval says. Compare several seeds."
        return held, Finding(message, advice, warning=True)
    if pool.groups is not None and (held := hold_out(pool.labels, copies, wanted, rng)).any():
        message = (
            f"{start}. No group in '{group_column}' can be spared from train, so groups lie on both sides, "
            "which inflates the accuracy."
        )
        return held, Finding(message, "Add more groups to each class.", warning=True)
    held = hold_out(pool.labels, np.arange(len(pool.labels)), wanted, rng)
    message = f"{start}. There are so few distinct images that copies lie on both sides of the split."
    return held, Finding(message, "Add more distinct images.", warning=True)


def hold_out_of(train: Split, seed: int, progress: Progress) -> NDArray[np.bool_]:
    """A mask of a fifth of each class, with copies and groups on one side. Empty where too few differ."""
    wanted = test_counts(np.bincount(train.labels, minlength=train.n_classes))
    return hold_out(train.labels, together(train, progress), wanted, np.random.default_rng(seed))


def together(split: Split, progress: Progress) -> Integers:
    """A number that each row shares with its copies and its group."""
    return linked(copy_groups(split, progress), split.groups)
