"""What the steps of the search benchmark hand to one another."""

from pathlib import Path
from typing import Literal

import msgspec

from benchmarks.corpus import RESULTS
from foretrain.core.files import replacing
from foretrain.core.result import Interval
from foretrain.nets.architecture import Architecture

FOUND = RESULTS / "search_found.jsonl"
TRAINED = RESULTS / "search_trained.jsonl"
PROPOSED = RESULTS / "search_proposed.jsonl"
EXPLORED = RESULTS / "search_explored.jsonl"
PROBED = RESULTS / "search_probed.jsonl"
PROBE = "probe-long"
MAX_MACS = 5_000_000


class Trial(msgspec.Struct, frozen=True, omit_defaults=True):
    """One run to make.

    `chosen` is a net that the search preferred to the probe. `main` and `other` are the best nets of a search
    without the probe, on the five main tasks and on the rest.
    """

    task: str
    kind: Literal["chosen", "main", "repeat", "other", "named", "proposed"]
    name: str
    layers: Architecture
    predicted: Interval
    seed: int
    measured: float | None = None  # for a repeat of a run of the corpus
    steps: int | None = None
    accuracy: float | None = None

    @property
    def key(self) -> tuple:
        return self.task, self.layers, self.seed


def read_trials(path: Path) -> list[Trial]:
    return msgspec.json.Decoder(Trial).decode_lines(path.read_bytes()) if path.exists() else []


def write_trials(trials: list[Trial], path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.Encoder().encode_lines(trials))
