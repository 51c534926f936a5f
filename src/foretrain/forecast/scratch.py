"""The study of training from scratch: the probe, the deep nets that it forecasts, and its advice."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress
from foretrain.core.result import Finding, Interval
from foretrain.core.text import counted
from foretrain.data.dataset import Dataset, Split
from foretrain.data.leaks import without_leaks
from foretrain.data.sampling import spread_rows
from foretrain.engine.devices import channels_last, pick_device, seeded
from foretrain.engine.loop import Training
from foretrain.engine.recipes import LONG, reference_steps
from foretrain.forecast.advice import MOST_SEARCHED, Opinions, advise
from foretrain.forecast.baselines import measure_baselines
from foretrain.forecast.calibration import Signals, evidence_of, learned_share, shipped
from foretrain.forecast.costs import TRAINING_COST, latency_ms, seconds_an_image
from foretrain.forecast.decision import more_data, outlook
from foretrain.forecast.efforts import EFFORTS
from foretrain.forecast.noise import Noise
from foretrain.forecast.probe import MOST_SCORED, read_signals
from foretrain.forecast.results import Outlook, Request, Study
from foretrain.forecast.scores import Scores, ceilings, deciding, grown_under, scores_like
from foretrain.nets.catalogue import LONG_NET
from foretrain.nets.cost import cost
from foretrain.nets.spec import Named
from foretrain.runs.fit import from_scratch
from foretrain.runs.metrics import accuracies
from foretrain.runs.plans import usual_plan

_FEW_SCORED = 100
_SHARPNESS_IMAGES = 500
_IMBALANCED = 2  # times more images in the largest class than in the smallest
_USEFUL_EPOCHS = 4  # a probe gains nothing from so many images that it would see each less often
_STAGE = "Training the probe"


def study_scratch(given: Dataset, request: Request, progress: Progress) -> Study:
    seed, device = request.seed, pick_device(request.device)
    data, leaked, findings = without_leaks(given, keep=request.keep_leaked, seed=seed, progress=progress)
    if not data.train.class_counts[data.test.labels].any():
        raise InputError(
            "No test image is left that has a class with training images. Give both splits the same classes."
        )
    net = Named(EFFORTS[request.effort].probe)
    start = time.perf_counter()
    probe = from_scratch(data, usual_plan(data, net, seed), device)
    on_train = _train_and_judge(probe, data, request.all_suspects, progress)
    seconds = time.perf_counter() - start

    scored = spread_rows(len(data.test.labels), MOST_SCORED)
    test, baselines = data.test.subset(scored), measure_baselines(data)
    signals, views = read_signals(probe, data.train, test, baselines)
    on_test = Opinions.of(data.train.class_counts > 0, data.test, scored, views.mean(0))
    calibration, evidence = shipped().efforts[request.effort], evidence_of(signals)
    most, decisive = ceilings(data.train, test), deciding(request.balance)
    share = most["accuracy"]

    def grown(now: Interval, factor: float, score: str = decisive) -> Interval:
        seen = signals if score == "accuracy" else replace(signals, majority=1 / signals.classes)
        return grown_under(
            most[score], now, lambda now, factor: shipped().growth.interval(now, seen, factor), factor
        )

    accuracy = calibration.forecast(evidence).scaled(share)
    measured = plain = accuracies(test.labels, views[0].argmax(1))
    if request.balance:
        probe = from_scratch(data, usual_plan(data, net, seed, balance=True), device)
        probe.advance(None, progress, "Training the balanced probe")
        measured = accuracies(test.labels, probe.logits(test.images).argmax(1).cpu().numpy())
    deep = scores_like(accuracy, plain["accuracy"].value, measured, request.balance)
    most_useful = max(1, signals.seen / _USEFUL_EPOCHS / signals.n_train)
    outlooks = [
        outlook(
            lambda factor: grown(measured[decisive], min(factor, most_useful)),
            **measured,
            **_costs(net, probe.net.cpu(), len(data.classes)),
            measured=True,
            train_seconds=round(seconds, 1),
        ),
        replace(
            _long_run(data, deep, partial(grown, deep[decisive]), device),
            offered=deep[decisive].low > measured[decisive].value,
        ),
    ]
    counts = data.train.class_counts[data.train.class_counts > 0]
    findings += calibration.range_findings(evidence, "the forecast from scratch") + _signal_findings(
        signals, accuracy.value / share, request
    )
    return Study(
        **vars(advise(data, net.name, on_train, on_test)),
        name=data.name,
        accuracy=accuracy,
        dataset=given.summary,
        probe_accuracy=signals.accuracy * share,
        probe_balanced_accuracy=accuracies(test.labels, on_test.predictions)["balanced_accuracy"].value,
        majority_rate=signals.majority * share,
        imbalanced=bool(counts.max() >= _IMBALANCED * counts.min()),
        leaked=leaked,
        scored=len(scored),
        more_data=more_data(partial(grown, accuracy, score="accuracy")),
        pretrained=None,
        findings=[*data.findings, *findings],
        known=dict(shipped().known),
        outlooks=outlooks,
        baselines=baselines,
        native_side=data.native_side,
        device=str(device),
    )


def _costs(net: Named, module: torch.nn.Module, classes: int) -> dict[str, Any]:
    size = cost(net.layers(classes) or (), classes)
    latency = latency_ms(module, net.side)
    return {
        "net": net.name,
        "method": "scratch",
        "params": size.params,
        "macs": size.macs,
        "latency_ms": latency,
    }


def _long_run(
    data: Dataset, forecasts: Scores, grown: Callable[[float], Interval], device: torch.device
) -> Outlook:
    """One of the deep nets that the probe forecasts, trained as long as they were."""
    net, classes = Named(LONG_NET), len(data.classes)
    with seeded(0, torch.device("cpu")):
        module = channels_last(net.build(classes), torch.device("cpu"))
    costs = _costs(net, module, classes)
    each = TRAINING_COST * seconds_an_image(module, net.side, costs["macs"], device, precise=False)
    seconds = round(each * reference_steps(data.train.total) * LONG.batch)
    return outlook(grown, **forecasts, **costs, measured=False, train_seconds=seconds)


def _train_and_judge(probe: Training, data: Dataset, every_row: bool, progress: Progress) -> Opinions:
    """Trains the probe to its end, and judges the training labels by it.

    The end of its run is the best time, unless by then it knows the wrong labels by heart. Early on its
    opinions swing from step to step, so a small dataset is judged by the mean of three moments.
    """

    def logits_of(split: Split) -> NDArray[np.float32]:
        return probe.logits(split.images).cpu().numpy()

    size = len(probe.examples)
    epoch, moments, on_test = size / probe.recipe.batch, [], []
    learnable = np.flatnonzero(data.train.class_counts[data.test.labels])
    test = data.test.subset(learnable[spread_rows(len(learnable), _SHARPNESS_IMAGES)])
    early = probe.steps > 12 * epoch
    rows = spread_rows(size, size if early and every_row else MOST_SEARCHED)
    stops = [max(least, round(epochs * epoch)) for least, epochs in ((7, 4), (9, 5.5), (11, 7))]
    for stop in stops if early else [probe.steps]:
        probe.advance(stop - probe.done, progress, _STAGE)
        moments.append(logits_of(data.train.subset(rows)))
        on_test.append(logits_of(test))
    probe.advance(None, progress, _STAGE)
    logits, sharpness = np.mean(moments, 0), Noise.of(np.mean(on_test, 0), test.labels).sharpness
    opinions = Opinions.of(
        data.train.class_counts > 1,
        data.train,
        rows,
        logits,
        Noise.of(logits, data.train.labels[rows], sharpness),
    )
    return opinions.extended(data.train, logits_of, progress) if every_row else opinions


def _signal_findings(signals: Signals, forecast: float, request: Request) -> list[Finding]:
    findings = []
    if signals.n_test < _FEW_SCORED:
        findings.append(
            Finding(
                f"With only {counted(signals.n_test, 'test image')} to score, the intervals are wide.",
                "A few hundred would narrow them.",
                warning=True,
            )
        )
    if learned_share(signals) < 0.5:
        longer = "" if request.effort == "thorough" else " If they do, try --effort thorough."
        findings.append(
            Finding(
                "From scratch, the probe did little or no better than always predicting the largest class.",
                f"Check that the labels match the images.{longer}",
                warning=True,
            )
        )
    elif forecast < signals.accuracy - 0.005:
        noisy = signals.wrong_labels >= 0.05
        cause = "memorise unclear labels" if noisy else "overfit more than it does on a dataset like this"
        findings.append(
            Finding(
                f"The forecast from scratch is under the probe's own accuracy, since deep nets {cause}.",
                "If you train from scratch, train the probe.",
            )
        )
    return findings
