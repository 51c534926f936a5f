"""Architectures from users: checking layer records, and reading and writing ARCH files."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec

from foretrain.core.errors import InputError
from foretrain.core.files import replacing
from foretrain.nets.layers import (
    IMAGE_SHAPE,
    Dense,
    Dropout,
    Flatten,
    GlobalPool,
    Layer,
    Pool,
    Record,
    Shape,
    Skip,
    Whiten,
    is_probe,
    shape_after,
)

VERSION = 2  # which added `whiten`
MODEL_FORMAT = "foretrain model"  # a model's card is an architecture file too, with a version of its own

MAX_FILE_BYTES = 2**20
MAX_LAYERS = 1000
MAX_NESTING = 8
_RANGES = {"width": (1, 65_536), "kernel": (1, 32), "stride": (1, 32)}
_RECORDS = {record.__struct_config__.tag: record for record in get_args(Layer)}

Architecture = tuple[Layer, ...]


def read_architecture(path: str | os.PathLike[str]) -> Architecture:
    """The checked layers of a file that holds `{"layers": [...]}`."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give an architecture's JSON file."
        ) from error
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over 1 MB, far more than any architecture. Give an architecture's JSON file."
        )
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid JSON ({error}). It should hold {{"layers": [...]}}.'
        ) from error
    return parse_architecture(document, str(path))


def write_architecture(layers: Sequence[Layer], path: str | os.PathLike[str]) -> None:
    """One record a line, so that the file is easy to edit."""
    records = ",\n".join(f"    {json.dumps(msgspec.to_builtins(layer))}" for layer in layers)
    version = VERSION if is_probe(layers) else 1
    with replacing(path) as draft:
        draft.write_text(f'{{\n  "version": {version},\n  "layers": [\n{records}\n  ]\n}}\n')


def parse_architecture(document: object, source: str = "The architecture") -> Architecture:
    """Checked layers from an ARCH file's content, or from its list alone, of records or their dicts."""
    if isinstance(document, dict) and "layers" in document:
        version = document.get("version", 1)
        if version not in range(1, VERSION + 1) and document.get("format") != MODEL_FORMAT:
            raise InputError(
                f"{source} is of version {version!r}, and this foretrain reads architectures up to version "
                f"{VERSION}. Upgrade foretrain, or correct the version."
            )
        document = document["layers"]
    if not isinstance(document, list | tuple):
        raise InputError(f'{source} has no list of layers. It should hold {{"layers": [...]}}.')
    walk = _Walk(source)
    layers = walk.through(document)
    if not walk.flat:
        raise InputError(
            f"{source} ends in a feature map, and the linear layer to the classes needs a vector. "
            'End it with {"op": "global_pool"} or {"op": "flatten"}.'
        )
    return layers


class _Walk:
    """Follows an image through the records, and refuses the first one that cannot take it."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.shape: Shape = IMAGE_SHAPE
        self.flat = False
        self.count = 0

    def through(self, entries: Sequence[Any], outer: tuple[int, ...] = ()) -> Architecture:
        return tuple(self._layer(entry, (*outer, number)) for number, entry in enumerate(entries, 1))

    def _layer(self, entry: Any, place: tuple[int, ...]) -> Layer:
        self.count += 1
        if self.count > MAX_LAYERS:
            raise InputError(f"{self.source} has over {MAX_LAYERS:,} layers. Use fewer.")
        if isinstance(entry, Record):
            entry = {"op": entry.__struct_config__.tag, **msgspec.structs.asdict(entry)}
        if not isinstance(entry, dict):
            raise self._refusal(place, 'it is not an object. Write it like {"op": "conv", "width": 32}')
        op = str(entry.get("op", "")).lower()
        if op not in _RECORDS:
            cause = f"there is no op {entry['op']!r}" if "op" in entry else 'it has no "op"'
            raise self._refusal(place, f"{cause}. Choose from: {', '.join(_RECORDS)}")
        before = self.shape, self.flat
        entry = {**entry, "op": op}
        inner = entry.get("layers") if op == "skip" else None
        if isinstance(inner, list | tuple):
            entry["layers"] = []  # checked one by one below, so that a fault is placed
        try:
            layer: Layer = msgspec.convert(entry, _RECORDS[op])
        except msgspec.ValidationError as error:
            fields = ", ".join(_RECORDS[op].__struct_fields__) or "no fields"
            raise self._refusal(place, f"{str(error).replace('$.', '')}. It takes {fields}", op) from error
        if isinstance(layer, Skip):
            if not inner or len(place) > MAX_NESTING:
                raise self._refusal(place, f"give it a layer or more, nested at most {MAX_NESTING} deep", op)
            layer = Skip(self.through(inner, place))
            if (self.shape, self.flat) != before:
                change = f"{_describe(*before)} into {_describe(self.shape, self.flat)}"
                raise self._refusal(place, f"its layers turn {change}. They must keep the shape", op)
        elif fault := self._fault(layer):
            raise self._refusal(place, fault, op)
        self.shape = shape_after(layer, self.shape)
        self.flat |= isinstance(layer, GlobalPool | Flatten)
        return layer

    def _fault(self, layer: Layer) -> str | None:
        for field, (least, most) in _RANGES.items():
            if not least <= (value := getattr(layer, field, least)) <= most:
                return f"its {field} is {value}. Choose one from {least} to {most:,}"
        if isinstance(layer, Whiten):
            return None if self.count == 1 else "it reads the image itself. Make it the first layer"
        if isinstance(layer, Dropout):
            return None if 0 <= layer.p < 1 else f"its p is {layer.p}. Choose one from 0 to below 1"
        if isinstance(layer, Dense):
            return None if self.flat else "it needs a vector. Put a global_pool or a flatten before it"
        if self.flat and not isinstance(layer, Flatten):
            return "it needs a feature map, and gets a vector. Move it before the global_pool or flatten"
        if isinstance(layer, Pool) and self.shape[1] < 2:
            return "its input is already 1x1. Remove a pool or a stride"
        return None

    def _refusal(self, place: tuple[int, ...], cause: str, op: str = "") -> InputError:
        name = f" ({op})" if op else ""
        return InputError(f"{self.source}, layer {'.'.join(map(str, place))}{name}: {cause}.")


def _describe(shape: Shape, flat: bool) -> str:
    channels, side = shape
    return f"a vector of {channels}" if flat else f"{channels}x{side}x{side}"
