"""Growing the experiment database: random architectures, trained on the user's datasets."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from foretrain.core.arguments import checked_seed, read_count
from foretrain.core.errors import InputError
from foretrain.core.parallel import run_jobs
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Reading
from foretrain.data.load import load
from foretrain.engine.devices import gpu_identity
from foretrain.engine.mirroring import mirroring_helps
from foretrain.engine.recipes import STANDARD, architecture_steps
from foretrain.forecast.estimate import estimate
from foretrain.nets.architecture import Architecture
from foretrain.netsearch.space import MAX_MACS, sample_architectures
from foretrain.runs.database import add_runs, database_path, own_runs
from foretrain.runs.plans import Plan
from foretrain.runs.results import ExperimentBatch
from foretrain.runs.running import Runner, Splits, Subject, scored_splits

MAX_COUNT = 10_000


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
    seed = checked_seed(seed)
    max_macs = read_count("--max-macs", max_macs) or MAX_MACS
    architectures = _sample(count, max_macs, seed)
    add_runs([])  # a database that cannot be written should fail before the training, not after
    stored = {run.id for run in own_runs()}
    planned: list[tuple[Subject, Plan]] = []
    findings: list[Finding] = []

    def jobs() -> Iterator[tuple[Splits, tuple[Plan, str]]]:
        for source in datasets:
            data = load(source, seed=seed, progress=progress, **reading)
            recipe = replace(STANDARD, flip=mirroring_helps(data.train))
            steps = architecture_steps(len(data.train.labels))
            plans = [Plan(layers=layers, recipe=recipe, steps=steps, seed=seed) for layers in architectures]
            plans = [plan for plan in plans if plan.id_on(data.digest) not in stored]
            if not plans:
                continue
            stored.update(plan.id_on(data.digest) for plan in plans)
            splits, leaks = scored_splits(data)
            findings.extend(
                replace(finding, message=f"{data.name}: {finding.message}")
                for finding in (*data.findings, *leaks)
            )
            forecast = estimate(
                data, seed=seed, device=None if cluster else device, cache=cache, progress=progress
            )
            subject = Subject.of(data, splits, forecast.accuracy.value, forecast.probe_accuracy)
            for number, plan in enumerate(plans, 1):
                planned.append((subject, plan))
                yield splits, (plan, f"{data.name}: net {number} of {len(plans)}")

    runner = Runner(device, cache, silent if cluster else progress)
    gpu = partial(gpu_identity, device)
    runs = []
    for position, accuracy in run_jobs(
        runner.accuracy, jobs(), cluster=cluster, gpu=gpu, progress=progress, stage="Training nets"
    ):
        subject, plan = planned[position]
        runs.append(subject.run(plan, accuracy, "sampled"))
        add_runs(runs[-1:])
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


def _sample(count: int, max_macs: int, seed: int) -> list[Architecture]:
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"--count cannot be {count}. Give a number from 1 to {MAX_COUNT:,}.")
    architectures = sample_architectures(count, seed=seed, max_macs=max_macs)
    if len(architectures) < count:
        raise InputError(
            f"Only {len(architectures):,} nets were found within {max_macs:,} multiply-adds. "
            "Raise --max-macs, or lower --count."
        )
    return architectures
