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

from foretrain.core.arguments import described
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent

if TYPE_CHECKING:
    from distributed import Client, Future

Data = TypeVar("Data")
Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.1
_ATTEMPTS = 4  # a job that loses this many workers is probably what kills them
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
        calls = [(data, _Call(function, task, gpu)) for data, task in jobs]
        yield from _run_on_workers(client, cluster, calls, progress, stage)


def _run_on_workers(
    client: "Client", address: str, calls: list[tuple[Any, "_Call"]], progress: Progress, stage: str
) -> Iterator[tuple[int, Any]]:
    """Submits a job whenever a worker is idle.

    Given all the jobs at once, even with a resource each, Dask queues them on the worker that has their data
    and leaves the others idle, since that worker still has threads to spare.
    """
    from distributed import KilledWorker, as_completed

    waiting, losses = list(range(len(calls))), Counter[int]()
    running: dict[Future, tuple[str, int]] = {}  # each job's worker and position
    held: dict[str, tuple[Any, Future]] = {}  # each worker's latest data, and its copy there
    completed = as_completed(loop=client.loop)

    def start_job(worker: str) -> None:
        data, copy = held.get(worker, (None, None))
        position = next((place for place in waiting if calls[place][0] is data), waiting[0])
        if copy is None or copy.status != "finished" or calls[position][0] is not data:
            data = calls[position][0]
            try:
                [copy] = client.scatter([data], workers=[worker], hash=False)
            except OSError:
                if worker in client.nthreads():
                    raise
                return
            held[worker] = data, copy
        job = client.submit(calls[position][1], copy, workers=[worker], allow_other_workers=True, pure=False)
        running[job] = worker, position
        waiting.remove(position)
        completed.add(job)

    while waiting or running:
        with _reporting_a_lost_scheduler(client, address):
            workers = client.nthreads().keys()
            for worker in sorted(workers - {worker for worker, _ in running.values()})[: len(waiting)]:
                start_job(worker)
        progress(
            stage if workers else "Waiting for a worker", len(calls) - len(waiting) - len(running), len(calls)
        )
        if not completed.has_ready():
            time.sleep(_POLL_SECONDS)
        for job in completed.next_batch(block=False):
            worker, position = running.pop(job)
            try:
                with nullcontext() if job.status == "error" else _reporting_a_lost_scheduler(client, address):
                    outcome = job.result()
            except (futures.CancelledError, KilledWorker):  # the data died with its worker
                held.pop(worker, None)
                waiting.insert(0, position)
                losses[position] += 1
                if losses[position] == _ATTEMPTS:
                    raise InputError(
                        f"{_ATTEMPTS} workers died while running job {position + 1}. "
                        "Give the workers more memory or time."
                    ) from None
            else:
                yield position, outcome


@contextmanager
def _reporting_a_lost_scheduler(client: "Client", address: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # which one depends on what the client was doing
        if client.status == "running" and not isinstance(error, OSError):
            raise
        raise InputError(
            f"The connection to the Dask scheduler at {address} was lost. Start the scheduler and run again."
        ) from error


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
        from distributed import Client, Security
    except ImportError as error:
        raise InputError("--cluster needs Dask. Install it: pip install 'foretrain[cluster]'") from error
    advice = "Give the address that `dask scheduler` printed, such as tcp://127.0.0.1:8786."
    if not isinstance(address, str) or not address:
        raise InputError(f"--cluster cannot be {described(address)}. {advice}")
    if address.startswith("tls://"):
        advice = (
            "Check the address, and that Dask's settings distributed.comm.tls.ca-file, .client.cert and "
            ".client.key name the certificate files that the scheduler trusts."
        )
    try:
        security = Security()
        if address.startswith("tls://") and not security.get_connection_args("client")["ssl_context"]:
            raise ValueError("Dask's configuration has no TLS certificate")
        return Client(
            address,
            timeout=_CONNECT_SECONDS,
            security=security,
            set_as_default=False,
            direct_to_workers=False,
        )
    except (OSError, ValueError, RuntimeError) as error:  # the last, where encryption is required
        raise InputError(f"Cannot connect to a Dask scheduler at {address!r}: {error}. {advice}") from error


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
