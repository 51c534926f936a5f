import json

import numpy as np
import pytest
from scipy.stats import spearmanr

from benchmarks.accuracy.ensemble.embeddings import numbers, real_accuracies
from foretrain import InputError, rank_ensembles
from foretrain.core.tables import write_csv

RNG = np.random.default_rng(0)
TRUTH = np.arange(500) % 100
MEMBERS = [
    RNG.normal(size=(100, 8))[TRUTH] + noise * RNG.normal(size=(500, 8)) for noise in np.linspace(0.6, 1.3, 6)
]
JUNK = [RNG.normal(size=(500, 2)), np.full((500, 4), 0.1), 1000 * MEMBERS[5] + 7]


def test_pairs_rank_by_their_real_accuracy_whatever_the_junk():
    ranking = rank_ensembles(MEMBERS + JUNK, size=2)
    real = real_accuracies(MEMBERS + JUNK, TRUTH)
    truths = [real[numbers(ensemble)] for ensemble in ranking.ensembles]
    assert spearmanr(truths, [one.accuracy.value for one in ranking.ensembles]).statistic > 0.95
    members = {member.name: member for member in ranking.members}
    assert (members["6"].fault, members["7"].fault, members["8"].copy_of) == (
        "near chance or worse",
        "constant",
        "5",
    )


def test_members_that_agree_on_the_wrong_thing_claim_no_accuracy(command, tmp_path):
    unrelated = RNG.normal(size=(500, 8))
    members = [unrelated + 0.1 * RNG.normal(size=(500, 8)) for _ in range(4)]
    best = rank_ensembles(members, size=2).ensembles[0]
    assert real_accuracies(members, TRUTH)[numbers(best)] in best.accuracy
    for number, points in enumerate(members):
        np.save(tmp_path / f"{number}.npy", points)
    _, out, _ = command("ensemble", *tmp_path.glob("*.npy"))
    assert "a score to rank by" in out
    assert "interval" not in out


def test_the_bound_and_the_joined_embedding(tmp_path):
    ranking = rank_ensembles(MEMBERS, size=2, class_size=5)
    assert len(ranking.recommended.members) == 2
    bound = ranking.ensembles[0].bound
    assert 500 < bound.low <= bound.high < bound.perfect == 2500
    ranking.write_combined(tmp_path / "joined.npy")
    joined = np.load(tmp_path / "joined.npy")
    assert joined.var(axis=0).reshape(2, 8).sum(axis=1) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("labelled", [False, True])
def test_representatives_are_of_distinct_classes(labelled, command, tmp_path):
    truth = np.arange(300) % 10
    members = [np.eye(10)[truth] + 0.01 * RNG.normal(size=(300, 10)) for _ in range(3)]
    for number, points in enumerate(members):
        np.save(tmp_path / f"{number}.npy", points)
    write_csv(tmp_path / "labels.csv", {"id": range(40), "label": truth[:40]})
    flags = ["--kind", "embeddings", "--class-size", 30, "--representatives", 10, "--json"]
    flags += ["--labels", tmp_path / "labels.csv"] * labelled
    bound = json.loads(command("ensemble", *tmp_path.glob("*.npy"), *flags)[1])["ensembles"][0]["bound"]
    assert (bound["cells"], bound["low"]) == (10, bound["perfect"])


@pytest.mark.parametrize(
    ("members", "options", "cause"),
    [
        ([MEMBERS[0], TRUTH], {}, "looks like an embedding"),
        (MEMBERS, {"labels": TRUTH}, "labels only for the bound"),
        ([MEMBERS[0], MEMBERS[1][:-1]], {}, "499 samples"),
        ([MEMBERS[0], MEMBERS[1] * np.nan], {}, "finite row"),
        ([MEMBERS[0], MEMBERS[0]], {}, "two that differ"),
    ],
)
def test_refusals(members, options, cause):
    with pytest.raises(InputError, match=cause):
        rank_ensembles(members, **options)
