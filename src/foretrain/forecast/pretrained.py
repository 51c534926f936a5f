"""The study of pretrained nets: each option of the ladder, measured if that is cheap and else forecast."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from foretrain.core.progress import Progress
from foretrain.core.result import Interval
from foretrain.data.dataset import Dataset
from foretrain.data.holdout import together
from foretrain.data.leaks import without_leaks
from foretrain.data.sampling import sampled
from foretrain.engine.devices import pick_device, seeded
from foretrain.engine.recipes import FEWEST_TO_FINE_TUNE, FINE_TUNE, default_steps
from foretrain.forecast import calibration
from foretrain.forecast.advice import Opinions, advise
from foretrain.forecast.costs import latency_ms, seconds_an_image
from foretrain.forecast.decision import outlook
from foretrain.forecast.frozen import Frozen, read_signals
from foretrain.forecast.ladder import SMALL, STRONG, TUNED, Rung
from foretrain.forecast.regression import balanced_like
from foretrain.forecast.results import Advice, Outlook, Pretrained, Request, Study
from foretrain.forecast.transfer import Signals, shipped, strong_evidence, tuned_evidence
from foretrain.runs.fit import Fitter
from foretrain.runs.metrics import accuracies
from foretrain.runs.plans import usual_plan

_MOST_TRAIN, _MOST_TEST = 4000, 2000  # of more, a sample is used and the learning curve does the rest
_FEW_IMAGES = 500  # on which the strong net is always measured
_MOST_TUNED = 2000  # training images, for fine-tuning to be measured with thorough effort or a GPU
_TUNING_COST = 2.5  # of a sample in a step, in forward passes: half the net is frozen

Scores = dict[str, Interval]
"""`accuracy` and `balanced_accuracy`."""


def study_pretrained(
    given: Dataset, scratch: Study, request: Request, cache: bool, progress: Progress
) -> Study:
    whole = without_leaks(given, keep=request.keep_leaked, seed=request.seed, progress=progress)[0]
    small, strong = frozen_nets(whole, request, cache, progress)
    data, transfer = small.data, shipped()
    generous = request.effort == "thorough" or small.device.type == "cuda"
    few = len(data.train.labels) + len(data.test.labels) <= _FEW_IMAGES
    measured = [small, strong] if generous or few else [small]
    signals = signals_of(small, strong, scratch, request.seed, whole=strong in measured)

    found = {frozen.rung: _measure(frozen, request.balance) for frozen in measured}
    is_whole = len(data.train.labels) == whole.train.total
    tuning = whole.train.total >= FEWEST_TO_FINE_TUNE
    if tuning and generous and whole.train.total <= _MOST_TUNED:
        found[TUNED] = _fine_tune(data, request, Fitter(request.device, cache, progress))
    share = signals.n_test / len(data.test.labels)  # no net gets a class that it never saw
    forecasts = {
        STRONG: transfer.strong.forecast(strong_evidence(signals)),
        TUNED: transfer.tuned.forecast(tuned_evidence(signals)),
    }

    def outlook_of(rung: Rung, net: nn.Module) -> Outlook:
        def grown(now: Interval, factor: float) -> Interval:
            factor *= whole.train.total / signals.n_train
            return transfer.grown(now.scaled(1 / share), signals, rung.method, factor).scaled(share)

        scores = found.get(rung) or _scores_like(
            forecasts[rung].scaled(share), found[SMALL], small, request.balance
        )
        return outlook(
            partial(grown, scores["balanced_accuracy" if request.balance else "accuracy"]),
            **{name: grown(score, 1) for name, score in scores.items()},
            **_costs(rung, net, whole, small.device),
            measured=rung in found and is_whole,
        )

    strongest = max(measured, key=lambda frozen: found[frozen.rung]["accuracy"].value)
    accuracy = found[strongest.rung]["accuracy"]
    advice = (
        vars(_advice(whole, strongest, request, progress)) if accuracy.value >= scratch.probe_accuracy else {}
    )
    nets: dict[Rung, nn.Module] = {frozen.rung: frozen.loaded[0] for frozen in (small, strong)}
    if tuning:
        with seeded(0, torch.device("cpu")):
            nets[TUNED] = TUNED.net.build(len(data.classes))
    doubts = transfer.tuned.range_findings(tuned_evidence(signals), "the forecast of pretrained nets")
    return replace(
        scratch,
        **advice,
        outlooks=[scratch.outlooks[0], *(outlook_of(rung, net) for rung, net in nets.items())],
        pretrained=Pretrained(
            strongest.rung.net.model,
            strongest.rung.net.side,
            signals.n_train,
            len(data.test.labels),
            accuracy,
        ),
        findings=scratch.findings + (doubts if len(found) < len(nets) and is_whole else []),
    )


def frozen_nets(whole: Dataset, request: Request, cache: bool, progress: Progress) -> list[Frozen]:
    """The small one and the strong one, on a sample of a large dataset."""
    random = np.random.default_rng(request.seed)
    data = replace(
        whole, train=sampled(whole.train, _MOST_TRAIN, random), test=sampled(whole.test, _MOST_TEST, random)
    )
    groups = torch.from_numpy(together(data.train, progress))
    return [
        Frozen(rung, data, groups, pick_device(request.device), cache, progress) for rung in (SMALL, STRONG)
    ]


def signals_of(small: Frozen, strong: Frozen, scratch: Study, seed: int, *, whole: bool = False) -> Signals:
    data = small.data
    share = float(np.mean(data.train.class_counts[data.test.labels] > 0))
    # What deep nets would reach from scratch on the sample.
    factor, rate = len(data.train.labels) / data.train.total, calibration.shipped().growth.rate.value
    sampled_scratch = calibration.grown(
        min(1.0, scratch.accuracy.value / share), scratch.majority_rate / share, factor, rate
    )
    return read_signals(small, strong, max(0.0, sampled_scratch), seed, whole=whole)


def _measure(frozen: Frozen, balance: bool) -> Scores:
    head = frozen.solved(balance=True) if balance else frozen.head
    return accuracies(frozen.data.test.labels, head.logits(frozen.test).argmax(1).numpy())


def _fine_tune(data: Dataset, request: Request, fitter: Fitter) -> Scores:
    plan = usual_plan(data, TUNED.net, request.seed, balance=request.balance)
    with fitter.fit(data, plan, "train", "Fine-tuning", keep_leaked=True) as fitted:
        return accuracies(data.test.labels, fitted.predictions)


def _scores_like(forecast: Interval, measured: Scores, small: Frozen, balance: bool) -> Scores:
    """The forecast is of a net that is not balanced. Its other scores move as the small net's do."""
    plain = _measure(small, False)["accuracy"].value
    return {
        name: forecast if name == "accuracy" and not balance else balanced_like(forecast, plain, score)
        for name, score in measured.items()
    }


