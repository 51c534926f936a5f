"""Quick limits on the largest sum of squared overlaps between two partitions of known sizes."""

import bisect
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from foretrain.core.errors import InputError

Histogram = dict[int, int]
"""How many groups there are of each size. N samples have at most sqrt(2N) sizes."""


def histogram(sizes: np.ndarray) -> Histogram:
    distinct, counts = np.unique(sizes[sizes > 0], return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))


def total(groups: Histogram, power: int = 1) -> int:
    return sum(size**power * count for size, count in groups.items())


def peel(cells: Histogram, class_size: int) -> tuple[int, Histogram]:
    """How many whole classes fit inside single cells, and the cells that are left."""
    left: Histogram = {}
    for size, count in cells.items():
        if rest := size % class_size:
            left[rest] = left.get(rest, 0) + count
    return (total(cells) - total(left)) // class_size, left


def paired_by_rank(first: Histogram, second: Histogram) -> int:
    """Line up both lists of sizes, largest first, and sum the smaller of each pair."""
    summed, runs = 0, sorted(second.items())
    for size, count in sorted(first.items(), reverse=True):
        while count and runs:
            other, available = runs.pop()
            paired = min(count, available)
            summed += paired * min(size, other)
            count -= paired
            if available > paired:
                runs.append((other, available - paired))
    return summed


def upper_limit(cells: Histogram, classes: Histogram) -> int:
    # A sample's overlap is no larger than its cell or its class, and pairing by rank maximises those minima.
    by_sample = paired_by_rank(
        *({size: size * n for size, n in groups.items()} for groups in (cells, classes))
    )
    return min(by_sample, _each_alone(cells, classes), _each_alone(classes, cells))


def _each_alone(groups: Histogram, fillers: Histogram) -> int:
    """If each group could take the largest fillers for itself. For equal fillers this is the peel bound."""
    sizes = sorted(fillers, reverse=True)
    filled, squares = [0], [0]
    for size in sizes:
        filled.append(filled[-1] + size * fillers[size])
        squares.append(squares[-1] + size**2 * fillers[size])
    summed = 0
    for size, count in groups.items():
        run = bisect.bisect_left(filled, size) - 1
        whole, rest = divmod(size - filled[run], sizes[run])
        summed += count * (squares[run] + whole * sizes[run] ** 2 + rest**2)
    return summed


def lower_limit(cells: Histogram, classes: Histogram) -> int:
    """The better of two real assignments: cells packed into classes, and classes into cells."""
    packings = _best_fit(cells, classes), _best_fit(classes, cells)
    return max(sum(size**2 * count for size, count in pieces) for pieces in packings)


class _Sizes:
    def __init__(self, groups: Histogram) -> None:
        self.counts, self.sizes = dict(groups), sorted(groups)

    def add(self, size: int, count: int) -> None:
        if not size:
            return
        if size not in self.counts:
            bisect.insort(self.sizes, size)
        self.counts[size] = self.counts.get(size, 0) + count
        if not self.counts[size]:
            del self.counts[size], self.sizes[bisect.bisect_left(self.sizes, size)]


def _best_fit(item_sizes: Histogram, bin_sizes: Histogram) -> Iterator[tuple[int, int]]:
    """Pieces as (size, count): the largest item goes to the tightest bin, or else fills the largest ones.

    Groups of one size move together, so the work follows the number of sizes and not of samples.
    """
    items, bins = _Sizes(item_sizes), _Sizes(bin_sizes)
    while items.sizes:
        item = items.sizes[-1]
        room = bins.sizes[min(bisect.bisect_left(bins.sizes, item), len(bins.sizes) - 1)]
        (piece, pieces), (whole, wholes) = ((item, items), (room, bins))[:: 1 if item <= room else -1]
        each = min(whole // piece, pieces.counts[piece])
        times = min(wholes.counts[whole], pieces.counts[piece] // each)
        pieces.add(piece, -each * times)
        wholes.add(whole, -times)
        wholes.add(whole - each * piece, times)
        yield piece, each * times


_MOST_KEYS = 2**62


def count_cells(outputs: Iterable[ArrayLike]) -> np.ndarray:
    """The sizes of the occupied cells, given one array of answers for each classifier."""
    keys: np.ndarray | None = None
    possible = 1
    unfit = InputError("Each classifier needs one answer for each sample, and all the same samples.")
    for answers in outputs:
        try:
            output = np.asarray(answers)
        except ValueError:  # lists of several lengths
            raise unfit from None
        keys = np.zeros(output.size, np.int64) if keys is None else keys
        if output.shape != keys.shape or not output.size:
            raise unfit
        codes, count = _numbered(output)
        if possible * count > _MOST_KEYS:
            occupied, keys = np.unique(keys, return_inverse=True)
            possible = len(occupied)
        keys *= count
        keys += codes
        possible *= count
    if keys is None:
        raise InputError("Cells need the outputs of at least one classifier.")
    keys.sort()
    return np.diff(np.flatnonzero(keys[1:] != keys[:-1]), prepend=-1, append=len(keys) - 1)


def _numbered(answers: np.ndarray) -> tuple[np.ndarray, int]:
    """Equal answers get equal numbers below the returned count."""
    if answers.dtype.kind == "i" and (span := int(answers.max()) - int(answers.min())) <= len(answers):
        return np.subtract(answers, answers.min(), dtype=np.int64), span + 1
    distinct, codes = np.unique(
        answers.astype(str) if answers.dtype == object else answers, return_inverse=True
    )
    return codes, len(distinct)
