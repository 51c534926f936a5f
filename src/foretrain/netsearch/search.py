"""`predict` and `search`: the accuracy of given architectures, and the best one within limits."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from foretrain.core.arguments import PathLike, checked_seed, read_accuracy, read_count
from foretrain.core.cache import cached
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding, Interval, Result, Tabular, wilson
from foretrain.core.text import listed
from foretrain.data.dataset import DatasetSummary, Reading
from foretrain.data.identity import identity
from foretrain.data.leaks import without_leaks
from foretrain.data.load import load
from foretrain.engine.recipes import MOST_FOR_SHORT_PROBE, architecture_steps
from foretrain.forecast.decision import Goal, best_of
from foretrain.forecast.estimate import Studier, read_request
from foretrain.forecast.ladder import SMALL
from foretrain.forecast.results import Study
from foretrain.nets.architecture import Architecture, write_architecture
from foretrain.nets.catalogue import FORECAST_PROBES, LONG_NET, NAMES, named_layers
from foretrain.nets.cost import cost
from foretrain.nets.layers import Record, is_probe
from foretrain.nets.spec import Named, Net, read_net
from foretrain.netsearch.evolution import evolve, pareto_front
from foretrain.netsearch.predictor import Predictor, Profile, shipped_model
from foretrain.netsearch.space import MAX_MACS, SMALLEST
from foretrain.runs.database import own_runs, shipped_runs

if TYPE_CHECKING:
    from torch import nn

MAX_CANDIDATES = 1_000_000

_CANDIDATES = 20_000
_FRONT_STEPS = 15  # the front is thinned to about this many nets
_PROBES = "probe-long", "probe-narrow", "probe-tiny"
_LEAST_CAUTION = 1 / 3
_LEAST_GAIN = 0.02  # over the majority rate, for the choice of net to matter


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An architecture, with what it should reach and cost on one dataset."""

    name: str
    accuracy: Interval
    params: int
    macs: int
    activation_bytes: int
    measured: bool = False  # by training it on this dataset; or else predicted
    familiar: bool  # whether nets like it were measured; if not, its accuracy is little more than a guess
    classes: int
    layers: Architecture

    @classmethod
    def of_probe(cls, name: str, layers: Architecture, accuracy: Interval, classes: int) -> "Candidate":
        size = asdict(cost(layers, classes))
        return cls(
            name=name, accuracy=accuracy, measured=True, familiar=True, classes=classes, layers=layers, **size
        )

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
class Prediction(Basis, Tabular):
    ROWS = "architectures"

    architectures: tuple[Candidate, ...]  # in the order given


@dataclass(frozen=True, kw_only=True)
class Search(Basis, Tabular):
    ROWS = "front"

    best: Candidate
    front: tuple[Candidate, ...]  # cheapest first, each more accurate than the last
    front_cost: str  # "macs" or "params"
    candidates: int  # how many were scored


