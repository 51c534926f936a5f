import itertools
import json

import numpy as np
import pytest

from benchmarks.accuracy.ensemble.pools import checkpoints, families, simulated, vote_accuracy
from foretrain import InputError, rank_ensembles
from foretrain.ensemble import rank, votes
from foretrain.ensemble.votes import VoteMatrix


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
    matrix = VoteMatrix.of(cast, np.arange(300))
    right = (matrix.answers == matrix.per_option(truth[matrix.samples])).astype(np.float32)
    ensembles = np.array(list(itertools.combinations(range(5), size)))
    counts = (cast[ensembles][..., None] == np.arange(4)).sum(axis=1)
    leading = (counts == counts.max(axis=2, keepdims=True)) & (counts > 0)
    expected = leading[:, np.arange(300), truth] / leading.sum(axis=2).clip(1)
    assert matrix.accuracies(ensembles, right) == pytest.approx(expected.mean(axis=1), abs=1e-5)


def test_merging_unanimous_samples_changes_nothing(linked, monkeypatch):
    merged = rank_ensembles(linked.predictions)
    monkeypatch.setattr(votes.Votes, "matrix", lambda self, rows, merge: VoteMatrix.of(self.votes, rows))
    apart = rank_ensembles(linked.predictions)
    assert len(merged.pool.matrix.samples) < 2500 < len(apart.pool.matrix.samples)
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
    assert np.abs(errors(ranking, linked)).mean() < np.abs(by_majority).mean() * 0.7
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
    assert ranking.recommended.members == [ranking.best_single] == ["0"]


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
            values = [row.accuracy.value for row in rows if row.answered == 1]
            assert (np.diff(values) < 1e-5).all()
            assert all(0 <= row.accuracy.low <= row.accuracy.value <= row.accuracy.high <= 1 for row in rows)
        assert len(ranking.to_label(1) if samples > 1 else [0]) == 1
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
    monkeypatch.setattr(rank, "_MOST_LISTED", 100)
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


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("count", [5, 40])
def test_checkpoints_of_a_weak_model_count_as_one_voice(classes, count):
    pool = simulated("", np.array([0.93, 0.92, 0.9, 0.83]), classes=classes, correlation=0.4, seed=1)
    cast = np.vstack([pool.votes[:3], checkpoints(pool.votes[3], count, 0.016)])
    ranking, truths = rank_ensembles(list(cast)), (cast == pool.truth).mean(axis=1)
    assert {member.name for member in ranking.members[:3]} == {"0", "1", "2"}
    assert all(truths[int(member.name)] in member.accuracy for member in ranking.members)
    assert ranking.members[3].accuracy.value == pytest.approx(0.82, abs=0.06)
    assert "count as one voice" in said(ranking)


@pytest.mark.parametrize("dissenters", [1, 4])
def test_intervals_span_both_camps(dissenters):
    pool = simulated("", np.array([0.95, 0.78]), classes=4, correlation=0.4, seed=1)
    cast = np.vstack([checkpoints(pool.votes[0], dissenters, 0.01), checkpoints(pool.votes[1], 5, 0.01, 1)])
    ranking = rank_ensembles(list(cast))
    assert all(0.78 in member.accuracy and 0.94 in member.accuracy for member in ranking.members)
    assert "two camps" in said(ranking)
    assert not ranking.comparable
    labels = {row: pool.truth[row] for row in ranking.to_label(15)}
    assert int(rank_ensembles(list(cast), labels=labels).members[0].name) < dissenters


def test_a_few_inverted_members_mislead_nothing():
    pool = next(one for one in families() if one.name == "inverted, 2 classes")
    ranking = rank_ensembles(pool.predictions)
    assert all(pool.accuracies[int(member.name)] in member.accuracy for member in ranking.members)
    assert max(member.accuracy.width for member in ranking.members) < 0.3


@pytest.mark.parametrize("labelled", [0, 60])
def test_a_model_has_one_interval(linked, labelled):
    labels = {row: linked.truth[row] for row in range(0, 50 * labelled, 50)}
    ranking = rank_ensembles(linked.predictions, size=1, labels=labels)
    intervals = {member.name: member.accuracy for member in ranking.members}
    assert all(one.accuracy == intervals[one.members[0]] for one in (*ranking.ensembles, ranking.recommended))
    assert ranking.recommended.members == [ranking.members[0].name]


def test_an_ensemble_is_judged_on_the_samples_that_it_answers(independent):
    cast = independent.votes.astype(float)
    cast[5:, :1500] = np.nan
    ranking = rank_ensembles(list(cast), labels=independent.truth)
    partial = next(one for one in ranking.ensembles if numbers(one) == [5, 6, 7])
    assert partial.answered == pytest.approx(0.7)
    assert partial.accuracy.value == pytest.approx(vote_accuracy(cast[5:, 1500:], independent.truth[1500:]))
    assert ranking.recommended.answered == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 9}, "from 1 to 8"),
        ({"rank_by": "bound"}, "needs `class_size`"),
        ({"class_sizes": [10, 10]}, "sum to 20"),
        ({"kind": "votes"}, "`kind` cannot be"),
        ({"labels": [0, 1]}, "2 rows for 5,000"),
        ({"labels": {"x": 1}}, "ids that the predictions lack: 'x'"),
        ({"labels": {0: "cat", 1: "dog"}}, "'cat', 'dog'"),
        ({"size": "3"}, "whole number"),
        ({"top": None}, "whole number"),
        ({"labels": 5}, "`labels` cannot be 5"),
        ({"labels": [{0: 1}, {0: 2}]}, "a second, different label to '0'"),
        ({"class_sizes": [[1], [1, 2]]}, "whole numbers"),
        ({"representatives": 3}, "bound of embeddings"),
        ({"labels": {0: None}}, "no labels yet"),
    ],
)
def test_refusals(independent, options, cause):
    with pytest.raises(InputError, match=cause):
        rank_ensembles(independent.predictions, **options)
