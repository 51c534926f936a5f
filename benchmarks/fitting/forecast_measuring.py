"""Runs the probes on every task, for the calibration."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.corpus import RESULTS, Task, load_task, read_lines
from foretrain.data.sampling import spread_rows
from foretrain.engine.devices import device_name, pick_device
from foretrain.engine.loop import advance_together
from foretrain.forecast.baselines import measure_baselines
from foretrain.forecast.efforts import EFFORTS
from foretrain.forecast.probe import MOST_SCORED, read_signals
from foretrain.nets.spec import Named
from foretrain.runs.fit import from_scratch
from foretrain.runs.plans import usual_plan

SIGNALS = RESULTS / "forecast_signals.jsonl"
SEEDS = {"default": 1, "quick": 3, "thorough": 3}


def measure_task(corpus: Path, task: Task, device_wanted: str | None) -> None:
    """Appends the task's runs that are missing. The splits are as given, as the references' were."""
    done = {(row["effort"], row["seed"]) for row in read_lines(SIGNALS) if row["task"] == task.task}
    left = [(effort, seed) for effort in SEEDS for seed in range(SEEDS[effort]) if (effort, seed) not in done]
    if not left:
        return
    device, data = pick_device(device_wanted), load_task(corpus, task)
    test, baselines = data.test.subset(spread_rows(task.n_test, MOST_SCORED)), measure_baselines(data)
    probes = [
        from_scratch(data, usual_plan(data, Named(EFFORTS[effort].probe), seed), device)
        for effort, seed in left
    ]
    advance_together(probes)
    lines = []
    for (effort, seed), probe in zip(left, probes, strict=True):
        signals, views = read_signals(probe, data.train, test, baselines)
        row = {"task": task.task, "effort": effort, "seed": seed, "device": device_name(device)}
        row |= {"layout": baselines.layout, "one_view": np.mean(views[0].argmax(1) == test.labels)}
        lines.append(json.dumps(rounded(row | {"signals": asdict(signals)})) + "\n")
    with SIGNALS.open("a") as file:
        file.write("".join(lines))


def rounded(record: dict) -> dict:
    return json.loads(json.dumps(record), parse_float=lambda number: round(float(number), 4))
