"""Rebuilds the forecast of the pretrained options, and its tables in docs/method/options.md.

    python -m benchmarks.fitting.transfer measure FOLDER    # the signals of each task that was trained
    python -m benchmarks.fitting.transfer fit               # writes transfer.json

FOLDER is that of `benchmarks.accuracy.ground_truth`. Nothing is fitted to the sources marked `final`.
"""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import msgspec
import numpy as np
from scipy.optimize import minimize_scalar

from benchmarks.accuracy.fullsize import MANY_CLASSES, SOURCES, USUAL_TRAIN
from benchmarks.accuracy.ground_truth import RUNS, tasks
from benchmarks.corpus import RESULTS, TABLES, points, read_lines, read_rows, rewrite_table
from benchmarks.fitting.forecast_measuring import rounded
from benchmarks.fitting.regression import FIGURES, Case, calibrate, figures
from foretrain.core.progress import silent
from foretrain.core.result import Interval, wilson
from foretrain.data.leaks import without_leaks
from foretrain.forecast.decision import Goal, best_of
from foretrain.forecast.estimate import read_request
from foretrain.forecast.ladder import LADDER, SMALL, STRONG, TUNED
from foretrain.forecast.pretrained import frozen_nets, signals_of
from foretrain.forecast.regression import balanced_like
from foretrain.forecast.scratch import study_scratch
from foretrain.forecast.transfer import (
    SHIPPED,
    Signals,
    Transfer,
    growth_evidence,
    strong_evidence,
    tuned_evidence,
)
from foretrain.runs.metrics import accuracies

PAGE = "method/options.md"
SIGNALS = RESULTS / "transfer_signals.jsonl"

_PROBE = "probe"
_METHODS = {rung.net.name: rung.method for rung in LADDER}
_MACS = {_PROBE: 0} | {rung.net.name: rung.macs for rung in LADDER}
_FORECAST = {"fine-tuned MobileNetV3-large": TUNED.net.name, "frozen DINOv2-small": STRONG.net.name}
_SAME_TEST = 0.75  # more training images can leak so many test images that the test is another one
_DECAYS = 0.3, 0.99


@dataclass(frozen=True, eq=False)
class Measured:
    task: str
    n_train: int
    signals: Signals
    scores: dict[str, dict[str, Interval]]  # by net, as `train` reached them

    @property
    def source(self) -> str:
        return self.task.split(".")[0]

    @property
    def family(self) -> str:
        return SOURCES[self.source].family

    @property
    def plain(self) -> bool:
        return self.task.count(".") == 1

    def truth(self, net: str) -> float:
        return self.scores[net]["accuracy"].value

    def forecast(self, net: str, transfer: Transfer) -> Interval:
        """As `estimate` gives it where it measures only the small net and the probe."""
        if net == _PROBE or (net == SMALL.net.name and self.n_train == self.signals.n_train):
            return self.scores[net]["accuracy"]
        return self.grown(net, transfer, 1)

    def grown(self, net: str, transfer: Transfer, factor: float) -> Interval:
        now = {
            SMALL.net.name: self.scores["sample"]["accuracy"],
            STRONG.net.name: transfer.strong.forecast(strong_evidence(self.signals)),
            TUNED.net.name: transfer.tuned.forecast(tuned_evidence(self.signals)),
        }[net]
        return transfer.grown(now, self.signals, _METHODS[net], factor * self.n_train / self.signals.n_train)

    def best(self, transfer: Transfer, nets: Sequence[str] = tuple(_MACS)) -> str:
        options = [
            SimpleNamespace(
                net=net,
                macs=_MACS[net],
                params=0,
                latency_ms=0,
                score=lambda _, net=net: self.forecast(net, transfer),
            )
            for net in nets
        ]
        return best_of(options, Goal(), False).net


def measure(folder: Path) -> None:
    trained, done = {run["task"] for run in read_lines(RUNS)}, {row["task"] for row in read_lines(SIGNALS)}
    request = read_request("default", 0, None)
    for task in tasks(folder):
        if task.name in trained - done:
            given = task.load(folder)
            scratch = study_scratch(given, request, silent)
            data = without_leaks(given, keep=False, seed=0, progress=silent)[0]
            small, *_ = ladder = frozen_nets(data, request, True, silent)
            row = {
                "task": task.name,
                "n_train": data.train.total,
                "probe": scratch.outlooks[0].option.accuracy.value,
                "sample": np.mean(small.head.logits(small.test).argmax(1).numpy() == small.data.test.labels),
                "signals": asdict(signals_of(ladder, scratch, request.seed)),
            }
            with SIGNALS.open("a") as file:
                file.write(json.dumps(rounded(row)) + "\n")