def predict(
    data: Any,
    architectures: Any,
    *,
    pretrained: bool | None = None,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Prediction:
    """Predict each architecture's test accuracy when `train` trains it from scratch at 32 px.

    A probe is trained and measured instead.
    `data` is anything that `load` reads. `architectures` is one or a list of: an ARCH file, a net's name,
    a list of layer records or of their dicts, or a candidate from an earlier result. `pretrained` is as in
    `estimate`: a finding names the pretrained option if that is better at no greater cost.
    """
    seed = checked_seed(seed)
    given = [architectures] if _is_single(architectures) else list(architectures)
    if not given:
        raise InputError("There is no architecture to predict. Give an ARCH file or a net's name.")
    nets = [_expressible(read_net(architecture)) for architecture in given]
    studier = _studier(data, pretrained, seed, device, cache, progress, reading)
    predictor = predictor_for(studier.scratch, studier.source, seed, cache, progress, **studier.reading)
    classes = predictor.profile.dataset.classes
    layers = [net.layers(classes) or () for net in nets]
    names = [
        os.fspath(each) if isinstance(each, str | os.PathLike) else getattr(each, "name", f"net {number}")
        for number, each in enumerate(given, 1)
    ]
    plain = [place for place, each in enumerate(layers) if not is_probe(each)]
    rated = (
        as_candidates(predictor, [layers[place] for place in plain], [names[place] for place in plain])
        if plain
        else ()
    )
    predicted = dict(zip(plain, rated, strict=True))
    found = tuple(
        predicted.get(place) or _measured(net, names[place], studier) for place, net in enumerate(nets)
    )
    top = max(found, key=lambda net: net.accuracy.value)
    better = _better_pretrained(studier, Goal(max_macs=max(net.macs for net in found)), top)
    basis = _basis(predictor, found, *better)
    return Prediction(seed=seed, settings={"device": device}, architectures=found, **basis)


def search(
    data: Any,
    *,
    max_params: int | str | None = None,
    max_macs: int | str | None = None,
    min_accuracy: float | str | None = None,
    candidates: int | str = _CANDIDATES,
    pretrained: bool | None = None,
    out: PathLike | None = None,
    force: bool = False,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Search:
    """Find the most accurate net within the limits or, with `min_accuracy`, the cheapest likely to reach it.

    All accuracies are for training from scratch at 32 px. That of the largest probe within the limits is
    measured, and the others are predictions. A finding names a `pretrained` option that does better.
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
    studier = _studier(data, pretrained, seed, device, cache, progress, reading)
    study, goal = studier.scratch, Goal(max_macs=limits["max_macs"], max_params=limits["max_params"])
    predictor = predictor_for(study, studier.source, seed, cache, progress, **studier.reading)
    probe = _widest_probe(studier, goal)
    evolved = partial(search_with, predictor, probe, **limits, seed=seed, progress=progress)
    key = [predictor.profile, predictor.runs, probe, limits, seed]
    found = cached("searches", key, Search, evolved, enabled=cache)
    if output:
        found.best.save(output, force=force)
    findings = (*_better_pretrained(studier, goal, found.best), *found.findings)
    return replace(found, settings={**limits, "device": device}, findings=findings)


def search_with(
    predictor: Predictor,
    probe: Candidate | None = None,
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
    if probe:
        rated = probe, *(net for net in rated if _may_stand_beside(net, probe))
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


def _may_stand_beside(net: Candidate, probe: Candidate) -> bool:
    """A prediction displaces the measured probe only if it is surely higher, or the net is far larger too."""
    if net.accuracy.value < probe.accuracy.value:
        return True
    caution = float(np.clip((probe.macs / net.macs) ** 0.5, _LEAST_CAUTION, 1))
    return net.accuracy.value - caution * (net.accuracy.value - net.accuracy.low) > probe.accuracy.value


def _studier(
    data: Any,
    pretrained: bool | None,
    seed: int,
    device: str | None,
    cache: bool,
    progress: Progress,
    reading: Reading,
) -> Studier:
    if not isinstance(data, str | os.PathLike):
        data, reading = load(data, seed=seed, progress=progress, **reading), {}
    return Studier(data, read_request("default", seed, device), reading, pretrained, cache, progress)


def _widest_probe(studier: Studier, goal: Goal) -> Candidate | None:
    for name in _PROBES:
        size = cost(FORECAST_PROBES[name], studier.scratch.dataset.classes)
        if goal.allows(size.macs, size.params):
            return _measured(Named(name), name, studier)
    return None


def _measured(probe: Net, name: str, studier: Studier) -> Candidate:
    """On a small dataset, the forecast has made the usual probe's run already."""
    sizes, own = studier.scratch.dataset, studier.scratch.outlooks[0].option
    layers = probe.layers(sizes.classes) or ()
    usual = layers == FORECAST_PROBES[own.net] and probe.name in (None, _PROBES[0])
    if probe.name == own.net or (usual and sizes.n_train <= MOST_FOR_SHORT_PROBE):
        return Candidate.of_probe(name, layers, own.accuracy, sizes.classes)
    key = [studier.key, layers, None if probe.name in _PROBES else probe.name]
    accuracy = cached("probes", key, Interval, partial(_accuracy_of, probe, studier), enabled=studier.cache)
    return Candidate.of_probe(name, layers, accuracy, sizes.classes)


def _accuracy_of(net: Net, studier: Studier) -> Interval:
    from foretrain.runs.fit import Fitter
    from foretrain.runs.plans import usual_plan

    seed, fitter = studier.request.seed, Fitter(studier.request.device, studier.cache, studier.progress)
    plan = usual_plan(
        without_leaks(studier.data, keep=False, seed=seed, progress=studier.progress)[0], net, seed
    )
    with fitter.fit(studier.data, plan, "train", "Training a probe") as fitted:
        return wilson(fitted.run.accuracy, fitted.run.n_test)


def _better_pretrained(studier: Studier, goal: Goal, net: Candidate) -> list[Finding]:
    if not goal.allows(**SMALL.sizes(net.classes)):
        return []
    options = [each.option for each in studier.study().outlooks if each.option.method != "scratch"]
    if not options or (best := best_of(options, goal, False)).accuracy.value <= net.accuracy.value:
        return []
    message = (
        f"A pretrained net does better within the same limits: {best.net}, {best.method}, at {best.accuracy}."
    )
    return [Finding(message, "`foretrain estimate` compares the pretrained options.", warning=True)]


def predictor_for(
    study: Study, data: Any, seed: int, cache: bool, progress: Progress, **reading: Unpack[Reading]
) -> Predictor:
    """With the runs that the shipped model does not already stand for. `data` is a path or a Dataset."""
    own = [run for run in own_runs() if run.comparable]
    sizes, digest = study.dataset, ""
    # A digest takes every image, so it is worked out only if some run could match.
    if any((run.classes, run.n_train) == (sizes.classes, sizes.n_train) for run in (*own, *shipped_runs())):
        key = [cache and identity(data, **reading), seed]
        read = partial(load, data, seed=seed, progress=progress, **reading)
        digest = cached("digests", key, str, lambda: read().digest, enabled=cache)
    runs = [run for run in shipped_runs() if run.digest == digest] + own
    return Predictor(shipped_model(), Profile(sizes, study.accuracy, study.baselines, digest), runs)


def as_candidates(
    predictor: Predictor, architectures: Sequence[Architecture], names: Iterable[str]
) -> tuple[Candidate, ...]:
    classes = predictor.profile.dataset.classes
    return tuple(
        Candidate(
            name=name,
            accuracy=predicted.accuracy,
            familiar=predicted.novelty <= 1,
            classes=classes,
            layers=layers,
            **asdict(cost(layers, classes)),
        )
        for name, layers, predicted in zip(
            names, architectures, predictor.predict(architectures), strict=True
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
            f"No net is expected to do much better than always predicting the largest class "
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
    if net.layers(10) is None or net.name == LONG_NET:
        known = ", ".join(name for name in NAMES if named_layers(name, 10) and name != LONG_NET)
        raise InputError(
            f"{net.name} has layers or a recipe that the predictor does not know. "
            f"Measure it with `foretrain train`, or choose from: {known}."
        )
    return net


def _cheapest_reaching(front: Sequence[Candidate], goal: float) -> tuple[Candidate, list[Finding]]:
    if likely := [net for net in front if net.accuracy.low >= goal]:
        return likely[0], []
    top = front[-1].accuracy
    remedy = "Lower --min-accuracy, raise any limit on cost, or run `foretrain estimate` for other options."
    if top.value < goal:
        raise InputError(
            f"No net is likely to reach {goal:.1%} when trained from scratch. "
            f"The best one found should reach {top}. {remedy}"
        )
    message = f"No net is sure to reach {goal:.1%}, so the search chose the most accurate one that it found."
    return front[-1], [Finding(message, remedy, warning=True)]


def _thinned(front: Sequence[Candidate], best: Candidate) -> tuple[Candidate, ...]:
    """Steps are finer near the top, where the choice is made."""
    values = np.array([net.accuracy.value for net in front])
    goals = values[-1] - (values[-1] - values[0]) * np.linspace(1, 0, _FRONT_STEPS) ** 2.5
    kept = {*np.searchsorted(values, goals).tolist(), front.index(best)}
    kept |= {index for index, net in enumerate(front) if net.measured}
    return tuple(
        front[index]
        if front[index] is best or front[index].measured
        else replace(front[index], name=f"front {number}")
        for number, index in enumerate(sorted(kept), 1)
    )
