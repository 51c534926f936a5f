"""A finished training run, and files of them: JSON Lines, one run a line."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from foretrain.core.errors import InputError
from foretrain.core.files import replacing
from foretrain.engine.recipes import STANDARD, architecture_steps
from foretrain.nets.architecture import MAX_FILE_BYTES, parse_architecture
from foretrain.nets.layers import Layer

VERSION = 1

Source = Literal["shipped", "train", "sampled"]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Count = Annotated[int, msgspec.Meta(ge=1, lt=2**53)]


@dataclass(frozen=True, kw_only=True)
class Run:
    version: int = VERSION
    dataset: str
    family: str  # datasets of one family share images or sources
    digest: str
    classes: _Count
    n_train: _Count
    n_test: _Count
    forecast: _Share  # the dataset's characterisation: `estimate`'s value, and its probe's accuracy
    probe_accuracy: _Share
    recipe: str
    steps: _Count
    flip: bool
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None
    accuracy: _Share
    source: Source
    net: str | None = None  # a named net's name
    layers: tuple[Layer, ...] | None = None  # None for a named net that records cannot express

    @property
    def id(self) -> str:
        return experiment_id(
            self.digest, self.layers or self.net, self.recipe, self.steps, self.flip, self.seed
        )

    @property
    def comparable(self) -> bool:
        return is_comparable(self.layers, self.recipe, self.steps, self.n_train)

    def to_dict(self) -> dict[str, Any]:
        fields = msgspec.json.decode(msgspec.json.encode(self))
        return {"id": self.id, "comparable": self.comparable, **fields}


def is_comparable(layers: tuple[Layer, ...] | None, recipe: str, steps: int, n_train: int) -> bool:
    """Layer records trained as the shipped runs were: all that the predictor learns from, or speaks of."""
    return layers is not None and recipe == STANDARD.name and steps == architecture_steps(n_train)


def experiment_id(
    digest: str, net: tuple[Layer, ...] | str | None, recipe: str, steps: int, flip: bool, seed: int | None
) -> str:
    """The same wherever an experiment is repeated or imported, so that it never counts twice."""
    return hashlib.sha256(msgspec.json.encode([digest, net, recipe, steps, flip, seed])).hexdigest()[:16]


def write_runs_file(runs: Iterable[Run], path: str | os.PathLike[str]) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.Encoder().encode_lines(runs))


def read_runs_file(path: str | os.PathLike[str]) -> list[Run]:
    """The runs of a file from anywhere, each one checked."""
    try:
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            lines = enumerate(iter(lambda: file.readline(MAX_FILE_BYTES), ""), 1)
            return [_parse(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a file of exported runs.") from error


def _parse(line: str, place: str) -> Run:
    try:
        fields = msgspec.json.decode(line, type=dict)
        if fields.get("version", VERSION) != VERSION:
            raise InputError(
                f"{place} is of version {fields['version']!r}, not {VERSION}. Upgrade foretrain."
            )
        if fields.get("layers") is not None or fields.get("net") is None:
            fields["layers"] = parse_architecture(fields.get("layers"), place)
        return msgspec.convert(fields, Run)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{place} is not a run: {error}. Give a file that `foretrain experiments export` wrote."
        ) from error
