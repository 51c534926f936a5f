"""`estimate` and `compare`. A cached forecast imports neither torch nor the readers."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Unpack

from foretrain.core.arguments import PathLike, checked_seed
from foretrain.core.cache import cached
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Dataset, Reading
from foretrain.data.identity import identity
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
    suspects: PathLike | None = None,
    force: bool = False,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Forecast:
    """Forecast the top-1 test accuracy of standard deep nets trained from scratch at 32 px.

    `data` is a Dataset, or anything that `load` takes. `effort` is quick, default or thorough. `pretrained`
    also measures a linear classifier on a frozen backbone. `keep_leaked` scores test images that have a copy
    in train. `all_suspects` looks for wrong labels among all the decoded training images, not just 5,000.
    """
    request = _request(effort, seed, device, pretrained, keep_leaked, all_suspects or bool(suspects))
    output = suspects and Output(suspects, "estimate --suspects", inputs=[data], force=force)
    forecast = _estimate(data, request, reading=reading, cache=cache, progress=progress)
    if output:
        forecast.write_suspects(output, force=force)
    return forecast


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
    **reading: Unpack[Reading],
) -> Comparison:
    """`estimate` for each of several datasets, here or on the Dask scheduler at `cluster`."""
    from foretrain.core.parallel import run_jobs

    request = _request(effort, seed, device, pretrained, keep_leaked, False)
    if isinstance(datasets, str | os.PathLike | Mapping | Dataset) or not isinstance(datasets, Iterable):
        raise InputError("compare takes a list of datasets. Give one, or call estimate.")
    if cluster and pretrained:
        raise InputError(
            "--pretrained reads the original files, which workers are not sent. Leave out --cluster."
        )
    outcomes = run_jobs(
        partial(
            _estimate,
            reading={} if cluster else reading,
            cache=cache,
            progress=silent if cluster else progress,
        ),
        (
            (data, request)
            for data in (_for_workers(datasets, request, reading, progress) if cluster else datasets)
        ),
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


def _estimate(data: Any, request: Request, *, reading: Reading, cache: bool, progress: Progress) -> Forecast:
    on_disk = isinstance(data, str | os.PathLike)
    if not on_disk:
        data = _loaded(data, request, reading, progress)

    def compute() -> Forecast:
        dataset = _loaded(data, request, reading, progress) if on_disk else data
        progress("Starting PyTorch", 0, 1)
        from foretrain.forecast.advice import forecast

        return forecast(dataset, request, cache, progress)

    key = cache and identity(data, **reading)
    # Two datasets can be equal at 32 px and differ at full size.
    enabled = cache and (on_disk or not request.pretrained)
    return cached("estimate", [key, request], Forecast, compute, enabled=enabled)


def _loaded(data: Any, request: Request, reading: Reading, progress: Progress) -> Dataset:
    from foretrain.data.load import load

    most = EFFORTS[request.effort].most_images
    return load(
        data, seed=request.seed, max_train=most, max_test=_MOST_TEST_IMAGES, progress=progress, **reading
    )


def _for_workers(
    datasets: Iterable[Any], request: Request, reading: Reading, progress: Progress
) -> Iterator[Dataset]:
    """Workers may not see the files, so all that needs them is done here."""
    from foretrain.data.duplicates.search import leaked_rows

    for source in datasets:
        data = _loaded(source, request, reading, progress)
        leaked_rows(data, progress)
        yield data


def _gpu_identity(device: str | None) -> str | None:
    from foretrain.engine.devices import gpu_identity

    return gpu_identity(device)
