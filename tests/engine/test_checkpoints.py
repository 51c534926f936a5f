from dataclasses import replace

import numpy as np
import pytest
import torch

from foretrain.engine import checkpoints
from foretrain.engine.batches import Examples
from foretrain.engine.checkpoints import run_to_end
from foretrain.engine.loop import Training
from foretrain.engine.recipes import STANDARD
from foretrain.nets.build import build
from foretrain.nets.layers import Conv, Dropout, GlobalPool


@pytest.fixture(autouse=True)
def checkpoint_at_every_chance(monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)


def new_training(seed=0, pixels=0, p=0.2):
    images = np.random.default_rng(pixels).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
    examples = Examples(images, np.arange(40) % 2, torch.device("cpu"))
    layers = [Conv(4, stride=4), Dropout(p), GlobalPool()]
    return Training(lambda: build(layers, 2), examples, replace(STANDARD, batch=8), steps=20, seed=seed)


def finish(training, **options):
    with run_to_end(training, training.net, **options) as spared:
        return spared


def stop_at_step_13():
    def interrupt(stage, done, total):
        if done == 13:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        finish(new_training(), progress=interrupt)


def test_a_resumed_run_ends_as_an_unbroken_one(private_home):
    unbroken, resumed = new_training(), new_training()
    unbroken.advance()
    stop_at_step_13()
    assert finish(resumed) == 10
    torch.testing.assert_close(resumed.state(), unbroken.state(), rtol=0, atol=0)
    assert not list(private_home.rglob("*.safetensors"))


def test_the_checkpoint_stays_until_the_caller_has_stored_the_run():
    with pytest.raises(KeyboardInterrupt), run_to_end(training := new_training(), training.net):
        raise KeyboardInterrupt
    assert finish(new_training()) == 20


@pytest.mark.parametrize("change", [{"seed": 1}, {"pixels": 1}, {"p": 0.3}])
def test_another_runs_checkpoint_is_neither_used_nor_removed(change):
    stop_at_step_13()
    assert finish(new_training(**change)) == 0
    assert finish(new_training(), checkpoints=False) == 0
    assert finish(new_training()) == 10


def test_a_damaged_checkpoint_starts_the_run_afresh(private_home):
    stop_at_step_13()
    [path] = private_home.rglob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-20])
    assert finish(new_training()) == 0


def test_a_cache_that_cannot_be_written_does_not_stop_the_run(private_home):
    (private_home / "cache").touch()
    training = new_training()
    finish(training)
    assert training.done == 20