def read_measured() -> list[Measured]:
    """The tasks on which every option has been trained."""
    scores = defaultdict(dict)
    for run in read_lines(RUNS):
        scores[run["task"]][run["net"]] = accuracies(
            *(np.array(run[key].split(), int) for key in ("labels", "predictions"))
        )
    return [
        Measured(
            row["task"],
            row["n_train"],
            msgspec.convert(row["signals"], Signals),
            scores[row["task"]]
            | {key: {"accuracy": wilson(row[key], row["signals"]["n_test"])} for key in (_PROBE, "sample")},
        )
        for row in read_lines(SIGNALS)
        if scores[row["task"]].keys() == _METHODS.keys()
    ]


def nested_pairs(measured: Sequence[Measured], least: float, most: float) -> list[tuple[Measured, Measured]]:
    """Tasks that differ only in the larger having `least` to `most` times the training images."""
    return [
        (small, large)
        for small in measured
        for large in measured
        if small.plain and large.plain and small.source == large.source
        if SOURCES[small.source].classes <= MANY_CLASSES or large.n_train <= USUAL_TRAIN
        if large.signals.n_test >= _SAME_TEST * small.signals.n_test
        if least < large.n_train / small.n_train < most
    ]


def fit_transfer(measured: Sequence[Measured]) -> tuple[Transfer, dict[str, Transfer]]:
    """The one to ship, and for each family one that was fitted without it."""
    whole = [each for each in measured if each.n_train == each.signals.n_train]
    strong, tuned = (
        calibrate(
            [
                Case(each.task, each.family, evidence(each.signals), each.truth(rung.net.name))
                for each in whole
            ]
        )
        for rung, evidence in ((STRONG, strong_evidence), (TUNED, tuned_evidence))
    )
    growth = calibrate(
        [
            Case(
                f"{small.task} {net}",
                small.family,
                growth_evidence(small.signals, small.truth(net), method),
                large.truth(net),
            )
            for small, large in nested_pairs(whole, 3.5, 4.5)
            for net, method in _METHODS.items()
        ]
    )

    def completed(known: Sequence[Measured], *calibrations: object) -> Transfer:
        def error(decay: float) -> float:
            transfer = Transfer(*calibrations, decay)
            return sum(
                abs(
                    transfer.grown(
                        small.scores[net]["accuracy"], small.signals, method, large.n_train / small.n_train
                    ).value
                    - large.truth(net)
                )
                for small, large in nested_pairs(known, 4.5, math.inf)
                for net, method in _METHODS.items()
            )

        return Transfer(*calibrations, float(minimize_scalar(error, bounds=_DECAYS).x))

    folds = {
        family: completed(
            [each for each in measured if each.family != family],
            *(found.get(family, shipped) for shipped, found in (strong, tuned, growth)),
        )
        for family in strong[1]
    }
    return completed(measured, strong[0], tuned[0], growth[0]), folds


def option_rows(
    groups: dict[str, list[Measured]], transfer_for: Callable[[Measured], Transfer]
) -> list[list[str]]:
    rows = [["Option", "Tasks", *FIGURES]]
    for name, net in _FORECAST.items():
        for words, group in groups.items():
            outcomes = [(each.forecast(net, transfer_for(each)), each.truth(net)) for each in group]
            rows.append([name, f"{words} ({len(group)})", *figures(outcomes)])
        outcomes = [
            (
                balanced_like(
                    each.forecast(net, transfer_for(each)),
                    each.truth(SMALL.net.name),
                    each.scores[SMALL.net.name]["balanced_accuracy"],
                ),
                each.scores[net]["balanced_accuracy"].value,
            )
            for each in groups["all"]
        ]
        rows.append([name, "all, by balanced accuracy", *figures(outcomes)])
    return rows


