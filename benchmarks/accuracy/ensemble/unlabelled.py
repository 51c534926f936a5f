"""Estimating and choosing with no labels, against the majority vote."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.stats import mode

from benchmarks.accuracy.ensemble.pools import Pool, families, real, save, ship, with_checkpoints
from foretrain import rank_ensembles
from foretrain.ensemble.accuracy import Calibration, angle, noise, shipped

REACHES = (4, 6, 8)
ERRORS_PER_DISAGREEMENT = (0.9, 1.0, 1.1)
COVERAGE = 0.93  # of all the members that the margin is fitted to: above 90%, since pools differ widely
PART_SIZES = (10, 5, 3)
PARTS = 8
PART_ROWS = 2000


@cache
def judge(pool: Pool, calibration: Calibration) -> dict:
    ranking = rank_ensembles(pool.predictions, top=1, calibration=calibration)
    truths = pool.accuracies[[int(member.name) for member in ranking.members]]
    intervals, triple = [member.accuracy for member in ranking.members], ranking.ensembles[0]
    values, agreement = (
        np.array([one.value for one in intervals]),
        (pool.votes == mode(pool.votes).mode).mean(axis=1),
    )
    misses = (angle(values) - angle(truths)) ** 2 - noise(len(pool.truth)) ** 2
    return {
        "error": np.abs(values - truths).mean(),
        "majority_error": np.abs(agreement - pool.accuracies).mean(),
        "inside": np.mean([truth in interval for interval, truth in zip(intervals, truths, strict=True)]),
        "width": np.median([interval.width for interval in intervals]),
        "loss": truths.max() - truths[0],
        "triple_loss": pool.best_triple - pool.accuracy(triple.members),
        "majority_triple_loss": pool.best_triple - pool.accuracy(np.argsort(-agreement)[:3]),
        "triple_error": abs(triple.accuracy.value - pool.accuracy(triple.members)),
        "triple_inside": pool.accuracy(triple.members) in triple.accuracy,
        "needed": misses.clip(0) ** 0.5
        / ranking.pool.estimate.doubt,  # the margin that would hold each truth
    }


def mean(key: str, groups: list[list[Pool]], calibration: Calibration) -> float:
    return float(np.mean([np.mean([judge(pool, calibration)[key] for pool in group]) for group in groups]))


def fit(cases: dict[tuple[str, str], list[Pool]]) -> Calibration:
    large = [group for (_, members), group in cases.items() if members in ("all", "10")]
    fitted = Calibration(ERRORS_PER_DISAGREEMENT[1], REACHES[1], margin=1, least_width=1)
    fitted = min(
        (replace(fitted, reach=reach) for reach in REACHES), key=lambda one: mean("triple_loss", large, one)
    )
    levels = (replace(fitted, errors_per_disagreement=level) for level in ERRORS_PER_DISAGREEMENT)
    fitted = min(levels, key=lambda one: mean("error", large, one))
    needed = [np.concatenate([judge(pool, fitted)["needed"] for pool in group]) for group in cases.values()]
    weights = np.concatenate([np.full(len(own), 1 / len(own)) for own in needed])
    margin = np.quantile(np.concatenate(needed), COVERAGE, weights=weights, method="inverted_cdf")
    return replace(fitted, margin=round(float(margin), 3), least_width=shipped().least_width)


def summary(name: str, members: str, group: list[Pool], calibration: Calibration) -> dict:
    figures = {
        key: mean(key, [group], calibration) for key in judge(group[0], calibration) if key != "needed"
    }
    constants = {key: value for key, value in asdict(calibration).items() if key != "least_width"}
    return {"pool": name, "members": members} | figures | constants


def parts(whole: Pool, size: int) -> Iterator[Pool]:
    rng = np.random.default_rng(size)
    for _ in range(PARTS):
        pool = whole.rows(rng.permutation(len(whole.truth))[:PART_ROWS])
        yield replace(pool, votes=pool.votes[rng.permutation(len(pool.votes))[:size]])


def run(shared: Path) -> None:
    wholes, rows = real(shared), []
    cases = {(whole.name, "all"): [whole] for whole in wholes}
    cases |= {
        (whole.name, str(size)): list(parts(whole, size))
        for whole, size in itertools.product(wholes, PART_SIZES)
    }
    for whole in wholes:
        calibration = fit({key: group for key, group in cases.items() if key[0] != whole.name})
        rows += [summary(*key, group, calibration) for key, group in cases.items() if key[0] == whole.name]
        crowded = [
            with_checkpoints(part, count)
            for part, count in zip(parts(whole, len(whole.votes)), itertools.cycle((5, 20)), strict=False)
        ]
        rows.append(summary(whole.name, "checkpoints", crowded, calibration))
    ship(fit(cases))
    save(
        "ensemble_unlabelled",
        rows + [summary(pool.name, "simulated", [pool], shipped()) for pool in families()],
    )
