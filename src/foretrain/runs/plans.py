"""All that decides a run, but its data."""

from dataclasses import dataclass

from foretrain.engine.recipes import Recipe
from foretrain.nets.architecture import Architecture
from foretrain.runs.runs import experiment_id


@dataclass(frozen=True, kw_only=True)
class Plan:
    layers: Architecture | None  # None for a named net that records cannot express
    net: str | None = None
    recipe: Recipe
    steps: int
    seed: int

    def id_on(self, digest: str) -> str:
        """The id that its run on that dataset has."""
        net = self.layers or self.net
        return experiment_id(digest, net, self.recipe.name, self.steps, self.recipe.flip, self.seed)
