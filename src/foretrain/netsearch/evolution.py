"""Evolution towards the front of score against cost. No candidate is trained."""

import random
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress, silent
from foretrain.nets.architecture import Architecture
from foretrain.netsearch.net_features import Floats
from foretrain.netsearch.space import SMALLEST, mutate, random_architecture

_GENERATIONS = 50
_NICHES = 24  # equal spans of log cost, each with its own parents
_PARENTS = 12  # of a niche
_TRIES = 10  # for each child wanted; tight limits leave fewer nets than were asked for


def evolve(
    score: Callable[[Sequence[Architecture]], Floats],
    cost_of: Callable[[Architecture], int | None],
    *,
    candidates: int,
    seed: int,
    favour_best: bool = True,
    progress: Progress = silent,
) -> tuple[list[Architecture], int]:
    """The nets that no cheaper one outscores, cheapest first; and how many nets were scored.

    `cost_of` is None for a net over the limits, and `SMALLEST` must be within them. With `favour_best`,
    half of the children come from the best nets at any cost.
    """
    rng = random.Random(seed)
    seen = {SMALLEST}
    nets, costs, scores = [SMALLEST], np.array([cost_of(SMALLEST)]), score([SMALLEST])
    parents: list[Sequence[int]] = []

    def child() -> Architecture:
        if not parents:
            return random_architecture(rng)
        niche = rng.choice(parents)
        winner = niche[min(rng.randrange(len(niche)), rng.randrange(len(niche)))]  # of a pairwise tournament
        return mutate(nets[winner], rng)

    while wanted := min(max(candidates // _GENERATIONS, 50), candidates - len(nets)):
        children = {}
        for _ in range(wanted * _TRIES):
            if (layers := child()) not in seen:
                seen.add(layers)
                if (amount := cost_of(layers)) is not None:
                    children[layers] = amount
                    if len(children) == wanted:
                        break
        if parents and len(children) <= wanted // _TRIES // 2:
            break
        if children:
            nets += children
            costs, scores = (
                np.append(costs, list(children.values())),
                np.append(scores, score(list(children))),
            )
        parents = _parents(costs, scores, favour_best)
        progress("Searching", len(nets), candidates)
    return [nets[index] for index in pareto_front(costs, scores)], len(nets)


def pareto_front(costs: NDArray[np.int64], scores: Floats) -> NDArray[np.intp]:
    """The indices of those that beat everything that costs no more, cheapest first."""
    order = np.lexsort((-scores, costs))
    records = np.maximum.accumulate(scores[order])
    return order[np.append(True, records[1:] > records[:-1])]


def _parents(costs: NDArray[np.int64], scores: Floats, favour_best: bool) -> list[Sequence[int]]:
    """For each niche, the nets nearest to the front, nearest first."""
    front = pareto_front(costs, scores)
    logs = np.log(costs)
    order = np.argsort(np.interp(logs, logs[front], scores[front]) - scores, kind="stable")
    niches = np.digitize(logs[order], np.linspace(logs.min(), logs[front[-1]], _NICHES + 1)[1:-1])
    parents = [order[niches == niche][:_PARENTS].tolist() for niche in np.unique(niches)]
    best = np.argsort(-scores, kind="stable")[: _PARENTS * 8].tolist()
    return parents + [best] * len(parents) * favour_best
