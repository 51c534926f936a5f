"""What a pretrained net gives, measured with a linear classifier on its frozen features."""

from dataclasses import replace

import numpy as np

from foretrain.core.result import Finding, Interval, wilson
from foretrain.data.dataset import Dataset
from foretrain.data.sampling import sampled
from foretrain.engine.recipes import FROZEN
from foretrain.forecast.results import Pretrained
from foretrain.nets.spec import read_net
from foretrain.runs.fit import Fitter
from foretrain.runs.run import Plan

BACKBONE = "resnet18.a1_in1k"

_SIDES = 96, 224  # the backbone shrinks its input 32 times, and was trained at 224 px
_MOST_TRAIN, _MOST_TEST = 5000, 2000


def measure_pretrained(data: Dataset, fitter: Fitter, seed: int) -> Pretrained:
    """What `train --method frozen` reaches, on a sample of a dataset that has no leaks left."""
    net = read_net(f"timm:{BACKBONE}@{np.clip(data.native_side, *_SIDES)}")
    random = np.random.default_rng(seed)
    train, test = sampled(data.train, _MOST_TRAIN, random), sampled(data.test, _MOST_TEST, random)
    plan = Plan(network=net, recipe=FROZEN.name, steps=0, flip=False, seed=seed)
    with fitter.fit(
        replace(data, train=train, test=test), plan, "train", "Solving the head", keep_leaked=True
    ) as fitted:
        run = fitted.run
    return Pretrained(BACKBONE, net.side, run.n_train, run.n_test, wilson(run.accuracy, run.n_test))


def way_to_go(pretrained: Pretrained, scratch: Interval) -> Finding:
    command = f"`foretrain train DATA timm:{pretrained.backbone}@{pretrained.side} --out MODEL`"
    if pretrained.accuracy.value > scratch.high:
        return Finding(
            "Start from a pretrained net: its frozen features already beat training from scratch.",
            f"{command} fine-tunes it, which usually adds more.",
        )
    if pretrained.accuracy.high < scratch.low:
        return Finding(
            "Frozen pretrained features fall short of the forecast for training from scratch.",
            f"Train from scratch, or fine-tune the net with {command}.",
        )
    return Finding(
        "Frozen pretrained features come close to the forecast for training from scratch.",
        f"Fine-tuning usually beats both: {command}. Train from scratch if the net must be small.",
    )
