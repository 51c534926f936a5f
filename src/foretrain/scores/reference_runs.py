"""One reference net on one dataset: its expected time, and its run. Both happen wherever the job is sent."""

from dataclasses import dataclass
from functools import partial

from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Dataset
from foretrain.nets.counting import params_and_macs
from foretrain.nets.named import build_named
from foretrain.scores.results import ReferenceRun
from foretrain.scores.timing import device_name, inference_seconds, step_seconds, trial
from foretrain.training.checkpoints import run_to_end
from foretrain.training.devices import pick_device, seeded
from foretrain.training.engine import Training
from foretrain.training.examples import Examples
from foretrain.training.recipes import Recipe

_PAPER_BATCH = 128  # of its Figure 3
_TRIAL_MACS = 2e10  # a CPU times a large net on part of a batch, so that the estimate comes in seconds


@dataclass(frozen=True)
class Job:
    net: str
    recipe: Recipe
    steps: int
    seed: int
    device: str | None
    checkpoints: bool


def expected_seconds(data: Dataset, job: Job) -> float:
    device, batch = pick_device(job.device), job.recipe.batch
    if device.type == "cpu":
        with seeded(0, device):
            _, macs = params_and_macs(build_named(job.net, len(data.classes)))
        batch = min(batch, max(8, int(_TRIAL_MACS / macs)))
    examples = Examples(data.train.images[:2048], data.train.labels[:2048], device)
    seconds = step_seconds(trial(job.net, len(data.classes), examples, job.recipe, batch))
    return seconds * job.steps * job.recipe.batch / batch


def run_reference(data: Dataset, job: Job, progress: Progress = silent) -> ReferenceRun:
    examples = Examples(data.train.images, data.train.labels, pick_device(job.device))
    timed = trial(job.net, len(data.classes), examples, job.recipe, _PAPER_BATCH)
    train_seconds, test_seconds = step_seconds(timed), inference_seconds(timed)
    params, macs = params_and_macs(timed.net)
    del timed
    make = partial(build_named, job.net, len(data.classes))
    training = Training(make, examples, job.recipe, steps=job.steps, seed=job.seed)
    run_to_end(training, checkpoints=job.checkpoints, progress=progress, stage=f"Training {job.net}")
    accuracy = training.accuracy(data.test.images, data.test.labels)
    return ReferenceRun(
        job.net, accuracy, params, macs, train_seconds, test_seconds, device_name(examples.device)
    )
