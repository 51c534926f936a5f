"""Rebuilds the calibration of the forecast from scratch, and its tables in docs/method/scratch.md.

python -m benchmarks.fitting.forecast measure CORPUS    # runs the probes; delete its file to start anew
python -m benchmarks.fitting.forecast fit               # writes calibration.json and results/forecast.csv
"""

import argparse
import json
import math
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from scipy.optimize import brentq, minimize_scalar

from benchmarks.corpus import (
    EXTRA,
    RESULTS,
    TABLES,
    Task,
    points,
    read_lines,
    read_references,
    read_rows,
    read_tasks,
    rewrite_table,
)
from benchmarks.fitting.forecast_measuring import SIGNALS, measure_task
from benchmarks.fitting.regression import FIGURES, Case, calibrate, figures
from foretrain.core.result import LEVEL, Interval
from foretrain.forecast.calibration import SHIPPED, Growth, Shipped, Signals, ceiling_of, evidence_of, grown
from foretrain.forecast.efforts import EFFORTS
from foretrain.forecast.regression import Calibration, Evidence, logit

PAGE = "method/scratch.md"
FORECASTS = RESULTS / "forecast.csv"

_MOST_RATE = 10
_FLOOR = 0.05  # the quantile of the measured lifts under which no forecast goes
_GROUPS: dict[str, Callable[[Task], bool]] = {
    "all": lambda task: True,
    "of the corpus": lambda task: task in read_tasks(),
    "clean, of 1,000 images or fewer": lambda task: task.n_train <= 1000 and not task.label_noise,
    "of two classes": lambda task: task.n_classes == 2,
    "with wrong labels": lambda task: task.label_noise > 0,
    "of over 5,000 images": lambda task: task.n_train > 5000,
}


@dataclass(frozen=True, eq=False)
class Run(Case):
    about: Task
    signals: Signals
    row: dict


def read_runs(effort: str) -> list[Run]:
    """Older runs lack three signals. Two are the dataset's own, so the default probe's run supplies them."""
    tasks = {task.task: task for task in read_tasks() + read_tasks(EXTRA)}
    references, rows = read_references() | read_references(EXTRA), read_lines(SIGNALS)
    default = {row["task"]: row["signals"] for row in rows if row["effort"] == "default"}
    runs = []
    for row in sorted(
        (row for row in rows if row["effort"] == effort), key=lambda row: (row["task"], row["seed"])
    ):
        name = row["task"]
        signals = msgspec.convert(default[name] | {"sure_accuracy": math.nan} | row["signals"], Signals)
        runs.append(
            Run(name, tasks[name].family, evidence_of(signals), references[name], tasks[name], signals, row)
        )
    return runs


def outcomes(cases: Sequence[Case], folds: dict[str, Calibration]) -> list[tuple[Interval, float]]:
    return [(folds[case.family].forecast(case.evidence), case.truth) for case in cases]


def nested_pairs(runs: Sequence[Run], least: float, most: float) -> list[tuple[Run, Run]]:
    """Pairs of tasks that differ only in the larger having `least` to `most` times the training images."""
    plain = [run for run in runs if not run.about.classes and not run.about.label_noise]
    return [
        (small, large)
        for small in plain
        for large in plain
        if small.about.dataset == large.about.dataset and least < _factor(small, large) < most
    ]


def _factor(small: Run, large: Run) -> float:
    return large.about.n_train / small.about.n_train


