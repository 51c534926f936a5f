"""Rebuilds the forecast's calibration, and prints how well it does on families that it has not seen.

    python -m benchmarks.fitting.forecast measure CORPUS    # runs the probes; delete its file to start anew
    python -m benchmarks.fitting.forecast fit CORPUS        # writes calibration.json and results/forecast.csv

Each family is forecast by a calibration fitted wholly on the others, from one seed's probe, as a user's is.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.corpus import EXTRA, RESULTS, Task, read_lines, read_references, read_rows, read_tasks
from benchmarks.fitting.forecast_fitting import Run, fit_calibration, fit_growth, nested_pairs
from benchmarks.fitting.forecast_measuring import measure_task
from foretrain.core.result import Interval
from foretrain.forecast.calibration import SHIPPED, Calibration, Shipped, Signals, logit, share_of
from foretrain.forecast.efforts import EFFORTS

SIGNALS = RESULTS / "forecast_signals.jsonl"
CPU_SIGNALS = RESULTS / "forecast_signals_cpu.jsonl"
_VARIED = ("cifar10", "cifar100.n6250", "flowers5", "knee-oa", "mnist.n470")


def read_runs(path: Path, tasks: list[Task], references: dict[str, float], effort: str) -> list[Run]:
    by_name = {task.task: task for task in tasks}
    rows = [row for row in read_lines(path) if row["effort"] == effort]
    return [
        Run(
            by_name[row["task"]],
            row["seed"],
            msgspec.convert(row["signals"], Signals),
            references[row["task"]],
        )
        for row in sorted(rows, key=lambda row: (row["task"], row["seed"]))
    ]


def others(runs: list[Run], family: str) -> list[Run]:
    return [run for run in runs if run.task.family != family]


def print_row(
    name: str, truth: list[float], values: list[float], intervals: list[Interval] | None = None
) -> None:
    errors = np.subtract(values, truth)
    cells = [f"{100 * np.abs(errors).mean():.2f}", f"{1 - np.mean(errors**2) / np.var(truth):.3f}", "", ""]
    if intervals:
        cells[2] = (
            f"{np.mean([real in interval for real, interval in zip(truth, intervals, strict=True)]):.1%}"
        )
        cells[3] = f"{100 * np.mean([interval.width for interval in intervals]):.1f}"
    print("|", " | ".join([name, *cells]), "|")


def print_forecasts(name: str, runs: list[Run], folds: dict[str, Calibration]) -> None:
    intervals = [folds[run.task.family].forecast(run.signals) for run in runs]
    print_row(name, [run.reference for run in runs], [interval.value for interval in intervals], intervals)


def print_peers(corpus: Path, tasks: list[Task], references: dict[str, float]) -> None:
    """Each peer's number through a line fitted on the other families, in accuracy or log odds, the better."""
    peers = {row["task"]: row for row in read_rows(corpus / "peers.csv")}
    probes = {(row["probe"], row["task"]): float(row["accuracy"]) for row in read_rows(corpus / "probes.csv")}
    numbers = {
        "the paper's deep normalized probe": lambda name: probes["paper-deep-normalized-10ep", name],
        "DataEval, on ResNet-18 features": lambda name: float(peers[name]["dataeval_error_resnet18"]),
        "DataEval, on pixels": lambda name: float(peers[name]["dataeval_error_pixels"]),
        "spectral-metric's CSG": lambda name: float(peers[name]["csg_resnet18"]),
    }
    truth, families = (
        np.array([references[task.task] for task in tasks]),
        np.array([task.family for task in tasks]),
    )

    def left_out(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        lines = {
            family: np.polyfit(x[families != family], y[families != family], 1) for family in set(families)
        }
        return np.array([np.polyval(lines[family], value) for family, value in zip(families, x, strict=True)])

    to_logit, to_share = np.vectorize(logit), np.vectorize(share_of)
    for name, number in numbers.items():
        x = np.array([number(task.task) for task in tasks])
        fits = [
            left_out(x, truth).clip(0, 1),
            to_share(left_out(to_logit(x) if x.max() <= 1 else x, to_logit(truth))),
        ]
        print_row(name, truth, min(fits, key=lambda values: np.abs(values - truth).mean()))


def print_repeatability(runs: list[Run], on_cpu: list[Run], folds: dict[str, Calibration]) -> None:
    values: dict[str, list[float]] = {}
    for run in runs:
        values.setdefault(run.task.task, []).append(100 * folds[run.task.family].forecast(run.signals).value)
    spreads = {task: np.std(found, ddof=1) for task, found in values.items()}
    print(
        f"\nStandard deviation over seeds: mean {np.mean(list(spreads.values())):.2f}, "
        f"most {max(spreads.values()):.2f};"
    )
    print(", ".join(f"{task} {spreads[task]:.2f}" for task in _VARIED if task in spreads))
    if on_cpu:
        gaps = [
            100 * folds[run.task.family].forecast(run.signals).value - np.mean(values[run.task.task])
            for run in on_cpu
        ]
        print(
            f"CPU less the mean of the GPU's seeds: mean {np.mean(gaps):+.2f}, deviation {np.std(gaps):.2f}"
        )


def print_growth(runs: list[Run], tasks: list[Task], folds: dict[str, Calibration]) -> None:
    references = {run.task.task: run.reference for run in runs}
    growths = {family: fit_growth(others(runs, family)) for family in folds}
    for least, most in ((3, 6), (6, 20)):
        errors, fixed, covered, pairs = [], [], [], nested_pairs(tasks, least, most)
        for small, large in pairs:
            factor, gain = large.n_train / small.n_train, references[large.task] - references[small.task]
            for run in (run for run in runs if run.task == small):
                now = folds[small.family].forecast(run.signals)
                then = growths[small.family].interval(now, run.signals, factor)
                errors.append(abs(then.value - now.value - gain))
                fixed.append(abs((1 - now.value) * (1 - 0.61 ** (np.log(factor) / np.log(4))) - gain))
                covered.append(references[large.task] in then)
        print(
            f"{least} to {most} times the data, {len(pairs)} pairs: "
            f"error of the gain {100 * np.mean(errors):.2f} "
            f"(0.61 times the error rate: {100 * np.mean(fixed):.2f}); "
            f"the interval covers {np.mean(covered):.1%}"
        )


def fit(corpus: Path, path: Path) -> None:
    tasks, extra = read_tasks(corpus), read_tasks(EXTRA)
    references = read_references(corpus) | read_references(EXTRA)
    read = partial(read_runs, tasks=tasks + extra, references=references)
    runs = {effort: read(path, effort=effort) for effort in EFFORTS}
    families = sorted({task.family for task in tasks})
    folds = {effort: {f: fit_calibration(others(runs[effort], f)) for f in families} for effort in EFFORTS}

    def among(found: list[Run], wanted: list[Task]) -> list[Run]:
        return [run for run in found if run.task in wanted]

    print(
        "| forecast | mean absolute error | R² | the 90% interval covers | its mean width |\n"
        + "|---" * 5
        + "|"
    )
    on_cpu = among(read(CPU_SIGNALS, effort="default"), tasks)
    for effort in EFFORTS:
        print_forecasts(f"foretrain, {effort}", among(runs[effort], tasks), folds[effort])
    if on_cpu:
        print_forecasts("foretrain, default, on a CPU", on_cpu, folds["default"])
    print_peers(corpus, tasks, references)
    for effort in EFFORTS:
        print_forecasts(
            f"foretrain, {effort}, on the {len(extra)} further tasks",
            among(runs[effort], extra),
            folds[effort],
        )
    print_repeatability(among(runs["default"], tasks), on_cpu, folds["default"])
    print_growth(runs["default"], tasks, folds["default"])

    efforts = {effort: fit_calibration(runs[effort]) for effort in EFFORTS}
    known = {task.task: references[task.task] for task in tasks if task.task == task.dataset}
    whole = Shipped(efforts, fit_growth(runs["default"]), known)
    SHIPPED.write_text(json.dumps(msgspec.to_builtins(whole), indent=1) + "\n")
    with (RESULTS / "forecast.csv").open("w") as file:
        print("task,value,low,high,probe_accuracy", file=file)
        for run in (run for run in among(runs["default"], tasks) if run.seed == 0):
            found = folds["default"][run.task.family].forecast(run.signals)
            numbers = found.value, found.low, found.high, run.signals.accuracy
            print(run.task.task, *(f"{number:.4f}" for number in numbers), sep=",", file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "step", choices=("measure", "measure-cpu", "fit"), help="measure-cpu is a check, not fitted on"
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--device")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--signals", type=Path, default=SIGNALS)
    options = parser.parse_args()
    tasks = read_tasks(options.corpus)
    if options.step == "fit":
        fit(options.corpus, options.signals)
    elif options.step == "measure-cpu":
        for task in tasks:
            measure_task(options.corpus, task, "cpu", CPU_SIGNALS, {"default": 1})
    else:
        measure = partial(measure_task, options.corpus, device_wanted=options.device, out=options.signals)
        with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(measure, tasks + read_tasks(EXTRA)))


if __name__ == "__main__":
    main()
