"""Running independent jobs: in this process, on its threads, or on a Dask cluster."""

import getpass
import logging
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import ThreadpoolController

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent

if TYPE_CHECKING:
    from distributed import Client

Data = TypeVar("Data")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.25
_ATTEMPTS = 4  # a job that outlives no worker is probably what kills them
_ONE_JOB_IN_A_PROCESS = threading.Lock()  # jobs seed the process's random generators


@cache  # finding the libraries takes milliseconds
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices BLAS's threads gain little, and on a busy machine they stall."""
    with _blas().limit(limits=1):
        yield


@contextmanager
def thread_pool() -> Iterator[futures.ThreadPoolExecutor]:
    """For many small NumPy jobs: as many threads as BLAS would use, with BLAS held to one."""
    pool = futures.ThreadPoolExecutor(max((library["num_threads"] for library in _blas().info()), default=1))
    with one_blas_thread():
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C waits for the running jobs alone


def run_jobs(
    function: Callable[[Data, Task], Outcome],
    jobs: Iterable[tuple[Data, Task]],
    *,
    cluster: str | None = None,
    gpu: Callable[[], str | None] | None = None,
    progress: Progress = silent,
    stage: str = "Running jobs",
) -> Iterator[tuple[int, Outcome]]:
    """Yield each job's position and its `function(data, task)`, exactly once, as it finishes.

    Without `cluster`, the jobs run here, lazily and in order. With a Dask scheduler's address, each worker
    takes one job at a time, jobs that hold the very same `data` object share one copy of it on a worker, and
    a dead worker's job goes to another. `gpu`, such as `partial(gpu_identity, device)`, is called on the
    worker and names the card that the job will use; jobs on one card take turns. `progress` counts a
    cluster's finished jobs. A job's exception is raised here.
    """
    if cluster is None:
        for position, (data, task) in enumerate(jobs):
            yield position, function(data, task)
        return
    with _without_client_logs(), _connect(cluster) as client:
        dispatcher = _Dispatcher(client, function, list(jobs), gpu)
        total = len(dispatcher.jobs)
        while dispatcher.unfinished:
            try:
                workers = set(client.nthreads())
                dispatcher.assign(workers)
            except Exception as error:  # which one depends on what the client was doing
                if client.status == "running" and not isinstance(error, OSError):
                    raise
                raise InputError(f"Lost the Dask scheduler at {cluster}. Start it and run again.") from error
            progress(stage if workers else "Waiting for a worker", total - len(dispatcher.unfinished), total)
            yield from dispatcher.collect()


@contextmanager
def _without_client_logs() -> Iterator[None]:
    """Dask logs a traceback for a lost connection, which `run_jobs` reports itself."""
    loggers = [logging.getLogger(f"distributed.{name}") for name in ("client", "batched")]
    nothing = logging.Filter("no logger's name")
    for logger in loggers:
        logger.addFilter(nothing)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(nothing)


def _connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--cluster needs Dask. Install it: pip install 'foretrain[cluster]'") from error
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, direct_to_workers=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Give the address that `dask scheduler` printed, "
            "such as tcp://127.0.0.1:8786."
        ) from error


class _Dispatcher:
    """Places each job itself. Left to Dask, a dataset would die with the one worker that it was scattered to,
    and the copies on the others would be dropped and fetched again between jobs."""

    def __init__(
        self,
        client: "Client",
        function: Callable[[Any, Any], Any],
        jobs: list[tuple[Any, Any]],
        gpu: Callable[[], str | None] | None,
    ) -> None:
        self.client, self.function, self.jobs, self.gpu = client, function, jobs, gpu
        self.unfinished = set(range(len(jobs)))
        self._waiting = list(range(len(jobs)))
        self._running: dict[str, tuple[int, futures.Future[Any]]] = {}  # by worker
        self._copies: dict[tuple[str, int], Any] = {}  # by worker and the data's identity
        self._losses: Counter[int] = Counter()

    def assign(self, workers: set[str]) -> None:
        for worker, (_, future) in list(self._running.items()):
            if worker not in workers and not future.done():
                self._take_back(worker)
        needed = {self._data_id(position) for position in self.unfinished}
        self._copies = {
            (worker, data): copy
            for (worker, data), copy in self._copies.items()
            if worker in workers and data in needed
        }
        for worker in sorted(workers - self._running.keys()):
            if self._waiting:
                self._start_job_on(worker)

    def collect(self) -> Iterator[tuple[int, Any]]:
        from distributed import KilledWorker

        if not self._running:
            time.sleep(_POLL_SECONDS)
        futures.wait([future for _, future in self._running.values()], _POLL_SECONDS, futures.FIRST_COMPLETED)
        for worker, (position, future) in list(self._running.items()):
            if not future.done():
                continue
            if future.cancelled() or isinstance(future.exception(), KilledWorker | futures.CancelledError):
                self._take_back(worker)
            else:
                del self._running[worker]
                self.unfinished.remove(position)
                yield position, future.result()

    def _start_job_on(self, worker: str) -> None:
        at_hand = (
            position for position in self._waiting if (worker, self._data_id(position)) in self._copies
        )
        position = next(at_hand, self._waiting[0])
        data, task = self.jobs[position]
        key = worker, id(data)
        if key not in self._copies:
            try:
                [self._copies[key]] = self.client.scatter([data], workers=[worker], hash=False)
            except OSError:
                if worker in self.client.nthreads():
                    raise
                return
        executor = self.client.get_executor(workers=[worker], pure=False)
        call = _Call(self.function, task, self.gpu)
        self._running[worker] = position, executor.submit(call, self._copies[key])
        self._waiting.remove(position)

    def _take_back(self, worker: str) -> None:
        position, future = self._running.pop(worker)
        future.cancel()
        self._copies = {key: copy for key, copy in self._copies.items() if key[0] != worker}
        self._losses[position] += 1
        if self._losses[position] == _ATTEMPTS:
            raise InputError(
                f"{_ATTEMPTS} workers died while running job {position + 1}. Give them more memory or time."
            )
        self._waiting.insert(0, position)

    def _data_id(self, position: int) -> int:
        return id(self.jobs[position][0])


class _Call:
    """What a worker runs. It also hides the task from Dask, which would read tuples in it as a graph."""

    def __init__(
        self, function: Callable[[Any, Any], Any], task: Any, gpu: Callable[[], str | None] | None
    ) -> None:
        self.function, self.task, self.gpu = function, task, gpu

    def __call__(self, data: Any) -> Any:
        from filelock import FileLock

        card = self.gpu() if self.gpu else None
        # The system frees a file lock the moment that its holder dies, and it binds other clients' jobs too.
        lock_file = Path(tempfile.gettempdir(), f"foretrain-{getpass.getuser()}-{card}.lock")
        with _ONE_JOB_IN_A_PROCESS, FileLock(lock_file) if card else nullcontext():
            return self.function(data, self.task)
