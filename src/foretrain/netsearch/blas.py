"""The predictor's matrices are small. BLAS's threads gain nothing on them, and on a busy machine stall."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _libraries().limit(limits=1, user_api="blas"):
        yield
