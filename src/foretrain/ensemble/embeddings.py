"""The assessment of embeddings. Accuracy is how often a sample's nearest neighbour shares its class.

An ensemble joins its members' coordinates, each member scaled to the same variance. With no labels, a
neighbour counts as right when the whole pool, joined likewise, also puts it among the very nearest.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.files import replacing
from foretrain.core.progress import Progress
from foretrain.core.result import Finding, Interval
from foretrain.ensemble.agreement import CONSTANT, UNINFORMATIVE
from foretrain.ensemble.bound.certify import ClassSizes
from foretrain.ensemble.inputs.align import join
from foretrain.ensemble.inputs.columns import Predictions
from foretrain.ensemble.inputs.labels import labelled_rows
from foretrain.ensemble.learners import as_classifier, choose_representatives

_MOST_QUERIES = 2000
_MOST_CELLS = 30_000_000
_SHORTLIST = 24  # of each member's nearest; an ensemble's nearest is nearly always in one of these
_BLOCK_CELLS = 20_000_000
_USUAL_CLASS_SIZE = 5
_MOST_CLASSMATES = 16
_LEAST_SAMPLES = 10
_USEFUL_SUPPORT = 0.05  # of the best member's


class Embeddings:
    kind = "embeddings"
    labelled = 0

    def __init__(
        self,
        members: list[Predictions],
        known: ClassSizes | None,
        seed: int,
        progress: Progress,
    ) -> None:
        self.findings: list[Finding] = []
        self.names, self.seed = [member.name for member in members], seed
        self.ids, places = join(members, self.findings)
        self.points = [_standardised(*pair, len(self.ids)) for pair in zip(members, places, strict=True)]
        count, samples = len(members), len(self.ids)
        self.answered = np.ones(count)

        listed = min(_SHORTLIST, samples - 1)
        queries = min(samples, _MOST_QUERIES, max(100, _MOST_CELLS // (count**2 * listed)))
        rows = np.sort(np.random.default_rng(seed).choice(samples, queries, replace=False))
        self.distances = _shortlists(self.points, rows, listed, progress)
        nearest = self.distances.argmin(axis=2)
        self.agreement = np.stack([(nearest == own).mean(axis=1) for own in nearest])

        constant = np.array([not points.any() for points in self.points])
        self.original = np.where(
            constant, np.arange(count), (self.agreement * ~constant > 0.98).argmax(axis=1)
        )
        self.eligible = np.flatnonzero((self.original == np.arange(count)) & ~constant)
        if len(self.eligible) < 2:
            raise InputError("Embeddings are judged by each other. Give at least two that differ.")
        among = self.agreement[np.ix_(self.eligible, self.eligible)]
        support = ((among.sum(axis=1) - 1) / (len(among) - 1) - 1 / samples).clip(1e-9)
        useless = self.eligible[support < _USEFUL_SUPPORT * support.max()]
        self.faults = dict.fromkeys(useless.tolist(), UNINFORMATIVE)
        self.faults |= dict.fromkeys(np.flatnonzero(constant).tolist(), CONSTANT)
        self.voters, self.disagreeing = len(among) - len(useless), support.max() < 0.02

        weights = np.zeros(count, np.float32)
        weights[self.eligible] = support
        pooled = np.tensordot(weights, np.minimum(self.distances, 1e30), axes=1)
        self.ranks = pooled.argsort(axis=1).argsort(axis=1)
        size = samples // known.count(samples) if known else _USUAL_CLASS_SIZE
        self.classmates = max(1, min(size - 1, 2 * size**0.5, _MOST_CLASSMATES))
        scores = self.score(np.arange(count)[:, None]) * ~constant
        self.accuracies = [Interval(float(score), 0.0, 1.0) for score in scores]
        self.comparable = self.voters > 2 and not self.disagreeing
        self.findings += self._doubts()

    def score(self, ensembles: np.ndarray) -> np.ndarray:
        return np.array([self._credit(members) for members in ensembles])

    def intervals(self, ensembles: np.ndarray) -> tuple[list[Interval], np.ndarray]:
        """From 0 to 1: members can agree on every neighbour, and measure something other than the class."""
        return [Interval(float(score), 0.0, 1.0) for score in self.score(ensembles)], np.ones(len(ensembles))

    def _credit(self, members: Sequence[int]) -> float:
        """By where the whole pool puts each query's nearest neighbour under these members."""
        nearest = np.argmin(sum(self.distances[member] for member in members), axis=1)
        ranks = self.ranks[np.arange(len(nearest)), nearest]
        return float(np.mean(1 / (1 + ((ranks + 0.5) / self.classmates) ** 4)))

    def answers(self, count: int, class_size: int, labels: list) -> np.ndarray:
        """(members, samples): each sample's nearest of `count` representatives of distinct classes."""
        rows = self._labelled_apart(count, labels) if labels else self._far_apart(count, class_size)
        return np.stack([as_classifier(points, rows) for points in self.points])

    def _labelled_apart(self, count: int, labels: list) -> np.ndarray:
        truth = {
            row: label
            for _, rows, given in labelled_rows(labels, self.ids)
            for row, code in zip(rows, given.codes, strict=True)
            if (label := given.values[code])
        }
        return np.array(list(truth))[
            choose_representatives(list(truth.values()), count=count, seed=self.seed)
        ]

    def _far_apart(self, count: int, class_size: int) -> np.ndarray:
        """Random samples. Each rules out its nearest, which may share its class."""
        rng, free, rows = np.random.default_rng(self.seed), np.arange(len(self.ids)), []
        joined = np.hstack([self.points[member] for member in self.eligible])
        norms, ruled_out = np.einsum("ij,ij->i", joined, joined) / 2, min(3 * class_size, len(free) // count)
        for _ in range(count):
            rows.append(row := rng.choice(free))
            free = free[np.argsort((norms - joined @ joined[row])[free])[ruled_out:]]
        return np.array(rows)

    def write(self, members: Sequence[int], path: os.PathLike[str]) -> None:
        if Path(path).suffix != ".npy":
            raise InputError(f"Cannot write {path}: a joined embedding is an array. End the name with .npy.")
        with replacing(path) as draft:
            np.save(draft, np.concatenate([self.points[member] for member in members], axis=1))

    def _doubts(self) -> Iterator[Finding]:
        if self.voters < 4:
            message = f"Too few members to tell ({self.voters} informative), so even the order is unsure."
            yield Finding(message, "Add the embeddings of more models.", warning=True)
        if self.disagreeing:
            message = "The members mostly disagree on which samples are alike, so these figures say little."
            yield Finding(message, "Check that their rows are in the same order.", warning=True)
        yield Finding(
            "A score is how often all the members together agree that a sample's nearest neighbour is "
            "close to it. That is an accuracy only if they are mostly right, which cannot be checked without "
            "labels, so trust the order, not the level.",
            "If these files hold class scores and not embeddings, pass --kind logits.",
        )


def _standardised(member: Predictions, place: np.ndarray | slice, samples: int) -> np.ndarray:
    assert member.matrix is not None
    points = np.full((samples, member.matrix.shape[1]), np.nan, np.float32)
    points[place] = member.matrix
    points -= points[0]  # a constant becomes exactly zero
    points -= points.mean(axis=0, dtype=float).astype(np.float32)
    variance = np.einsum("ij,ij->i", points, points).mean(dtype=float)
    if samples < _LEAST_SAMPLES or not np.isfinite(variance):
        raise InputError(
            f"{member.source} lacks some values, or has under {_LEAST_SAMPLES} samples. "
            "Every embedding needs a finite row for every sample."
        )
    points /= np.sqrt(variance) or 1
    return points


def _shortlists(points: list[np.ndarray], rows: np.ndarray, listed: int, progress: Progress) -> np.ndarray:
    """(members, rows, candidates): distances to the same candidates, infinite for a repeated one."""
    norms = [np.einsum("ij,ij->i", own, own) / 2 for own in points]
    shortlists = np.empty((len(points), len(rows), len(points) * listed), np.float32)
    step = max(1, _BLOCK_CELLS // (len(points) * len(points[0])))
    for start in range(0, len(rows), step):
        progress("Finding neighbours", start, len(rows))
        block = rows[start : start + step]
        # Half the squared distance, less a term that is the same for all of a row's candidates.
        distances = [norm - own[block] @ own.T for own, norm in zip(points, norms, strict=True)]
        for own in distances:
            own[np.arange(len(block)), block] = np.inf
        candidates = np.sort(np.hstack([own.argpartition(listed - 1)[:, :listed] for own in distances]))
        repeated = np.diff(candidates, prepend=-1) == 0
        for member, own in enumerate(distances):
            shortlists[member, start : start + step] = np.where(
                repeated, np.inf, np.take_along_axis(own, candidates, 1)
            )
    return shortlists
