"""Finding the best ensembles of a size, by listing them or by search."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from foretrain.core.progress import Progress

Members = tuple[int, ...]
Scorer = Callable[[np.ndarray], np.ndarray]
"""(ensembles, size) member numbers -> (ensembles,) scores, higher for better."""

_MOST_LISTED = 1500
_MOST_SCORED = 8000
_EXPLORED_LEADERS = 8
_BATCH = 250


def best_ensembles(
    candidates: Sequence[int], size: int, score: Scorer, progress: Progress
) -> dict[Members, float]:
    """The ensembles that were scored, best first. `candidates` are in order of merit on their own.

    The search starts from the best members, and swaps one member at a time in the leading ensembles until
    no swap improves on any of them.
    """
    scores: dict[Members, float] = {}
    possible = math.comb(len(candidates), size)

    def add(ensembles: Iterable[Iterable[int]]) -> list[Members]:
        new = [
            members for members in dict.fromkeys(map(tuple, map(sorted, ensembles))) if members not in scores
        ]
        for start in range(0, len(new), _BATCH):
            progress("Scoring ensembles", len(scores), min(possible, _MOST_SCORED))
            batch = new[start : start + _BATCH]
            scores.update(zip(batch, score(np.array(batch)).tolist(), strict=True))
        return sorted(scores, key=lambda members: -scores[members])

    if possible <= _MOST_LISTED:
        ranked = add(itertools.combinations(candidates, size))
    else:
        ranked, explored = add([candidates[:size]]), set()
        while len(scores) < _MOST_SCORED and (
            leader := next(
                (members for members in ranked[:_EXPLORED_LEADERS] if members not in explored), None
            )
        ):
            explored.add(leader)
            outside = [member for member in candidates if member not in leader]
            swaps = ({*leader, joining} - {leaving} for joining in outside for leaving in leader)
            ranked = add(itertools.islice(swaps, _MOST_LISTED))
    return {members: scores[members] for members in ranked}
