"""What a row of the speed table is, and how it is timed."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Job = Sequence[str] | Callable[[], float]
"""A command line, timed whole with its peak memory, or a function that returns seconds."""


@dataclass(frozen=True)
class Case:
    job: str
    input: str
    ours: Job
    peer_name: str = ""
    peer: Job | None = None


def command(*words: object) -> list[str]:
    """A `foretrain` command line."""
    return [sys.executable, "-m", "foretrain", *map(str, words)]


def timed(work: Callable[[], object], *, repeats: int = 1, scale: float = 1.0) -> Callable[[], float]:
    """The best of `repeats` runs. `scale` extends a sample of a slow job to the whole of it."""

    def seconds() -> float:
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        return min(times) * scale

    return seconds
