"""`search`: the architecture to train, within limits of size, compute or accuracy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from foretrain.core.arguments import PathLike, checked_seed, read_accuracy, read_count
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Reading
from foretrain.nets.architecture import Architecture
from foretrain.nets.cost import cost
from foretrain.netsearch import predict as predicting
from foretrain.netsearch.evolution import evolve, pareto_front
from foretrain.netsearch.predictor import Predictor
from foretrain.netsearch.results import Candidate, Search
from foretrain.netsearch.space import MAX_MACS, SMALLEST

MAX_CANDIDATES = 1_000_000

_FRONT_STEPS = 15  # the front is thinned to about this many nets


def search(
    data: Any,
    *,
    max_params: int | str | None = None,
    max_macs: int | str | None = None,
    min_accuracy: float | str | None = None,
    candidates: int | str = 20_000,
    out: PathLike | None = None,
    force: bool = False,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Search:
    """Find the most accurate net within the limits or, with `min_accuracy`, the cheapest likely to reach it.

    `data` is anything that `load` reads. Counts may be written like "5M". Cost means multiply-adds, unless
    `max_params` is the only limit on it.
    """
    seed = checked_seed(seed)
    limits: dict[str, Any] = {
        "max_params": read_count("--max-params", max_params),
        "max_macs": read_count("--max-macs", max_macs),
        "min_accuracy": read_accuracy("--min-accuracy", min_accuracy),
        "candidates": read_count("--candidates", candidates),
    }
    if limits["candidates"] > MAX_CANDIDATES:
        raise InputError(
            f"--candidates is over {MAX_CANDIDATES:,}. Choose fewer: the default is nearly as good."
        )
    output = out and Output(out, "search --out", inputs=[data], force=force)
    predictor = predicting.predictor_for(
        data, seed=seed, device=device, cache=cache, progress=progress, **reading
    )
    found = search_with(predictor, **limits, seed=seed, progress=progress)
    if output:
        found.best.save(output, force=force)
    return replace(found, settings={**limits, "device": device})


def search_with(
    predictor: Predictor,
    *,
    max_params: int | None = None,
    max_macs: int | None = None,
    min_accuracy: float | None = None,
    candidates: int = 20_000,
    seed: int = 0,
    progress: Progress = silent,
) -> Search:
    classes = predictor.profile.dataset.classes
    axis = "params" if max_params and not max_macs else "macs"
    most_params, most_macs = max_params or np.inf, min(max_macs or MAX_MACS, MAX_MACS)

    def price(layers: Architecture) -> int | None:
        total = cost(layers, classes)
        return getattr(total, axis) if total.params <= most_params and total.macs <= most_macs else None

    if price(SMALLEST) is None:
        least = cost(SMALLEST, classes)
        tight = "--max-params" if least.params > most_params else "--max-macs"
        raise InputError(
            f"No net fits these limits: with {classes:,} classes, the smallest that search knows has "
            f"{least.params:,} parameters and {least.macs:,} multiply-adds. Raise {tight}."
        )
    nets, scored = evolve(
        predictor.cautious_odds,
        price,
        candidates=candidates,
        seed=seed,
        favour_best=min_accuracy is None,
        progress=progress,
    )
    rated = predicting.candidates(predictor, nets, ["best"] * len(nets))
    prices = np.array([getattr(net, axis) for net in rated])
    front = [rated[index] for index in pareto_front(prices, np.array([net.accuracy.value for net in rated]))]
    best, findings = (front[-1], []) if min_accuracy is None else _cheapest_reaching(front, min_accuracy)
    return Search(
        seed=seed,
        settings={},
        best=best,
        front=_thinned(front, best),
        front_cost=axis,
        candidates=scored,
        **predicting.basis(predictor, [best], *findings),
    )


def _cheapest_reaching(front: Sequence[Candidate], goal: float) -> tuple[Candidate, list[Finding]]:
    if likely := [net for net in front if net.accuracy.low >= goal]:
        return likely[0], []
    top = front[-1].accuracy
    expected = f"{top.value:.1%} ({top.low:.1%} to {top.high:.1%})"
    remedy = "Lower --min-accuracy, raise any limit on cost, or see what more data brings in `estimate`."
    if top.value < goal:
        raise InputError(
            f"No net is likely to reach {goal:.1%}: the best found should reach {expected}. {remedy}"
        )
    message = f"No net is sure to reach {goal:.1%}, so this is the most accurate one found."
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
