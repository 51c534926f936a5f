"""What `--effort` chooses among."""

from dataclasses import dataclass

from foretrain.core.arguments import choice
from foretrain.engine.recipes import PROBE_RECIPES


@dataclass(frozen=True)
class Effort:
    name: str
    probe: str  # the name of a net, and of its recipe

    @property
    def most_images(self) -> int:
        """Of a larger training split, a sample of this size is decoded."""
        return max(60_000, PROBE_RECIPES[self.probe].samples)


EFFORTS = {
    effort.name: effort
    for effort in (
        Effort("quick", "probe-quick"),
        Effort("default", "probe"),
        Effort("thorough", "probe-thorough"),
    )
}


def effort_named(name: str) -> Effort:
    return EFFORTS[choice("--effort", name, EFFORTS)]
