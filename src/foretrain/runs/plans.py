"""What is asked of a training run, checked and turned into a plan."""

from dataclasses import dataclass, replace

from foretrain.core.arguments import choice, whole_number
from foretrain.core.errors import InputError
from foretrain.data.dataset import Dataset
from foretrain.engine.flips import flipping_helps
from foretrain.engine.recipes import (
    LONG,
    LONG_PROBE,
    MOST_EPOCHS,
    MOST_FOR_SHORT_PROBE,
    PRETRAINED_RECIPES,
    PROBE,
    PROBE_RECIPES,
    SCRATCH_RECIPES,
    STANDARD,
    Recipe,
    default_steps,
    steps_for_epochs,
)
from foretrain.nets.catalogue import LONG_NET
from foretrain.nets.cost import cost
from foretrain.nets.layers import is_probe
from foretrain.nets.spec import Backbone, Net
from foretrain.runs.run import Plan

MAX_STEPS = 10_000_000
MAX_PARAMS = 250_000_000
MAX_ACTIVATION_BYTES = 32 * 2**20  # for one image

_METHODS = "scratch", *PRETRAINED_RECIPES


@dataclass(frozen=True)
class Request:
    """A plan, but for what the data decides."""

    net: Net
    recipe: Recipe
    steps: int | None = None
    epochs: int | None = None
    flip: bool | None = None
    balance: bool = False
    seed: int = 0

    def plan(self, data: Dataset, n_train: int) -> Plan:
        """`n_train` counts the images of the whole training split, as the forecast does."""
        if self.recipe == LONG_PROBE and n_train <= MOST_FOR_SHORT_PROBE:
            return replace(self, recipe=PROBE).plan(data, n_train)
        _check_size(self.net, len(data.classes))
        steps = self.steps or default_steps(self.recipe, n_train, int((data.train.class_counts > 0).sum()))
        if self.epochs:
            steps = min(MAX_STEPS, steps_for_epochs(self.epochs, n_train, self.recipe))
        helps = flipping_helps(data.train) if steps else False  # a frozen net sees each image once, as it is
        flip = helps if self.flip is None or not steps else bool(self.flip)
        # A departure makes it another recipe, whose runs must not teach the predictor.
        departures = [] if flip == helps else ["flip" if flip else "no-flip"]
        recipe = "+".join([self.recipe.name, *departures, *(["balance"] if self.balance else [])])
        return Plan(network=self.net, recipe=recipe, steps=steps, flip=flip, seed=self.seed)


def usual_plan(
    data: Dataset, net: Net, seed: int, *, method: str | None = None, balance: bool = False
) -> Plan:
    """What `train` does by default."""
    return Request(net, read_recipe(net, method, None), balance=balance, seed=seed).plan(
        data, data.train.total
    )


def read_recipe(net: Net, method: str | None, recipe: str | None) -> Recipe:
    pretrained = isinstance(net, Backbone)
    method = choice("--method", method or ("fine-tune" if pretrained else "scratch"), _METHODS)
    if pretrained == (method == "scratch"):
        raise InputError(
            "A timm net starts from its pretrained weights. Give --method fine-tune or frozen."
            if pretrained
            else f"Only a pretrained net can use --method {method}. Name one, such as timm:resnet18."
        )
    if not pretrained and recipe is not None:
        return SCRATCH_RECIPES[choice("--recipe", recipe, SCRATCH_RECIPES)]
    if net.name == LONG_NET:
        return LONG
    if not pretrained:
        return PROBE_RECIPES.get(net.name or "", LONG_PROBE) if is_probe(net.layers(2)) else STANDARD
    if recipe is not None:
        raise InputError("--recipe is for training from scratch. For a pretrained net, use --method.")
    return PRETRAINED_RECIPES[method]


def read_length(recipe: Recipe, steps: int | None, epochs: int | None) -> tuple[int | None, int | None]:
    if steps is not None and epochs is not None:
        raise InputError("--steps and --epochs both set the length of the run. Give one of them.")
    if recipe.method == "frozen" and (steps, epochs) != (None, None):
        raise InputError("A frozen net takes no training steps. Leave out --steps and --epochs, or --method.")
    return (
        None if steps is None else whole_number("--steps", steps, 1, MAX_STEPS),
        None if epochs is None else whole_number("--epochs", epochs, 1, MOST_EPOCHS),
    )


def _check_size(net: Net, classes: int) -> None:
    if layers := net.layers(classes):
        size = cost(layers, classes)
        if size.params > MAX_PARAMS or size.activation_bytes > MAX_ACTIVATION_BYTES:
            raise InputError(
                f"The net has {size.params:,} parameters and {size.activation_bytes >> 20:,} MB of "
                f"activations an image. Narrow it to {MAX_PARAMS:,} and {MAX_ACTIVATION_BYTES >> 20} MB."
            )
