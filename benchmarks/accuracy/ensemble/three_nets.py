"""Pools of three: the pretrained options' predictions on each task of `benchmarks.accuracy.ground_truth`."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.accuracy.ensemble.labelled import most_right
from benchmarks.accuracy.ensemble.pools import Pool
from benchmarks.accuracy.fullsize import SOURCES
from benchmarks.accuracy.ground_truth import RUNS
from benchmarks.corpus import points, read_lines, rewrite_table
from foretrain import rank_ensembles
from foretrain.core.result import wilson

_LABELS, _SEEDS = 50, 4
_FEWEST_SAMPLES = 3 * _LABELS


def pools() -> Iterator[Pool]:
    by_task = defaultdict(list)
    for run in read_lines(RUNS):
        by_task[run["task"]].append(run)
    for task, runs in by_task.items():
        truth = np.array(runs[0]["labels"].split(), int)
        if len(truth) > _FEWEST_SAMPLES and len({run["labels"] for run in runs}) == 1:
            yield Pool(task, np.array([run["predictions"].split() for run in runs], int), truth)


def trial(pool: Pool, seed: int) -> list[float]:
    """Coverage and width with no labels; then those with labels, Wilson's width, and two losses."""
    first = rank_ensembles(pool.predictions, seed=seed)
    labels = {row: pool.truth[row] for row in first.to_label(_LABELS)}
    second, figures = rank_ensembles(pool.predictions, labels=labels, seed=seed), []
    for members in first.members, second.members:
        figures += [
            np.mean([pool.accuracy([one.name]) in one.accuracy for one in members]),
            np.mean([one.accuracy.width for one in members]),
        ]
    by_random_labels = most_right(pool, _LABELS, np.random.default_rng(seed))[0]
    return [
        *figures,
        np.mean([wilson(accuracy, _LABELS).width for accuracy in pool.accuracies]),
        pool.accuracies.max() - pool.accuracy([second.members[0].name]),
        pool.accuracies.max() - pool.accuracies[by_random_labels],
    ]


def write_table() -> None:
    groups = defaultdict(list)
    for pool in pools():
        final = SOURCES[pool.name.split(".")[0]].final
        group = "final datasets" if final else "wrong labels" if "noisy" in pool.name else "clean labels"
        groups[group].append(np.mean([trial(pool, seed) for seed in range(_SEEDS)], 0))
    rows = [
        [
            "pools",
            "coverage, no labels",
            "width, no labels",
            "coverage, 50 requested labels",
            "width, 50",
            "Wilson width, 50",
            "loss, 1 round of 50",
            "random baseline's loss, 50 labels",
        ]
    ]
    for group, found in groups.items():
        cells = [
            f"{one:.0%}" if place in (0, 2) else points(one) for place, one in enumerate(np.mean(found, 0))
        ]
        rows.append([f"{group} ({len(found)})", *cells])
    rewrite_table("method/ensemble.md", "three nets", rows)
