from dataclasses import replace

import numpy as np
import pytest

from foretrain.core.result import Interval
from foretrain.data.dataset import DatasetSummary
from foretrain.engine.recipes import architecture_steps
from foretrain.forecast import scratch
from foretrain.forecast.baselines import Baselines
from foretrain.nets.spec import Layers
from foretrain.netsearch.predictor import Predictor, Profile, shipped_model
from foretrain.runs.run import Run

FORECAST = Interval(0.85, 0.81, 0.88)
PROBE = Interval(0.8, 0.76, 0.84)


@pytest.fixture
def predictor():
    """Makes the predictor of a middling dataset, whose digest is "mine"."""

    def make(runs=(), *, classes=10, forecast=FORECAST, baselines=(0.1, 0.45, 0.45)):
        profile = Profile(DatasetSummary(classes, 3000, 2000), forecast, Baselines(*baselines), "mine")
        return Predictor(shipped_model(), profile, runs)

    return make


@pytest.fixture
def run():
    def make(layers, accuracy, **changes):
        fields = {"digest": "mine", "classes": 10, "n_train": 3000, "n_test": 2000, "recipe": "standard"}
        fields |= {"steps": architecture_steps(3000), "forecast": FORECAST.value, "probe_accuracy": 0.7}
        return Run(
            dataset="d",
            family="d",
            flip=True,
            source="train",
            network=Layers(tuple(layers)),
            accuracy=accuracy,
            **fields | changes,
        )

    return make


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A small file of tinted noise. Its forecast is fixed, since that has its own tests."""
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    images = (rng.integers(0, 120, (300, 32, 32, 3)) + rng.integers(0, 100, (300, 1, 1, 3))).astype(np.uint8)
    images[np.arange(300), :, :, labels] += 30
    path = tmp_path / "tints.npz"
    np.savez(path, x_train=images[:200], y_train=labels[:200], x_test=images[200:], y_test=labels[200:])
    study = scratch.study_scratch

    def fixed(*arguments):
        found = study(*arguments)
        probe = replace(found.outlooks[0], option=replace(found.outlooks[0].option, accuracy=PROBE))
        return replace(found, accuracy=FORECAST, outlooks=[probe])

    monkeypatch.setattr(scratch, "study_scratch", fixed)
    monkeypatch.setattr("foretrain.runs.plans.default_steps", lambda *_: 8)
    return path
