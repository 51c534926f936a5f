"""The search benchmark's second step: trains a task's nets together, the most needed first."""

import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.accuracy.search.trials import PROBE, PROBED, read_trials, write_trials
from benchmarks.corpus import TABLES, load_task, read_lines, read_tasks
from foretrain.engine.batches import Examples
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training, advance_together
from foretrain.engine.recipes import STANDARD, architecture_steps
from foretrain.nets.build import build
from foretrain.nets.spec import Named
from foretrain.runs.fit import from_scratch
from foretrain.runs.plans import usual_plan

URGENCY = {"chosen": 0, "main": 1, "repeat": 1, "other": 2, "proposed": 2, "named": 3}


def train_probes(corpus: Path, device: str | None) -> None:
    """The run that `search` measures, on each task that has measured architectures."""
    wanted = {run["task"] for run in read_lines(TABLES / "architectures.jsonl")} - {
        row["task"] for row in read_lines(PROBED)
    }
    for task in (task for task in read_tasks() if task.task in wanted):
        data = load_task(corpus, task)
        run = from_scratch(data, usual_plan(data, Named(PROBE), 0), pick_device(device))
        run.advance()
        accuracy = round(run.accuracy(data.test.images, data.test.labels), 4)
        with PROBED.open("a") as file:
            print(json.dumps({"task": task.task, "accuracy": accuracy}), file=file)


def train(
    corpus: Path, plan: Path, out: Path, device: str | None, seconds: float, smoke_steps: int | None
) -> None:
    start, done = time.monotonic(), read_trials(out)
    tasks = {task.task: task for task in read_tasks(corpus)}
    steps = {name: smoke_steps or architecture_steps(task.n_train) for name, task in tasks.items()}
    known = {trial.key for trial in done if trial.steps == steps[trial.task]}
    batches = {}
    for trial in sorted(read_trials(plan), key=lambda trial: (URGENCY[trial.kind], steps[trial.task])):
        if trial.key not in known:
            batches.setdefault((URGENCY[trial.kind], trial.task), []).append(trial)
    for (_, name), trials in batches.items():
        if time.monotonic() - start > seconds:
            break
        data, recipe = load_task(corpus, tasks[name]), replace(STANDARD, flip=tasks[name].flip)
        examples = Examples(data.train.images, data.train.labels, pick_device(device))
        runs = [
            Training(
                partial(build, trial.layers, len(data.classes)),
                examples,
                recipe,
                steps=steps[name],
                seed=trial.seed,
            )
            for trial in trials
        ]
        advance_together(runs)
        accuracies = [round(run.accuracy(data.test.images, data.test.labels), 4) for run in runs]
        done += [
            msgspec.structs.replace(trial, steps=steps[name], accuracy=accuracy)
            for trial, accuracy in zip(trials, accuracies, strict=True)
        ]
        write_trials(done, out)
        print(f"{time.monotonic() - start:4.0f} s  {name}: {accuracies}", flush=True)
