"""The exact bound, as an arc-flow integer programme whose size follows the group sizes and not the samples.

Each cell and each class is a path from its size down to zero, whose steps are the pieces that it is cut into.
Both sides must cut the same pieces. HiGHS can neither be interrupted nor trusted with a time limit, so any
sizeable programme runs in a child process, which is this module as a script.
"""

import json
import math
import subprocess
import sys
import time

import numpy as np

from foretrain.ensemble.bound.packing import Histogram, total

MOST_ARCS = 2_000_000
_TRIVIAL_ARCS = 400
_TRIVIAL_SECONDS = 0.2


def arc_count(cells: Histogram, classes: Histogram) -> int:
    longest = min(max(cells), max(classes))
    return sum(longest * max(groups) - longest * (longest - 1) // 2 for groups in (cells, classes))


def solve(cells: Histogram, classes: Histogram, *, precision: float, seconds: float) -> tuple[int, int]:
    """A proven (low, high), within `precision` of each other unless time ran out."""
    deadline = time.monotonic() + seconds
    low, high = 0, total(cells, 2)
    if arc_count(cells, classes) <= _TRIVIAL_ARCS and seconds >= 2:
        low, high = _solve_here(cells, classes, precision, _TRIVIAL_SECONDS)
        if high - low <= precision * low:
            return low, high
    left = deadline - time.monotonic()
    request = json.dumps(
        [list(cells.items()), list(classes.items()), precision, max(0.8 * left - 1, left / 4)]
    )
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=request,
            capture_output=True,
            text=True,
            timeout=left,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return low, high
    found_low, found_high = json.loads(child.stderr.splitlines()[-1])
    return max(low, found_low), min(high, found_high)


def _solve_here(cells: Histogram, classes: Histogram, precision: float, seconds: float) -> tuple[int, int]:
    from scipy import optimize, sparse

    longest = min(max(cells), max(classes))
    cell_flow, cell_cuts, cell_supply = _paths(cells, longest)
    class_flow, class_cuts, class_supply = _paths(classes, longest)
    matrix = sparse.block_array([[cell_flow, None], [None, class_flow], [cell_cuts, -class_cuts]])
    supply = np.r_[cell_supply, class_supply, np.zeros(longest)]
    gains = np.r_[np.arange(1, longest + 1) ** 2 @ cell_cuts, np.zeros(class_cuts.shape[1], np.int64)]
    found = optimize.milp(
        -gains,
        constraints=optimize.LinearConstraint(matrix, supply, supply),
        integrality=1,
        options={"time_limit": seconds, "mip_rel_gap": precision},
    )
    if found.x is None:
        return 0, total(cells, 2)
    low = int(gains @ found.x.round().astype(np.int64))
    return low, max(low, math.floor(min(1e-3 - found.mip_dual_bound, total(cells, 2))))


def _paths(groups: Histogram, longest: int) -> tuple:
    """One side's flow balance (sizes, arcs), its pieces (lengths, arcs), and its count of each size."""
    from scipy import sparse

    sizes = np.arange(max(groups) + 1)
    start, piece = np.nonzero((sizes[:, None] >= sizes[: longest + 1]) & (sizes[: longest + 1] > 0))

    def touching(rows: np.ndarray, count: int) -> "sparse.csr_array":
        entries = np.ones(len(rows), np.int64), (rows, np.arange(len(rows)))
        return sparse.csr_array(entries, shape=(count, len(rows)))[1:]

    flow = touching(start, len(sizes)) - touching(start - piece, len(sizes))
    return flow, touching(piece, longest + 1), [groups.get(size, 0) for size in range(1, len(sizes))]


if __name__ == "__main__":
    cell_items, class_items, *limits = json.load(sys.stdin)
    # HiGHS writes stray lines to standard output.
    print(json.dumps(_solve_here(dict(cell_items), dict(class_items), *limits)), file=sys.stderr)
