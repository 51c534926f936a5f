import itertools
import time
from collections import Counter
from functools import cache

import numpy as np
import pytest

from foretrain import InputError, combinatorial_bound
from foretrain.ensemble.bound import exact
from foretrain.ensemble.bound.packing import count_cells, histogram


@cache
def brute_force(cells, classes):
    if not cells:
        return 0
    splits = itertools.product(*(range(min(cells[0], room) + 1) for room in classes))
    return max(
        sum(piece**2 for piece in split) + brute_force(cells[1:], tuple(sorted(np.subtract(classes, split))))
        for split in splits
        if sum(split) == cells[0]
    )


def random_sizes(rng, samples, most):
    return tuple(Counter(rng.integers(rng.integers(1, most + 1), size=samples)).values())


@pytest.mark.parametrize(
    ("cells", "classes", "expected"),
    [
        ([3, 3, 3], [3, 3, 3], 27),
        ([9], [3, 3, 3], 27),
        ([4, 2, 2, 1], [3, 3, 3], 19),
        ([2, 2, 2], [3, 3], 10),
        ([3, 3, 2, 2, 2], [6, 6], 30),
        ([3, 3, 2, 2, 2, 2], [7, 7], 34),
        ([5, 3, 2, 2], [6, 6], 40),
        ([4, 3], [3, 2, 2], 17),
    ],
)
def test_the_cases_that_catch_greedy_methods(cells, classes, expected):
    quick, solved = (
        combinatorial_bound(cells, class_sizes=classes, exact=wanted) for wanted in (False, True)
    )
    assert quick.low <= expected <= quick.high
    assert solved.low == solved.high == expected


def test_against_brute_force():
    rng = np.random.default_rng(0)
    for trial in range(200):
        size, count = map(int, rng.integers(2, [7, 4]))
        classes = (size,) * count if trial % 2 else random_sizes(rng, size * count, 4)
        cells = random_sizes(rng, size * count, 7)
        expected = brute_force(cells, classes)
        quick = combinatorial_bound(cells, class_sizes=classes)
        solved = combinatorial_bound(cells, class_sizes=classes, exact=True)
        assert quick.low <= expected == solved.low == solved.high <= quick.high
        assert expected <= combinatorial_bound(cells, max_class_size=max(classes)).high


def test_the_guarantees_hold_of_the_true_classes():
    rng = np.random.default_rng(1)
    for trial in range(200):
        truth = np.arange(40) % 8 if trial % 2 else rng.integers(8, size=40)
        cell = np.where(rng.random(40) < rng.random(), rng.integers(12, size=40), truth)
        overlaps = np.zeros((8, 12), int)
        np.add.at(overlaps, (truth, cell), 1)
        kept = ((overlaps**2).sum() - 40) // 2
        false_pairs = ((overlaps.sum(axis=0) ** 2).sum() - 40) // 2 - kept
        sizes = overlaps.sum(axis=1)
        full = combinatorial_bound([cell], class_sizes=sizes).guarantees
        for proved in (full, combinatorial_bound([cell], max_class_size=sizes.max()).guarantees):
            assert kept <= proved.most_pairs_kept
            assert false_pairs >= proved.least_false_pairs
        assert 40 - overlaps.max(axis=1).sum() >= full.least_strays
        assert np.trace(overlaps) <= full.most_correct


def test_one_stray_is_proved_exactly():
    proved = combinatorial_bound([4, 5, 6], class_size=5).guarantees
    assert (proved.least_strays, proved.least_false_pairs, proved.most_correct) == (1, 5, 14)
    assert (proved.most_pairs_kept, proved.same_class_pairs) == (26, 30)


def test_cells_are_counted_sparsely_for_any_number_of_classifiers():
    rng = np.random.default_rng(2)
    outputs = rng.integers(-3, 90, size=(40, 60))[:, rng.integers(60, size=500)]
    expected = sorted(Counter(map(tuple, outputs.T)).values())
    assert sorted(count_cells(outputs)) == sorted(count_cells(outputs.astype(str))) == expected


def test_a_precision_is_met():
    cells = np.repeat([2, 3, 5], [3000, 2000, 1200])
    quick = combinatorial_bound(cells, class_size=6)
    narrowed = combinatorial_bound(cells, class_size=6, precision=1e-3)
    assert quick.high - quick.low > 1e-3 * quick.low
    assert narrowed.high - narrowed.low <= 1e-3 * narrowed.low


def test_the_child_process_gives_the_same_answer(monkeypatch):
    monkeypatch.setattr(exact, "_TRIVIAL_ARCS", 0)
    assert exact.solve(histogram(np.array([5, 3, 2, 2])), {6: 2}, precision=0, seconds=60) == (40, 40)


def test_the_time_limit_holds():
    cells = np.random.default_rng(3).integers(200, 600, size=200)
    cells[0] += -cells.sum() % 900
    start = time.monotonic()
    bound = combinatorial_bound(cells, class_size=900, exact=True, time_limit=0.5)
    assert time.monotonic() - start < 10
    assert bound.low < bound.high
    assert "did not finish" in bound.findings[0].message


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        ([3, 3], {"class_sizes": [3, 4]}, "sum to 7, but there are 6"),
        ([3, 4], {"class_size": 3}, "mean size"),
        ([3, 3], {}, "needs the classes' sizes"),
        ([3, 3], {"class_size": 3, "max_class_size": 3}, "only one"),
        ([3, -1], {"class_size": 2}, "whole numbers"),
        ([1.5, 2.5], {"class_size": 2}, "whole numbers"),
        ([], {"class_size": 2}, "whole numbers"),
        ([[0, 1], [0, 1, 1]], {"class_size": 1}, "same samples"),
        ([3, 3], {"class_size": 3, "precision": -1}, "precision"),
    ],
)
def test_refusals(cells, options, cause):
    with pytest.raises(InputError, match=cause):
        combinatorial_bound(cells, **options)
