"""Keeps copies of training images out of the forecast's scoring."""

from dataclasses import replace

from foretrain.core.progress import Progress
from foretrain.core.result import Finding
from foretrain.data import holdout
from foretrain.data.dataset import Dataset
from foretrain.data.duplicates.search import leaked_rows

_NEARLY_ALL = 0.9


def without_leaks(
    data: Dataset, *, keep: bool, seed: int, progress: Progress
) -> tuple[Dataset, int, list[Finding]]:
    """The dataset to train and score on, the number of test images with a copy in train, and what to say."""
    leaked = leaked_rows(data, progress)
    count = int(leaked.sum())
    if not count:
        return data, 0, []
    fact = f"{count:,} of {len(leaked):,} test images {'has' if count == 1 else 'have'} a copy in train"
    advice, serious = "`foretrain check` lists the copies.", count > 0.01 * len(leaked)
    flattered = Finding(f"{fact}. They were scored, which flatters the forecast.", advice, serious)
    if keep:
        return data, count, [flattered]
    if count < _NEARLY_ALL * len(leaked):
        fair = replace(data, test=data.test.subset(~leaked))
        return fair, count, [Finding(f"{fact}, left out of the scoring.", advice, serious)]

    train = data.train
    held = holdout.hold_out_of(train, seed, progress)
    if not held.any():
        return data, count, [replace(flattered, advice="Too few images differ to hold some out. Add others.")]
    fair = replace(data, train=replace(train.subset(~held), rest=train.rest), test=train.subset(held))
    return (
        fair,
        count,
        [Finding(f"{fact}, so a part of train was held out and scored instead.", advice, True)],
    )
