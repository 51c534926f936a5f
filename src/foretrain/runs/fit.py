"""The one way from a plan and a dataset to a trained and scored net."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import nn

from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Dataset
from foretrain.data.leaks import without_leaks
from foretrain.engine.batches import Examples, Standardisation
from foretrain.engine.checkpoints import run_to_end
from foretrain.engine.devices import check_memory, out_of_memory_refused, pick_device
from foretrain.engine.loop import Training
from foretrain.nets.cost import cost
from foretrain.runs.database import family_of
from foretrain.runs.run import Plan, Run, Source

_WEIGHT_COPIES = 5  # values, gradients twice, momentum, and a checkpoint
_ACTIVATION_COPIES = 2.5  # a conv's output, its norm's, and the gradients in flight


@dataclass(frozen=True)
class Fitted:
    run: Run
    net: nn.Module
    standardisation: Standardisation
    predictions: NDArray[np.intp]  # for the test images that `without_leaks` leaves
    curve: list[float]  # the accuracy on the training batches
    resumed_from_step: int


@dataclass(frozen=True)
class Fitter:
    """Where and how plans are trained. The device is picked where the work runs, which may be a cluster."""

    device: str | None = None
    cache: bool = True
    progress: Progress = silent

    @contextmanager
    def fit(self, given: Dataset, plan: Plan, source: Source, stage: str) -> Iterator[Fitted]:
        """Train, and score on the test images that have no duplicate in train.

        The checkpoint goes only when the block ends well, so store the run inside it.
        """
        data, _, _ = without_leaks(given, keep=False, seed=plan.seed or 0, progress=self.progress)
        with out_of_memory_refused():
            training = start(data, plan, self.device)
            with run_to_end(training, checkpoints=self.cache, progress=self.progress, stage=stage) as spared:
                predictions = training.logits(data.test.images).argmax(1).cpu().numpy()
                run = finished(
                    given, plan, source, len(predictions), float(np.mean(predictions == data.test.labels))
                )
                yield Fitted(
                    run,
                    training.net,
                    training.examples.standardisation,
                    predictions,
                    training.curve(),
                    spared,
                )


def start(data: Dataset, plan: Plan, device: str | None) -> Training:
    """A plan's training from scratch, before its first step."""
    classes, picked = len(data.classes), pick_device(device)
    if layers := plan.network.layers(classes):
        size = cost(layers, classes)
        activations = _ACTIVATION_COPIES * plan.settings.batch * size.activation_bytes
        check_memory(int(4 * _WEIGHT_COPIES * size.params + activations), picked)
    examples = Examples(data.train.images, data.train.labels, picked, classes)
    make_net = partial(plan.network.build, classes)
    return Training(make_net, examples, plan.settings, steps=plan.steps, seed=plan.seed or 0)


def finished(data: Dataset, plan: Plan, source: Source, n_test: int, accuracy: float) -> Run:
    return plan.extended(
        Run,
        dataset=data.name,
        family=family_of(data.digest, data.name),
        digest=data.digest,
        classes=len(data.classes),
        n_train=len(data.train.labels),
        n_test=n_test,
        accuracy=accuracy,
        source=source,
    )
