"""The probes that `--effort` chooses among."""

from dataclasses import dataclass

from foretrain.core.errors import InputError
from foretrain.engine.recipes import Recipe
from foretrain.nets.layers import Conv, Flatten, Layer, Pool

_FULL_SIZE = 4500  # training images; fewer are fitted sooner
_LEAST_SHARE = 0.35
_MOST_FOR_CLASSES = 3.0


@dataclass(frozen=True)
class Effort:
    """`layers` follow the probe's fixed first layer."""

    name: str
    layers: tuple[Layer, ...]
    recipe: Recipe
    samples: int  # for 10 classes and a full-sized dataset

    @property
    def most_images(self) -> int:
        """Of a larger training split, a sample of this size is decoded."""
        return max(60_000, self.samples)

    def steps(self, n_train: int, classes: int) -> int:
        for_size = min(1.0, max(_LEAST_SHARE, (n_train / _FULL_SIZE) ** 0.5))
        for_classes = min(_MOST_FOR_CLASSES, max(1.0, classes / 10) ** 0.25)
        return round(self.samples * for_size * for_classes / self.recipe.batch)


def _recipe(*, matrix_rate: float, shift: int) -> Recipe:
    return Recipe(
        "probe",
        "muon",
        learning_rate=0.25,
        matrix_rate=matrix_rate,
        batch=128,
        warmup=0.05,
        momentum=0.6,
        weight_decay=2e-4,
        label_smoothing=0.1,
        shift=shift,
        init="identity",
    )


def _body(first: int, second: int, third: int) -> tuple[Layer, ...]:
    return Conv(first), Pool(), Conv(second), Pool(), Conv(third), Pool("avg"), Flatten()


EFFORTS = {
    effort.name: effort
    for effort in (
        Effort("quick", _body(32, 64, 64), _recipe(matrix_rate=0.2, shift=1), 12_000),
        Effort("default", _body(32, 64, 64), _recipe(matrix_rate=0.17, shift=1), 36_000),
        Effort("thorough", _body(64, 128, 128), _recipe(matrix_rate=0.1, shift=3), 140_000),
    )
}


def effort_named(name: str) -> Effort:
    if name.lower() not in EFFORTS:
        raise InputError(f"There is no effort {name!r}. Choose from: {', '.join(EFFORTS)}.")
    return EFFORTS[name.lower()]
