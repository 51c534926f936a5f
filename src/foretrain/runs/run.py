"""The plan of a training run, the finished run, and the one form in which both are stored."""

import hashlib
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from foretrain.core.errors import InputError
from foretrain.engine.recipes import RECIPES, STANDARD, Recipe, architecture_steps
from foretrain.nets.architecture import Architecture, parse_architecture
from foretrain.nets.layers import is_probe
from foretrain.nets.spec import Net, stored_net

VERSION = 2
"""Of stored runs and models. Version 2 added backbones and optional fields, so version 1 reads as it is."""

Source = Literal["shipped", "train", "sampled", "reference"]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**53)]
P = TypeVar("P", bound="Plan")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that decides a run, but its data."""

    network: Net
    recipe: str  # a recipe's name, and after each + a departure from it, such as "standard+balance"
    steps: Annotated[int, msgspec.Meta(ge=0, lt=2**53)]  # 0 for a frozen backbone
    flip: bool
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None  # unknown for the shipped runs

    @property
    def net(self) -> str | None:
        return self.network.name

    @property
    def settings(self) -> Recipe:
        name, *departures = self.recipe.split("+")
        return replace(RECIPES[name], flip=self.flip, balance="balance" in departures)

    def id_on(self, digest: str, classes: int) -> str:
        """The same wherever a run is repeated or imported, so that it never counts twice."""
        return self.hashed(digest, self.network.layers(classes) or self.net)

    def hashed(self, digest: str, net: Architecture | str | None) -> str:
        parts = [digest, net, self.recipe, self.steps, self.flip, self.seed]
        return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]

    def is_comparable(self, classes: int, n_train: int) -> bool:
        """Layer records trained as the shipped runs were: all that the predictor learns from."""
        usual = self.recipe == STANDARD.name and self.steps == architecture_steps(n_train)
        layers = self.network.layers(classes)
        return usual and layers is not None and not is_probe(layers)

    def extended(self, kind: type[P], **more: Any) -> P:
        """As a run or a model's card, which add to the plan."""
        return kind(**{field.name: getattr(self, field.name) for field in fields(Plan)}, **more)


@dataclass(frozen=True)
class Timing:
    """For a batch of 128 images, as in the difficulty paper."""

    train_batch_seconds: float
    test_batch_seconds: float
    device: str
    params: int
    macs: int


@dataclass(frozen=True, kw_only=True)
class Run(Plan):
    dataset: str
    family: str  # datasets of one family share images or sources
    digest: str
    classes: _Count
    n_train: _Count
    n_test: _Count  # the images scored
    accuracy: _Share
    source: Source
    forecast: _Share | None = None  # `estimate`'s value for the dataset, which the predictor needs
    probe_accuracy: _Share | None = None
    timing: Timing | None = None  # of a reference run

    @property
    def layers(self) -> Architecture | None:
        return self.network.layers(self.classes)

    @property
    def id(self) -> str:
        return self.id_on(self.digest, self.classes)

    @property
    def comparable(self) -> bool:
        return self.forecast is not None and self.is_comparable(self.classes, self.n_train)

    def to_dict(self) -> dict[str, Any]:
        record = msgspec.json.decode(msgspec.json.encode(to_record(self, self.classes)))
        return {"id": self.id, "comparable": self.comparable, **record}


def to_record(plan: Plan, classes: int) -> dict[str, Any]:
    """The fields to store. The net is stored as its name, its layers, or both."""
    record = {field.name: getattr(plan, field.name) for field in fields(plan) if field.name != "network"}
    return {"version": VERSION, **record, "net": plan.net, "layers": plan.network.layers(classes)}


def from_record(kind: type[P], record: dict[str, Any], place: str, *, trusted: bool = False) -> P:
    """Raises msgspec's error for a wrong field. The layers of a `trusted` record are not checked again."""
    version, name, layers = record.pop("version", 1), record.pop("net", None), record.pop("layers", None)
    if version not in range(1, VERSION + 1):
        raise InputError(f"{place} is of version {version!r}. Upgrade foretrain to read it.")
    if version > 1 and (unknown := record.keys() - {field.name for field in fields(kind)}):
        raise msgspec.ValidationError(f"it has the unknown field `{min(unknown)}`")
    if name is None:
        layers = msgspec.convert(layers, Architecture) if trusted else parse_architecture(layers, place)
    try:
        network = stored_net(name, layers)
    except InputError as error:
        raise InputError(f"{place}: {error.message}") from error
    return msgspec.convert({**record, "network": network}, kind)
