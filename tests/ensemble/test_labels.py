import itertools

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.ensemble.pools import Pool, simulated, vote_accuracy
from foretrain import InputError, rank_ensembles
from foretrain.core.result import wilson
from foretrain.core.tables import write_csv


def labelled(pool, rounds, seed=0):
    labels = {}
    for count in rounds:
        asked = rank_ensembles(pool.predictions, labels=labels, seed=seed, top=1).to_label(count)
        assert len(set(asked) - set(labels)) == count
        labels |= {row: pool.truth[row] for row in asked}
    return labels


def test_it_asks_mostly_where_members_disagree(linked):
    unanimous = (linked.votes == linked.votes[0]).all(axis=0)
    assert unanimous.mean() > 0.55
    assert 0 < unanimous[list(labelled(linked, [10] * 3))].mean() <= 0.2
    ranking = rank_ensembles(linked.predictions)
    assert ranking.to_label(30)[:7] == ranking.to_label(7)


def test_a_settled_choice_asks_at_random():
    pool = simulated("", np.array([0.97, 0.85, 0.84, 0.83]), classes=10, correlation=0.5, seed=0)
    ranking = rank_ensembles(pool.predictions, labels=labelled(pool, [30, 30]))
    unanimous = (pool.votes == pool.votes[0]).all(axis=0)
    assert ranking.recommended.settled
    assert unanimous[ranking.to_label(1000)].mean() == pytest.approx(unanimous.mean(), abs=0.05)


def test_every_sample_is_asked_for_once_and_skipped_ones_last(linked):
    pool = linked.rows(np.arange(40))
    skipped, *rest = rank_ensembles(pool.predictions).to_label(10)
    ranking = rank_ensembles(
        pool.predictions, labels={skipped: None} | {row: pool.truth[row] for row in rest}
    )
    asked = ranking.to_label(31)
    assert (sorted(asked + rest), asked[-1]) == (list(range(40)), skipped)
    with pytest.raises(InputError, match="only 31 samples are left"):
        ranking.to_label(32)


@pytest.mark.parametrize("asked", [True, False])
def test_intervals_hold_and_are_about_as_narrow_as_wilsons_or_narrower(linked, asked):
    inside, widths = [], []
    for seed in range(20):
        rows = np.random.default_rng(seed).choice(5000, 60, replace=False)
        labels = (
            labelled(linked, [30, 30], seed) if asked else dict(zip(rows, linked.truth[rows], strict=True))
        )
        for member in rank_ensembles(linked.predictions, size=1, labels=labels, seed=seed).members:
            inside.append((truth := linked.accuracies[int(member.name)]) in member.accuracy)
            widths.append((member.accuracy.width, wilson(truth, 60).width))
    assert np.mean(inside) > 0.85
    ours, wilsons = np.mean(widths, axis=0)
    assert ours < wilsons * (1.15 if asked else 0.9)  # contested samples say less about the level


@pytest.fixture(scope="module")
def outvoted():
    """Five members that share a myth on most samples, and one that does not."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=3000)
    myth = np.where(rng.random(3000) < 0.6, (truth + 1) % 3, truth)
    crowd = np.where(rng.random((5, 3000)) < 0.2, rng.integers(3, size=(5, 3000)), myth)
    return Pool("", np.vstack([crowd, np.where(rng.random(3000) < 0.05, (truth + 2) % 3, truth)]), truth)


def test_a_few_labels_overrule_the_majority_and_more_settle_it(outvoted):
    assert rank_ensembles(outvoted.predictions).members[0].name != "5"
    assert rank_ensembles(outvoted.predictions, labels=labelled(outvoted, [10])).recommended.members == ["5"]
    ranking = rank_ensembles(outvoted.predictions, labels=labelled(outvoted, [10, 40, 100]))
    assert ranking.recommended.settled
    assert ranking.members[0].chance_best > 0.99
    assert ranking.recommended.accuracy.value == pytest.approx(outvoted.accuracies[5], abs=0.05)
    assert ranking.members[1].accuracy.high < 0.55


def test_a_close_race_is_not_called_settled():
    pool = simulated("", np.full(3, 0.7), classes=2, correlation=0.5, seed=0)
    ranking = rank_ensembles(pool.predictions, size=1, labels=labelled(pool, [5]))
    assert not ranking.recommended.settled
    assert sum(member.chance_best for member in ranking.members) == pytest.approx(1, abs=0.02)


def test_random_labels_show_a_mistake_that_all_members_share(independent):
    rng = np.random.default_rng(0)
    truth = np.where(rng.random(5000) < 0.25, (independent.truth + 1) % 5, independent.truth)
    ranking = rank_ensembles(independent.predictions, labels=np.where(rng.random(5000) < 0.04, truth, np.nan))
    assert np.mean(independent.votes[int(ranking.best_single)] == truth) in ranking.members[0].accuracy


def test_every_label_gives_the_exact_accuracies(linked):
    ranking = rank_ensembles(linked.predictions, labels=linked.truth)
    triples = itertools.combinations(linked.votes, 3)
    best = max(vote_accuracy(np.array(triple), linked.truth) for triple in triples)
    assert [one.accuracy.value for one in ranking.members] == pytest.approx(sorted(linked.accuracies)[::-1])
    first = ranking.ensembles[0].accuracy
    assert (first.low, first.high) == pytest.approx((best, best))
    assert ranking.recommended.confidence == 1


def test_rounds_give_one_result_however_they_are_handed_back(linked, tmp_path):
    labels = labelled(linked, [10, 10])
    rounds = [
        pd.DataFrame(list(labels.items())[part], columns=["id", "label"])
        for part in (slice(12), slice(8, 20))
    ]
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    for path, table in zip(files, rounds, strict=True):
        write_csv(path, table.to_dict("list"))
    (joined := tmp_path / "joined.csv").write_text("".join(path.read_text() for path in reversed(files)))
    expected = rank_ensembles(linked.predictions, labels=labels).to_dict()
    for given in (rounds, files, list(map(str, files)), joined, pd.concat(rounds), [files[1], rounds[0]]):
        assert rank_ensembles(linked.predictions, labels=given).to_dict() == expected
