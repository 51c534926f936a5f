"""`model.json`, and where a model may be written. Nothing here imports torch, so refusals are quick."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from foretrain.core.arguments import PathLike, as_path
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.data.images.preprocessing import Preprocessing
from foretrain.nets.architecture import MODEL_FORMAT
from foretrain.runs.run import Plan, from_record, to_record

CARD = "model.json"
WEIGHTS = "weights.safetensors"

_Channels = Annotated[tuple[float, ...], msgspec.Meta(min_length=3, max_length=3)]


@dataclass(frozen=True, kw_only=True)
class Card(Plan):
    """All of a model but its weights: the plan that trained it, and what applying it takes."""

    classes: tuple[str, ...]
    preprocessing: Preprocessing
    mean: _Channels  # of pixels from 0 to 255
    deviation: _Channels
    dataset: str
    test_accuracy: float
    weights_xxh3: str = ""

    def encoded(self) -> bytes:
        record = {"format": MODEL_FORMAT, **to_record(self, len(self.classes))}
        return msgspec.json.format(msgspec.json.encode(record)) + b"\n"


def model_folder(path: PathLike) -> Path:
    """A model is named by its folder, or by either file in it."""
    path = as_path("The model", path)
    return path.parent if path.name in (CARD, WEIGHTS) and os.path.isfile(path) else path  # noqa: PTH113 - Path's raises on a long name


def read_card(path: PathLike) -> Card:
    file = model_folder(path) / CARD
    if (record := _record(file)) is None:
        raise InputError(f"{path} is not a model. Give the folder that `foretrain train --out` wrote.")
    try:
        return from_record(Card, record, str(file))
    except msgspec.DecodeError as error:
        raise InputError(f"{file} is damaged: {error}. Copy it again, or train it again.") from error


def model_files(folder: PathLike, *, inputs: Iterable[object] = (), force: bool = False) -> list[Output]:
    """The weights and the card to write. A folder that holds other files and no model is refused."""
    path = as_path("--out", folder)
    files = [Output(path / name, "train --out", inputs=inputs, force=force) for name in (WEIGHTS, CARD)]
    # Hidden files are the system's, or drafts that a kill left.
    if not force and _record(path / CARD) is None and any(path.glob("[!.]*")):
        raise InputError(
            f"{folder} exists and is not a foretrain model. Give --out a new folder, or use --force."
        )
    return files


def _record(file: Path) -> dict[str, Any] | None:
    """None unless the file is a card of ours."""
    try:
        record = msgspec.json.decode(file.read_bytes(), type=dict)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError):
        return None
    return record if record.pop("format", None) == MODEL_FORMAT else None
