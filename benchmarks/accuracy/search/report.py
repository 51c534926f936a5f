"""The search benchmark's last step: prints its tables, and keeps the first in results/search.csv."""

from pathlib import Path

import numpy as np

from benchmarks.accuracy.search.trials import FOUND, MAX_MACS, Trial, read_trials
from benchmarks.corpus import RESULTS, read_tasks
from benchmarks.fitting.predictor_data import read_measurements, write_table
from foretrain.engine.recipes import architecture_steps
from foretrain.nets.architecture import parse_architecture
from foretrain.nets.cost import cost


def report(corpus: Path, trained: Path) -> None:
    tasks = {task.task: task for task in read_tasks(corpus)}
    wanted = {trial.key for trial in read_trials(FOUND)}
    trials = [
        trial
        for trial in read_trials(trained)
        if trial.key in wanted and trial.steps == architecture_steps(tasks[trial.task].n_train)
    ]
    print(f"{len(trials)} of {len(wanted)} runs are done.\n")
    rivals = {}
    for run in read_measurements(corpus):
        if (macs := cost(parse_architecture(run), tasks[run["task"]].n_classes).macs) <= MAX_MACS:
            rivals.setdefault(run["task"], []).append((macs, run["accuracy"]))
    nets: dict[tuple[str, str, str], list[Trial]] = {}
    for trial in trials:
        nets.setdefault((trial.kind, trial.task, trial.name), []).append(trial)
    means = {net: np.mean([trial.accuracy for trial in runs]) for net, runs in nets.items()}

    rows = [
        {
            "task": task,
            "main": kind == "main",
            "predicted": runs[0].predicted.value,
            "found": means[kind, task, name],
            "best_measured": max(accuracy for _, accuracy in rivals[task]),
            "largest_measured": max(rivals[task])[1],
        }
        for (kind, task, name), runs in nets.items()
        if name == "search 0"
    ]
    if rows:
        write_table(rows, RESULTS / "search.csv")
    _head("task", "predicted", "found net", "best measured net", "largest measured net")
    for is_main in (True, False):
        if group := {row["task"]: list(row.values())[2:] for row in rows if row["main"] == is_main}:
            for task, figures in group.items() if is_main else ():
                _row(task, *figures)
            _row(
                f"mean of {'these' if is_main else 'the other'} {len(group)}",
                *np.mean(list(group.values()), 0),
            )

    _head("task", "mean of the searches", "standard deviation", "best")
    for task in dict.fromkeys(task for _, task, name in nets if name == "search 1"):
        searches = [mean for (kind, other, _), mean in means.items() if (kind, other) == ("main", task)]
        _row(task, np.mean(searches), np.std(searches, ddof=1), max(searches))

    print()
    if gaps := [trial.accuracy - trial.measured for trial in trials if trial.kind == "repeat"]:
        print(
            f"{len(gaps)} runs of the corpus, repeated: off by {100 * np.abs(gaps).mean():.1f} points "
            f"on average ({100 * np.mean(gaps):+.1f} with signs), at most {100 * np.abs(gaps).max():.1f}."
        )
    for label, kinds in {"found": ("main", "other"), "named": ("named",)}.items():
        if runs := [trial for trial in trials if trial.kind in kinds]:
            covered = np.mean([trial.accuracy in trial.predicted for trial in runs])
            misses = [trial.accuracy - trial.predicted.value for trial in runs]
            print(
                f"{len(runs)} runs of {label} nets: {covered:.0%} within their intervals, off by "
                f"{100 * np.abs(misses).mean():.1f} points on average "
                f"({100 * np.mean(misses):+.1f} with signs)."
            )


def _head(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def _row(label: str, *shares: float) -> None:
    print(f"| {label} | {' | '.join(f'{100 * share:.1f}' for share in shares)} |")
