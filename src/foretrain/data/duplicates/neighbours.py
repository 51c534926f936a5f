"""Near neighbours among signatures of bits, in the time of a few sorts, and the groups that pairs form."""

import itertools

import numpy as np
from numpy.typing import NDArray

from foretrain.data.sources.listing import Rows

Signatures = NDArray[np.uint64]  # (WORDS, N)
Pairs = tuple[Rows, Rows]

WORDS = 2
NEIGHBOURS = 3
_TURNS = (0, 16, 32, 48)  # each brings other bits to the front of the sort
_WINDOW = 4
_MAX_DIFFERING_BITS = 18


def neighbours(queries: Signatures, known: Signatures) -> Pairs:
    """Pairs of a query and one of its nearest among `known`, which may be the same array."""
    size, own = known.shape[1], queries is known
    far = (_MAX_DIFFERING_BITS + 1) * size
    best = np.full((queries.shape[1], NEIGHBOURS), far)  # differing bits * size + the neighbour
    for word, turn in itertools.product(range(WORDS), _TURNS):
        keys, query_keys = _turned(known[word], turn), _turned(queries[word], turn)
        order = np.argsort(keys)
        places = np.argsort(order) if own else np.searchsorted(keys[order], query_keys)
        for offset in range(-_WINDOW, _WINDOW + own):
            if own and offset % size == 0:
                continue
            beside = order[(places + offset) % size]
            bits = sum(np.bitwise_count(queries[part] ^ known[part][beside]) for part in range(WORDS))
            scores = np.asarray(bits, np.int64) * size + beside
            better = np.flatnonzero(scores < best[:, -1])
            better = better[(best[better] != scores[better, None]).all(axis=1)]
            best[better] = np.sort(np.column_stack([best[better, :-1], scores[better]]), axis=1)
    return np.nonzero(best < far)[0], best[best < far] % size


def connected(count: int, pairs: list[Pairs]) -> Rows:
    """The lowest row that each row is linked to. SciPy's version is too slow to import."""
    first, second = np.concatenate(pairs, axis=1)
    roots = np.arange(count)
    while (apart := roots[first] != roots[second]).any():
        first, second = first[apart], second[apart]
        ends = roots[first], roots[second]
        np.minimum.at(roots, np.maximum(*ends), np.minimum(*ends))
        while not np.array_equal(roots, higher := roots[roots]):
            roots = higher
    return roots


def _turned(words: Signatures, turn: int) -> Signatures:
    return words << np.uint64(turn) | words >> np.uint64(64 - turn) if turn else words
