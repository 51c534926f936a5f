"""`estimate` and `compare`. A cached forecast imports neither torch nor the readers."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from foretrain.core.cache import cached
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.seeds import checked_seed
from foretrain.data.dataset import Dataset
from foretrain.data.fingerprint import fingerprint
from foretrain.forecast.efforts import EFFORTS, effort_named
from foretrain.forecast.results import Comparison, Forecast, Request

_MOST_TEST_IMAGES = 20_000


def estimate(
    data: Any,
    *,
    effort: str = "default",
    seed: int = 0,
    device: str | None = None,
    pretrained: bool = False,
    keep_leaked: bool = False,
    all_suspects: bool = False,
    cache: bool = True,
    progress: Progress = silent,
) -> Forecast:
    """Forecast the top-1 test accuracy of standard deep nets trained from scratch at 32 px.

    `data` is a Dataset, or anything that `load` takes. `effort` is quick, default or thorough. `pretrained`
    also measures a linear classifier on a frozen backbone. `keep_leaked` scores test images that have a copy
    in train. `all_suspects` looks for wrong labels among all the decoded training images, not just 5,000.
    """
    request = _request(effort, seed, device, pretrained, keep_leaked, all_suspects)
    return _estimate(data, request, cache=cache, progress=progress)


def compare(
    datasets: Iterable[Any],
    *,
    effort: str = "default",
    seed: int = 0,
    device: str | None = None,
    pretrained: bool = False,
    keep_leaked: bool = False,
    cache: bool = True,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Comparison:
    """`estimate` for each of several datasets, here or on the Dask scheduler at `cluster`."""
    from foretrain.core.executors import run_jobs

    request = _request(effort, seed, device, pretrained, keep_leaked, False)
    if isinstance(datasets, str | os.PathLike | Mapping | Dataset):
        raise InputError("compare takes a list of datasets. Give one, or call estimate.")
    if cluster and pretrained:
        raise InputError(
            "--pretrained reads the original files, which workers are not sent. Leave out --cluster."
        )
    outcomes = run_jobs(
        partial(_estimate, cache=cache, progress=silent if cluster else progress),
        ((data, request) for data in (_for_workers(datasets, request, progress) if cluster else datasets)),
        cluster=cluster,
        gpu=partial(_gpu_identity, request.device),
        progress=progress,
        stage="Forecasting",
    )
    forecasts = [forecast for _, forecast in sorted(outcomes, key=lambda outcome: outcome[0])]
    if not forecasts:
        raise InputError("There is no dataset to compare. Give one or more.")
    return Comparison(seed=request.seed, settings=forecasts[0].settings, forecasts=forecasts)


def _request(effort: str, seed: int, device: str | None, *switches: bool) -> Request:
    return Request(
        effort_named(effort).name, checked_seed(seed), device and str(device), *map(bool, switches)
    )


def _estimate(data: Any, request: Request, *, cache: bool, progress: Progress) -> Forecast:
    on_disk = isinstance(data, str | os.PathLike)
    if not on_disk:
        data = _loaded(data, request, progress)

    def compute() -> Forecast:
        dataset = _loaded(data, request, progress) if on_disk else data
        progress("Starting PyTorch", 0, 1)
        from foretrain.forecast.forecasting import forecast

        return forecast(dataset, request, progress)

    key = cache and (fingerprint(data) if on_disk else _identity(data))
    # Two datasets can be equal at 32 px and differ at full size.
    enabled = cache and (on_disk or not request.pretrained)
    return cached("estimate", [key, request], Forecast, compute, enabled=enabled)


def _identity(data: Dataset) -> list[object]:
    """Its pixels and labels, and what else a forecast repeats of it."""
    names = [ascii(list(split.names)) for split in (data.train, data.test)]
    return [data.digest, ascii((data.name, data.findings)), names]


def _loaded(data: Any, request: Request, progress: Progress) -> Dataset:
    from foretrain.data.loading import load

    most = EFFORTS[request.effort].most_images
    return load(data, seed=request.seed, max_train=most, max_test=_MOST_TEST_IMAGES, progress=progress)


def _for_workers(datasets: Iterable[Any], request: Request, progress: Progress) -> Iterator[Dataset]:
    """Workers may not see the files, so all that needs them is done here."""
    from foretrain.data.copies import leaked_rows

    for source in datasets:
        data = _loaded(source, request, progress)
        leaked_rows(data, progress)
        yield data


def _gpu_identity(device: str | None) -> str | None:
    from foretrain.training.devices import gpu_identity

    return gpu_identity(device)
