import itertools
import json

import numpy as np
import pytest

from benchmarks.ensemble_pools import simulated, vote_accuracy
from foretrain import InputError, rank_ensembles
from foretrain.core.result import wilson
from foretrain.ensemble import selection, votes
from foretrain.ensemble.ballots import Ballots


def accuracies(ranking):
    return {member.name: member.accuracy.value for member in ranking.members}


def errors(ranking, pool):
    return np.array([accuracies(ranking)[name] for name in pool.predictions]) - pool.accuracies


def said(ranking):
    return " ".join(finding.message for finding in ranking.findings)


def numbers(ensemble):
    return sorted(map(int, ensemble.members))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_vote_splits_ties_evenly_and_skips_abstentions(size):
    rng = np.random.default_rng(size)
    cast, truth = rng.integers(-1, 4, size=(5, 300)), rng.integers(4, size=300)
    cast[0] = cast[0].clip(0)
    ballots = Ballots.of(cast, np.arange(300))
    right = (ballots.answers == ballots.per_option(truth[ballots.samples])).astype(np.float32)
    ensembles = np.array(list(itertools.combinations(range(5), size)))
    counts = (cast[ensembles][..., None] == np.arange(4)).sum(axis=1)
    leading = (counts == counts.max(axis=2, keepdims=True)) & (counts > 0)
    expected = leading[:, np.arange(300), truth] / leading.sum(axis=2).clip(1)
    assert ballots.accuracies(ensembles, right) == pytest.approx(expected.mean(axis=1), abs=1e-5)


def test_merging_unanimous_samples_changes_nothing(linked, monkeypatch):
    merged = rank_ensembles(linked.predictions)
    monkeypatch.setattr(votes.Votes, "ballots", lambda self, rows, merge: Ballots.of(self.votes, rows))
    apart = rank_ensembles(linked.predictions)
    assert len(merged.pool.ballots.samples) < 2500 < len(apart.pool.ballots.samples)
    assert accuracies(merged) == pytest.approx(accuracies(apart), abs=1e-4)
    assert merged.ensembles[0].accuracy.value == pytest.approx(apart.ensembles[0].accuracy.value, abs=1e-4)


def test_independent_members_and_their_ensembles_are_measured(independent):
    ranking = rank_ensembles(independent.predictions, size=3)
    assert np.abs(errors(ranking, independent)).max() < 0.01
    assert len(ranking.ensembles) == ranking.possible == 56
    assert numbers(ranking.ensembles[0]) == [5, 6, 7]
    assert not ranking.single_is_as_good
    assert "mostly right" in said(ranking)
    for ensemble in ranking.ensembles:
        real = vote_accuracy(independent.votes[numbers(ensemble)], independent.truth)
        assert ensemble.accuracy.value == pytest.approx(real, abs=0.015)


def test_shared_mistakes_are_allowed_for(linked):
    ranking = rank_ensembles(linked.predictions)
    by_majority = (linked.votes == (linked.votes.mean(axis=0) > 0.5)).mean(axis=1) - linked.accuracies
    assert np.abs(errors(ranking, linked)).mean() < np.abs(by_majority).mean() / 2
    assert all(linked.accuracies[int(member.name)] in member.accuracy for member in ranking.members)


@pytest.mark.parametrize("name", ["independent", "linked"])
def test_junk_and_copies_are_named_and_change_nothing(name, request):
    pool, rng = request.getfixturevalue(name), np.random.default_rng(7)
    classes = pool.truth.max() + 1
    near = np.where(np.arange(5000) < 20, (pool.votes[0] + 1) % classes, pool.votes[0])
    junk = {"constant": pool.truth * 0, "near": near, "contrary": (pool.votes[3] + 1) % classes}
    junk |= {f"copy{n}": pool.votes[0] for n in range(9)}
    junk |= {f"random{n}": rng.integers(classes, size=5000) for n in range(9)}
    clean, dirty = rank_ensembles(pool.predictions), rank_ensembles(pool.predictions | junk)
    assert errors(dirty, pool) == pytest.approx(errors(clean, pool), abs=0.003)
    assert dirty.ensembles[0].members == clean.ensembles[0].members
    members = {member.name: member for member in dirty.members}
    assert members["constant"].fault == "constant"
    assert members["copy8"].copy_of == members["near"].copy_of == "0"
    assert members["random0"].fault == members["contrary"].fault == "near chance or worse"
    assert members["random0"].accuracy.value == pytest.approx(1 / classes, abs=0.03)


