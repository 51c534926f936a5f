"""The study of pretrained nets: each option of the ladder, measured if that is cheap and else forecast."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from foretrain.core.progress import Progress
from foretrain.core.result import Finding, Interval
from foretrain.data.dataset import Dataset
from foretrain.data.holdout import together
from foretrain.data.leaks import without_leaks
from foretrain.data.sampling import sampled
from foretrain.engine.devices import pick_device
from foretrain.engine.recipes import FEWEST_TO_FINE_TUNE, FINE_TUNE, default_steps
from foretrain.forecast import calibration
from foretrain.forecast.advice import Opinions, advise
from foretrain.forecast.costs import latency_ms, seconds_an_image
from foretrain.forecast.decision import outlook
from foretrain.forecast.frozen import Frozen, read_signals
from foretrain.forecast.ladder import LADDER, SMALL, STRONG, TUNED
from foretrain.forecast.results import Advice, Outlook, Pretrained, Request, Study
from foretrain.forecast.scores import Scores, ceilings, deciding, grown_under, scores_like
from foretrain.forecast.transfer import Signals, shipped, strong_evidence, tuned_evidence
from foretrain.runs.fit import Fitter
from foretrain.runs.metrics import accuracies
from foretrain.runs.plans import usual_plan

_MOST_TRAIN, _MOST_TEST = 3200, 2000  # of more, a sample is used and the learning curve does the rest
_FEW_IMAGES = 500  # on which the strong net is always measured
_MOST_TUNED = 2000  # training images, for fine-tuning to be measured with thorough effort or a GPU
_TUNING_COST = 2.5  # of a sample in a step, in forward passes: half the net is frozen


def study_pretrained(
    given: Dataset, scratch: Study, request: Request, cache: bool, progress: Progress
) -> Study:
    whole = without_leaks(given, keep=request.keep_leaked, seed=request.seed, progress=progress)[0]
    ladder = small, _, strong = frozen_nets(whole, request, cache, progress)
    data, transfer = small.data, shipped()
    generous = request.effort == "thorough" or small.device.type == "cuda"
    few = len(data.train.labels) + len(data.test.labels) <= _FEW_IMAGES
    measured = [small, strong] if generous or few else [small]
    signals = signals_of(ladder, scratch, request.seed, whole=strong in measured)

    found = {frozen.rung: _measure(frozen, request.balance) for frozen in measured}
    is_whole = len(data.train.labels) == whole.train.total
    tuning = whole.train.total >= FEWEST_TO_FINE_TUNE
    if tuning and generous and whole.train.total <= _MOST_TUNED:
        found[TUNED] = _fine_tune(data, request, Fitter(request.device, cache, progress))
    most, decisive = ceilings(data.train, data.test), deciding(request.balance)
    plain = _measure(small, False)["accuracy"].value
    forecasts = {
        STRONG: transfer.strong.forecast(strong_evidence(signals)),
        TUNED: transfer.tuned.forecast(tuned_evidence(signals)),
    }

    def outlook_of(frozen: Frozen) -> Outlook:
        rung = frozen.rung

        def grow(now: Interval, factor: float) -> Interval:
            return transfer.grown(now, signals, rung.method, factor)

        def grown(score: str, factor: float) -> Interval:
            return grown_under(most[score], scores[score], grow, factor * whole.train.total / signals.n_train)

        scores = found.get(rung) or scores_like(
            forecasts[rung].scaled(most["accuracy"]), plain, found[SMALL], request.balance
        )
        return outlook(
            partial(grown, decisive),
            **{score: grown(score, 1) for score in scores},
            **_costs(frozen, whole),
            measured=rung in found and is_whole,
        )

    strongest = max(measured, key=lambda frozen: found[frozen.rung]["accuracy"].value)
    accuracy = found[strongest.rung]["accuracy"]
    advice = (
        vars(_advice(whole, strongest, request, progress)) if accuracy.value >= scratch.probe_accuracy else {}
    )
    nets = [frozen for frozen in ladder if tuning or frozen.rung != TUNED]
    doubts = transfer.tuned.range_findings(tuned_evidence(signals), "the forecast of pretrained nets")
    if not is_whole:
        message = (
            f"The pretrained nets were run on {signals.n_train:,} of the {whole.train.total:,} training "
            "images. The figures for all of them are extrapolated from the learning curve."
        )
        doubts = [Finding(message, "Go by the intervals, and not by the single figures.", warning=True)]
    return replace(
        scratch,
        **advice,
        outlooks=[scratch.outlooks[0], *map(outlook_of, nets)],
        pretrained=Pretrained(
            strongest.rung.net.model,
            strongest.rung.net.side,
            signals.n_train,
            len(data.test.labels),
            accuracy,
        ),
        findings=scratch.findings + (doubts if len(found) < len(nets) or not is_whole else []),
    )


def frozen_nets(whole: Dataset, request: Request, cache: bool, progress: Progress) -> list[Frozen]:
    """Those of the ladder, on a sample of a large dataset."""
    random = np.random.default_rng(request.seed)
    data = replace(
        whole, train=sampled(whole.train, _MOST_TRAIN, random), test=sampled(whole.test, _MOST_TEST, random)
    )
    groups = torch.from_numpy(together(data.train, progress))
    return [Frozen(rung, data, groups, pick_device(request.device), cache, progress) for rung in LADDER]


def signals_of(ladder: list[Frozen], scratch: Study, seed: int, *, whole: bool = False) -> Signals:
    data = ladder[0].data
    share = ceilings(data.train, data.test)["accuracy"]
    # What deep nets would reach from scratch on the sample.
    factor, rate = len(data.train.labels) / data.train.total, calibration.shipped().growth.rate.value
    sampled_scratch = calibration.grown(
        min(1.0, scratch.accuracy.value / share), scratch.majority_rate / share, factor, rate
    )
    return read_signals(ladder, max(0.0, sampled_scratch), seed, whole=whole)


def _measure(frozen: Frozen, balance: bool) -> Scores:
    head = frozen.solved(balance=True) if balance else frozen.head
    return accuracies(frozen.data.test.labels, head.logits(frozen.test).argmax(1).numpy())


def _fine_tune(data: Dataset, request: Request, fitter: Fitter) -> Scores:
    plan = usual_plan(data, TUNED.net, request.seed, balance=request.balance)
    with fitter.fit(data, plan, "train", "Fine-tuning", keep_leaked=True) as fitted:
        return accuracies(data.test.labels, fitted.predictions)


def _costs(frozen: Frozen, data: Dataset) -> dict[str, Any]:
    rung, classes, n_train = frozen.rung, len(data.classes), data.train.total
    timed = partial(seconds_an_image, side=rung.net.side, macs=rung.macs, device=frozen.device, precise=True)
    seconds = (n_train + data.test.total) * timed(frozen.extractor.module)
    if rung.method == FINE_TUNE.method:
        samples = default_steps(FINE_TUNE, n_train, classes) * FINE_TUNE.batch
        seconds += _TUNING_COST * samples * timed(frozen.extractor.net)
    return {
        "net": rung.net.name,
        "method": rung.method,
        **rung.sizes(classes),
        "latency_ms": latency_ms(frozen.extractor.net.cpu(), rung.net.side),
        "train_seconds": round(seconds, 1),
        "licence": rung.licence,
        "download_mb": rung.download_mb,
    }


def _advice(whole: Dataset, frozen: Frozen, request: Request, progress: Progress) -> Advice:
    """Each training image is judged by a head that was solved without it."""
    head, data = frozen.head, frozen.data
    counts = np.bincount(data.train.labels, minlength=len(data.classes))
    on_train = Opinions.of(
        counts > 1, whole.train, data.train.rows_in(whole.train)[head.scored.numpy()], head.left_out.numpy()
    )
    if request.all_suspects:
        on_train = on_train.extended(
            whole.train, lambda split: head.logits(frozen.embed(split)).numpy(), progress
        )
    on_test = Opinions.of(
        counts > 0, whole.test, data.test.rows_in(whole.test), head.logits(frozen.test).numpy()
    )
    return advise(whole, frozen.rung.net.name, on_train, on_test)
