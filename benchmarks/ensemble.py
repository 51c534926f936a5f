"""Calibrates and judges the label-free estimates: `python -m benchmarks.ensemble SHARED [PART...]`.

`calibrate` refits the shipped constants, and judges each pool with constants fitted without it.
`small` judges a few members on a few samples, `labels` the intervals from 100 labels, and
`peers` measures the baselines.
"""

import argparse
import itertools
import json
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import ensemble_pools as pools
from benchmarks.ensemble_pools import PUBLIC, TRAINED_ON, Pool, vote_accuracy
from benchmarks.ensemble_records import save
from foretrain import rank_ensembles
from foretrain.core.result import LEVEL, NORMAL_QUANTILE, wilson
from foretrain.ensemble.calibration import FILE, Calibration, angle, shipped

LADDER_REACHES = (0, 4, 6, 8)
ERRORS_PER_DISAGREEMENT = (0.9, 1.0, 1.1, 1.2)
PART_SIZES = (10, 5, 3)
PARTS = 20


def real_pools(shared: Path) -> list[Pool]:
    return [pools.public(shared, name) for name in PUBLIC] + [
        pools.trained(shared, name) for name in TRAINED_ON
    ]


def needed_margin(estimate: float, truth: float, doubt: float, samples: int) -> float:
    """The least margin whose interval would hold the truth."""
    noise = NORMAL_QUANTILE**2 / (4 * samples)
    return max((angle(estimate) - angle(truth)) ** 2 - noise, 0) ** 0.5 / doubt


def best_triple(pool: Pool) -> float:
    """The true accuracy of the best triple among the 16 best members."""
    leaders = np.argsort(-pool.accuracies)[:16]
    return max(
        vote_accuracy(pool.votes[list(triple)], pool.truth) for triple in itertools.combinations(leaders, 3)
    )


def judge(pool: Pool, best: float, calibration: Calibration) -> dict:
    ranking = rank_ensembles(pool.predictions, size=3, top=1, calibration=calibration)
    truths = pool.accuracies[[int(member.name) for member in ranking.members]]
    intervals, chosen = [member.accuracy for member in ranking.members], ranking.ensembles[0]
    real = vote_accuracy(pool.votes[list(map(int, chosen.members))], pool.truth)
    pairs, doubt = list(zip(intervals, truths, strict=True)), ranking.pool.doubt
    return {
        "error": np.mean([abs(interval.value - truth) for interval, truth in pairs]),
        "inside": np.mean([truth in interval for interval, truth in pairs]),
        "width": np.mean([interval.width for interval in intervals]),
        "loss": best - real,
        "ensemble_error": abs(chosen.accuracy.value - real),
        "ensemble_inside": real in chosen.accuracy,
        "single_is_as_good": ranking.single_is_as_good,
        "gain_over_single": real - pool.accuracies[int(ranking.best_single)],
        "margins": [
            needed_margin(interval.value, truth, doubt, len(pool.truth)) for interval, truth in pairs
        ],
    }


class Trials:
    """Pools and their random sub-pools, by (name, size), where size 0 is the whole."""

    def __init__(self, wholes: list[Pool]) -> None:
        self.cases = {}
        for whole, size in itertools.product(wholes, (0, *PART_SIZES)):
            parts = list(whole.parts(size, PARTS)) if 0 < size < len(whole.votes) else [whole]
            self.cases[whole.name, size] = [(part, best_triple(part)) for part in parts]
        self.judged = cache(self._judged)

    def _judged(self, name: str, size: int, calibration: Calibration) -> list[dict]:
        return [judge(*case, calibration) for case in self.cases[name, size]]

    def mean(self, key: str, names: list[str], sizes: tuple[int, ...], calibration: Calibration) -> float:
        groups = [self.judged(name, size, calibration) for name in names for size in sizes]
        return float(np.mean([np.mean([case[key] for case in group]) for group in groups]))

    def fit(self, without: str = "") -> Calibration:
        """The public pools, of deep nets, count as much as the trained ones, and alone choose the reach."""
        groups = [[name for name in group if name != without] for group in (PUBLIC, TRAINED_ON)]
        start = replace(shipped(), errors_per_disagreement=1.0, margin=1.0)
        reaches = [replace(start, ladder_reach=reach) for reach in LADDER_REACHES]
        fitted = min(reaches, key=lambda one: self.mean("loss", groups[0], (0, 10), one))
        levels = [replace(fitted, errors_per_disagreement=level) for level in ERRORS_PER_DISAGREEMENT]
        fitted = min(levels, key=lambda one: sum(self.mean("error", group, (0, 10), one) for group in groups))
        margins, weights = [], []
        for group, size in itertools.product(groups, (0, *PART_SIZES)):
            for name in group:
                needed = [margin for case in self.judged(name, size, fitted) for margin in case["margins"]]
                margins += needed
                weights += [1 / len(needed) / len(group)] * len(needed)
        margin = np.quantile(margins, LEVEL, weights=weights, method="inverted_cdf")
        return replace(fitted, margin=round(float(margin), 4))

    def rows(self, name: str, calibration: Calibration) -> list[dict]:
        keys = [key for key in self.judged(name, 0, calibration)[0] if key != "margins"]
        return [
            {"pool": name, "members": len(self.cases[name, size][0][0].votes), "part": size}
            | {key: self.mean(key, [name], (size,), calibration) for key in keys}
            | {"reach": calibration.ladder_reach, "level": calibration.errors_per_disagreement}
            for size in (0, *PART_SIZES)
        ]


