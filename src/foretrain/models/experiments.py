"""Growing the experiment database: random architectures, trained on the user's datasets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from foretrain.core.arguments import checked_seed, read_count, whole_number
from foretrain.core.errors import InputError
from foretrain.core.parallel import run_jobs
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Dataset, Reading
from foretrain.data.leaks import without_leaks
from foretrain.data.load import load
from foretrain.engine.devices import gpu_identity
from foretrain.engine.flips import flipping_helps
from foretrain.engine.recipes import STANDARD, architecture_steps
from foretrain.forecast.estimate import estimate
from foretrain.nets.spec import Layers
from foretrain.netsearch.space import MAX_MACS, sample_architectures
from foretrain.runs.database import add_runs, database_path, own_runs, try_to_add
from foretrain.runs.experiments import ExperimentBatch
from foretrain.runs.fit import Fitter
from foretrain.runs.run import Plan, Run

MAX_COUNT = 10_000

_Job = tuple[Plan, str, float, float]
"""A plan, its stage's name, and the dataset's forecast and probe accuracy."""


def run_experiments(
    *datasets: Any,
    count: int = 10,
    max_macs: int | str = "20M",
    seed: int = 0,
    device: str | None = None,
    cluster: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> ExperimentBatch:
    """Train the seed's first `count` random architectures on each dataset, storing each run as it ends.

    Runs that the database holds are not repeated, so the same call finishes one that was stopped.
    """
    seed, count = checked_seed(seed), whole_number("--count", count, 1, MAX_COUNT)
    max_macs = read_count("--max-macs", max_macs) or MAX_MACS
    nets = _sample(count, max_macs, seed)
    add_runs([])  # a database that cannot be written should fail before the training, not after
    stored = {run.id for run in own_runs()}
    findings: list[Finding] = []

    def jobs() -> Iterator[tuple[Dataset, _Job]]:
        for source in datasets:
            data = load(source, seed=seed, progress=progress, **reading)
            fair, _, leaks = without_leaks(data, keep=False, seed=seed, progress=progress)
            flip, steps = flipping_helps(fair.train), architecture_steps(len(data.train.labels))
            plans = [
                Plan(network=net, recipe=STANDARD.name, steps=steps, flip=flip, seed=seed) for net in nets
            ]
            new = {
                key: plan
                for plan in plans
                if (key := plan.id_on(data.digest, len(data.classes))) not in stored
            }
            if not new:
                continue
            stored.update(new)
            findings.extend(
                replace(found, message=f"{data.name}: {found.message}") for found in (*data.findings, *leaks)
            )
            forecast = estimate(
                data,
                pretrained=False,
                seed=seed,
                device=None if cluster else device,
                cache=cache,
                progress=progress,
            )
            for number, plan in enumerate(new.values(), 1):
                stage = f"{data.name}: net {number} of {len(new)}"
                yield data, (plan, stage, forecast.accuracy.value, forecast.probe_accuracy)

    train = partial(_train, Fitter(device, cache, silent if cluster else progress))
    gpu = partial(gpu_identity, device)
    runs = []
    for _, run in run_jobs(train, jobs(), cluster=cluster, gpu=gpu, progress=progress, stage="Training nets"):
        add_runs([run])
        runs.append(run)
    if not runs:
        findings.append(Finding("There was nothing new to train.", "Raise --count, or change --seed."))
    return ExperimentBatch(
        seed=seed,
        settings={"count": count, "max_macs": max_macs, "device": device, "cluster": cluster},
        database=str(database_path()),
        runs=tuple(runs),
        already_done=count * len(datasets) - len(runs),
        findings=tuple(findings),
    )


def _train(fitter: Fitter, data: Dataset, job: _Job) -> Run:
    """The run is stored before its checkpoint goes, so a caller that is stopped loses nothing."""
    plan, stage, forecast, probe_accuracy = job
    with fitter.fit(data, plan, "sampled", stage) as fitted:
        run = replace(fitted.run, forecast=forecast, probe_accuracy=probe_accuracy)
        try_to_add(run)
    return run


def _sample(count: int, max_macs: int, seed: int) -> list[Layers]:
    architectures = sample_architectures(count, seed=seed, max_macs=max_macs)
    if len(architectures) < count:
        raise InputError(
            f"Only {len(architectures):,} nets were found within {max_macs:,} multiply-adds. "
            "Raise --max-macs, or lower --count."
        )
    return list(map(Layers, architectures))
