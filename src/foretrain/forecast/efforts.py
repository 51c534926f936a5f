"""The probes that `--effort` chooses among."""

from dataclasses import dataclass

from foretrain.nets.layers import Conv, Flatten, Layer, Pool, Skip
from foretrain.training.recipes import Recipe

_FULL_SIZE = 6000  # training images; fewer are fitted sooner
_LEAST_SHARE = 0.3
_MOST_FOR_CLASSES = 3.0


@dataclass(frozen=True)
class Effort:
    """`layers` follow a fixed stem of `stem` channels at 16x16."""

    name: str
    stem: int
    layers: tuple[Layer, ...]
    recipe: Recipe
    samples: int

    def steps(self, n_train: int, classes: int) -> int:
        for_size = min(1.0, max(_LEAST_SHARE, (n_train / _FULL_SIZE) ** 0.5))
        for_classes = min(_MOST_FOR_CLASSES, max(1.0, classes / 10) ** 0.25)
        return round(self.samples * for_size * for_classes / self.recipe.batch)


def _recipe(*, matrix_rate: float, shift: int) -> Recipe:
    return Recipe(
        "probe",
        "muon",
        learning_rate=0.8,
        matrix_rate=matrix_rate,
        batch=128,
        warmup=0.05,
        momentum=0.6,
        weight_decay=2e-4,
        label_smoothing=0.15,
        shift=shift,
        init="identity",
    )


def _body(first: int, second: int, third: int) -> tuple[Layer, ...]:
    return Conv(first), Pool(), Conv(second), Pool(), Conv(third), Pool("avg"), Flatten()


EFFORTS = {
    effort.name: effort
    for effort in (
        Effort("quick", 16, _body(32, 64, 64), _recipe(matrix_rate=0.2, shift=1), 12_000),
        Effort("default", 16, _body(32, 64, 64), _recipe(matrix_rate=0.15, shift=2), 36_000),
        Effort("thorough", 32, _body(64, 128, 128), _recipe(matrix_rate=0.1, shift=2), 110_000),
    )
}
