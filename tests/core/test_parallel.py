import os
import signal
import socket
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import pytest

from foretrain.core import parallel as executors
from foretrain.core.errors import InputError
from foretrain.core.parallel import run_jobs


class Parcel:
    """Stands for a dataset, and logs each process that it arrives in."""

    def __init__(self, name, log):
        self.name, self.log = name, log

    def __setstate__(self, state):
        self.__dict__.update(state)
        with Path(self.log).open("a") as file:
            print(self.name, os.getpid(), file=file)


def nap(parcel, task):
    start = time.time()
    time.sleep(0.1)
    return parcel.name, task, os.getpid(), start, time.time()


def die_once(parcel, task):
    marker = Path(parcel.log).with_name("died")
    if task == 3 and not marker.exists():
        marker.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGKILL)
    return nap(parcel, task)


def refuse(data, task):
    raise InputError(f"no {task}")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler in this process and two workers in their own. The last test that uses it kills one."""
    distributed = pytest.importorskip("distributed")
    cloudpickle = pytest.importorskip("cloudpickle")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"]
    options += ["--nthreads", "2", "--local-directory", str(tmp_path_factory.mktemp("dask"))]
    with distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as local:
        line = [sys.executable, "-m", "dask", "worker", local.scheduler_address, *options]
        workers = [subprocess.Popen(line, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with distributed.Client(local.scheduler_address, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
            yield local.scheduler_address
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


def test_local_jobs_run_lazily_and_in_order():
    ran = []
    results = run_jobs(lambda data, task: ran.append(task) or data * task, [(10, 1), (10, 2), (7, 3)])
    assert next(results) == (0, 10)
    assert ran == [1]
    assert list(results) == [(1, 20), (2, 21)]


def test_each_dataset_reaches_a_worker_once(cluster, tmp_path):
    parcels = [Parcel(name, tmp_path / "log") for name in "ab"]
    jobs = [(parcels[number % 2], (number, "x")) for number in range(12)]
    results = dict(run_jobs(nap, jobs, cluster=cluster))
    assert [results[position][:2] for position in range(12)] == [(data.name, task) for data, task in jobs]
    assert len({result[2] for result in results.values()}) == 2
    arrivals = (tmp_path / "log").read_text().splitlines()
    assert len(arrivals) == len(set(arrivals))


def test_jobs_on_one_card_take_turns(cluster, tmp_path):
    parcel = Parcel("a", tmp_path / "log")
    results = run_jobs(nap, [(parcel, number) for number in range(6)], cluster=cluster, gpu=lambda: "test")
    spans = sorted(result[3:] for _, result in results)
    assert len(spans) == 6
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


def test_a_jobs_error_reaches_the_caller(cluster):
    with pytest.raises(InputError, match="no luck"):
        list(run_jobs(refuse, [(b"data", "luck")], cluster=cluster))


def test_every_result_comes_once_though_a_worker_is_killed(cluster, tmp_path):
    parcel = Parcel("a", tmp_path / "log")
    results = list(run_jobs(die_once, [(parcel, number) for number in range(8)], cluster=cluster))
    assert sorted((position, result[1]) for position, result in results) == [(n, n) for n in range(8)]
    assert dict(results)[3][2] != int((tmp_path / "died").read_text())
    assert len((tmp_path / "log").read_text().splitlines()) == 2


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            list(run_jobs(nap, [(1, 2)], cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}"))
