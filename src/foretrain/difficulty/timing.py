"""How long a named net takes over a batch, measured on the engine."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from foretrain.engine.batches import Examples
from foretrain.engine.loop import Training
from foretrain.engine.recipes import Recipe
from foretrain.nets.named import build_named

_LEAST_SECONDS = 0.15
_MOST_REPEATS = 512


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.get_num_threads()}-thread CPU"


def trial(net: str, classes: int, examples: Examples, recipe: Recipe, batch: int) -> Training:
    """A run that is only there to be timed, past its slow first step."""
    make = partial(build_named, net, classes)
    run = Training(make, examples, replace(recipe, batch=batch), steps=2 * _MOST_REPEATS + 1, seed=0)
    run.advance(1)
    return run


def step_seconds(run: Training) -> float:
    return _seconds_each(run.advance)


def inference_seconds(run: Training) -> float:
    """For one batch of the run's size."""
    images = run.examples.images
    batch = images.repeat(-(-run.recipe.batch // len(images)), 1, 1, 1)[: run.recipe.batch]

    def infer(repeats: int) -> None:
        for _ in range(repeats):
            run.logits(batch).cpu()

    infer(1)
    return _seconds_each(infer)


def _seconds_each(work: Callable[[int], None]) -> float:
    repeats = 1
    while True:
        start = time.perf_counter()
        work(repeats)
        seconds = time.perf_counter() - start
        if seconds >= _LEAST_SECONDS or repeats == _MOST_REPEATS:
            return seconds / repeats
        repeats *= 2
