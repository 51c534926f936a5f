"""Spreading many small NumPy jobs over the cores."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController


@contextmanager
def threads() -> Iterator[ThreadPoolExecutor]:
    """As many threads as BLAS would use, with BLAS held to one: on small matrices it gains little."""
    blas = ThreadpoolController().select(user_api="blas")
    pool = ThreadPoolExecutor(max((library["num_threads"] for library in blas.info()), default=1))
    with blas.limit(limits=1):
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C waits for the running jobs alone
