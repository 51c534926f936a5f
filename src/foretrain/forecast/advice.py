"""One uncached forecast of a loaded dataset, with its advice."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.core.text import counted
from foretrain.data.dataset import Dataset, Split
from foretrain.data.leaks import without_leaks
from foretrain.data.sampling import spread_rows
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training
from foretrain.forecast.calibration import Signals, learned_share, shipped
from foretrain.forecast.efforts import EFFORTS
from foretrain.forecast.probe import MOST_SCORED, probe_for, read_signals
from foretrain.forecast.results import (
    ConfusedPair,
    Exhibits,
    Forecast,
    HardClass,
    MoreData,
    Picture,
    Request,
    Suspect,
)
from foretrain.runs.fit import Fitter
from foretrain.runs.metrics import ClassScore, measure

_FACTORS = (2, 4, 10)
_MOST_SEARCHED = 5000  # training images that are looked at for wrong labels, unless all are asked for
_TRAIN_SUSPECTS, _TEST_SUSPECTS, _SUSPECT_PICTURES = 100, 20, 16
_FEW_SCORED = 100
_STAGE = "Training the probe"
_LISTED = 5
_PICTURES_OF_A_PAIR = 8

Confusion = Counter[tuple[int, int]]
"""Test images by label and prediction."""


def forecast(given: Dataset, request: Request, cache: bool, progress: Progress = silent) -> Forecast:
    seed, device = request.seed, pick_device(request.device)
    data, leaked, findings = without_leaks(given, keep=request.keep_leaked, seed=seed, progress=progress)
    pretrained = None
    if request.pretrained:  # first, so that a failed download is reported at once
        from foretrain.forecast.pretrained import measure_pretrained, way_to_go

        pretrained = measure_pretrained(data, Fitter(str(device), cache, progress), seed)

    probe = probe_for(data, EFFORTS[request.effort], seed=seed, device=device)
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

    test_doubts = doubted(logits, test.labels)
    predictions = test_doubts[0]
    confusion = Counter(zip(test.labels.tolist(), predictions.tolist(), strict=True))
    metrics = measure(test.labels, predictions, data.classes)
    pairs = confused_pairs(confusion, data.classes)
    suspects = find_suspects(data.train, "train", searched, train_doubts, data, _TRAIN_SUSPECTS)
    suspects += find_suspects(data.test, "test", scored, test_doubts, data, _TEST_SUSPECTS)
    return Forecast(
        seed=seed,
        settings={**{k: v for k, v in asdict(request).items() if k != "seed"}, "device": str(device)},
        name=data.name,
        accuracy=accuracy,
        dataset=given.summary,
        probe_accuracy=signals.accuracy * ceiling,
        probe_balanced_accuracy=metrics.balanced_accuracy,
        majority_rate=signals.majority * ceiling,
        leaked=leaked,
        scored=len(scored),
        more_data=more_data,
        hardest_classes=hardest_classes(confusion, metrics.per_class, data),
        confused_pairs=pairs,
        suspects=[suspect for suspect, _ in suspects],
        searched_for_suspects=len(searched),
        pretrained=pretrained,
        findings=[*data.findings, *findings],
        known=dict(shipped().known),
        exhibits=Exhibits(
            classes=list(data.classes),
            confusion=[(*cell, count) for cell, count in sorted(confusion.items())],
            confused=confused_pictures(pairs, test, predictions, data.classes),
            suspects=[picture for _, picture in suspects[:_SUSPECT_PICTURES]],
        ),
    )


def _doubts(
    probe: Training, data: Dataset, rows: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Advances the probe, and judges the training labels by it.

    The end of its run is the best time, unless by then it knows the wrong labels by heart. Early on its
    opinions swing from step to step, so a small dataset is judged by the mean of three moments.
    """
    epoch = len(probe.examples) / probe.recipe.batch
    if probe.steps > 12 * epoch:
        moments = []
        for least_steps, epochs in (7, 4), (9, 5.5), (11, 7):
            probe.advance(max(least_steps, round(epochs * epoch)) - probe.done, progress, _STAGE)
            moments.append(probe.logits(probe.examples.images[rows]).cpu().numpy())
        return doubted(np.mean(moments, 0), data.train.labels[rows])
    probe.advance(None, progress, _STAGE)
    parts = []
    for start in range(0, len(rows), _MOST_SEARCHED):
        some = rows[start : start + _MOST_SEARCHED]
        parts.append(
            doubted(probe.logits(probe.examples.images[some]).cpu().numpy(), data.train.labels[some])
        )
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


def hardest_classes(confusion: Confusion, scores: Sequence[ClassScore], data: Dataset) -> list[HardClass]:
    # Rising counts, so each class keeps the one that it is most often taken for.
    rivals = {label: other for (label, other), _ in reversed(confusion.most_common()) if label != other}
    n_train = data.train.class_counts

    def shrunk(label: int) -> float:  # so that one miss in one image does not head the list
        return (confusion[label, label] + 1) / (scores[label].n_test + 1)

    return [
        HardClass(
            name=data.classes[label],
            accuracy=scores[label].recall or 0.0,
            n_train=int(n_train[label]),
            n_test=scores[label].n_test,
            taken_for=data.classes[rivals[label]],
        )
        for label in sorted(rivals, key=shrunk)[:_LISTED]
    ]


def confused_pairs(confusion: Confusion, classes: tuple[str, ...]) -> list[ConfusedPair]:
    pairs: Confusion = Counter()
    for (label, other), count in sorted(confusion.items()):
        if label != other:
            pairs[min(label, other), max(label, other)] += count
    return [
        ConfusedPair(classes[first], classes[second], count, count / confusion.total())
        for (first, second), count in pairs.most_common(_LISTED)
    ]


def confused_pictures(
    pairs: list[ConfusedPair], test: Split, predictions: NDArray[np.int64], classes: tuple[str, ...]
) -> list[Picture]:
    pictures = []
    for pair in pairs[:3]:
        both = [classes.index(pair.first), classes.index(pair.second)]
        rows = np.flatnonzero(np.isin(test.labels, both) & np.isin(predictions, both))
        pictures += [
            Picture(test.images[row].tobytes(), classes[test.labels[row]], classes[predictions[row]])
            for row in rows[test.labels[rows] != predictions[rows]][:_PICTURES_OF_A_PAIR]
        ]
    return pictures


def doubted(
    logits: NDArray[np.float32], labels: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Each image's prediction, and its lead over the label: 0 where the two agree."""
    return logits.argmax(1), logits.max(1) - logits[np.arange(len(labels)), labels]


def find_suspects(
    split: Split,
    name: str,
    rows: NDArray[np.intp],
    doubts: tuple[NDArray[np.intp], NDArray[np.float32]],
    data: Dataset,
    most: int,
) -> list[tuple[Suspect, Picture]]:
    """Of the split's `rows`, those whose label the probe most firmly rejects."""
    predictions, margins = doubts
    # The probe rejects every image of a class that it never saw.
    margins = np.where(data.train.class_counts[split.labels[rows]] > 0, margins, 0)
    found = []
    for place in np.argsort(-margins, kind="stable")[: min(most, int(np.count_nonzero(margins)))]:
        row = rows[place]
        label, suggested = data.classes[split.labels[row]], data.classes[predictions[place]]
        suspect = Suspect(split.names[row], name, label, suggested, round(float(margins[place]), 3))
        found.append((suspect, Picture(split.images[row].tobytes(), label, suggested)))
    return found
