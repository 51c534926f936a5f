"""What a pretrained net gives, measured with a linear classifier on its frozen features."""

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifierCV

from foretrain.core.progress import Progress
from foretrain.core.result import Finding, Interval, wilson
from foretrain.data.dataset import Dataset
from foretrain.data.sampling import sampled
from foretrain.difficulty.embeddings import Embedder
from foretrain.forecast.results import Pretrained

BACKBONE = "resnet18.a1_in1k"

_SIDES = 96, 224  # the backbone shrinks its input 32 times, and was trained at 224 px
_MOST_TRAIN, _MOST_TEST = 5000, 2000


def measure_pretrained(data: Dataset, *, seed: int, device: torch.device, progress: Progress) -> Pretrained:
    side = int(np.clip(data.native_side, *_SIDES))
    embed = Embedder(BACKBONE, side=side, device=device)
    random = np.random.default_rng(seed)
    train, test = sampled(data.train, _MOST_TRAIN, random), sampled(data.test, _MOST_TEST, random)
    # The root evens out the heavy tails that follow a ReLU.
    known, unknown = (
        np.sqrt(embed(split.originals(), progress, len(split.labels))) for split in (train, test)
    )
    classifier = RidgeClassifierCV(alphas=np.geomspace(0.1, 1000, 9)).fit(known.astype(float), train.labels)
    accuracy = wilson(float(np.mean(classifier.predict(unknown) == test.labels)), len(test.labels))
    return Pretrained(BACKBONE, side, len(train.labels), len(test.labels), accuracy)


def way_to_go(pretrained: Pretrained, scratch: Interval) -> Finding:
    if pretrained.accuracy.value > scratch.high:
        return Finding(
            "Start from a pretrained net: its frozen features already beat training from scratch.",
            "Fine-tuning the whole net usually adds more.",
        )
    if pretrained.accuracy.high < scratch.low:
        return Finding(
            "Frozen pretrained features fall short of the forecast for training from scratch.",
            "Train from scratch, or fine-tune the whole net and not just its last layer.",
        )
    return Finding(
        "Frozen pretrained features come close to the forecast for training from scratch.",
        "Fine-tune the whole pretrained net, which usually beats its frozen features; "
        "train from scratch if the net must be small.",
    )
