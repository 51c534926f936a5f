"""Runs the probes on every task, for the calibration."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.corpus import Task, load_task, read_lines
from foretrain.data.sampling import spread_rows
from foretrain.engine.devices import device_name, pick_device
from foretrain.engine.loop import advance_together
from foretrain.forecast.efforts import EFFORTS
from foretrain.forecast.probe import MOST_SCORED, probe_for, read_signals

SEEDS = {"default": 5, "quick": 3, "thorough": 3}


def measure_task(
    corpus: Path, task: Task, device_wanted: str | None, out: Path, seeds: dict[str, int] = SEEDS
) -> None:
    """Appends the task's runs that `out` lacks. The splits are as given, as the references' were."""
    done = {(row["effort"], row["seed"]) for row in read_lines(out) if row["task"] == task.task}
    left = [(effort, seed) for effort in seeds for seed in range(seeds[effort]) if (effort, seed) not in done]
    if not left:
        return
    device, data = pick_device(device_wanted), load_task(corpus, task)
    test = data.test.subset(spread_rows(task.n_test, MOST_SCORED))
    probes = [probe_for(data, EFFORTS[effort], seed=seed, device=device) for effort, seed in left]
    advance_together(probes)
    lines = []
    for (effort, seed), probe in zip(left, probes, strict=True):
        signals = asdict(read_signals(probe, data.train, test)[0])
        row = {"task": task.task, "effort": effort, "seed": seed, "device": device_name(device)}
        rounded = {
            name: np.round(value, 4).tolist() if isinstance(value, float | tuple) else value
            for name, value in signals.items()
        }
        lines.append(json.dumps({**row, "signals": rounded}) + "\n")
    with out.open("a") as file:
        file.write("".join(lines))
