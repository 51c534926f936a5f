"""Embeddings and the paper's figures.

Judges the ranking of pairs of derived learners, and redraws the paper's Figure 2 and a simulation of its
Claim 5.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from scipy.stats import pearsonr, spearmanr

from benchmarks.accuracy.ensemble.pools import embedded, save
from benchmarks.corpus import FIGURES
from foretrain import combinatorial_bound, rank_ensembles
from foretrain.ensemble.bound.packing import count_cells
from foretrain.ensemble.learners import (
    Learner,
    as_classifier,
    choose_representatives,
    derive_learner,
    representative_count,
)
from foretrain.ensemble.results import Ensemble, Ranking

DATASETS = ("faces", "omniglot", "mnist", "fashion-mnist")
RECIPES = [
    *(("lines", dimensions) for dimensions in (8, 16, 32, 64)),
    *(("coordinates", dimensions) for dimensions in (8, 16, 32)),
    *(("representatives", dimensions) for dimensions in (12, 24, 48)),
]


def ten_learners(points: np.ndarray) -> list[Learner]:
    return [
        derive_learner(points, method=method, dimensions=dimensions, seed=seed)
        for seed, (method, dimensions) in enumerate(RECIPES)
    ]


def real_accuracies(embeddings: list[np.ndarray], truth: np.ndarray) -> dict[tuple[int, int], float]:
    """Each pair's nearest-neighbour accuracy, by brute force."""
    scaled = [points / np.sqrt(points.var(axis=0).sum() or 1) for points in embeddings]
    distances = [cdist(points, points, "sqeuclidean").astype(np.float32) for points in scaled]
    for own in distances:
        np.fill_diagonal(own, np.inf)
    return {
        (first, second): (truth[(distances[first] + distances[second]).argmin(axis=1)] == truth).mean()
        for first, second in itertools.combinations(range(len(embeddings)), 2)
    }


def rankings(points: np.ndarray, truth: np.ndarray) -> Iterator[tuple[str, Ranking, np.ndarray]]:
    """Several pools' rankings of pairs, each with the pairs' real accuracies in the same order."""
    rng, ten = np.random.default_rng(0), [learner.embedding for learner in ten_learners(points)]
    junk = [rng.normal(size=(len(truth), 2)), rng.normal(size=(len(truth), 32)), points[:, :8] * 0, ten[0]]
    real, size = real_accuracies(ten + junk, truth), int((truth == truth[0]).sum())
    for pool, members, options in (
        ("ten", ten, {}),
        ("ten, with class sizes", ten, {"class_size": size}),
        ("ten and junk", ten + junk, {}),
        ("five", ten[:5], {}),
        ("ten, by the bound", ten, {"class_size": size, "rank_by": "bound"}),
    ):
        ranking = rank_ensembles(members, size=2, kind="embeddings", **options)
        yield pool, ranking, np.array([real[numbers(one)] for one in ranking.ensembles])


def numbers(ensemble: Ensemble) -> tuple[int, ...]:
    return tuple(sorted(map(int, ensemble.members)))


def judge_rankings(datasets: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    rows = [
        {
            "dataset": name,
            "pool": pool,
            "pairs": len(truths),
            "spearman": spearmanr(-np.arange(len(truths)), truths).statistic,
            "loss": truths.max() - truths[0],
            "error": np.abs([one.accuracy.value for one in ranking.ensembles] - truths).mean(),
        }
        for name, dataset in datasets.items()
        for pool, ranking, truths in rankings(*dataset)
    ]
    save("ensemble_embeddings", rows)


def pairs_within(*outputs: np.ndarray) -> int:
    cells = count_cells(outputs)
    return int((cells * (cells - 1)).sum()) // 2


def figure_2(datasets: dict[str, tuple[np.ndarray, np.ndarray]]) -> None:
    figure, rows = Figure(figsize=(8, 6), layout="constrained"), []
    for panels, name in zip(figure.subplots(2, 2), ("faces", "omniglot"), strict=True):
        points, truth = datasets[name]
        learners, sizes = ten_learners(points), np.unique(truth, return_counts=True)[1]
        count = representative_count(len(sizes), 2)
        representatives = choose_representatives(truth, count=count, per_class=3)
        outputs = [as_classifier(one.embedding, representatives[:, : one.per_class]) for one in learners]
        pairs = list(itertools.combinations(outputs, 2))
        bounds = [combinatorial_bound(pair, class_sizes=sizes) for pair in pairs]
        highs = np.array([bound.high for bound in bounds])
        true_same = np.array([pairs_within(*pair, truth) for pair in pairs])
        false_same = np.array([pairs_within(*pair) for pair in pairs]) - true_same
        alone = [pairs_within(output, truth) for output in outputs]
        merit = np.array([sum(pair) for pair in itertools.combinations(alone, 2)])
        real = list(real_accuracies([one.embedding for one in learners], truth).values())
        row = {"dataset": name, "classes": len(sizes), "class_size": int(sizes[0]), "representatives": count}
        for axes, (label, counts) in zip(
            panels, {"true": true_same, "false": false_same}.items(), strict=True
        ):
            row[f"pearson_{label}_same"] = pearson = pearsonr(highs, counts).statistic
            axes.scatter(highs, counts, s=70 * (merit / merit.max()) ** 2, alpha=0.7)
            axes.plot(np.sort(highs), np.polyval(np.polyfit(highs, counts, 1), np.sort(highs)), "C1")
            axes.set(title=f"{name}: Pearson {pearson:.2f}", xlabel="CB", ylabel=f"{label}-same pairs")
            axes.locator_params(nbins=5)
        row["spearman_accuracy"] = spearmanr(highs, real).statistic
        rows.append(row | {"widest_interval": max(bound.high / bound.low - 1 for bound in bounds)})
    figure.savefig(FIGURES / "bound-pairs.png", dpi=100)
    save("ensemble_figure2", rows)


def claim_5(classes: int = 100, size: int = 20, cells: int = 400, draws: int = 50) -> None:
    rng, truth, rows = np.random.default_rng(0), np.arange(classes * size) % classes, []
    for rate in (0, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1):
        shape = (draws, len(truth))
        outputs = np.where(rng.random(shape) < rate, rng.integers(cells, size=shape), truth)
        bounds = [combinatorial_bound([output], class_size=size) for output in outputs]
        rows.append(
            {
                "error_rate": float(rate),
                "bound_over_perfect": np.mean([bound.high / bound.perfect for bound in bounds]),
                "proved_strays": np.mean([bound.guarantees.least_strays / len(truth) for bound in bounds]),
            }
        )
    save("ensemble_claim5", rows)


def run(shared: Path) -> None:
    loaded = {name: embedded(shared, name) for name in DATASETS}
    judge_rankings(loaded)
    figure_2(loaded)
    claim_5()
