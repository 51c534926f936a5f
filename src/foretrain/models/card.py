"""`model.json`, and where a model may be written. Nothing here imports torch, so refusals are quick."""

import os
from pathlib import Path
from typing import Annotated

import msgspec

from foretrain.core.errors import InputError
from foretrain.data.images.preprocessing import Preprocessing
from foretrain.nets.architecture import parse_architecture
from foretrain.nets.layers import Layer

CARD = "model.json"
WEIGHTS = "weights.safetensors"
FORMAT = "foretrain model"
VERSION = 1

_Channels = Annotated[tuple[float, ...], msgspec.Meta(min_length=3, max_length=3)]


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """All of a model but its weights. One with `layers` is also an architecture file."""

    format: str = FORMAT
    version: int = VERSION
    classes: tuple[str, ...]
    net: str | None
    layers: tuple[Layer, ...] | None
    preprocessing: Preprocessing
    mean: _Channels  # of pixels from 0 to 255
    deviation: _Channels
    dataset: str
    recipe: str
    steps: int
    flip: bool
    seed: int
    test_accuracy: float
    weights_xxh3: str = ""


class _Heading(msgspec.Struct):
    format: str = ""
    version: int = 0


def model_folder(path: str | os.PathLike[str]) -> Path:
    """A model is named by its folder, or by either file in it."""
    path = Path(path)
    return path.parent if path.name in (CARD, WEIGHTS) and path.is_file() else path


def read_card(path: str | os.PathLike[str]) -> Card:
    file = model_folder(path) / CARD
    if (version := _version(file)) is None:
        raise InputError(f"{path} is not a model. Give the folder that `foretrain train --out` wrote.")
    if version != VERSION:
        raise InputError(f"{file} is a model of version {version}. Upgrade foretrain to read it.")
    try:
        card = msgspec.json.decode(file.read_bytes(), type=Card)
    except msgspec.DecodeError as error:
        raise InputError(f"{file} is damaged: {error}. Copy it again, or train it again.") from error
    if card.layers is not None or card.net is None:
        parse_architecture(card.layers, str(file))
    return card


def check_destination(folder: str | os.PathLike[str]) -> None:
    """Refuse a path that holds anything but a model of ours, or that cannot be written."""
    path = Path(folder).resolve()
    try:
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if nearest == path and _version(path / CARD) is None and (path.is_file() or _has_files(path)):
            raise InputError(f"{folder} exists and is not a foretrain model. Give --out a new folder's name.")
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Choose another path.") from error
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {folder}: {nearest} is not a writable folder. Choose another path.")


def _has_files(folder: Path) -> bool:
    # Hidden ones are the system's, or drafts that a kill left, and no model overwrites them.
    return any(not child.name.startswith(".") for child in folder.iterdir())


def _version(file: Path) -> int | None:
    """None unless the file is a card of ours."""
    try:
        heading = msgspec.json.decode(file.read_bytes(), type=_Heading)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        return None
    return heading.version if heading.format == FORMAT else None