def fit_growth(runs: Sequence[Run]) -> Growth:
    """The rate that errs least over the nested pairs, and the spread of the pairs' own rates."""
    pairs = nested_pairs(runs, 3, 20)

    def miss(rate: float, small: Run, large: Run) -> float:
        ceiling = ceiling_of(small.signals)
        return grown(small.truth, small.signals.majority, _factor(small, large), rate, ceiling) - large.truth

    rate = minimize_scalar(lambda rate: sum(abs(miss(rate, *pair)) for pair in pairs), bounds=(0, 3)).x
    rates = [
        brentq(miss, 0, _MOST_RATE, args=pair) if miss(_MOST_RATE, *pair) > 0 else _MOST_RATE
        for pair in pairs
    ]
    return Growth(Interval(float(rate), *np.quantile(rates, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()))


def growth_rows(runs: Sequence[Run], folds: dict[str, Calibration]) -> list[list[str]]:
    growths = {family: fit_growth([run for run in runs if run.family != family]) for family in folds}
    rows = [
        [
            "Pairs",
            "Error of the gain",
            '"Four times the data leaves 0.61 of the error"',
            "The 90% interval covers",
        ]
    ]
    for times, pairs in (4, nested_pairs(runs, 3, 6)), (16, nested_pairs(runs, 6, 20)):
        found = []
        for small, large in pairs:
            factor, gain = _factor(small, large), large.truth - small.truth
            now = folds[small.family].forecast(small.evidence)
            then = growths[small.family].interval(now, small.signals, factor)
            fixed = (1 - now.value) * (1 - 0.61 ** math.log(factor, 4))
            found.append([abs(then.value - now.value - gain), abs(fixed - gain), large.truth in then])
        error, fixed, covered = np.mean(found, 0)
        rows.append(
            [
                f"{len(pairs)}, at about {times} times the data",
                points(error, 2),
                points(fixed, 2),
                f"{covered:.0%}",
            ]
        )
    return rows


def peer_cases(runs: Sequence[Run]) -> dict[str, list[Case]]:
    """Each peer's number, and all else that it gives, as features for the calibration that foretrain gets."""
    peers = {row["task"]: row for row in read_rows(TABLES / "peers.csv")}
    probes = {
        row["task"]: row
        for row in read_rows(TABLES / "probes.csv")
        if row["probe"] == "paper-deep-normalized-10ep"
    }

    def probe(task: str) -> dict[str, float]:
        row = probes[task]
        level, early, late = (float(row[key]) for key in ("accuracy", "train_accuracy_1", "train_accuracy_8"))
        return {
            "level": logit(level),
            "rise": logit(level) - logit(early),
            "unfitted": 1 - late,
            "loss": float(row["loss"]),
        }

    readers = {
        "the paper's deep normalized probe, 10 epochs": probe,
        "DataEval's Bayes error, on ResNet-18 features": lambda task: {
            "level": logit(1 - float(peers[task]["dataeval_error_resnet18"]))
        },
        "DataEval's Bayes error, on pixels": lambda task: {
            "level": logit(1 - float(peers[task]["dataeval_error_pixels"]))
        },
        "spectral-metric's CSG": lambda task: {"level": -math.log(float(peers[task]["csg_resnet18"]) + 0.01)},
    }

    def case(run: Run, own: dict[str, float]) -> Case:
        size, classes = math.log(run.about.n_train), math.log(run.about.n_classes)
        own |= {"classes": classes, "texture": logit(run.signals.texture) - own["level"]}
        features = {
            "size": size,
            **own,
            **{f"size x {name}": (size - 7) * value for name, value in own.items()},
        }
        evidence = Evidence(own["level"], run.about.n_test, features, {"always": 1.0})
        return Case(run.task, run.family, evidence, run.truth)

    return {
        name: [case(run, read(run.task)) for run in runs if run.task in peers]
        for name, read in readers.items()
    }


def fit() -> None:
    runs = {effort: read_runs(effort) for effort in EFFORTS}
    fitted = {effort: calibrate(runs[effort], _FLOOR) for effort in EFFORTS}
    default, (_, folds) = runs["default"], fitted["default"]
    corpus = [run for run in default if run.about in read_tasks()]
    known = {run.task: run.truth for run in corpus if run.task == run.about.dataset}
    whole = Shipped({effort: fitted[effort][0] for effort in EFFORTS}, fit_growth(default), known)
    SHIPPED.write_text(json.dumps(msgspec.to_builtins(whole), indent=1) + "\n")
    with FORECASTS.open("w") as file:
        print("task,value,low,high,probe_accuracy,one_view,n_test,majority,texture,layout", file=file)
        for run, (found, _) in zip(corpus, outcomes(corpus, folds), strict=True):
            signals, row = run.signals, run.row
            numbers = *vars(found).values(), signals.accuracy, row["one_view"], signals.n_test
            print(
                run.task,
                *np.round([*numbers, signals.majority, signals.texture, row["layout"]], 4),
                sep=",",
                file=file,
            )

    groups = {words: [run for run in default if chosen(run.about)] for words, chosen in _GROUPS.items()}
    rows = [[f"{words} ({len(group)})", *figures(outcomes(group, folds))] for words, group in groups.items()]
    rewrite_table(PAGE, "groups", [["Tasks", *FIGURES], *rows])
    rows = [[effort, *figures(outcomes(runs[effort], fitted[effort][1]))] for effort in EFFORTS]
    rewrite_table(PAGE, "efforts", [["Effort", *FIGURES], *rows])
    rivals = {
        name: outcomes(cases, calibrate(cases, _FLOOR)[1]) for name, cases in peer_cases(default).items()
    }
    rows = [
        [name, *figures(found)]
        for name, found in ({"**foretrain**": outcomes(corpus, folds)} | rivals).items()
    ]
    rewrite_table(PAGE, "peers", [["Forecast", *FIGURES], *rows])
    rewrite_table(PAGE, "growth", growth_rows(default, folds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=("measure", "fit"))
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("--device")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    if options.step == "fit":
        return fit()
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        list(
            pool.map(
                partial(measure_task, options.corpus, device_wanted=options.device),
                read_tasks() + read_tasks(EXTRA),
            )
        )


if __name__ == "__main__":
    main()
