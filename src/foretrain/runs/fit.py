"""The one way from a plan and a dataset to a trained and scored net."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Dataset
from foretrain.data.holdout import together
from foretrain.data.leaks import without_leaks
from foretrain.engine.batches import Examples, Standardisation, Standardiser
from foretrain.engine.checkpoints import run_to_end
from foretrain.engine.devices import (
    channels_last,
    check_memory,
    keep_freed_memory,
    out_of_memory_refused,
    pick_device,
    seeded,
)
from foretrain.engine.head import solve
from foretrain.engine.loop import Training
from foretrain.engine.recipes import for_size
from foretrain.engine.spill import images_at
from foretrain.nets.build import WhitenedPatches
from foretrain.nets.cost import cost
from foretrain.nets.spec import Backbone
from foretrain.runs.database import family_of
from foretrain.runs.run import Plan, Run, Source

if TYPE_CHECKING:
    from foretrain.nets.pretrained import Classifier

_PATCH_IMAGES = 500
_WEIGHT_COPIES = 5  # values, gradients twice, momentum, and a checkpoint
_ACTIVATION_COPIES = 2.5  # a conv's output, its norm's, and the gradients in flight

_Finish = Callable[[], tuple[nn.Module, Standardiser, Tensor]]
"""After training, gives the net, what makes its input, and its logits of the test images."""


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
    def fit(
        self, given: Dataset, plan: Plan, source: Source, stage: str, *, keep_leaked: bool = False
    ) -> Iterator[Fitted]:
        """Train, and score on the test images that have no duplicate in train.

        The checkpoint goes only when the block ends well, so store the run inside it.
        """
        data = (
            given
            if keep_leaked
            else without_leaks(given, keep=False, seed=plan.seed or 0, progress=self.progress)[0]
        )
        device = pick_device(self.device)
        with out_of_memory_refused(), ExitStack() as checkpoint:
            start = self._pretrained if isinstance(plan.network, Backbone) else self._scratch
            training, finish = start(data, plan, device)
            curve, spared = [], 0
            if training:
                ended = run_to_end(
                    training, plan.network, checkpoints=self.cache, progress=self.progress, stage=stage
                )
                spared, curve = checkpoint.enter_context(ended), training.curve()
            net, standardise, logits = finish()
            predictions = logits.argmax(1).cpu().numpy()
            run = finished(
                given, plan, source, len(predictions), float(np.mean(predictions == data.test.labels))
            )
            yield Fitted(run, net, standardise.standardisation, predictions, curve, spared)

    def _scratch(self, data: Dataset, plan: Plan, device: torch.device) -> tuple[Training, _Finish]:
        training = from_scratch(data, plan, device)
        return training, lambda: (
            training.net,
            training.examples.standardise,
            training.logits(data.test.images),
        )

    def _pretrained(self, data: Dataset, plan: Plan, device: torch.device) -> tuple[Training | None, _Finish]:
        """The head is solved after the steps of fine-tuning, of which a frozen net has none."""
        from foretrain.engine.features import Extractor  # timm is slow to import
        from foretrain.engine.finetune import is_faster_in_float32, start_fine_tuning

        classes, side, recipe, labels = len(data.classes), plan.network.side, plan.settings, data.train.labels
        net, standardise = pretrained_on(device, cast(Backbone, plan.network), classes)
        images = images_at(data.train, side, self.progress)

        def finish() -> tuple[nn.Module, Standardiser, Tensor]:
            net.eval().requires_grad_()
            embed = Extractor(net, standardise, self.cache and not plan.steps, self.progress)
            head = solve(
                embed(images),
                torch.from_numpy(labels),
                classes,
                net.widths,
                groups=torch.from_numpy(together(data.train, self.progress)),
                balance=recipe.balance,
                tuned=plan.steps > 0,
            )
            head.copy_to(net.head)
            return net, standardise, head.logits(embed(images_at(data.test, side, self.progress)))

        if not plan.steps:
            return None, finish
        precise = is_faster_in_float32(net, device)
        examples = Examples(images, labels, device, classes, standardise.standardisation, precise=precise)
        seed = plan.seed or 0
        return start_fine_tuning(net, examples, standardise, recipe, steps=plan.steps, seed=seed), finish


def pretrained_on(
    device: torch.device, backbone: Backbone, classes: int
) -> tuple["Classifier", Standardiser]:
    """The net, under a head that is not solved yet, and what makes its input."""
    from foretrain.nets.pretrained import pixel_statistics

    keep_freed_memory()
    with seeded(0, device):
        net = channels_last(backbone.pretrained(classes), device)
    # The head reads small differences between images, which bfloat16 would blur.
    return net, Standardiser(
        Standardisation(*pixel_statistics(backbone.model)), device, backbone.side, precise=True
    )


def from_scratch(data: Dataset, plan: Plan, device: torch.device, batch: int | None = None) -> Training:
    """The plan's run, before its first step. A `batch` replaces the recipe's."""
    classes, recipe = len(data.classes), for_size(plan.settings, len(data.train.labels))
    recipe = replace(recipe, batch=batch or recipe.batch)
    if layers := plan.network.layers(classes):
        size = cost(layers, classes)
        activations = _ACTIVATION_COPIES * recipe.batch * size.activation_bytes
        check_memory(int(4 * _WEIGHT_COPIES * size.params + activations), device)
    examples = Examples(data.train.images, data.train.labels, device, classes)

    def make_net() -> nn.Module:
        net = plan.network.build(classes)
        if isinstance(first := next(net.children()), WhitenedPatches):
            first.fit(examples.standardise(examples.images[:: -(-len(examples) // _PATCH_IMAGES)]))
        return net

    keep_freed_memory()
    return Training(make_net, examples, recipe, steps=plan.steps, seed=plan.seed or 0)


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
