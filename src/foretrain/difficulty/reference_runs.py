"""One reference net on one dataset: its expected time, and its run. Both happen wherever the job is sent."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from foretrain.core.errors import InputError
from foretrain.core.files import data_folder, replacing
from foretrain.core.progress import Progress, silent
from foretrain.difficulty.timing import device_name, inference_seconds, step_seconds, trial
from foretrain.engine.batches import Examples
from foretrain.engine.devices import pick_device, seeded
from foretrain.engine.recipes import Recipe
from foretrain.nets.counting import params_and_macs
from foretrain.nets.named import build_named
from foretrain.runs.plans import Plan
from foretrain.runs.running import Runner, Splits

_PAPER_BATCH = 128  # of its Figure 3
_TRIAL_MACS = 2e10  # a CPU times a large net on part of a batch, so that the estimate comes in seconds


@dataclass(frozen=True)
class ReferenceRun:
    name: str
    test_accuracy: float
    params: int
    macs: int
    train_batch_seconds: float  # for 128 images, as in the paper
    test_batch_seconds: float
    device: str
    loss_to_best: float = 0.0


@dataclass(frozen=True)
class Job:
    net: str
    recipe: Recipe
    steps: int
    seed: int
    device: str | None
    cache: bool

    @property
    def plan(self) -> Plan:
        return Plan(layers=None, net=self.net, recipe=self.recipe, steps=self.steps, seed=self.seed)


class _Saved(msgspec.Struct):
    version: Literal[1]
    run: ReferenceRun


def saved_run(data: Splits, job: Job) -> ReferenceRun | None:
    if job.cache:
        with suppress(OSError, ValueError, msgspec.DecodeError):
            return msgspec.json.decode(_path(data, job).read_bytes(), type=_Saved).run
    return None


def save_run(data: Splits, job: Job, run: ReferenceRun) -> None:
    """A run can take hours, so it is kept outside the cache, which an upgrade starts afresh."""
    if job.cache:
        with suppress(InputError), replacing(_path(data, job)) as draft:
            draft.write_bytes(msgspec.json.encode(_Saved(1, run)))


def _path(data: Splits, job: Job) -> Path:
    return data_folder() / "references" / f"{job.plan.id_on(data.digest)}.json"


def expected_seconds(data: Splits, job: Job) -> float:
    device, batch = pick_device(job.device), job.recipe.batch
    if device.type == "cpu":
        with seeded(0, device):
            _, macs = params_and_macs(build_named(job.net, data.classes))
        batch = min(batch, max(8, int(_TRIAL_MACS / macs)))
    examples = Examples(data.train.images[:2048], data.train.labels[:2048], device)
    seconds = step_seconds(trial(job.net, data.classes, examples, job.recipe, batch))
    return seconds * job.steps * job.recipe.batch / batch


def run_reference(data: Splits, job: Job, progress: Progress = silent) -> ReferenceRun:
    if run := saved_run(data, job):  # a worker finished it for a command that was stopped
        return run
    examples = Examples(data.train.images, data.train.labels, pick_device(job.device))
    timed = trial(job.net, data.classes, examples, job.recipe, _PAPER_BATCH)
    train_seconds, test_seconds = step_seconds(timed), inference_seconds(timed)
    params, macs = params_and_macs(timed.net)
    device = device_name(examples.device)
    del timed, examples
    with Runner(job.device, job.cache, progress).fit(data, job.plan, f"Training {job.net}") as (training, _):
        accuracy = training.accuracy(data.test.images, data.test.labels)
        run = ReferenceRun(job.net, accuracy, params, macs, train_seconds, test_seconds, device)
        save_run(data, job, run)
    return run
