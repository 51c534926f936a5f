"""Choosing with a few labels, against Model Selector and against random labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import xlogy

from benchmarks.accuracy.ensemble.pools import PUBLIC, RESULTS, Pool, families, real, save, ship
from foretrain import rank_ensembles
from foretrain.core.result import wilson
from foretrain.core.tables import read_table
from foretrain.ensemble.accuracy import Calibration, at_least, noise, shipped
from foretrain.ensemble.results import Ranking

DRAWS = 24
MOST_ROWS = 2000
LEAST_WIDTHS = np.arange(0, 1.01, 0.05).round(2)
ROUNDS = (10, 10, 10, 10, 10, 25, 25)


def model_selector(pool: Pool, count: int, rng: np.random.Generator, noise: float = 0.46) -> float:
    """The accuracy of the member that the rule of Okanovic and others (2024) picks, one label at a time.

    It asks for the sample that leaves the lowest expected entropy of which member is best, with all classes
    equally likely, and picks the member that was right most often.
    """
    odds, classes = (1 - noise) / noise, len(np.unique(pool.truth))
    samples, answers = np.unique(np.c_[np.indices(pool.votes.shape)[1].ravel(), pool.votes.ravel()], axis=0).T
    backs = (pool.votes[:, samples] == answers).astype(float)
    unchosen = classes - np.bincount(samples)
    right, asked = np.zeros(len(pool.votes)), np.zeros(len(pool.truth), bool)
    for _ in range(count):
        chances = odds**right / (odds**right).sum()
        terms, backing = xlogy(chances, chances), chances @ backs
        total = 1 + (odds - 1) * backing
        after = (
            np.log(total) - (terms.sum() + (odds - 1) * terms @ backs + odds * np.log(odds) * backing) / total
        )
        expected = np.bincount(samples, after) - unchosen * terms.sum() + 1e-10 * rng.random(len(asked))
        asked[row := np.where(asked, np.inf, expected).argmin()] = True
        right += pool.votes[:, row] == pool.truth[row]
    return pool.accuracies[right == right.max()].mean()


def most_right(pool: Pool, count: int, rng: np.random.Generator) -> np.ndarray:
    """The members, by how many of some random labels they match."""
    rows = rng.choice(len(pool.truth), count, replace=False)
    return np.argsort(-(pool.votes[:, rows] == pool.truth[rows]).sum(axis=1) - rng.random(len(pool.votes)))


def rankings(pool: Pool, calibration: Calibration, seed: int) -> Iterator[tuple[str, Ranking, list[int]]]:
    def rank(rows: list[int]) -> Ranking:
        labels = {row: pool.truth[row] for row in rows}
        return rank_ensembles(pool.predictions, labels=labels, top=1, seed=seed, calibration=calibration)

    ranking = first = rank([])
    rows: list[int] = []
    for count in ROUNDS:
        ranking = rank(rows := rows + ranking.to_label(count))
        if len(rows) in (50, 100):
            yield f"{len(rows)} in rounds", ranking, rows
    yield "50 at once", rank(rows := first.to_label(50)), rows
    rows = np.random.default_rng(seed).choice(len(pool.truth), 100, replace=False).tolist()
    yield "100 random", rank(rows), rows


def trials(whole: Pool, calibration: Calibration) -> Iterator[dict]:
    """The least width is left out, since it changes no choice and `held` can add any."""
    calibration = replace(calibration, least_width=0)
    for seed in range(DRAWS if whole.name in PUBLIC[:6] else DRAWS // 2):
        rng = np.random.default_rng([seed, 1])
        pool = whole.rows(rng.permutation(len(whole.truth))[:MOST_ROWS])
        best = pool.accuracies.max()
        peers = {
            "model_selector_loss": best - model_selector(pool, 50, rng),
            "random_labels_loss": best - pool.accuracies[most_right(pool, 50, rng)[0]],
            "random_top_three_loss": pool.best_triple - pool.accuracy(most_right(pool, 100, rng)[:3]),
        }
        for labels, ranking, rows in rankings(pool, calibration, seed):
            chosen = [
                ranking.ensembles[0],
                *(
                    replace(ranking.ensembles[0], members=[one.name], accuracy=one.accuracy)
                    for one in ranking.members
                ),
            ]
            truths = np.array([pool.accuracy(one.members) for one in chosen])
            values, lows, highs = np.array(
                [[one.accuracy.value, one.accuracy.low, one.accuracy.high] for one in chosen]
            ).T
            deployed = pool.accuracy(ranking.recommended.members)
            yield {
                "labels": labels,
                "loss": best - truths[1],
                "triple_loss": pool.best_triple - truths[0],
                "triple_error": abs(values[0] - truths[0]),
                "member_error": np.abs(values - truths)[1:].mean(),
                "recommended_loss": max(best, pool.best_triple) - deployed,
                "confidence": ranking.recommended.confidence,
                "within_a_point": pool.within_a_point(ranking.recommended.members),
                "settled": ranking.recommended.settled,
                "wrongly_settled": ranking.recommended.settled
                and not pool.within_a_point(ranking.recommended.members),
                **peers,
                "intervals": (values, lows, highs),
                "truths": truths,
                "noise": noise(len(rows)) * (1 - len(rows) / len(pool.truth)) ** 0.5,
                "wilson_width": np.mean([wilson(truth, len(rows)).width for truth in truths[1:]]),
            }


def held(outcomes: list[dict], least_width: float) -> tuple[np.ndarray, np.ndarray]:
    """Whether each interval holds its truth, and its width: (trials, the triple and then the members)."""
    ends = np.array([at_least(*one["intervals"], least_width * one["noise"]) for one in outcomes])
    lows, highs, truths = ends[:, 0], ends[:, 1], np.array([one["truths"] for one in outcomes])
    return (lows <= truths) & (truths <= highs), highs - lows


def summaries(name: str, outcomes: list[dict], least_width: float) -> Iterator[dict]:
    for labels in dict.fromkeys(one["labels"] for one in outcomes):
        alike = [one for one in outcomes if one["labels"] == labels]
        inside, widths = held(alike, least_width)
        keys = [key for key in alike[0] if key not in ("labels", "intervals", "truths", "noise")]
        yield {
            "pool": name,
            "labels": labels,
            "draws": len(alike),
            "least_width": least_width,
            "inside": inside[:, 1:].mean(),
            "triple_inside": inside[:, 0].mean(),
            "width": widths[:, 1:].mean(),
            **{key: np.mean([one[key] for one in alike]) for key in keys},
            "loss_standard_error": np.std([one["loss"] for one in alike]) / len(alike) ** 0.5,
        }


def fit_least_width(pools: list[list[dict]]) -> float:
    """The most cautious one that keeps every pool's intervals narrower than Wilson's."""

    def narrower(pool: list[dict], least_width: float) -> bool:
        return all(row["width"] < row["wilson_width"] for row in summaries("", pool, least_width))

    return float(next((one for one in LEAST_WIDTHS[::-1] if all(narrower(pool, one) for pool in pools)), 0))


def run(shared: Path) -> None:
    kept = {
        row["pool"]: replace(
            shipped(), **{key: float(row[key]) for key in ("errors_per_disagreement", "reach")}
        )
        for row in read_table(RESULTS / "ensemble_unlabelled.csv").to_pylist()
    }
    outcomes = {pool.name: list(trials(pool, kept[pool.name])) for pool in real(shared)}
    rows = []
    for name, own in outcomes.items():
        rows += summaries(
            name, own, fit_least_width([other for other in outcomes.values() if other is not own])
        )
    ship(replace(shipped(), least_width=fit_least_width(list(outcomes.values()))))
    for pool in families():
        rows += summaries(pool.name, list(trials(pool, shipped())), shipped().least_width)
    save("ensemble_labelled", rows)
