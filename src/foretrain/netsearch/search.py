"""`predict` and `search`: the accuracy of given architectures, and the best one within limits."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from foretrain.core.arguments import PathLike, checked_seed, read_accuracy, read_count
from foretrain.core.cache import cached
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding, Interval, Result
from foretrain.core.text import listed
from foretrain.data.dataset import DatasetSummary, Reading
from foretrain.data.identity import identity
from foretrain.data.leaks import without_leaks
from foretrain.data.load import load
from foretrain.engine.recipes import architecture_steps
from foretrain.forecast.estimate import estimate
from foretrain.forecast.results import Forecast
from foretrain.nets.architecture import Architecture, write_architecture
from foretrain.nets.catalogue import NAMES, named_layers
from foretrain.nets.cost import cost
from foretrain.nets.layers import Record
from foretrain.nets.spec import Net, read_net
from foretrain.netsearch.dataset_features import MAX_TEST, MAX_TRAIN, Profile, measure_baselines
from foretrain.netsearch.evolution import evolve, pareto_front
from foretrain.netsearch.predictor import Predictor, shipped_model
from foretrain.netsearch.space import MAX_MACS, SMALLEST
from foretrain.runs.database import own_runs, shipped_runs

if TYPE_CHECKING:
    from torch import nn

MAX_CANDIDATES = 1_000_000

_CANDIDATES = 20_000
_FRONT_STEPS = 15  # the front is thinned to about this many nets
_LEAST_GAIN = 0.02  # over the majority rate, for the choice of net to matter


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An architecture, with what it should reach and cost on one dataset."""

    name: str
    accuracy: Interval
    params: int
    macs: int
    activation_bytes: int
    familiar: bool  # whether nets like it were measured; if not, its accuracy is little more than a guess
    classes: int
    layers: Architecture

    def build(self) -> "nn.Module":
        """The untrained net, for 3x32x32 inputs."""
        from foretrain.nets.build import build

        return build(self.layers, self.classes)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """As an ARCH file."""
        write_architecture(self.layers, Output(path, "search --out", force=force))


@dataclass(frozen=True, kw_only=True)
class Basis(Result):
    """What the accuracies rest on."""

    dataset: DatasetSummary
    forecast: Interval  # of the reference nets, from `estimate`
    steps: int  # of the standard recipe, after which the accuracies hold
    runs_on_this_dataset: int
    runs_on_other_datasets: int  # the user's; the shipped ones are in the model
    findings: tuple[Finding, ...]


@dataclass(frozen=True, kw_only=True)
class Prediction(Basis):
    architectures: tuple[Candidate, ...]  # in the order given


@dataclass(frozen=True, kw_only=True)
class Search(Basis):
    best: Candidate
    front: tuple[Candidate, ...]  # cheapest first, each more accurate than the last
    front_cost: str  # "macs" or "params"
    candidates: int  # how many were scored


