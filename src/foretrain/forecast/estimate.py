"""`estimate` and `compare`. A cached forecast imports neither torch nor the readers."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Unpack

from foretrain.core.arguments import PathLike, checked_seed
from foretrain.core.cache import cached
from foretrain.core.errors import DownloadError, InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Dataset, Reading
from foretrain.data.identity import identity
from foretrain.forecast.decision import Goal, best_of, train_command, verdict_on
from foretrain.forecast.efforts import EFFORTS, effort_named
from foretrain.forecast.ladder import LADDER, LEAST_SIDE
from foretrain.forecast.results import Comparison, Forecast, Request, Study
from foretrain.nets.hub import hub_weights

_MOST_TEST_IMAGES = 20_000


def estimate(
    data: Any,
    *,
    target: float | str | None = None,
    max_macs: int | str | None = None,
    max_params: int | str | None = None,
    max_latency: float | str | None = None,
    balance: bool = False,
    effort: str = "default",
    seed: int = 0,
    device: str | None = None,
    pretrained: bool | None = None,
    keep_leaked: bool = False,
    all_suspects: bool = False,
    suspects: PathLike | None = None,
    force: bool = False,
    cache: bool = True,
    progress: Progress = silent,
    announce: Callable[[str], None] | None = None,
    **reading: Unpack[Reading],
) -> Forecast:
    """Forecast the test accuracy of a few ways to train on a dataset, and recommend one within the limits.

    `data` is a Dataset, or anything that `load` takes. `target` is an accuracy such as 0.9 or "90%", and
    `max_latency` is in milliseconds, or like "20ms". With `balance`, balanced accuracy decides. `effort` is
    quick, default or thorough. By default, `pretrained` nets are offered for images of 64 px or more, and
    `announce` is told at once if their weights cannot be had. `keep_leaked` scores test images that have a
    copy in train. `all_suspects` looks for wrong labels among all the decoded training images.
    """
    goal = Goal.read(target, max_macs, max_params, max_latency)
    request = read_request(effort, seed, device, balance, keep_leaked, all_suspects or bool(suspects))
    output = suspects and Output(suspects, "estimate --suspects", inputs=[data], force=force)
    study = Studier(data, request, reading, pretrained, cache, progress, announce).study()
    forecast = _decided(study, goal, request, data, reading)
    if output:
        forecast.write_suspects(output, force=force)
    return forecast


def compare(
    datasets: Iterable[Any],
    *,
    target: float | str | None = None,
    max_macs: int | str | None = None,
    max_params: int | str | None = None,
    max_latency: float | str | None = None,
    balance: bool = False,
    effort: str = "default",
    seed: int = 0,
    device: str | None = None,
    pretrained: bool | None = None,
    keep_leaked: bool = False,
    cache: bool = True,
    cluster: str | None = None,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Comparison:
    """`estimate` for each of several datasets, here or on the Dask scheduler at `cluster`."""
    from foretrain.core.parallel import run_jobs

    goal = Goal.read(target, max_macs, max_params, max_latency)
    request = read_request(effort, seed, device, balance, keep_leaked)
    if isinstance(datasets, str | os.PathLike | Mapping | Dataset) or not isinstance(datasets, Iterable):
        raise InputError("compare takes a list of datasets. Give one, or call estimate.")
    if cluster and pretrained:
        raise InputError(
            "--pretrained reads the original files, which workers are not sent. Leave out --cluster."
        )
    studier = Studier(None, request, reading, pretrained, cache, progress)
    sources: list[Any] = []

    def jobs() -> Iterator[tuple[Any, Request]]:
        for source in datasets:
            sources.append(source if isinstance(source, str | os.PathLike) else None)
            yield (_for_workers(replace(studier, source=source)) if cluster else source), request

    worker = replace(studier, reading={}, progress=silent) if cluster else studier
    gpu = partial(_gpu_identity, request.device)
    studies = dict(
        run_jobs(
            partial(_study, worker), jobs(), cluster=cluster, gpu=gpu, progress=progress, stage="Forecasting"
        )
    )
    forecasts = [
        _decided(studies[place], goal, request, source, reading) for place, source in enumerate(sources)
    ]
    if not forecasts:
        raise InputError("There is no dataset to compare. Give one or more.")
    return Comparison(seed=request.seed, settings=forecasts[0].settings, forecasts=forecasts)


def read_request(
    effort: str,
    seed: int,
    device: str | None,
    balance: bool = False,
    keep_leaked: bool = False,
    all_suspects: bool = False,
) -> Request:
    switches = map(bool, (balance, keep_leaked, all_suspects))
    return Request(effort_named(effort).name, checked_seed(seed), device and str(device), *switches)


@dataclass(frozen=True)
class Studier:
    """The two halves of a study are cached apart, since `search` and `train` often need only the first."""

    source: Any
    request: Request
    reading: Reading
    pretrained: bool | None
    cache: bool
    progress: Progress
    announce: Callable[[str], None] | None = None

    def study(self) -> Study:
        """With the pretrained options, if they are wanted and can be had."""
        if self.pretrained is None and self.scratch.native_side >= LEAST_SIDE and not self._has_originals:
            return self._scratch_only(
                "A cluster's workers and a pickled dataset have the images only at 32 px."
            )
        if not self._wants_pretrained(self.scratch.native_side):
            return self.scratch
        try:
            # Two datasets can be equal at 32 px and differ at full size.
            return cached(
                "pretrained", self.key, Study, self._with_pretrained, enabled=self.cache and self._on_disk
            )
        except DownloadError as error:
            if self.pretrained:
                raise
            return self._scratch_only(error.message)

    def _scratch_only(self, cause: str) -> Study:
        finding = Finding(
            "Only training from scratch is forecast, and a pretrained net may do far better.",
            cause,
            warning=True,
        )
        return replace(self.scratch, findings=[finding, *self.scratch.findings])

    @cached_property
    def scratch(self) -> Study:
        return cached("estimate", self.key, Study, self._from_scratch, enabled=self.cache)

    @cached_property
    def key(self) -> object:
        return self.cache and [
            identity(self.source if self._on_disk else self.data, **self.reading),
            self.request,
        ]

    @cached_property
    def data(self) -> Dataset:
        from foretrain.data.load import load

        most = EFFORTS[self.request.effort].most_images
        return load(
            self.source,
            seed=self.request.seed,
            max_train=most,
            max_test=_MOST_TEST_IMAGES,
            progress=self.progress,
            **self.reading,
        )

    @property
    def _on_disk(self) -> bool:
        return isinstance(self.source, str | os.PathLike)

    @property
    def _has_originals(self) -> bool:
        return self._on_disk or self.data.train.has_originals

    def _wants_pretrained(self, native_side: int) -> bool:
        if self.pretrained is not None:
            return self.pretrained
        return native_side >= LEAST_SIDE and self._has_originals

    @cached_property
    def _failed_download(self) -> DownloadError | None:
        self.progress("Fetching the pretrained weights", 0, 1)
        try:
            for rung in LADDER:
                hub_weights(f"timm/{rung.net.model}")
        except DownloadError as error:
            if self.announce and not self.pretrained:
                self.announce(
                    "The pretrained weights cannot be downloaded, so only training from scratch is forecast."
                )
            return error
        return None

    def _from_scratch(self) -> Study:
        # The weights come first, so that a failed download is reported at once.
        data = self.data
        awaited = (self.pretrained or self.announce) and self._wants_pretrained(data.native_side)
        if awaited and self._failed_download and self.pretrained:
            raise self._failed_download
        self.progress("Starting PyTorch", 0, 1)
        from foretrain.forecast.scratch import study_scratch

        return study_scratch(data, self.request, self.progress)

    def _with_pretrained(self) -> Study:
        if self._failed_download:
            raise self._failed_download
        from foretrain.forecast.pretrained import study_pretrained

        return study_pretrained(self.data, self.scratch, self.request, self.cache, self.progress)


def _study(studier: Studier, source: Any, _: Request) -> Study:
    return replace(studier, source=source).study()


def _decided(study: Study, goal: Goal, request: Request, source: Any, reading: Reading) -> Forecast:
    options = sorted((each.option for each in study.outlooks if each.offered), key=lambda option: option.macs)
    best = best_of(options, goal, request.balance)
    settings = asdict(request) | {"device": study.device, "pretrained": bool(study.pretrained)} | asdict(goal)
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else "DATA"
    return Forecast(
        **vars(study),
        seed=request.seed,
        settings={name: value for name, value in settings.items() if name != "seed"},
        options=options,
        best=best,
        verdict=verdict_on(best.score(request.balance), study.outlooks, goal, study.dataset.n_train),
        command=train_command(path, best, {**reading, "balance": request.balance, "seed": request.seed}),
    )


def _for_workers(studier: Studier) -> Dataset:
    """Workers may not see the files, so all that needs them is done here."""
    from foretrain.data.duplicates.search import leaked_rows

    leaked_rows(studier.data, studier.progress)
    return studier.data


def _gpu_identity(device: str | None) -> str | None:
    from foretrain.engine.devices import gpu_identity

    return gpu_identity(device)
