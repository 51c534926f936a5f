"""The answers on offer for each sample, laid out so that voting is a few array operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

ABSTAINED = -1
_BATCH_CELLS = 250_000  # keeps a batch of ensembles in the processor's cache


@dataclass(frozen=True)
class Ballots:
    """An option is a sample with an answer that some member gave it, so the count of classes costs nothing.

    Samples are ordered by how many options they have, most first, and options lie in layers: every sample's
    first, then the second of those that have two, and so on. Each layer thus covers a prefix of the samples.
    A `truth` is each option's chance of being right.
    """

    samples: np.ndarray  # (samples,) their rows in the input
    repeats: np.ndarray  # (samples,) how many rows each stands for
    layers: Sequence[int]  # the length of each
    answers: np.ndarray  # (options,)
    chosen: np.ndarray  # (members, options), 1.0 where the member gave that answer
    support: np.ndarray  # (members, options), what the member adds to a vote: 0 or 1, or a probability

    @classmethod
    def of(cls, votes: np.ndarray, rows: np.ndarray, *, merge: bool = False) -> "Ballots":
        """From `rows` of `votes` (members, samples), each of which some member answered.

        With `merge`, one sample stands for all those on which the members are unanimous for its class.
        """
        cast, repeats = np.take(votes, rows, axis=1), np.ones(len(rows), np.float32)
        if merge:
            unanimous = np.flatnonzero((cast == cast[0]).all(axis=0))
            _, kept, alike = np.unique(cast[0, unanimous], return_index=True, return_counts=True)
            repeats[unanimous] = 0
            repeats[unanimous[kept]] = alike
            cast, rows, repeats = (
                np.compress(repeats > 0, array, axis=-1) for array in (cast, rows, repeats)
            )
        ordered = np.sort(cast.T.astype(np.int32, order="C"))
        is_new = np.diff(ordered, prepend=np.int32(ABSTAINED)) != 0
        counts = np.count_nonzero(is_new, axis=1)
        order = np.argsort(-counts, kind="stable")
        firsts, distinct = (np.cumsum(counts) - counts)[order], ordered[is_new].astype(votes.dtype)
        layers = [int((counts > depth).sum()) for depth in range(counts.max())]
        answers = [distinct[firsts[:length] + depth] for depth, length in enumerate(layers)]
        cast = np.take(cast, order, axis=1)
        chosen = np.hstack([cast[:, : len(layer)] == layer for layer in answers])
        tallies = chosen.astype(np.min_scalar_type(len(votes)))
        return cls(
            rows[order], repeats[order], layers, np.hstack(answers), chosen.astype(np.float32), tallies
        )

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
    def row_count(self) -> int:
        return int(self.repeats.sum(dtype=float))

    @cached_property
    def option_repeats(self) -> np.ndarray:
        return self.per_option(self.repeats)

    @cached_property
    def answered(self) -> np.ndarray:
        """(members, samples), 1 where the member did not abstain."""
        return self.per_sample(self.chosen)

    @cached_property
    def answer_counts(self) -> np.ndarray:
        return np.maximum(self.answered @ self.repeats, 1, dtype=float)

    def member_accuracies(self, truth: np.ndarray) -> np.ndarray:
        """On the samples that each answered."""
        return self.chosen @ (truth * self.option_repeats) / self.answer_counts

    def wins(self, ensembles: np.ndarray) -> np.ndarray:
        """(ensembles, size) -> (ensembles, options): 1 for a vote's winner, split evenly in a tie."""
        totals = self.support[ensembles[:, 0]]
        for members in ensembles.T[1:]:
            totals += self.support[members]
        leading = (totals == self.per_option(self.per_sample(totals, np.maximum))) & (totals > 0)
        tied = self.per_sample(leading.astype(np.min_scalar_type(len(self.layers))))
        tied += tied == 0
        return np.divide(leading, self.per_option(tied), dtype=np.float32)

    def accuracies(self, ensembles: np.ndarray, truth: np.ndarray) -> np.ndarray:
        step, weighted = max(1, _BATCH_CELLS // len(truth)), truth * self.option_repeats
        batches = [
            self.wins(ensembles[start : start + step]) @ weighted for start in range(0, len(ensembles), step)
        ]
        return np.concatenate(batches, dtype=float) / self.row_count
