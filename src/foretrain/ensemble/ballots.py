"""The answers on offer for each sample, laid out so that voting is a few array operations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

ABSTAINED = -1
_BATCH_CELLS = 500_000  # keeps a batch of ensembles in the processor's cache


@dataclass(frozen=True)
class Ballots:
    """An option is a sample with an answer that some member gave it, so the count of classes costs nothing.

    Samples are ordered by how many options they have, most first, and options lie in layers: every sample's
    first, then the second of those that have two, and so on. Each layer thus covers a prefix of the samples.
    """

    samples: np.ndarray  # (samples,) their rows in the input
    layers: Sequence[int]  # the length of each
    answers: np.ndarray  # (options,)
    chosen: np.ndarray  # (members, options), 1 where the member gave that answer
    support: np.ndarray  # (members, options), what the member adds to a vote: `chosen`, or a probability

    @classmethod
    def of(cls, votes: np.ndarray, rows: np.ndarray) -> "Ballots":
        """From the given `rows` of `votes` (members, samples), each of which some member answered."""
        ordered = np.sort(votes.T[rows], axis=1)
        is_new = np.diff(ordered, axis=1, prepend=ordered.dtype.type(ABSTAINED)) != 0
        counts = is_new.sum(axis=1)
        order = np.argsort(-counts, kind="stable")
        firsts, distinct = (np.cumsum(counts) - counts)[order], ordered[is_new]
        layers = [int((counts > depth).sum()) for depth in range(counts.max())]
        answers = [distinct[firsts[:length] + depth] for depth, length in enumerate(layers)]
        cast = np.take(votes, rows[order], axis=1)
        chosen = np.concatenate(
            [cast[:, : len(layer)] == layer for layer in answers], axis=1, dtype=np.float32
        )
        return cls(rows[order], layers, np.concatenate(answers), chosen, chosen)

    def per_sample(self, values: np.ndarray, combine: np.ufunc = np.add) -> np.ndarray:
        """(..., options) -> (..., samples)"""
        start = self.layers[0]
        combined = values[..., :start].copy()
        for length in self.layers[1:]:
            combine(combined[..., :length], values[..., start : start + length], out=combined[..., :length])
            start += length
        return combined

    def per_option(self, values: np.ndarray) -> np.ndarray:
        """(..., samples) -> (..., options)"""
        return np.concatenate([values[..., :length] for length in self.layers], axis=-1)

    @cached_property
    def answered(self) -> np.ndarray:
        """(members, samples), 1 where the member did not abstain."""
        return self.per_sample(self.chosen)

    @cached_property
    def answer_counts(self) -> np.ndarray:
        return np.maximum(self.answered.sum(axis=1, dtype=float), 1)

    def member_accuracies(self, truth: np.ndarray) -> np.ndarray:
        """On the samples that each answered, if `truth` is each option's chance of being right."""
        return self.chosen @ truth / self.answer_counts

    def winners(self, ensembles: np.ndarray) -> np.ndarray:
        """(ensembles, size) -> (ensembles, options), 1 where an option has or shares the most support."""
        totals = self.support[ensembles[:, 0]]
        for members in ensembles.T[1:]:
            totals += self.support[members]
        most = np.maximum(self.per_sample(totals, np.maximum), np.finfo(np.float32).tiny)
        return np.equal(totals, self.per_option(most), out=totals)

    def credits(self, ensembles: np.ndarray, truth: np.ndarray) -> Iterator[np.ndarray]:
        """Batches of (ensembles, samples): the chance that the vote is right, with ties split evenly."""
        step = max(1, _BATCH_CELLS // len(truth))
        for start in range(0, len(ensembles), step):
            winners = self.winners(ensembles[start : start + step])
            tied = np.maximum(self.per_sample(winners), 1)
            yield self.per_sample(np.multiply(winners, truth, out=winners)) / tied

    def accuracies(self, ensembles: np.ndarray, truth: np.ndarray) -> np.ndarray:
        return np.concatenate([batch.mean(axis=1) for batch in self.credits(ensembles, truth)], dtype=float)
