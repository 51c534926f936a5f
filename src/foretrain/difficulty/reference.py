"""The dataset classification difficulty number, DCN: what the best of several established nets reach."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, Unpack

import msgspec

from foretrain.core.arguments import checked_seed, choice, whole_number
from foretrain.core.errors import InputError
from foretrain.core.files import data_folder
from foretrain.core.parallel import run_jobs
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding, Tabular
from foretrain.data.dataset import Dataset, DatasetSummary, Reading
from foretrain.data.leaks import without_leaks
from foretrain.data.load import load
from foretrain.engine.devices import gpu_identity
from foretrain.engine.recipes import MOST_EPOCHS, PAPER, SCRATCH_RECIPES, reference_steps, steps_for_epochs
from foretrain.nets.catalogue import CORPUS_NETS, PAPER_NETS, listed_name
from foretrain.nets.spec import Named
from foretrain.runs.database import find_run, try_to_add
from foretrain.runs.fit import Fitter, finished
from foretrain.runs.run import Plan, Run, Timing
from foretrain.runs.timing import expected_seconds, time_batches

_SETS = {"corpus": CORPUS_NETS, "paper": PAPER_NETS, "all": CORPUS_NETS + PAPER_NETS}
_PAPER_EPOCHS = 100


@dataclass(frozen=True)
class ReferenceNet(Timing):
    name: str
    test_accuracy: float
    loss_to_best: float


@dataclass(frozen=True)
class Schedule:
    """What is about to be trained."""

    saved: tuple[str, ...]  # finished earlier, and not trained again
    seconds: dict[str, float]  # the expected time of each other net, from its first steps


@dataclass(frozen=True, kw_only=True)
class Reference(Tabular):
    ROWS = "nets"

    name: str
    dcn: float  # the mean test accuracy of the best `settings["best"]` nets
    best: str
    nets: tuple[ReferenceNet, ...]  # in the order asked for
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
    announce: Callable[[Schedule], None] | None = None,
    **reading: Unpack[Reading],
) -> Reference:
    """Train each of `nets` in full, and average the `best` of them. `data` is anything that `load` takes.

    `nets` are names, or the sets `corpus`, `paper` and `all`. With `cache`, finished runs are kept in the
    experiment database and a stopped one resumes. `announce` is given the expected times before any training.
    """
    seed, names, flip = checked_seed(seed), _net_names(nets), bool(flip)
    recipe = choice("--recipe", recipe, SCRATCH_RECIPES)
    best = min(whole_number("--best", best, 1), len(names))
    if epochs is not None or recipe == PAPER.name:
        epochs = whole_number("--epochs", _PAPER_EPOCHS if epochs is None else epochs, 1, MOST_EPOCHS)
    data = load(data, seed=seed, progress=progress, **reading)
    n_train = len(data.train.labels)
    steps = steps_for_epochs(epochs, n_train, SCRATCH_RECIPES[recipe]) if epochs else reference_steps(n_train)
    findings = [*data.findings, *without_leaks(data, keep=False, seed=seed, progress=progress)[2]]

    plans = {
        name: Plan(network=Named(name), recipe=recipe, steps=steps, flip=flip, seed=seed) for name in names
    }
    runs = {name: run for name, plan in plans.items() if cache and (run := _saved(data, plan))}
    waiting = [name for name in names if name not in runs]
    jobs = [(data, plans[name]) for name in waiting]
    spread = partial(
        run_jobs,
        jobs=jobs,
        cluster=cluster if jobs else None,
        gpu=partial(gpu_identity, device),
        progress=progress,
    )
    if announce:
        times = dict(spread(partial(expected_seconds, device=device), stage="Timing the nets"))
        announce(Schedule(tuple(runs), {name: times[place] for place, name in enumerate(waiting)}))
    fitter = Fitter(device, cache, silent if cluster else progress)
    for place, run in spread(partial(_train, fitter), stage="Training the nets"):
        runs[waiting[place]] = run
        findings += try_to_add(run) if cache else []

    ranked = sorted(names, key=lambda name: -runs[name].accuracy)
    return Reference(
        name=data.name,
        dcn=fmean(runs[name].accuracy for name in ranked[:best]),
        best=ranked[0],
        nets=tuple(_row(name, runs[name], runs[ranked[0]].accuracy) for name in names),
        dataset=data.summary,
        findings=tuple(dict.fromkeys(findings)),
        seed=seed,
        settings={"nets": names, "recipe": recipe, "steps": steps, "best": best, "flip": flip},
    )


def _net_names(nets: str | Iterable[str]) -> list[str]:
    words = nets if isinstance(nets, Iterable) and not isinstance(nets, str) else str(nets).split(",")
    typed = [str(word).strip().lower() for word in words]
    names = [name for word in filter(None, typed) for name in _SETS.get(word) or [listed_name(word)]]
    if not names:
        raise InputError(
            f"--nets names no net. Give names such as resnet20,vgg13, or one of: {', '.join(_SETS)}."
        )
    return list(dict.fromkeys(names))


def _train(fitter: Fitter, data: Dataset, plan: Plan) -> Run:
    if fitter.cache and (run := _saved(data, plan)):  # a worker finished it for a command that was stopped
        return run
    timing = time_batches(data, plan, fitter.device)
    with fitter.fit(data, plan, "reference", f"Training {plan.net}") as fitted:
        run = replace(fitted.run, timing=timing)
        if fitter.cache:
            try_to_add(run)
    return run


def _saved(data: Dataset, plan: Plan) -> Run | None:
    run = find_run(plan.id_on(data.digest, len(data.classes)))
    return run if run and run.timing else _migrated(data, plan)


def _migrated(data: Dataset, plan: Plan) -> Run | None:
    """Version 1 kept each run in a file that does not name its dataset, so it moves when asked for."""
    path = data_folder() / "references" / f"{plan.hashed(data.digest, plan.net)}.json"
    with suppress(OSError, LookupError, TypeError, msgspec.DecodeError):
        saved = msgspec.convert(msgspec.json.decode(path.read_bytes())["run"], ReferenceNet)
        fair = without_leaks(data, keep=False, seed=plan.seed or 0, progress=silent)[0]
        if len(fair.train.labels) < len(data.train.labels):  # its score is of a test split that is unfit
            return None
        run = finished(data, plan, "reference", len(fair.test.labels), saved.test_accuracy)
        run = replace(run, timing=msgspec.convert(asdict(saved), Timing))
        try_to_add(run)
        return run
    return None


def _row(name: str, run: Run, top: float) -> ReferenceNet:
    assert run.timing is not None
    return ReferenceNet(
        **asdict(run.timing), name=name, test_accuracy=run.accuracy, loss_to_best=top - run.accuracy
    )
