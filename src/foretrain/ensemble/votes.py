"""All members' predictions on the same samples, laid out so that voting is a few array operations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

ABSTAINED = -1
_BATCH_CELLS = 250_000  # keeps a batch of ensembles in the processor's cache
_MOST_SAMPLES = 100_000
_MOST_CELLS = 40_000_000


@dataclass(frozen=True)
class VoteMatrix:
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
    def of(cls, votes: np.ndarray, rows: np.ndarray, merge: np.ndarray | None = None) -> "VoteMatrix":
        """From `rows` of `votes` (members, samples), each of which some member answered.

        Among the rows that `merge` marks, one stands for all that are unanimous for the same class.
        """
        cast, repeats = np.take(votes, rows, axis=1), np.ones(len(rows), np.float32)
        if merge is not None:
            unanimous = np.flatnonzero((cast == cast[0]).all(axis=0) & merge)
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
        return round(self.repeats.sum(dtype=float))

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

    def softmax(self, scores: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each option's chance, and the log of each sample's total odds.

        An option's odds are its class's prior times exp(score). A class that no member chose scores 0.
        """
        peak = np.maximum(self.per_sample(scores, np.maximum), 0)
        offered = prior.astype(np.float32)[self.answers]
        unchosen = 1 - self.per_sample(offered)
        odds = offered * np.exp(np.maximum(scores - self.per_option(peak), -40))
        total = self.per_sample(odds) + unchosen * (unchosen > 1e-6) * np.exp(-np.minimum(peak, 40))
        return odds / self.per_option(total), peak + np.log(total)

    def covariance(self, values: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """(n, options) -> (n, n): how the sums of `values` over the right options vary together."""
        # Products of a matrix with its own transpose take half the time.
        options = values * np.sqrt(truth * self.option_repeats)
        samples = self.per_sample(values * truth) * np.sqrt(self.repeats)
        return (options @ options.T - samples @ samples.T).astype(float)

    def draw(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(..., options): True for one option of each sample, or for none, at random by their chances."""
        left = rng.random((*truth.shape[:-1], self.layers[0]), np.float32)
        drawn, start = [], 0
        for length in self.layers:
            chances, left = truth[..., start : start + length], left[..., :length]
            drawn.append((left >= 0) & (left < chances))
            left, start = left - chances, start + length
        return np.concatenate(drawn, axis=-1)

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


@dataclass(frozen=True)
class Probabilities:
    """A member's probabilities, left where they are: a large file is only mapped."""

    matrix: np.ndarray
    rows: np.ndarray  # of each sample
    columns: np.ndarray  # of each class, or ABSTAINED
    offsets: np.ndarray | None  # for logits, what turns each row into log probabilities

    def at(self, samples: np.ndarray, classes: np.ndarray) -> np.ndarray:
        rows, columns = self.rows[samples], self.columns[classes]
        found = self.matrix[rows, columns].astype(np.float32)
        found = found if self.offsets is None else np.exp(found - self.offsets[rows])
        return np.where((rows != ABSTAINED) & (columns != ABSTAINED), np.nan_to_num(found), 0)


@dataclass(frozen=True)
class Votes:
    names: list[str]
    ids: Sequence
    classes: list[str]
    numbers: dict[str | None, int]  # every spelling's position in `classes`
    votes: np.ndarray  # (members, samples)
    scores: list[Probabilities]  # empty unless every member gave probabilities

    def matrix(self, rows: np.ndarray, merge: np.ndarray | None = None) -> VoteMatrix:
        matrix = VoteMatrix.of(self.votes, rows, merge)
        if not self.scores:
            return matrix
        samples = matrix.per_option(matrix.samples)
        return replace(matrix, support=np.stack([one.at(samples, matrix.answers) for one in self.scores]))

    def answered_rows(self) -> np.ndarray:
        return np.flatnonzero(self.votes.max(axis=0) != ABSTAINED)

    def affordable_rows(self, width: int = 0) -> int:
        """How many samples fit in a few hundred megabytes, even with `width` numbers for each option."""
        rows, width = self.answered_rows(), max(width, len(self.names))
        if len(rows) * width * min(len(self.names), len(self.classes)) <= _MOST_CELLS:
            return _MOST_SAMPLES
        trial = rows[:: max(1, len(rows) * len(self.names) // 10_000)]
        options = len(VoteMatrix.of(self.votes, trial).answers) / len(trial)
        return int(min(_MOST_SAMPLES, _MOST_CELLS / (options * width)))

    def combined(self, members: Sequence[int]) -> list[str | None]:
        """The vote of `members` on every sample. A tie goes to the earliest of them."""
        combined = np.full(len(self.ids), ABSTAINED)
        rows, step = self.answered_rows(), self.affordable_rows()
        for start in range(0, len(rows), step):
            matrix = self.matrix(rows[start : start + step])
            winners = matrix.wins(np.array([members]))[0]
            backing = np.arange(len(members), 0, -1, dtype=np.float32)[:, None] * matrix.chosen[list(members)]
            standing = winners * (1 + backing.max(axis=0))
            won = (standing == matrix.per_option(matrix.per_sample(standing, np.maximum))) & (winners > 0)
            combined[matrix.per_option(matrix.samples)[won]] = matrix.answers[won]
        return np.array([*self.classes, None], object)[combined].tolist()
