"""The dataset classification difficulty number, DCN: what the best of several established nets reach."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, Unpack

from foretrain.core.arguments import checked_seed, choice, whole_number
from foretrain.core.errors import InputError
from foretrain.core.parallel import run_jobs
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding, Result
from foretrain.data.dataset import DatasetSummary, Reading
from foretrain.data.load import load
from foretrain.difficulty.reference_runs import (
    Job,
    ReferenceRun,
    expected_seconds,
    run_reference,
    save_run,
    saved_run,
)
from foretrain.engine.devices import gpu_identity
from foretrain.engine.recipes import PAPER, RECIPES, reference_steps, steps_for_epochs
from foretrain.nets.named import listed_name
from foretrain.nets.references import CORPUS_NETS, PAPER_NETS
from foretrain.runs.running import scored_splits

_SETS = {"corpus": CORPUS_NETS, "paper": PAPER_NETS, "all": CORPUS_NETS + PAPER_NETS}
_PAPER_EPOCHS = 100
_MOST_EPOCHS = 10_000


@dataclass(frozen=True)
class ReferencePlan:
    """What is about to be trained."""

    saved: tuple[str, ...]  # finished earlier, and not trained again
    seconds: dict[str, float]  # the expected time of each other net, from its first step


@dataclass(frozen=True, kw_only=True)
class Reference(Result):
    name: str
    dcn: float  # the mean test accuracy of the best `settings["best"]` nets
    best: str
    nets: tuple[ReferenceRun, ...]  # in the order asked for
    dataset: DatasetSummary
    findings: tuple[Finding, ...] = ()


def reference(
    data: Any,
    *,
    nets: str | Iterable[str] = "corpus",
    recipe: str = "standard",
    epochs: int | None = None,
    best: int = 5,
    flip: bool = True,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    cluster: str | None = None,
    progress: Progress = silent,
    announce: Callable[[ReferencePlan], None] | None = None,
    **reading: Unpack[Reading],
) -> Reference:
    """Train each of `nets` in full, and average the `best` of them. `data` is anything that `load` takes.

    `nets` are names, or the sets `corpus`, `paper` and `all`. With `cache`, finished runs are saved and a
    stopped one resumes. `announce` is given the expected times before any training starts.
    """
    seed = checked_seed(seed)
    names = _net_names(nets)
    chosen = replace(RECIPES[choice("--recipe", recipe, RECIPES)], flip=flip)
    best = min(whole_number("--best", best, 1), len(names))
    if epochs is not None or chosen.name == PAPER.name:
        epochs = whole_number("--epochs", _PAPER_EPOCHS if epochs is None else epochs, 1, _MOST_EPOCHS)
    dataset = load(data, seed=seed, progress=progress, **reading)
    n_train = len(dataset.train.labels)
    steps = steps_for_epochs(epochs, n_train, chosen) if epochs else reference_steps(n_train)

    splits, leaks = scored_splits(dataset)
    wanted = [Job(name, chosen, steps, seed, device, cache) for name in names]
    runs = {job.net: run for job in wanted if (run := saved_run(splits, job))}
    jobs = [(splits, job) for job in wanted if job.net not in runs]
    spread = partial(
        run_jobs, jobs=jobs, cluster=cluster if jobs else None, gpu=partial(gpu_identity, device)
    )
    if announce:
        times = dict(spread(expected_seconds, progress=progress, stage="Timing the nets"))
        announce(ReferencePlan(tuple(runs), {job.net: times[place] for place, (_, job) in enumerate(jobs)}))
    train = run_reference if cluster else partial(run_reference, progress=progress)
    for place, run in spread(train, progress=progress, stage="Training the nets"):
        runs[run.name] = run
        if cluster:
            save_run(*jobs[place], run)

    ranked = sorted((runs[name] for name in names), key=lambda run: -run.test_accuracy)
    top = ranked[0].test_accuracy
    return Reference(
        name=dataset.name,
        dcn=fmean(run.test_accuracy for run in ranked[:best]),
        best=ranked[0].name,
        nets=tuple(replace(runs[name], loss_to_best=top - runs[name].test_accuracy) for name in names),
        dataset=dataset.summary,
        findings=(*dataset.findings, *leaks),
        seed=seed,
        settings={"nets": names, "recipe": chosen.name, "steps": steps, "best": best, "flip": flip},
    )


def _net_names(nets: str | Iterable[str]) -> list[str]:
    typed = [word.strip().lower() for word in (nets.split(",") if isinstance(nets, str) else nets)]
    names = [name for word in filter(None, typed) for name in _SETS.get(word) or [listed_name(word)]]
    if not names:
        raise InputError(
            f"--nets names no net. Give names such as resnet20,vgg13, or one of: {', '.join(_SETS)}."
        )
    return list(dict.fromkeys(names))
