"""The corpus's tasks, and what was measured on them."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from foretrain.data.dataset import Dataset, Split
from foretrain.data.load import load

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parents[1] / "docs"
FIGURES = DOCS / "figures"
TABLES = RESULTS / "corpus"  # all of the corpus but its images
EXTRA = RESULTS / "extra"  # further tasks on the same datasets, laid out like the corpus


@dataclass(frozen=True)
class Task:
    task: str
    dataset: str
    family: str
    n_classes: int
    n_train: int
    n_test: int
    flip: bool
    classes: list[int] | None = None
    train_rows: int | None = None
    label_noise: float = 0.0  # the share of labels, in both splits, drawn again at random


def read_tasks(corpus: Path = TABLES) -> list[Task]:
    return [Task(**entry) for entry in json.loads((corpus / "tasks.json").read_text())]


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_lines(path: Path) -> list[dict]:
    """JSON Lines. A file of results that does not exist yet has none."""
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def rewrite_table(page: str, name: str, rows: Sequence[Sequence[str]]) -> None:
    """Replaces the table after `<!-- name -->` in a page of docs/. The first row names the columns."""
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    table = "\n".join([f"<!-- {name} -->\n", header, "|---" * len(rows[0]) + "|", *body, "\n<!-- end -->"])
    path = DOCS / page
    text, found = re.subn(f"(?s)<!-- {name} -->.*?<!-- end -->", lambda _: table, path.read_text())
    assert found, f"{page} has no place for the table {name}"
    path.write_text(text)


def points(share: float, digits: int = 1) -> str:
    return f"{100 * share:.{digits}f}"


def read_references(corpus: Path = TABLES) -> dict[str, float]:
    return {row["task"]: float(row["reference"]) for row in read_rows(corpus / "references.csv")}


_load_whole = lru_cache(maxsize=None)(load)


def with_noise(labels: np.ndarray, classes: int, share: float) -> np.ndarray:
    """That share of the labels is drawn again at random."""
    random = np.random.default_rng(len(labels))
    redrawn = random.random(len(labels)) < share
    return np.where(redrawn, random.integers(classes, size=len(labels)), labels)


def load_task(corpus: Path, task: Task) -> Dataset:
    """The task's splits exactly as its references were measured on them."""
    whole = _load_whole(corpus / "datasets" / task.dataset)
    kept = sorted(task.classes or range(len(whole.classes)))

    def cut(split: Split, limit: int | None) -> Split:
        rows = np.flatnonzero(np.isin(split.labels, kept))[:limit]
        labels = np.searchsorted(kept, split.labels[rows])
        return Split(split.images[rows], with_noise(labels, len(kept), task.label_noise))

    classes = tuple(whole.classes[label] for label in kept)
    return Dataset(task.task, classes, cut(whole.train, task.train_rows), cut(whole.test, None))
