"""Nets by name: the reference nets and the probes. Only `build_named` imports torch."""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from foretrain.core.errors import InputError
from foretrain.nets.layers import Layer
from foretrain.nets.probes import PROBES
from foretrain.nets.references import CORPUS_NETS, PAPER_NETS, REFERENCE_LAYERS

if TYPE_CHECKING:
    from torch import nn

NAMES = tuple(dict.fromkeys((*CORPUS_NETS, *PAPER_NETS, *PROBES)))


def find_name(name: str, among: Collection[str] = NAMES) -> str | None:
    """The listed spelling of a name. Case and punctuation do not matter: `ResNeXt29_2x64d` is found."""
    return next((listed for listed in among if _bare(listed) == _bare(name)), None)


def listed_name(name: str, among: Collection[str] = NAMES) -> str:
    if found := find_name(name, among):
        return found
    raise InputError(f"There is no net named {name!r}. Choose from: {', '.join(among)}.")


def named_layers(name: str, classes: int) -> tuple[Layer, ...] | None:
    """The net's records, or None for a net that records cannot express."""
    name = listed_name(name)
    return PROBES[name](classes) if name in PROBES else REFERENCE_LAYERS.get(name)


def build_named(name: str, classes: int) -> "nn.Module":
    from foretrain.nets.build import build
    from foretrain.nets.references_built import MAKERS

    layers = named_layers(name, classes)
    return MAKERS[listed_name(name)](classes) if layers is None else build(layers, classes)


def _bare(name: str) -> str:
    bare = re.sub(r"[\s_-]", "", name.lower())
    return "mobilenetv1" if bare == "mobilenet" else bare