def calibrate(shared: Path) -> None:
    real = real_pools(shared)
    simulated = list(pools.simulations())
    trials = Trials(real + simulated)
    save(
        "ensemble",
        [row for pool in real + simulated for row in trials.rows(pool.name, trials.fit(pool.name))],
    )
    FILE.write_text(json.dumps(asdict(trials.fit()), indent=2) + "\n")


def small(shared: Path, samples: int = 300, draws: int = 60) -> None:
    rows = []
    for pool in real_pools(shared):
        rng, cases = np.random.default_rng(0), []
        for draw in range(draws):
            members = rng.choice(len(pool.votes), 3 + draw % 3, replace=False)
            drawn = rng.permutation(len(pool.truth))[:samples]
            part = Pool(pool.name, pool.votes[np.ix_(members, drawn)], pool.truth[drawn])
            cases.append(judge(part, best_triple(part), shipped()))
        keys = [key for key in cases[0] if key != "margins"]
        rows.append({"pool": pool.name} | {key: np.mean([case[key] for case in cases]) for key in keys})
    save("ensemble_small", rows)


def labels(shared: Path, draws: int = 200, count: int = 100) -> None:
    rows = []
    for pool in (pools.public(shared, name) for name in PUBLIC):
        rng, best, outcomes = np.random.default_rng(0), best_triple(pool), []
        accuracies = pool.accuracies
        for _ in range(draws):
            drawn = rng.choice(len(pool.truth), count, replace=False)
            ranking = rank_ensembles(
                pool.predictions, top=1, labels=dict(zip(drawn, pool.truth[drawn], strict=True))
            )
            intervals = {int(member.name): member.accuracy for member in ranking.members}
            seen = (pool.votes[:, drawn] == pool.truth[drawn]).mean(axis=1)
            real = vote_accuracy(pool.votes[list(map(int, ranking.ensembles[0].members))], pool.truth)
            outcomes.append(
                {
                    "inside": np.mean([accuracies[member] in one for member, one in intervals.items()]),
                    "width": np.mean([one.width for one in intervals.values()]),
                    "wilson_width": np.mean([wilson(share, count).width for share in seen]),
                    "error": np.mean(
                        [abs(accuracies[member] - one.value) for member, one in intervals.items()]
                    ),
                    "ensemble_inside": real in ranking.ensembles[0].accuracy,
                    "loss": best - real,
                }
            )
        rows.append(
            {"pool": pool.name} | {key: np.mean([one[key] for one in outcomes]) for key in outcomes[0]}
        )
    save("ensemble_labels", rows)


def peers(shared: Path) -> None:
    from scipy.stats import mode

    rows = []
    for pool in real_pools(shared):
        agreement = (pool.votes == mode(pool.votes).mode).mean(axis=1)
        top_three = vote_accuracy(pool.votes[np.argsort(-agreement)[:3]], pool.truth)
        # crowd-kit keeps a dense confusion matrix for each member, which all of ImageNet would not fit.
        part = Pool(pool.name, pool.votes[:, ::50], pool.truth[::50]) if pool.name == "imagenet" else pool
        rows.append(
            {
                "pool": pool.name,
                "dawid_skene_error": np.abs(pools.dawid_skene(part.votes)() - part.accuracies).mean(),
                "majority_error": np.abs(agreement - pool.accuracies).mean(),
                "majority_loss": best_triple(pool) - top_three,
            }
        )
    save("ensemble_peers", rows)


def main() -> None:
    parts = {part.__name__: part for part in (calibrate, small, labels, peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds votes/ and corpus/")
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        shipped.cache_clear()
        parts[name](options.shared)


if __name__ == "__main__":
    main()
