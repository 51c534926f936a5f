"""What a user asks `train` for, checked and turned into a plan."""

from dataclasses import replace

from foretrain.core.errors import InputError
from foretrain.engine.recipes import RECIPES, STANDARD, Recipe, architecture_steps, steps_for_epochs
from foretrain.nets.architecture import Architecture
from foretrain.nets.cost import cost
from foretrain.nets.named import named_layers
from foretrain.runs.plans import Plan

MAX_STEPS = 10_000_000
MAX_PARAMS = 250_000_000
MAX_ACTIVATION_BYTES = 32 * 2**20  # an image; a batch keeps 256 of them, and as much again for norms


def read_recipe(name: str, steps: int | None, epochs: int | None) -> Recipe:
    if name.lower() not in RECIPES:
        raise InputError(f"There is no recipe {name!r}. Choose from: {', '.join(RECIPES)}.")
    if steps is not None and epochs is not None:
        raise InputError("--steps and --epochs both set the length of the run. Give one of them.")
    return RECIPES[name.lower()]


def plan_for(
    net: Architecture | str,
    recipe: Recipe,
    *,
    classes: int,
    n_train: int,
    steps: int | None,
    epochs: int | None,
    seed: int,
) -> Plan:
    name, layers = (net, named_layers(net, classes)) if isinstance(net, str) else (None, net)
    if layers is not None:
        size = cost(layers, classes)
        if size.params > MAX_PARAMS or size.activation_bytes > MAX_ACTIVATION_BYTES:
            raise InputError(
                f"The net has {size.params:,} parameters and {size.activation_bytes >> 20:,} MB of "
                f"activations an image. Narrow it to {MAX_PARAMS:,} and {MAX_ACTIVATION_BYTES >> 20} MB."
            )
    if steps is None:
        usual = architecture_steps(n_train) * STANDARD.batch // recipe.batch  # as many images in any recipe
        steps = usual if epochs is None else steps_for_epochs(epochs, n_train, recipe)
    if not 1 <= steps <= MAX_STEPS:
        raise InputError(f"A run cannot have {steps:,} steps. Choose from 1 to {MAX_STEPS:,}.")
    return Plan(layers=layers, net=name, recipe=recipe, steps=steps, seed=seed)


def with_flip(recipe: Recipe, *, helps: bool, forced: bool | None) -> Recipe:
    """A choice against the data's is another recipe, whose runs must not teach the predictor."""
    if forced is None or forced == helps:
        return replace(recipe, flip=helps)
    return replace(recipe, flip=forced, name=f"{recipe.name}+{'flip' if forced else 'no-flip'}")
