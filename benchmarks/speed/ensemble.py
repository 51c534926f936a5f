"""Ranking ensembles, and the combinatorial bound."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.accuracy.ensemble.embeddings import real_accuracies, ten_learners
from benchmarks.accuracy.ensemble.pools import dawid_skene, embedded, public, simulated
from benchmarks.speed.cases import Case, command, timed
from foretrain import combinatorial_bound, rank_ensembles
from foretrain.core.tables import write_csv

CROWD_KIT = """
import sys, pandas
from crowdkit.aggregation import DawidSkene
votes = pandas.read_parquet(sys.argv[1]).rename_axis("task").reset_index()
DawidSkene().fit(votes.melt("task", var_name="worker", value_name="label"))
"""
BOUND = """
import sys, numpy, foretrain
foretrain.combinatorial_bound(numpy.load(sys.argv[1]), class_size=10)
"""
CELLS_ALONE = "import sys, numpy; numpy.unique(numpy.load(sys.argv[1]).T, axis=0, return_counts=True)"


def three_classifiers(samples: int) -> np.ndarray:
    """Classes of ten, each with a cell of its own, from which each classifier strays on a tenth of them."""
    rng = np.random.default_rng(0)
    truth = rng.permutation(samples) // 10
    right = rng.integers(200, size=(3, samples // 10), dtype=np.int16)[:, truth]
    return np.where(
        rng.random(right.shape, np.float32) < 0.1, rng.integers(200, size=right.shape, dtype=np.int16), right
    )


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    yield from _ranking_cases(shared, scratch)
    yield from _bound_cases(shared, scratch)


def _ranking_cases(shared: Path, scratch: Path) -> Iterator[Case]:
    small, large = (shared / "votes" / f"{name}.parquet" for name in ("emocontext", "imagenet"))
    peer = "crowd-kit's Dawid-Skene"
    yield Case(
        "ensemble",
        "emocontext votes, 5,509 x 8",
        command("ensemble", small),
        peer,
        [sys.executable, "-c", CROWD_KIT, str(small)],
    )
    yield Case("ensemble", "imagenet votes, 50,000 x 67", command("ensemble", large))
    yield Case("ensemble --to-label 10", "imagenet votes", command("ensemble", large, "--to-label", 10))
    yield Case("ensemble --size 9", "imagenet votes", command("ensemble", large, "--size", 9))

    cifar10 = public(shared, "cifar10")
    ours = timed(lambda: rank_ensembles(cifar10.predictions, size=3), repeats=3)
    yield Case(
        "rank_ensembles()",
        "cifar10 votes, 10,000 x 30",
        ours,
        peer,
        timed(dawid_skene(cifar10.votes), repeats=3),
    )

    pool = simulated("", np.linspace(0.7, 0.9, 5), classes=100, correlation=0.5, seed=0)
    files = [scratch / f"model{member}.csv" for member in range(5)]
    for seed, (path, votes) in enumerate(zip(files, pool.votes, strict=True)):
        rows = np.random.default_rng(seed).permutation(1_000_000)
        write_csv(path, {"id": [f"images/{row}.jpg" for row in rows], "prediction": votes[rows % len(votes)]})
    yield Case(
        "ensemble --out",
        "five CSV files of a million shuffled ids",
        command("ensemble", *files, "--out", scratch / "best.csv"),
    )

    points, truth = embedded(shared, "faces")
    ten = [learner.embedding for learner in ten_learners(points)]
    ours, brute = timed(lambda: rank_ensembles(ten, size=2)), timed(lambda: real_accuracies(ten, truth))
    yield Case(
        "rank_ensembles()", "ten embeddings of 2,115 faces", ours, "SciPy's neighbours of each pair", brute
    )


def _bound_cases(shared: Path, scratch: Path) -> Iterator[Case]:
    for samples in (1_000_000, 10_000_000):
        path = scratch / f"outputs{samples}.npy"
        np.save(path, three_classifiers(samples))
        ours, peer = ([sys.executable, "-c", script, str(path)] for script in (BOUND, CELLS_ALONE))
        yield Case(
            "combinatorial_bound()", f"3 classifiers, {samples:,} samples", ours, "numpy.unique's cells", peer
        )
    awkward = np.repeat([3, 4, 6, 7, 9], [500_000, 250_000, 500_000, 450_000, 150_000])
    exact = timed(lambda: combinatorial_bound(awkward, class_size=10, exact=True), repeats=2)
    yield Case("combinatorial_bound(exact=True)", "cells of 10,000,000 samples", exact)
    imagenet = shared / "votes" / "imagenet.parquet"
    yield Case("bound", "imagenet votes, all 67", command("bound", imagenet, "--class-size", 50))