def predict(
    data: Any,
    architectures: Any,
    *,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Prediction:
    """Predict each architecture's test accuracy when `train` trains it from scratch at 32 px.

    `data` is anything that `load` reads. `architectures` is one or a list of: an ARCH file, a net's name,
    a list of layer records or of their dicts, or a candidate from an earlier result.
    """
    seed = checked_seed(seed)
    given = [architectures] if _is_single(architectures) else list(architectures)
    if not given:
        raise InputError("There is no architecture to predict. Give an ARCH file or a net's name.")
    nets = [_expressible(read_net(architecture)) for architecture in given]
    predictor = predictor_for(data, seed=seed, device=device, cache=cache, progress=progress, **reading)
    classes = predictor.profile.dataset.classes
    layers = [net.layers(classes) or () for net in nets]
    names = [
        os.fspath(each) if isinstance(each, str | os.PathLike) else getattr(each, "name", f"net {number}")
        for number, each in enumerate(given, 1)
    ]
    found = as_candidates(predictor, layers, names)
    return Prediction(seed=seed, settings={"device": device}, architectures=found, **_basis(predictor, found))


def search(
    data: Any,
    *,
    max_params: int | str | None = None,
    max_macs: int | str | None = None,
    min_accuracy: float | str | None = None,
    candidates: int | str = _CANDIDATES,
    out: PathLike | None = None,
    force: bool = False,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Search:
    """Find the most accurate net within the limits or, with `min_accuracy`, the cheapest likely to reach it.

    Nothing is trained: the accuracies are predictions for training from scratch at 32 px.
    `data` is anything that `load` reads. Counts may be written like "5M". Cost means multiply-adds, unless
    `max_params` is the only limit on it.
    """
    seed = checked_seed(seed)
    limits: dict[str, Any] = {
        "max_params": read_count("--max-params", max_params),
        "max_macs": read_count("--max-macs", max_macs),
        "min_accuracy": read_accuracy("--min-accuracy", min_accuracy),
        "candidates": read_count("--candidates", candidates) or _CANDIDATES,
    }
    if limits["candidates"] > MAX_CANDIDATES:
        raise InputError(
            f"--candidates is over {MAX_CANDIDATES:,}. Choose fewer: the default finds nearly as good a net."
        )
    output = None if out is None else Output(out, "search --out", inputs=[data], force=force)
    predictor = predictor_for(data, seed=seed, device=device, cache=cache, progress=progress, **reading)
    evolved = partial(search_with, predictor, **limits, seed=seed, progress=progress)
    key = [predictor.profile, predictor.runs, limits, seed]
    found = cached("searches", key, Search, evolved, enabled=cache)
    if output:
        found.best.save(output, force=force)
    return replace(found, settings={**limits, "device": device})


def search_with(
    predictor: Predictor,
    *,
    max_params: int | None = None,
    max_macs: int | None = None,
    min_accuracy: float | None = None,
    candidates: int = _CANDIDATES,
    seed: int = 0,
    progress: Progress = silent,
) -> Search:
    classes = predictor.profile.dataset.classes
    axis = "params" if max_params and not max_macs else "macs"
    most_params, most_macs = max_params or np.inf, min(max_macs or MAX_MACS, MAX_MACS)

    def limited_cost(layers: Architecture) -> int | None:
        total = cost(layers, classes)
        return getattr(total, axis) if total.params <= most_params and total.macs <= most_macs else None

    if limited_cost(SMALLEST) is None:
        least = cost(SMALLEST, classes)
        tight = "--max-params" if least.params > most_params else "--max-macs"
        raise InputError(
            f"No net fits these limits: with {classes:,} classes, the smallest net in the search space has "
            f"{least.params:,} parameters and {least.macs:,} multiply-adds. Raise {tight}."
        )
    nets, scored = evolve(
        predictor.cautious_odds,
        limited_cost,
        candidates=candidates,
        seed=seed,
        favour_best=min_accuracy is None,
        progress=progress,
    )
    rated = as_candidates(predictor, nets, ["best"] * len(nets))
    costs = np.array([getattr(net, axis) for net in rated])
    front = [rated[index] for index in pareto_front(costs, np.array([net.accuracy.value for net in rated]))]
    best, findings = (front[-1], []) if min_accuracy is None else _cheapest_reaching(front, min_accuracy)
    return Search(
        seed=seed,
        settings={},
        best=best,
        front=_thinned(front, best),
        front_cost=axis,
        candidates=scored,
        **_basis(predictor, [best], *findings),
    )


def predictor_for(
    data: Any,
    *,
    seed: int,
    device: str | None,
    cache: bool,
    progress: Progress,
    forecast: Forecast | None = None,
    **reading: Unpack[Reading],
) -> Predictor:
    """Characterise the dataset, and gather the runs that the shipped model does not already stand for.

    `forecast` is the dataset's, if the caller has it already.
    """
    own = [run for run in own_runs() if run.comparable]
    if not isinstance(data, str | os.PathLike):
        data, reading = load(data, seed=seed, progress=progress, **reading), {}
    key = [cache and identity(data, **reading), seed]
    read = partial(load, data, seed=seed, progress=progress, **reading)

    def measure() -> Profile:
        known = forecast or estimate(
            data, seed=seed, device=device, cache=cache, progress=progress, **reading
        )
        sample = read(max_train=MAX_TRAIN, max_test=MAX_TEST)
        if known.leaked:
            sample, _, _ = without_leaks(sample, keep=False, seed=seed, progress=progress)
        return Profile(known.dataset, known.accuracy, measure_baselines(sample))

    forecast_key = forecast.accuracy if forecast else str(device)
    profile = cached("profiles", [key, forecast_key], Profile, measure, enabled=cache)
    sizes, digest = profile.dataset, ""
    # A digest takes every image, so it is worked out only if some run could match.
    if any((run.classes, run.n_train) == (sizes.classes, sizes.n_train) for run in (*own, *shipped_runs())):
        digest = cached("digests", key, str, lambda: read().digest, enabled=cache)
    runs = [run for run in shipped_runs() if run.digest == digest] + own
    return Predictor(shipped_model(), replace(profile, digest=digest), runs)


def as_candidates(
    predictor: Predictor, architectures: Sequence[Architecture], names: Iterable[str]
) -> tuple[Candidate, ...]:
    classes = predictor.profile.dataset.classes
    costs = [cost(layers, classes) for layers in architectures]
    return tuple(
        Candidate(
            name=name,
            accuracy=predicted.accuracy,
            params=size.params,
            macs=size.macs,
            activation_bytes=size.activation_bytes,
            familiar=predicted.novelty <= 1,
            classes=classes,
            layers=layers,
        )
        for name, layers, size, predicted in zip(
            names, architectures, costs, predictor.predict(architectures), strict=True
        )
    )


def _basis(predictor: Predictor, shown: Sequence[Candidate], *findings: Finding) -> dict[str, Any]:
    """The fields that `Prediction` and `Search` share."""
    profile = predictor.profile
    return {
        "dataset": profile.dataset,
        "forecast": profile.forecast,
        "steps": architecture_steps(profile.dataset.n_train),
        "runs_on_this_dataset": predictor.runs_here,
        "runs_on_other_datasets": len(predictor.runs) - predictor.runs_here,
        "findings": (*findings, *_doubts(profile, shown)),
    }


def _doubts(profile: Profile, shown: Sequence[Candidate]) -> Iterable[Finding]:
    if strange := [candidate.name for candidate in shown if not candidate.familiar]:
        yield Finding(
            f"The predictor knows few nets like {listed(strange)}, so expect a larger error.",
            "Train such a net with `foretrain train`: the predictor learns from each run.",
            warning=True,
        )
    if profile.baselines and profile.forecast.value < profile.baselines.majority + _LEAST_GAIN:
        yield Finding(
            f"No net is expected to do much better than always naming the largest class "
            f"({profile.baselines.majority:.1%}), so the choice of net matters little.",
            "Run `foretrain check` and `foretrain estimate` first, to look for problems in the data.",
            warning=True,
        )


def _is_single(architectures: Any) -> bool:
    if not isinstance(architectures, Iterable) or isinstance(architectures, str | dict):
        return True
    first = next(iter(architectures), None) if isinstance(architectures, Sequence) else None
    return isinstance(first, Record) or (isinstance(first, dict) and "layers" not in first)


def _expressible(net: Net) -> Net:
    if net.layers(10) is None:
        known = ", ".join(name for name in NAMES if named_layers(name, 10))
        raise InputError(
            f"{net.name} has layers that the predictor does not know, so its accuracy cannot be predicted. "
            f"Measure it with `foretrain train`, or choose from: {known}."
        )
    return net


def _cheapest_reaching(front: Sequence[Candidate], goal: float) -> tuple[Candidate, list[Finding]]:
    if likely := [net for net in front if net.accuracy.low >= goal]:
        return likely[0], []
    top = front[-1].accuracy
    expected = f"{top.value:.1%} ({top.low:.1%} to {top.high:.1%})"
    remedy = "Lower --min-accuracy, raise any limit on cost, or run `foretrain estimate` for other options."
    if top.value < goal:
        raise InputError(
            f"No net is likely to reach {goal:.1%} when trained from scratch. "
            f"The best one found is predicted to reach {expected}. {remedy}"
        )
    message = f"No net is sure to reach {goal:.1%}, so the search chose the most accurate one that it found."
    return front[-1], [Finding(message, remedy, warning=True)]


def _thinned(front: Sequence[Candidate], best: Candidate) -> tuple[Candidate, ...]:
    """Steps are finer near the top, where the choice is made."""
    values = np.array([net.accuracy.value for net in front])
    goals = values[-1] - (values[-1] - values[0]) * np.linspace(1, 0, _FRONT_STEPS) ** 2.5
    kept = {*np.searchsorted(values, goals).tolist(), front.index(best)}
    return tuple(
        best if front[index] is best else replace(front[index], name=f"front {number}")
        for number, index in enumerate(sorted(kept), 1)
    )
