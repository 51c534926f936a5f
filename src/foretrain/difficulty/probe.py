"""Training probe nets with the paper's settings, and testing them after each epoch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch

from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Dataset
from foretrain.engine.batches import Examples, on_device
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training, advance_together
from foretrain.engine.recipes import PAPER, steps_for_epochs
from foretrain.nets.named import build_named


def accuracies_by_epoch(
    data: Dataset,
    nets: Sequence[str],
    *,
    epochs: int,
    flip: bool = True,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: Progress = silent,
) -> Iterator[list[float]]:
    """After each epoch, each net's test accuracy. The rate is constant, so fewer epochs are an early stop."""
    examples = Examples(data.train.images, data.train.labels, pick_device(device))
    test_images = on_device(data.test.images, examples.device)
    recipe = replace(PAPER, flip=flip)
    steps = steps_for_epochs(1, len(examples), recipe)
    makers = [partial(build_named, net, len(data.classes)) for net in nets]
    runs = [Training(make, examples, recipe, steps=epochs * steps, seed=seed) for make in makers]
    for _ in range(epochs):
        advance_together(runs, [steps] * len(runs), progress, "Training the probe")
        yield [run.accuracy(test_images, data.test.labels) for run in runs]