@pytest.mark.parametrize("noise", [0.005, 0.03])
def test_a_crowd_of_noisy_copies_does_not_pass_for_the_truth(independent, noise):
    rng = np.random.default_rng(7)
    copies = np.where(rng.random((9, 5000)) < noise, rng.integers(5, size=(9, 5000)), independent.votes[0])
    ranking = rank_ensembles([*independent.votes, *copies])
    assert np.abs(errors(ranking, independent)).max() < 0.02
    assert sum(member.copy_of == "0" for member in ranking.members) == 9


def test_excellent_members_are_not_taken_for_copies():
    pool = simulated("", np.array([0.99, 0.99, 0.985, 0.7, 0.7, 0.75, 0.8]), classes=5, correlation=0, seed=0)
    assert numbers(rank_ensembles(pool.predictions).ensembles[0]) == [0, 1, 2]


def test_a_model_that_nearly_always_names_the_common_class_does_not_win():
    rng = np.random.default_rng(0)
    truth = (rng.random(5000) < 0.15).astype(int)
    good = {f"good{n}": truth ^ (rng.random(5000) < 0.08) for n in range(4)}
    lazy = {f"lazy{n}": (rng.random(5000) < 0.02).astype(int) for n in range(6)}
    ranking = rank_ensembles(good | lazy)
    assert set(ranking.ensembles[0].members) < set(good)
    assert accuracies(ranking)["good0"] == pytest.approx(0.92, abs=0.02)
    assert accuracies(ranking)["lazy0"] == pytest.approx(0.836, abs=0.02)


def test_it_says_when_one_model_is_enough():
    pool = simulated("", np.array([0.98, 0.7, 0.7, 0.7, 0.7]), classes=5, correlation=0, seed=0)
    ranking = rank_ensembles(pool.predictions)
    assert ranking.single_is_as_good
    assert ranking.best_single == "0"


def test_few_or_disagreeing_members_are_said_and_widen(independent):
    many, few = (rank_ensembles(list(independent.votes[-count:])) for count in (8, 2))
    assert "Too few members" in said(few)
    assert few.members[0].accuracy.width > 2 * many.members[0].accuracy.width
    noise = rank_ensembles(list(np.random.default_rng(0).integers(4, size=(6, 2000))))
    assert "mostly disagree" in said(noise)
    assert noise.members[0].accuracy.width == 1


def test_any_small_pool_gives_ordered_finite_intervals():
    rng = np.random.default_rng(0)
    for trial in range(150):
        members, samples, classes = rng.integers([2, 1, 1], [7, 12, 4])
        cast = rng.integers(classes, size=(members, samples)).astype(float)
        cast[1:][rng.random((members - 1, samples)) < rng.choice([0, 0.4, 1])] = np.nan
        labels = {0: cast[0, 0]} if trial % 3 == 0 else None
        ranking = rank_ensembles(
            list(cast), size=int(rng.integers(1, members + 1)), labels=labels, max_class_size=3
        )
        for rows in (ranking.members, ranking.ensembles):
            values = [row.accuracy.value for row in rows]
            assert values == sorted(values, reverse=True)
            assert all(0 <= row.accuracy.low <= row.accuracy.value <= row.accuracy.high <= 1 for row in rows)
        json.dumps(ranking.to_dict(), allow_nan=False)


def test_one_stray_answer_changes_little(linked):
    stray = linked.predictions | {"0": np.r_[9, linked.votes[0, 1:]]}
    assert accuracies(rank_ensembles(stray)) == pytest.approx(
        accuracies(rank_ensembles(linked.predictions)), abs=2e-3
    )


def test_abstentions_are_not_mistakes(independent):
    blanked = np.where(
        np.random.default_rng(0).random(independent.votes.shape) < 0.3, np.nan, independent.votes
    )
    ranking = rank_ensembles(list(blanked))
    assert np.abs(errors(ranking, independent)).max() < 0.02
    assert ranking.members[0].answered == pytest.approx(0.7, abs=0.02)


def test_the_search_finds_what_listing_does(monkeypatch):
    pool = simulated("", np.linspace(0.75, 0.85, 13), classes=4, correlation=0.3, seed=2)
    listed = rank_ensembles(pool.predictions, size=5)
    monkeypatch.setattr(selection, "_MOST_LISTED", 100)
    searched = rank_ensembles(pool.predictions, size=5)
    assert searched.scored < listed.scored == 1287
    assert [one.members for one in searched.ensembles[:3]] == [one.members for one in listed.ensembles[:3]]


