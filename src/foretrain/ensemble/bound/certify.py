"""The combinatorial bound, CB, and the mistakes that it proves without a label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding, Result
from foretrain.ensemble.bound import packing
from foretrain.ensemble.bound.exact import MOST_ARCS, arc_count, solve
from foretrain.ensemble.bound.packing import Histogram, count_cells, total


@dataclass(frozen=True)
class Guarantees:
    """True of the real classes, whatever they are. None where the class sizes are only capped."""

    most_pairs_kept: int  # same-class pairs that share a cell
    same_class_pairs: int | None
    least_false_pairs: int  # different-class pairs that share a cell
    least_strays: int | None  # samples outside their class's main cell
    most_correct: int | None  # if each class is given one cell; no ceiling on a majority vote


@dataclass(frozen=True, kw_only=True)
class Bound(Result):
    """CB is certain to lie from `low` to `high`. It would be `perfect` with no visible mistake."""

    low: int
    high: int
    perfect: int | None
    samples: int
    cells: int
    guarantees: Guarantees
    findings: Sequence[Finding]


@dataclass(frozen=True)
class ClassSizes:
    """What is known of the classes: all their sizes, or (with an empty histogram) only the largest."""

    histogram: Histogram
    largest: int

    @classmethod
    def of(
        cls, samples: int, class_sizes: ArrayLike | None, class_size: int | None, max_class_size: int | None
    ) -> "ClassSizes | None":
        given = [sizes for sizes in (class_sizes, class_size, max_class_size) if sizes is not None]
        if not given:
            return None
        if len(given) > 1:
            raise InputError("Give only one of --class-sizes, --class-size and --max-class-size.")
        sizes = packing.histogram(_counts([given[0]] if np.isscalar(given[0]) else given[0], "Class sizes"))
        largest = max(sizes)
        if max_class_size is not None:
            return cls({}, largest)
        if class_size is not None:
            sizes = {largest: max(1, samples // largest)}
        if total(sizes) != samples:
            raise InputError(
                f"The class sizes sum to {total(sizes):,}, but there are {samples:,} samples. Give every "
                "class's true size, or only a cap with --max-class-size: a mean size gives a false bound."
            )
        return cls(sizes, largest)

    def count(self, samples: int) -> int:
        """How many classes there are; under a cap, the fewest that there can be."""
        return total(self.histogram, 0) or -(-samples // self.largest)

    def upper_limit(self, cells: Histogram) -> int:
        if self.histogram:
            return packing.upper_limit(cells, self.histogram)
        whole, left = packing.peel(cells, self.largest)
        return whole * self.largest**2 + total(left, 2)

    def limits(self, cells: Histogram) -> tuple[int, int]:
        """In linear time. Under a mere cap the classes can be cut to fit, so the two meet."""
        high = self.upper_limit(cells)
        return packing.lower_limit(cells, self.histogram) if self.histogram else high, high


def combinatorial_bound(
    cells: ArrayLike | Mapping[str, ArrayLike],
    *,
    class_sizes: ArrayLike | None = None,
    class_size: int | None = None,
    max_class_size: int | None = None,
    exact: bool = False,
    precision: float | None = None,
    time_limit: float = 60,
    progress: Progress = silent,
) -> Bound:
    """The most that classes of these sizes can overlap these cells, as a sum of squares.

    `cells` holds the cells' sizes, or the classifiers' outputs: a list or mapping of one array for each.
    The answer is an interval found in linear time. `exact` closes it, and `precision` narrows it to that
    share of `low`, as far as `time_limit` seconds allow.
    """
    numeric = isinstance(precision or 0, Real) and isinstance(time_limit, Real)
    if not (numeric and (precision or 0) >= 0 and 0 < time_limit <= 1e6):
        raise InputError(
            "--precision must be a share such as 0.001, and --time-limit at most a million seconds."
        )
    occupied = packing.histogram(_cell_sizes(cells))
    known = ClassSizes.of(total(occupied), class_sizes, class_size, max_class_size)
    if known is None:
        raise InputError(
            "The bound needs the classes' sizes: give --class-size, --class-sizes or --max-class-size."
        )
    return certify(occupied, known, 0 if exact else precision, time_limit, progress)


def certify(
    cells: Histogram,
    known: ClassSizes,
    precision: float | None = None,
    time_limit: float = 60,
    progress: Progress = silent,
) -> Bound:
    low, high = known.limits(cells)
    findings: list[Finding] = []
    if precision is not None and high - low > precision * low:
        progress("Narrowing the bound", 0, 1)
        low, high, findings = _narrowed(cells, known, low, high, precision, time_limit)
    return Bound(
        seed=0,
        settings={"precision": precision, "time_limit": None if precision is None else time_limit},
        low=low,
        high=high,
        perfect=total(known.histogram, 2) or None,
        samples=total(cells),
        cells=total(cells, 0),
        guarantees=_guarantees(cells, known, high),
        findings=findings,
    )


def _narrowed(
    cells: Histogram, known: ClassSizes, low: int, high: int, precision: float, seconds: float
) -> tuple[int, int, list[Finding]]:
    classes, settled = known.histogram, 0
    if len(classes) == 1:  # peeling is optimal only when the classes are equal
        whole, cells = packing.peel(cells, known.largest)
        classes, settled = {known.largest: classes[known.largest] - whole}, whole * known.largest**2
    if arc_count(cells, classes) > MOST_ARCS:
        cause = "The cells and classes are too large to solve for exactly."
        return low, high, [Finding(cause, "The interval still holds.", warning=True)]
    found_low, found_high = solve(cells, classes, precision=precision, seconds=seconds)
    low, high = max(low, settled + found_low), min(high, settled + found_high)
    if high - low <= precision * low:
        return low, high, []
    cause = f"The solver did not finish in {seconds:g} s."
    return (
        low,
        high,
        [Finding(cause, "The interval still holds; a longer --time-limit may narrow it.", warning=True)],
    )


def _guarantees(cells: Histogram, known: ClassSizes, high: int) -> Guarantees:
    samples, perfect = total(cells), total(known.histogram, 2)
    kept = (high - samples) // 2
    false_pairs = (total(cells, 2) - samples) // 2 - kept
    if not known.histogram:
        return Guarantees(kept, None, false_pairs, None, None)
    pairs = (perfect - samples) // 2
    strays = -((kept - pairs) // max(known.largest - 1, 1))  # each stray breaks at most largest - 1 pairs
    return Guarantees(kept, pairs, false_pairs, strays, packing.paired_by_rank(cells, known.histogram))


def _cell_sizes(cells: ArrayLike | Mapping[str, ArrayLike]) -> np.ndarray:
    if isinstance(cells, Mapping):
        return count_cells(cells.values())
    if (
        isinstance(cells, Sequence | np.ndarray)
        and np.iterable(cells)
        and len(cells)
        and np.iterable(cells[0])
    ):
        return count_cells(cells)
    return _counts(cells, "Cell sizes")


def _counts(given: Any, what: str) -> np.ndarray:
    ragged = isinstance(given, Sequence) and not all(map(np.isscalar, given))
    sizes = np.asarray(None if ragged else given)
    numeric = sizes.ndim == 1 and sizes.dtype.kind in "iuf"
    if not (numeric and sizes.any() and ((sizes >= 0) & (sizes < 2**53) & (sizes == sizes.round())).all()):
        raise InputError(f"{what} must be a list of whole numbers, none negative and not all zero.")
    return sizes.astype(np.int64, copy=False)
