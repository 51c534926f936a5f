import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import pairwise
from operator import mul
from pathlib import Path

import numpy  # noqa: F401 - loads BLAS
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from foretrain.core import parallel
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
    raise task("no luck")


def local_cluster(**options):
    """A scheduler in this process. So are any workers that it is asked for."""
    return pytest.importorskip("distributed").LocalCluster(
        processes=False,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **{"n_workers": 0, "threads_per_worker": 8, "protocol": "tcp"} | options,
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers in processes of their own. The last test that uses them kills one."""
    distributed = pytest.importorskip("distributed")
    cloudpickle = pytest.importorskip("cloudpickle")
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"]
    options += ["--nthreads", "8", "--local-directory", str(tmp_path_factory.mktemp("dask"))]
    with local_cluster() as local:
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


def test_a_thread_pool_takes_over_the_threads_of_blas():
    def blas_threads():
        return min(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")

    with threadpool_limits(2):
        with parallel.thread_pool() as pool:
            assert (pool._max_workers, blas_threads()) == (2, 1)
        assert blas_threads() == 2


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


@pytest.mark.parametrize("error", [InputError, FileNotFoundError])
def test_a_jobs_error_reaches_the_caller(cluster, error):
    with pytest.raises(error, match="no luck"):
        list(run_jobs(refuse, [(b"data", error)], cluster=cluster))


def test_every_result_comes_once_though_a_worker_is_killed(cluster, tmp_path):
    parcel = Parcel("a", tmp_path / "log")
    results = list(run_jobs(die_once, [(parcel, number) for number in range(8)], cluster=cluster))
    assert sorted((position, result[1]) for position, result in results) == [(n, n) for n in range(8)]
    assert dict(results)[3][2] != int((tmp_path / "died").read_text())
    assert len((tmp_path / "log").read_text().splitlines()) == 2


def test_an_address_with_no_scheduler_is_refused(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot connect to a Dask scheduler"):
            list(run_jobs(nap, [(1, 2)], cluster=f"tcp://127.0.0.1:{unused.getsockname()[1]}"))


@pytest.mark.parametrize("address", [2.5, ["no address"]])
def test_a_wrongly_typed_address_is_refused(address):
    with pytest.raises(InputError, match="`cluster` cannot be"):
        list(run_jobs(mul, [(1, 2)], cluster=address))


def test_jobs_wait_for_a_first_worker():
    with local_cluster() as local:

        def progress(stage, done, total):
            if stage == "Waiting for a worker":
                local.scale(1)

        results = run_jobs(mul, [(2, 3), (4, 5)], cluster=local.scheduler_address, progress=progress)
        assert dict(results) == {0: 6, 1: 20}


def test_a_job_that_loses_too_many_workers_stops_the_run(monkeypatch):
    monkeypatch.setattr(parallel, "_ATTEMPTS", 1)
    with local_cluster() as local:
        line = [sys.executable, "-m", "dask", "worker", local.scheduler_address, "--host", "127.0.0.1"]
        line += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--no-nanny"]
        with subprocess.Popen(line, stderr=subprocess.DEVNULL) as worker:
            try:
                with pytest.raises(InputError, match="workers died while running job 1"):
                    list(run_jobs(os.kill, [(worker.pid, 9)], cluster=local.scheduler_address))
            finally:
                worker.kill()


def test_a_lost_scheduler_gives_one_message(monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 1)
    with local_cluster(n_workers=1) as local:
        results = run_jobs(mul, [(2, 3)] * 3, cluster=local.scheduler_address)
        assert next(results) == (0, 6)
    with pytest.raises(InputError, match="was lost"):
        list(results)


@contextmanager
def client_certificate(security):
    """Set as the Slurm example sets it."""
    settings = {"ca-file": security.tls_ca_file}
    settings["client"] = {"cert": security.tls_client_cert, "key": security.tls_client_key}
    with pytest.importorskip("dask").config.set(
        {f"distributed.comm.tls.{key}": settings[key] for key in settings}
    ):
        yield


def test_tls_works_with_the_certificate_in_dasks_configuration_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 2)
    security_type = pytest.importorskip("distributed").Security
    with local_cluster(n_workers=1, security=True, protocol="tls") as local:

        def run():
            return dict(run_jobs(mul, [(2, 3)], cluster=local.scheduler_address))

        (pem := tmp_path / "dask.pem").write_text(
            local.security.tls_client_cert + local.security.tls_client_key
        )
        in_files = security_type(tls_ca_file=str(pem), tls_client_cert=str(pem))
        for security in (local.security, in_files):
            with client_certificate(security):
                assert run() == {0: 6}
        pem.unlink()
        for security, cause in [
            (security_type(), "has no TLS certificate"),
            (in_files, "No such file"),
            (security_type.temporary(), "Cannot connect"),
        ]:
            with client_certificate(security), pytest.raises(InputError, match=f"{cause}.*tls.ca-file"):
                run()
