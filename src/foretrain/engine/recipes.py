"""Recipes: everything about a training run but the net, the data and the length."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    name: str
    optimizer: Literal["sgd", "rmsprop", "muon"]
    learning_rate: float
    batch: int
    warmup: float | None = None  # the rate rises over this share of the steps, then falls to 0; None holds it
    momentum: float = 0.0  # Nesterov's
    weight_decay: float = 0.0
    clip: float | None = None  # on the gradient's global norm
    matrix_rate: float = 0.0  # Muon's rate, for conv kernels; the rest takes SGD at `learning_rate`
    label_smoothing: float = 0.0
    shift: int = 4
    edges: Literal["reflect", "black"] = "reflect"
    flip: bool = True
    balance: bool = False  # aims at balanced accuracy
    init: Literal["default", "he", "identity"] = "default"
    method: Literal["scratch", "frozen", "fine-tune"] = "scratch"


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

PAPER = Recipe("paper", "rmsprop", learning_rate=1e-4, batch=32, edges="black", init="he")
"""The difficulty paper's settings, for its probes and its reference nets."""

SCRATCH_RECIPES = {recipe.name: recipe for recipe in (STANDARD, PAPER)}
RECIPES = SCRATCH_RECIPES

MOST_EPOCHS = 10_000


def default_steps(recipe: Recipe, n_train: int) -> int:
    """The length of `train`'s run. From scratch it sees as many images under any recipe."""
    return architecture_steps(n_train) * STANDARD.batch // recipe.batch


def steps_for_epochs(epochs: int, n_train: int, recipe: Recipe) -> int:
    return epochs * -(-n_train // recipe.batch)


def reference_steps(n_train: int) -> int:
    """The length of the runs that `estimate` forecasts."""
    return min(max(40 * n_train // STANDARD.batch, 800), 7800)


def architecture_steps(n_train: int) -> int:
    """The length of the runs that `predict` forecasts."""
    return min(max(30 * n_train // STANDARD.batch, 400), 2400)