def test_a_large_input_is_sampled_yet_combined_in_full(independent, monkeypatch):
    monkeypatch.setattr(votes, "_MOST_SAMPLES", 1500)
    ranking = rank_ensembles(independent.predictions)
    assert np.abs(errors(ranking, independent)).max() < 0.04
    best, second, third = independent.votes[[7, 6, 5]]
    assert (
        ranking.pool.votes.combined([7, 6, 5]) == np.where(second == third, second, best).astype(str).tolist()
    )


def test_probabilities_are_averaged():
    sure, unsure = np.tile([[0.05, 0.95], [0.95, 0.05]], (10, 1)), np.tile([[0.6, 0.4], [0.4, 0.6]], (10, 1))
    for members, kind in (
        ([sure, unsure, unsure], None),
        ([np.log(sure) + 3, np.log(unsure), np.log(unsure)], "logits"),
    ):
        ranking = rank_ensembles(members, kind=kind)
        assert ranking.kind == "probabilities"
        assert ranking.pool.votes.combined([1, 2, 0]) == ["1", "0"] * 10


def test_the_bound_ranks_a_constant_first_and_says_so(independent):
    members = independent.predictions | {"constant": independent.truth * 0}
    sizes = np.bincount(independent.truth)
    ranking = rank_ensembles(members, size=1, class_sizes=sizes, rank_by="bound")
    assert ranking.ensembles[0].members == ["constant"]
    assert ranking.ensembles[0].bound.high == (sizes**2).sum()
    assert "poor way to rank" in said(ranking)


def test_labels_give_valid_intervals_narrower_than_wilsons(linked):
    rng, inside, ratios = np.random.default_rng(0), [], []
    for _ in range(60):
        rows = rng.choice(5000, 100, replace=False)
        ranking = rank_ensembles(
            linked.predictions, size=1, labels=dict(zip(rows, linked.truth[rows], strict=True))
        )
        for member in ranking.members:
            right = linked.votes[int(member.name)] == linked.truth
            inside.append(right.mean() in member.accuracy)
            ratios.append(member.accuracy.width / wilson(right[rows].mean(), 100).width)
    assert np.mean(inside) > 0.86
    assert np.mean(ratios) < 0.92


def test_labels_overrule_a_pool_that_is_wrong_together():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=3000)
    myth = np.where(rng.random(3000) < 0.6, (truth + 1) % 3, truth)
    members = {str(n): np.where(rng.random(3000) < 0.1, rng.integers(3, size=3000), myth) for n in range(5)}
    members["right"] = np.where(rng.random(3000) < 0.05, (truth + 2) % 3, truth)
    ranking = rank_ensembles(members, size=1, labels=np.where(rng.random(3000) < 0.05, truth, np.nan))
    assert ranking.members[0].name == ranking.ensembles[0].members[0] == "right"
    assert 0.95 in ranking.members[0].accuracy
    assert ranking.members[1].accuracy.high < 0.55


def test_every_label_gives_the_exact_accuracies(linked):
    ranking = rank_ensembles(linked.predictions, labels=linked.truth)
    best = max(
        vote_accuracy(linked.votes[list(three)], linked.truth)
        for three in itertools.combinations(range(8), 3)
    )
    assert errors(ranking, linked) == pytest.approx(0, abs=1e-6)
    assert (ranking.ensembles[0].accuracy.low, ranking.ensembles[0].accuracy.high) == pytest.approx(
        (best, best)
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 9}, "Cannot choose 9 of 8"),
        ({"rank_by": "bound"}, "needs --class-size"),
        ({"class_sizes": [10, 10]}, "sum to 20"),
        ({"kind": "votes"}, "no kind"),
        ({"labels": [0, 1]}, "2 rows for 5,000"),
        ({"labels": {"x": 1}}, "ids that the predictions lack: x"),
        ({"labels": {0: "cat", 1: "dog"}}, "cat, dog"),
        ({"labels": {0: None}}, "no labels yet"),
    ],
)
def test_refusals(independent, options, cause):
    with pytest.raises(InputError, match=cause):
        rank_ensembles(independent.predictions, **options)
