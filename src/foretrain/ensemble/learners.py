"""The paper's Claim 1, between classifiers and embeddings, and its ways to derive weaker learners."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from foretrain.core.errors import InputError

_BLOCK_CELLS = 4_000_000


@dataclass(frozen=True)
class Learner:
    """An embedding, and how many representatives of each class it classifies by."""

    embedding: np.ndarray
    per_class: int = 1


def as_embedding(predictions: ArrayLike) -> np.ndarray:
    """A classifier as a metric learner: (samples,) -> one-hot (samples, classes)."""
    classes, codes = np.unique(predictions, return_inverse=True)
    return (codes[:, None] == np.arange(len(classes))).astype(np.float32)


def as_classifier(embedding: ArrayLike, representatives: ArrayLike) -> np.ndarray:
    """A metric learner as a classifier: the position of each sample's nearest representative's class.

    `representatives` holds rows of `embedding`: (L,) for one of each class, or (L, R) for several.
    """
    embedding, rows = np.asarray(embedding), np.asarray(representatives)
    anchors = embedding[rows.ravel()].astype(np.float32)
    centre = anchors.mean(axis=0)  # distances by dot product lose their digits far from the origin
    anchors -= centre
    halves = (anchors**2).sum(axis=1) / 2
    step = max(1, _BLOCK_CELLS // max(anchors.shape))
    nearest = [
        ((embedding[start : start + step] - centre) @ anchors.T - halves).argmax(axis=1)
        for start in range(0, len(embedding), step)
    ]
    return np.concatenate(nearest) // (rows.size // len(rows))


def representative_count(classes: int, size: int) -> int:
    """L: twice the `size`-th root of the class count, so that there are many more cells than classes."""
    return int(2 * classes ** (1 / size) + 1e-9) + 1


def choose_representatives(labels: ArrayLike, *, count: int, per_class: int = 1, seed: int = 0) -> np.ndarray:
    """(count, per_class) rows, from `count` random classes."""
    rng = np.random.default_rng(seed)
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    large_enough = np.flatnonzero(sizes >= per_class)
    if len(large_enough) < count:
        raise InputError(
            f"Only {len(large_enough)} classes have {per_class} or more labelled samples, too few for "
            f"{count} representatives. Ask for fewer, or label more."
        )
    classes = rng.choice(large_enough, count, replace=False)
    return np.stack([rng.choice(np.flatnonzero(codes == code), per_class, replace=False) for code in classes])


def derive_learner(
    embedding: ArrayLike,
    *,
    method: Literal["lines", "coordinates", "representatives"],
    dimensions: int,
    per_class: int = 3,
    seed: int = 0,
) -> Learner:
    """A weaker learner of `dimensions` dimensions.

    `lines` projects on the lines through random pairs of samples, with each pair's midpoint as the origin.
    `coordinates` keeps random coordinates. `representatives` does too, and classifies by `per_class` of them.
    """
    embedding, rng = np.asarray(embedding, np.float32), np.random.default_rng(seed)
    if embedding.ndim != 2 or len(embedding) < 2 or not 0 < dimensions <= embedding.shape[1]:
        raise InputError(f"Cannot take {dimensions} dimensions from an embedding of shape {embedding.shape}.")
    if method == "lines":
        pairs = np.stack([rng.choice(len(embedding), 2, replace=False) for _ in range(dimensions)])
        starts, ends = embedding[pairs.T]
        lines = (ends - starts) / np.linalg.norm(ends - starts, axis=1, keepdims=True).clip(1e-12)
        return Learner(embedding @ lines.T - ((starts + ends) / 2 * lines).sum(axis=1))
    if method not in ("coordinates", "representatives"):
        raise InputError(f"There is no method {method!r}. Use lines, coordinates or representatives.")
    kept = embedding[:, rng.choice(embedding.shape[1], dimensions, replace=False)]
    return Learner(kept, per_class if method == "representatives" else 1)