def _costs(rung: Rung, net: nn.Module, data: Dataset, device: torch.device) -> dict[str, Any]:
    side, sizes, n_train = rung.net.side, rung.sizes(len(data.classes)), data.train.total
    net = net.to("cpu", memory_format=torch.channels_last)  # type: ignore[call-overload]
    latency, passes = latency_ms(net, side), float(n_train + data.test.total)
    if rung.method == FINE_TUNE.method:
        passes += _TUNING_COST * default_steps(FINE_TUNE, n_train, len(data.classes)) * FINE_TUNE.batch
    return {
        "net": rung.net.name,
        "method": rung.method,
        **sizes,
        "latency_ms": latency,
        "train_seconds": round(passes * seconds_an_image(net, side, rung.macs, device, precise=True), 1),
        "licence": rung.licence,
        "download_mb": rung.download_mb,
    }


def _advice(whole: Dataset, frozen: Frozen, request: Request, progress: Progress) -> Advice:
    """Each training image is judged by a head that was solved without it."""
    head, data = frozen.head, frozen.data
    on_train = Opinions.of(
        whole, whole.train, data.train.rows_in(whole.train)[head.scored.numpy()], head.left_out.numpy()
    )
    if request.all_suspects:
        on_train = on_train.of_all_train(
            whole, lambda split: head.logits(frozen.embed(split)).numpy(), progress
        )
    on_test = Opinions.of(whole, whole.test, data.test.rows_in(whole.test), head.logits(frozen.test).numpy())
    return advise(whole, frozen.rung.net.name, on_train, on_test)
