"""How long a plan's net takes over a batch, measured on the engine."""

import time
from collections.abc import Callable
from dataclasses import replace

from foretrain.data.dataset import Dataset
from foretrain.engine.devices import device_name, pick_device, seeded
from foretrain.engine.loop import Training
from foretrain.nets.build import params_and_macs
from foretrain.runs.fit import from_scratch
from foretrain.runs.run import Plan, Timing

_PAPER_BATCH = 128  # of the difficulty paper's Figure 3
_TRIAL_IMAGES = 2048
_TRIAL_MACS = 2e10  # a CPU times a large net on part of a batch, so that the estimate comes in seconds
_LEAST_SECONDS = 0.15
_MOST_REPEATS = 512


def expected_seconds(data: Dataset, plan: Plan, device: str | None) -> float:
    """For the whole run."""
    batch = plan.settings.batch
    if (picked := pick_device(device)).type == "cpu":
        with seeded(0, picked):
            _, macs = params_and_macs(plan.network.build(len(data.classes)))
        batch = min(batch, max(8, int(_TRIAL_MACS / macs)))
    return step_seconds(data, plan, device, batch) * plan.steps * plan.settings.batch / batch


def step_seconds(data: Dataset, plan: Plan, device: str | None, batch: int) -> float:
    return _seconds_each(_trial(data, plan, device, batch).advance)


def time_batches(data: Dataset, plan: Plan, device: str | None) -> Timing:
    run = _trial(data, plan, device, _PAPER_BATCH)
    batch = run.examples.images[[row % len(run.examples) for row in range(_PAPER_BATCH)]]

    def infer(repeats: int) -> None:
        for _ in range(repeats):
            run.logits(batch).cpu()

    infer(1)
    seconds = _seconds_each(run.advance), _seconds_each(infer)
    return Timing(*seconds, device_name(run.device), *params_and_macs(run.net))


def _trial(data: Dataset, plan: Plan, device: str | None, batch: int) -> Training:
    """A run that is only there to be timed, past its slow first step."""
    sample = replace(data, train=data.train.subset(slice(_TRIAL_IMAGES)))
    run = from_scratch(sample, replace(plan, steps=2 * _MOST_REPEATS + 1), pick_device(device), batch)
    run.advance(1)
    return run


def _seconds_each(work: Callable[[int], None]) -> float:
    repeats = 1
    while True:
        start = time.perf_counter()
        work(repeats)
        seconds = time.perf_counter() - start
        if seconds >= _LEAST_SECONDS or repeats == _MOST_REPEATS:
            return seconds / repeats
        repeats *= 2
