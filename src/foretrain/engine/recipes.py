"""Recipes: everything about a training run but the net, the data and the length."""

import math
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    name: str
    optimizer: Literal["sgd", "rmsprop", "muon", "adam"]
    learning_rate: float
    batch: int
    warmup: float | None = None  # the rate rises over this share of the steps, then falls to 0; None holds it
    momentum: float = 0.0  # Nesterov's
    weight_decay: float = 0.0
    clip: float | None = None  # on the gradient's global norm
    matrix_rate: float = 0.0  # Muon's rate, for matrices; the rest takes SGD under "muon", or Adam
    label_smoothing: float = 0.0
    smallest_crop: float = 1.0  # a share of the side. Below 1, random crops take the place of shifts
    shift: int = 4
    edges: Literal["reflect", "black"] = "reflect"
    flip: bool = True
    balance: bool = False  # aims at balanced accuracy
    init: Literal["default", "he", "identity"] = "default"
    method: Literal["scratch", "frozen", "fine-tune"] = "scratch"
    samples: int = 0  # a probe's length, for 10 classes and a full-sized dataset
    least_share: float = 1.0  # of those, on a small dataset


STANDARD = Recipe(
    "standard",
    "sgd",
    learning_rate=0.2,
    batch=256,
    warmup=0.2,
    momentum=0.9,
    weight_decay=0.001,
    clip=2.0,
    label_smoothing=0.1,
)
"""What the corpus's reference nets and architectures were measured with."""

LONG = replace(STANDARD, name="long")
"""The same, for as long as the runs that `estimate` forecasts."""

PAPER = Recipe("paper", "rmsprop", learning_rate=1e-4, batch=32, edges="black", init="he")
"""The difficulty paper's settings, for its probes and its reference nets."""

PROBE = Recipe(
    "probe",
    "muon",
    learning_rate=0.25,
    matrix_rate=0.17,
    batch=128,
    warmup=0.05,
    momentum=0.6,
    weight_decay=2e-4,
    label_smoothing=0.1,
    shift=1,
    init="identity",
    samples=36_000,
)
"""Learns as much as it can from each operation. It follows Keller Jordan's CIFAR-10 airbench (2024)."""

LONG_PROBE = replace(PROBE, name="probe-long", matrix_rate=0.14, shift=2, samples=90_000, least_share=0.4)
"""For a probe that is to be deployed. It is still short enough for `search` to measure."""

MOST_FOR_SHORT_PROBE = 1500  # training images, on which the forecast's own run is long enough

PROBE_RECIPES = {
    recipe.name: recipe
    for recipe in (
        replace(PROBE, name="probe-quick", matrix_rate=0.2, samples=12_000, least_share=0.35),
        PROBE,
        LONG_PROBE,
        replace(PROBE, name="probe-thorough", matrix_rate=0.1, shift=3, samples=140_000, least_share=0.35),
    )
}

SCRATCH_RECIPES = {recipe.name: recipe for recipe in (STANDARD, LONG, PAPER, PROBE, LONG_PROBE)}

FROZEN = Recipe("frozen", "adam", learning_rate=0.0, batch=1, method="frozen")
"""No step is taken: the head is solved in closed form."""

FINE_TUNE = Recipe(
    "fine-tune",
    "adam",
    learning_rate=3e-3,
    matrix_rate=0.01,
    batch=32,
    warmup=0.15,
    momentum=0.7,
    label_smoothing=0.1,
    smallest_crop=0.75,
    method="fine-tune",
)

PRETRAINED_RECIPES = {recipe.name: recipe for recipe in (FINE_TUNE, FROZEN)}
RECIPES = SCRATCH_RECIPES | PROBE_RECIPES | PRETRAINED_RECIPES

MOST_EPOCHS = 10_000
FEWEST_TO_FINE_TUNE = 128  # training images; on fewer, the frozen head did at least as well

_FULL_SIZE = 4500  # training images, for a probe
_MOST_FOR_CLASSES = 3.0


def for_size(recipe: Recipe, n_train: int) -> Recipe:
    """These probes repeat a small dataset many times, so they shift the images further."""
    if recipe.name not in (PROBE.name, LONG_PROBE.name) or n_train >= _FULL_SIZE:
        return recipe
    return replace(
        recipe, shift=min(STANDARD.shift, recipe.shift + math.ceil(math.log2(_FULL_SIZE / n_train)))
    )


def default_steps(recipe: Recipe, n_train: int, classes: int) -> int:
    """The length of `train`'s run. From scratch it sees as many images under `standard` and `paper`."""
    if recipe.samples:
        share = min(1.0, max(recipe.least_share, (n_train / _FULL_SIZE) ** 0.5))
        for_classes = min(_MOST_FOR_CLASSES, max(1.0, classes / 10) ** 0.25)
        return round(recipe.samples * share * for_classes / recipe.batch)
    if recipe == LONG:
        return reference_steps(n_train)
    if recipe.method == "frozen" or (recipe.method == "fine-tune" and n_train < FEWEST_TO_FINE_TUNE):
        return 0
    if recipe.method == "fine-tune":  # four epochs, and more of a small dataset
        return round(4 * max(n_train, (800 * n_train) ** 0.5) / recipe.batch)
    return architecture_steps(n_train) * STANDARD.batch // recipe.batch


def steps_for_epochs(epochs: int, n_train: int, recipe: Recipe) -> int:
    return epochs * -(-n_train // recipe.batch)


def reference_steps(n_train: int) -> int:
    """The length of the runs that `estimate` forecasts."""
    return min(max(40 * n_train // STANDARD.batch, 800), 7800)


def architecture_steps(n_train: int) -> int:
    """The length of the runs that `predict` forecasts."""
    return min(max(30 * n_train // STANDARD.batch, 400), 2400)
