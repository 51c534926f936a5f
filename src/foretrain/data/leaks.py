"""The one rule for leaks: no command scores a test image that has a copy in train."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress
from foretrain.core.result import Finding
from foretrain.data import holdout
from foretrain.data.dataset import Dataset
from foretrain.data.duplicates.search import Leaks, find_leaks

_NEARLY_ALL = 0.9
_MOST = 0.5  # where more test images are augmented copies, the others are often copies that were missed
_A_PART = 0.05
_FEW = 10

_ADVICE = "`foretrain check` lists the copies."


def without_leaks(
    data: Dataset, *, keep: bool, seed: int, progress: Progress
) -> tuple[Dataset, int, list[Finding]]:
    """The dataset to train and score on, the number of test images with a copy in train, and what to say."""
    leaks = find_leaks(data, progress)
    count, total = int(leaks.rows.sum()), len(leaks.rows)
    if not count:
        return data, 0, list(leaks.findings)
    fact = f"{count:,} of {total:,} test images {'has' if count == 1 else 'have'} a copy in train"
    if leaks.augmented:
        fact += f" ({leaks.augmented:,} flipped, rotated, cropped or recoloured)"
    resplit = _too_little_left(data.test.labels, leaks)
    fair = None if keep else _fair(data, leaks, resplit, seed, progress)
    if fair is None:
        outcome = ". They were scored, which inflates the accuracy."
    elif resplit:
        outcome = ", so a part of train was held out and scored instead."
    else:
        outcome = ", left out of the scoring."
    advice = _ADVICE if fair or keep else "There are too few distinct images for a new test set. Add more."
    return fair or data, count, [Finding(fact + outcome, advice, count > 0.01 * total), *leaks.findings]


def _too_little_left(labels: NDArray[np.int64], leaks: Leaks) -> bool:
    """Whether the test images that have no copy in train are no fair test."""
    if leaks.rows.mean() >= _NEARLY_ALL:
        return True
    # People often augment just the small classes, which would then drop out of the scoring.
    sizes, lost = np.bincount(labels), np.bincount(labels, leaks.rows)
    emptied = lost[(lost >= _NEARLY_ALL * sizes) & (sizes >= _FEW)].sum()
    return leaks.augmented > _MOST * len(labels) or min(emptied, leaks.augmented) > _A_PART * len(labels)


def _fair(data: Dataset, leaks: Leaks, resplit: bool, seed: int, progress: Progress) -> Dataset | None:
    """The dataset with a test split that has no leak, if there is one."""
    key = f"without leaks, seed {seed if resplit else None}"
    if key not in data.memo:
        train, test = data.train, data.test.subset(~leaks.rows)
        if resplit:
            held = holdout.hold_out_of(train, seed, progress)
            train, test = replace(train.subset(~held), rest=train.rest), train.subset(held)
        fair = replace(data, train=train, test=test)
        fair.memo["leaks"] = Leaks(np.zeros(len(test.labels), bool))
        data.memo[key] = fair if len(test.labels) else None
    return data.memo[key]
