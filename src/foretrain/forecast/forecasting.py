"""One uncached forecast of a loaded dataset, with its advice."""

from collections import Counter
from dataclasses import asdict

import numpy as np

from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.core.text import counted
from foretrain.data.dataset import Dataset
from foretrain.data.leaks import without_leaks
from foretrain.data.sampling import spread_rows
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training
from foretrain.forecast import mistakes
from foretrain.forecast.calibration import shipped
from foretrain.forecast.efforts import EFFORTS
from foretrain.forecast.measuring import MOST_SCORED, probe_for, read_signals
from foretrain.forecast.results import Exhibits, Forecast, MoreData, Request
from foretrain.forecast.signals import Signals, learned_share

_FACTORS = (2, 4, 10)
_MOST_SEARCHED = 5000  # training images that are looked at for wrong labels, unless all are asked for
_TRAIN_SUSPECTS, _TEST_SUSPECTS, _SUSPECT_PICTURES = 100, 20, 16
_FEW_SCORED = 100
_STAGE = "Training the probe"


def forecast(given: Dataset, request: Request, progress: Progress = silent) -> Forecast:
    seed, device = request.seed, pick_device(request.device)
    data, leaked, findings = without_leaks(given, keep=request.keep_leaked, seed=seed, progress=progress)
    pretrained = None
    if request.pretrained:  # first, so that a missing extra is reported at once
        from foretrain.forecast.pretrained import measure_pretrained, way_to_go

        pretrained = measure_pretrained(data, seed=seed, device=device, progress=progress)

    probe = probe_for(data, EFFORTS[request.effort], seed=seed, device=device)
    probe.advance(_steps_before_memorising(probe), progress, _STAGE)
    size = len(probe.examples)
    searched = spread_rows(size, size if request.all_suspects else _MOST_SEARCHED)
    train_doubts = _doubts(probe, data, searched, progress)
    probe.advance(None, progress, _STAGE)

    scored = spread_rows(len(data.test.labels), MOST_SCORED)
    test = data.test.subset(scored)
    signals, logits = read_signals(probe, data.train, test)
    calibration = shipped().efforts[request.effort]
    learnable = calibration.forecast(signals)
    ceiling = signals.n_test / len(scored)  # no net gets a class that it never saw
    accuracy = learnable.scaled(ceiling)
    more_data = [
        MoreData(factor, shipped().growth.interval(learnable, signals, factor).scaled(ceiling))
        for factor in _FACTORS
    ]
    findings += calibration.range_findings(signals) + _signal_findings(signals, request.effort)
    if pretrained:
        findings.insert(0, way_to_go(pretrained, accuracy))

    test_doubts = mistakes.doubted(logits, test.labels)
    predictions = test_doubts[0]
    confusion = Counter(zip(test.labels.tolist(), predictions.tolist(), strict=True))
    recalls = [recall for recall, _ in mistakes.class_accuracies(confusion).values()]
    pairs = mistakes.confused_pairs(confusion, data.classes)
    suspects = mistakes.suspects(data.train, "train", searched, train_doubts, data, _TRAIN_SUSPECTS)
    suspects += mistakes.suspects(data.test, "test", scored, test_doubts, data, _TEST_SUSPECTS)
    return Forecast(
        seed=seed,
        settings={**{k: v for k, v in asdict(request).items() if k != "seed"}, "device": str(device)},
        name=data.name,
        accuracy=accuracy,
        dataset=given.summary,
        probe_accuracy=signals.accuracy * ceiling,
        probe_balanced_accuracy=sum(recalls) / len(recalls),
        majority_rate=signals.majority * ceiling,
        leaked=leaked,
        scored=len(scored),
        more_data=more_data,
        hardest_classes=mistakes.hardest_classes(confusion, data),
        confused_pairs=pairs,
        suspects=[suspect for suspect, _ in suspects],
        searched_for_suspects=len(searched),
        pretrained=pretrained,
        findings=[*data.findings, *findings],
        known=dict(shipped().known),
        exhibits=Exhibits(
            classes=list(data.classes),
            confusion=[(*cell, count) for cell, count in sorted(confusion.items())],
            confused=mistakes.confused_pictures(pairs, test, predictions, data.classes),
            suspects=[picture for _, picture in suspects[:_SUSPECT_PICTURES]],
        ),
    )


def _steps_before_memorising(probe: Training) -> int:
    """When to judge the labels. The end is best, unless by then the probe knows the wrong ones by heart."""
    epoch = len(probe.examples) / probe.recipe.batch
    return probe.steps if probe.steps <= 12 * epoch else max(6, round(7 * epoch))


def _doubts(
    probe: Training, data: Dataset, rows: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    parts = []
    for start in range(0, len(rows), _MOST_SEARCHED):
        some = rows[start : start + _MOST_SEARCHED]
        logits = probe.logits(probe.examples.images[some]).cpu().numpy()
        parts.append(mistakes.doubted(logits, data.train.labels[some]))
        if len(rows) > _MOST_SEARCHED:
            progress("Looking for wrong labels", start + len(some), len(rows))
    predictions, margins = map(np.concatenate, zip(*parts, strict=True))
    return predictions, margins


def _signal_findings(signals: Signals, effort: str) -> list[Finding]:
    findings = []
    if signals.n_test < _FEW_SCORED:
        findings.append(
            Finding(
                f"With only {counted(signals.n_test, 'test image')} to score, the interval is wide.",
                "A few hundred would narrow it.",
                warning=True,
            )
        )
    if learned_share(signals) < 0.5:
        longer = "" if effort == "thorough" else "try --effort thorough, and "
        findings.append(
            Finding(
                "The probe did little or no better than always naming the largest class.",
                f"Check that the labels match the images. If they do, {longer}try --pretrained, which sees "
                "detail that is lost at 32 px.",
                warning=True,
            )
        )
    return findings