def choice_rows(
    groups: dict[str, list[Measured]], transfer_for: Callable[[Measured], Transfer]
) -> list[list[str]]:
    rows = [
        [
            "Tasks",
            "`best`",
            "The really best option",
            "Always DINOv2",
            "Always fine-tuned",
            "A stock fine-tune",
        ]
    ]
    stock = {f"{row['task']}.n800": float(row["fine_tuned"]) for row in read_rows(TABLES / "stock.csv")}
    compared = [each for words in ("all", "final") for each in groups.get(words, []) if each.task in stock]
    for words, group in (
        {key: groups[key] for key in ("all", "final") if key in groups} | {"with a stock fine-tune": compared}
    ).items():
        found = [
            [
                each.truth(each.best(transfer_for(each))),
                max(map(each.truth, _MACS)),
                each.truth(STRONG.net.name),
                each.truth(TUNED.net.name),
            ]
            for each in group
        ]
        peer = points(fmean(stock[each.task] for each in group)) if group is compared else ""
        rows.append([f"{words} ({len(group)})", *map(points, np.mean(found, 0)), peer])
    return rows


def growth_rows(
    groups: dict[str, list[Measured]], transfer_for: Callable[[Measured], Transfer]
) -> list[list[str]]:
    rows = [
        [
            "Pairs",
            "Error of the gain",
            "That of a fixed share of the error, refitted",
            "The 90% interval covers",
            "Its mean width",
        ]
    ]

    def fixed_miss(share: float, small: Measured, large: Measured) -> float:
        net = small.best(transfer_for(small), list(_METHODS))
        room = 1 - small.forecast(net, transfer_for(small)).value
        return abs(
            room * (1 - share ** math.log(large.n_train / small.n_train, 4))
            - large.truth(net)
            + small.truth(net)
        )

    fitted = nested_pairs(groups["all"], 3.5, 4.5)
    for words, group in ((key, groups[key]) for key in ("all", "final") if key in groups):
        for times, pairs in ("4", nested_pairs(group, 3.5, 4.5)), ("over 4.5", nested_pairs(group, 4.5, 17)):
            found = []
            for small, large in pairs:
                transfer, others = (
                    transfer_for(small),
                    [pair for pair in fitted if pair[0].family != small.family],
                )
                net = small.best(transfer, list(_METHODS))
                then = small.grown(net, transfer, large.n_train / small.n_train)
                miss = then.value - small.forecast(net, transfer).value - large.truth(net) + small.truth(net)
                share = minimize_scalar(
                    lambda share, pairs=others: sum(fixed_miss(share, *pair) for pair in pairs),
                    bounds=(0, 1),
                    options={"xatol": 0.005},
                ).x
                found.append(
                    [abs(miss), fixed_miss(share, small, large), large.truth(net) in then, then.width]
                )
            if found:
                error, fixed, covered, width = np.mean(found, 0)
                name = f"{len(pairs)}{' final' * (words == 'final')}, at {times} times the data"
                rows.append([name, points(error, 2), points(fixed, 2), f"{covered:.0%}", points(width)])
    return rows


def fit() -> None:
    everything = read_measured()
    measured = [each for each in everything if not SOURCES[each.source].final]
    whole, folds = fit_transfer(measured)
    SHIPPED.write_text(json.dumps(msgspec.to_builtins(whole), indent=1) + "\n")
    groups = {
        "all": measured,
        "of 200 images": [each for each in measured if each.n_train <= 200],
        "of up to 800": [each for each in measured if 200 < each.n_train <= 800],
        "of up to 3,200": [each for each in measured if 800 < each.n_train <= 3200],
        "of more": [each for each in measured if each.n_train > 3200],
        "of two classes": [each for each in measured if each.signals.classes == 2],
        "with wrong labels": [each for each in measured if each.task.endswith(".noisy")],
        "final": [each for each in everything if each not in measured],
    }
    for name, rows in {"options": option_rows, "choice": choice_rows, "growth": growth_rows}.items():
        table = rows(
            {words: group for words, group in groups.items() if group},
            lambda each: folds.get(each.family, whole),
        )
        rewrite_table(PAGE, name, table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=("measure", "fit"))
    parser.add_argument("folder", type=Path, nargs="?")
    options = parser.parse_args()
    fit() if options.step == "fit" else measure(options.folder)
