"""`predict`: the accuracy of given architectures on a dataset, with none of them trained."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, Unpack

from foretrain.core.arguments import checked_seed
from foretrain.core.cache import cached
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.core.text import listed
from foretrain.data.dataset import Dataset, Reading
from foretrain.data.identity import identity
from foretrain.data.load import load
from foretrain.engine.recipes import architecture_steps
from foretrain.forecast.results import Forecast
from foretrain.nets.architecture import Architecture, read_net
from foretrain.nets.cost import cost
from foretrain.nets.layers import Record
from foretrain.nets.named import NAMES, named_layers
from foretrain.netsearch.model import shipped_model
from foretrain.netsearch.predictor import Predictor
from foretrain.netsearch.profile import MAX_TEST, MAX_TRAIN, Baselines, Profile, measure_baselines
from foretrain.netsearch.results import Candidate, Prediction
from foretrain.runs.database import own_runs, shipped_runs

T = TypeVar("T")

_LEAST_GAIN = 0.02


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
    """Forecast the test accuracy of each architecture after `train`'s default run.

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
    layers = [named_layers(net, classes) or () if isinstance(net, str) else net for net in nets]
    names = [
        os.fspath(each) if isinstance(each, str | os.PathLike) else getattr(each, "name", f"net {number}")
        for number, each in enumerate(given, 1)
    ]
    found = candidates(predictor, layers, names)
    return Prediction(seed=seed, settings={"device": device}, architectures=found, **basis(predictor, found))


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
    from foretrain.forecast.estimate import estimate

    own = [run for run in own_runs() if run.comparable]
    if not isinstance(data, str | os.PathLike | Dataset):
        data = load(data, seed=seed, progress=progress, **reading)
        reading = {}
    forecast = forecast or estimate(data, seed=seed, device=device, cache=cache, progress=progress, **reading)
    key = cache and identity(data, **reading)

    def derived(kind: str, result_type: type[T], derive: Callable[[Dataset], T], **sample: Any) -> T:
        def compute() -> T:
            return derive(load(data, seed=seed, progress=progress, **sample, **reading))

        return cached(kind, [key, seed], result_type, compute, enabled=cache)

    baselines = derived("baselines", Baselines, measure_baselines, max_train=MAX_TRAIN, max_test=MAX_TEST)
    sizes, digest = forecast.dataset, ""
    # A digest takes every image, so it is worked out only if some run could match.
    if any((run.classes, run.n_train) == (sizes.classes, sizes.n_train) for run in (*own, *shipped_runs())):
        digest = derived("digest", str, lambda whole: whole.digest)
    runs = [run for run in shipped_runs() if run.digest == digest] + own
    return Predictor(shipped_model(), Profile(sizes, forecast.accuracy, baselines, digest), runs)


def candidates(
    predictor: Predictor, architectures: Sequence[Architecture], names: Iterable[str]
) -> tuple[Candidate, ...]:
    classes = predictor.profile.dataset.classes
    costs = [cost(layers, classes) for layers in architectures]
    return tuple(
        Candidate(
            name=name,
            accuracy=predicted.accuracy,
            params=price.params,
            macs=price.macs,
            activation_bytes=price.activation_bytes,
            familiar=predicted.novelty <= 1,
            classes=classes,
            layers=layers,
        )
        for name, layers, price, predicted in zip(
            names, architectures, costs, predictor.predict(architectures), strict=True
        )
    )


def basis(predictor: Predictor, shown: Sequence[Candidate], *findings: Finding) -> dict[str, Any]:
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
            f"Few measured nets are like {listed(strange)}: expect a larger error.",
            "Each run of `foretrain train` teaches the predictor about nets like it.",
            warning=True,
        )
    if profile.baselines and profile.forecast.value < profile.baselines.majority + _LEAST_GAIN:
        yield Finding(
            f"No net is expected to do much better than always naming the largest class "
            f"({profile.baselines.majority:.1%}), so the choice of net matters little.",
            "See `foretrain estimate` and `foretrain check` first.",
            warning=True,
        )


def _is_single(architectures: Any) -> bool:
    if not isinstance(architectures, Iterable) or isinstance(architectures, str | dict):
        return True
    first = next(iter(architectures), None) if isinstance(architectures, Sequence) else None
    return isinstance(first, Record) or (isinstance(first, dict) and "layers" not in first)


def _expressible(net: Architecture | str) -> Architecture | str:
    if isinstance(net, str) and named_layers(net, 10) is None:
        known = ", ".join(name for name in NAMES if named_layers(name, 10))
        raise InputError(
            f"Layer records cannot express {net}, so it cannot be predicted. "
            f"Measure it with `foretrain train`, or choose from: {known}."
        )
    return net
