"""The search benchmark's last step: writes its tables into docs/method/search.md."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.accuracy.search.finding import measured_probes
from benchmarks.accuracy.search.trials import FOUND, MAX_MACS, Trial, read_trials
from benchmarks.corpus import points, read_tasks, rewrite_table
from benchmarks.fitting.predictor import PAGE
from benchmarks.fitting.predictor_data import read_measurements
from foretrain.engine.recipes import architecture_steps
from foretrain.nets.architecture import parse_architecture
from foretrain.nets.cost import cost


def report(trained: Path) -> None:
    tasks, probes = {task.task: task for task in read_tasks()}, measured_probes()
    trials = [
        trial
        for trial in read_trials(trained)
        if trial.steps == architecture_steps(tasks[trial.task].n_train)
    ]
    accuracies = {trial.key: trial.accuracy for trial in trials}
    chosen, rivals, searches = defaultdict(list), defaultdict(list), defaultdict(dict)
    for trial in read_trials(FOUND):
        if trial.kind == "chosen":
            chosen[trial.task].append(accuracies.get(trial.key, np.nan))
    for run in read_measurements():
        if cost(parse_architecture(run), tasks[run["task"]].n_classes).macs <= MAX_MACS:
            rivals[run["task"]].append(run["accuracy"])
    for trial in trials:  # a later net of the same search replaces an earlier one
        if trial.kind in ("main", "other"):
            searches[trial.task][trial.name] = np.mean(
                [each.accuracy for each in trials if each.key[:2] == trial.key[:2]]
            )

    figures = {
        task: [np.nanmean(chosen.get(task, probe)), probe, searches[task]["search 0"], max(rivals[task])]
        for task in sorted(rivals)
        for probe in [probes[task].accuracy.value]
    }
    rows = [
        [task, "evolved" if task in chosen else "the probe", *map(points, row)]
        for task, row in figures.items()
    ]
    mean = [f"**mean of {len(rows)}**", "", *map(points, np.mean(list(figures.values()), 0))]
    columns = (
        "Task",
        "`search` chooses",
        "Its net, trained",
        "The probe",
        "Evolution alone",
        "The best random net",
    )
    rewrite_table(PAGE, "found", [columns, *rows, mean])

    repeated = {task: list(found.values()) for task, found in searches.items() if len(found) > 1}
    rows = [
        [task, *map(points, (np.mean(found), np.std(found, ddof=1), max(found)))]
        for task, found in repeated.items()
    ]
    rewrite_table(PAGE, "seeds", [["Task", "Mean", "Standard deviation", "Best"], *rows])

    def misses(words: str, runs: list[Trial]) -> list[str]:
        gaps = np.array([run.accuracy - (run.measured or run.predicted.value) for run in runs])
        covered = (
            "" if runs[0].measured else f"{np.mean([run.accuracy in run.predicted for run in runs]):.0%}"
        )
        return [f"{len(runs)} {words}", points(np.abs(gaps).mean()), f"{100 * gaps.mean():+.1f}", covered]

    kinds = {
        "of evolved nets, against their predictions": ("main", "other"),
        "of named nets, against their predictions": ("named",),
        "of the corpus, repeated on foretrain's engine": ("repeat",),
    }
    rows = [misses(words, [trial for trial in trials if trial.kind in kind]) for words, kind in kinds.items()]
    columns = "Runs", "Mean error, points", "Mean of measured less expected", "Within the 90% interval"
    rewrite_table(PAGE, "misses", [columns, *rows])
