"""A pool of classifiers, assessed with or without a few labels."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.result import LEVEL, Finding, Interval
from foretrain.core.tables import write_csv
from foretrain.core.text import counted, listed
from foretrain.ensemble.accuracy import (
    MOSTLY_DISAGREEING,
    Calibration,
    at_least,
    estimate_accuracies,
    noise,
    widened,
)
from foretrain.ensemble.agreement import CONSTANT, UNINFORMATIVE, Agreement
from foretrain.ensemble.inputs.labels import SKIPPED, read_labels
from foretrain.ensemble.labels import DRAWS, Posterior, contested, infer, labelling_order
from foretrain.ensemble.votes import ABSTAINED, VoteMatrix, Votes

_ENOUGH_VOTERS = 4
# Fewer voters than that hardly show how many mistakes they share, as on images whose labels are ambiguous.
_MOST_HIDDEN, _LARGEST_HIDDEN = 2.5, 0.25  # a factor on their error rate, and the most that it may add
_UNINFORMATIVE_VOICE = 0.05
_CAMP_MARGIN = 0.05
_AT_ONCE = 48
_PRIOR_DISPUTES = 16  # what the votes alone say about who wins a dispute is worth so many labels
_UNLABELLED_WIDTH = 3 * DRAWS  # more of them would cost time, and add far less than the model is unsure of
_SETTLE = "A few labels would settle it: run again with --to-label 20."


class Classifiers:
    """Works on a random sample of a large input, so that time and memory stop growing."""

    def __init__(self, votes: Votes, labels: list, calibration: Calibration, seed: int) -> None:
        self.votes, self.calibration, self.seed = votes, calibration, seed
        self.kind = "probabilities" if votes.scores else "classes"
        self.names, self.ids = votes.names, votes.ids
        self.findings: list[Finding] = []
        self.labels = (
            read_labels(labels, votes, self.findings) if labels else np.full(len(self.ids), ABSTAINED)
        )
        self.labelled = int(np.count_nonzero(self.labels >= 0))
        self.answered = np.array([np.count_nonzero(row != ABSTAINED) for row in votes.votes]) / len(self.ids)
        self.matrix, self.sampling_variance = self._sample()
        self.pairs = pairs = Agreement.of(self.matrix, len(votes.classes))
        self.estimate = estimate_accuracies(self.matrix, pairs, calibration)
        self.agreement, self.original, self.eligible = pairs.rates, pairs.original, pairs.informative
        self.beliefs = self.posterior.beliefs if labels else self.estimate.beliefs(self.matrix)
        self.accuracies = self._intervals(self.matrix.chosen)
        # Two members' agreement is the same whichever of them is the better, and so is two camps'.
        self.comparable = bool(labels) or (
            len(pairs.voters) > 2 and self.estimate.discord <= MOSTLY_DISAGREEING and not pairs.camps
        )
        if labels:
            chance = pairs.shares @ self.estimate.consensus.prior
            proven = [one for one in pairs.distinct if self.accuracies[one].low > chance[one] + 0.1]
            self.eligible = np.union1d(self.eligible, proven).astype(int)
        self.findings += self._doubts()
        self.faults = dict.fromkeys(np.setdiff1d(pairs.distinct, self.eligible).tolist(), UNINFORMATIVE)
        self.faults |= dict.fromkeys(np.flatnonzero(pairs.constant).tolist(), CONSTANT)

    @cached_property
    def posterior(self) -> Posterior:
        """Of `matrix`. With no labels it is the prior, which only guides what to ask."""
        rows = self.matrix.samples[self.labels[self.matrix.samples] >= 0]
        voice = self.estimate.voice * np.where(
            np.isin(self.original, self.pairs.voters), 1, _UNINFORMATIVE_VOICE
        )
        labelled = VoteMatrix.of(self.votes.votes, rows) if len(rows) else None
        return infer(
            self.matrix, self.labels, labelled, self.estimate, voice, np.random.default_rng(self.seed)
        )

    def score(self, ensembles: np.ndarray) -> np.ndarray:
        """The share of all samples that each ensemble gets right, so that abstaining gains nothing."""
        return self.matrix.accuracies(ensembles, self.beliefs)

    def intervals(self, ensembles: np.ndarray) -> tuple[list[Interval], np.ndarray]:
        """Each one's accuracy on the samples that it answers, and the share of those."""
        intervals = [one for choices in self._choices(ensembles) for one in self._intervals(choices)]
        if self.answered.min() == 1:
            return intervals, np.ones(len(ensembles))
        silent = self.votes.votes == ABSTAINED
        return intervals, np.array([1 - silent[members].all(axis=0).mean() for members in ensembles])

    def possible_leads(self, ensembles: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """(members + ensembles, DRAWS): their `score` less that of `chosen`, under likely truths.

        The model may be wrong about who wins where two differ, by as much as the labels there leave open.
        """
        matrix, own = self.matrix, self.matrix.wins(chosen[None])
        differences = np.vstack([matrix.chosen, *self._choices(ensembles)]) - own
        disputed = matrix.per_sample(np.abs(differences), np.maximum) * matrix.repeats
        known = self.labels[matrix.samples] >= 0
        doubt = (disputed @ ~known) / np.sqrt(disputed @ known + _PRIOR_DISPUTES) / matrix.row_count
        errors = np.random.default_rng(self.seed).normal(size=(len(differences), DRAWS))
        return self._possible(differences) + doubt[:, None] * errors

    @cached_property
    def possible_member_scores(self) -> np.ndarray:
        return self._possible(self.matrix.chosen)

    def to_label(self, count: int, ensembles: np.ndarray, *, at_random: bool) -> list:
        """Samples that set the leading members apart, and the leading `ensembles`. Skipped ones come last.

        Once the choice is made, samples taken `at_random` measure its accuracy better.
        """
        rows = self.votes.answered_rows()
        rows = rows[self.labels[rows] < 0]
        if count > len(rows):
            raise InputError(f"--to-label is {count:,}, but only {len(rows):,} samples are left to label.")
        gains = np.zeros(len(self.ids))
        beliefs, wins = self.posterior.beliefs, np.vstack(list(self._choices(ensembles)))
        alone = self.possible_member_scores / self.answered.clip(1e-9)[:, None]
        gains[self.matrix.samples] = contested(self.matrix, beliefs, self.matrix.chosen, alone)
        gains[self.matrix.samples] += contested(self.matrix, beliefs, wins, self._possible(wins))
        rng, skipped = np.random.default_rng([self.seed, self.labelled]), self.labels[rows] == SKIPPED
        fresh = rows[~skipped]
        places = (
            rng.permutation(len(fresh))
            if at_random
            else labelling_order(gains[fresh], self.labelled, len(self.pairs.distinct), rng)
        )
        order = np.r_[fresh[places], rows[skipped]]
        return [self.ids[row] for row in order[:count]]

    def write(self, members: Sequence[int], path: os.PathLike[str]) -> None:
        if Path(path).suffix.lower() != ".csv":
            raise InputError(f"Cannot write {path}: combined predictions are CSV. End the name with .csv.")
        write_csv(path, {"id": self.ids, "prediction": self.votes.combined(members)})

    def _sample(self) -> tuple[VoteMatrix, float]:
        """The votes, and the variance that sampling them adds to a share, as a multiple of one sample's.

        Labelled and unlabelled rows are sampled apart, and weighted back.
        """
        rows = self.votes.answered_rows()
        rng, weights, variance = np.random.default_rng(self.seed), np.zeros(len(self.ids), np.float32), 0.0
        known = self.labels[rows] >= 0
        for part, width in ((rows[known], DRAWS), (rows[~known], _UNLABELLED_WIDTH)):
            if len(part) and len(part) > (most := self.votes.affordable_rows(width)):
                weights[rng.choice(part, most, replace=False)] = len(part) / most
                variance += (len(part) / len(rows)) ** 2 * (1 / most - 1 / len(part))
            else:
                weights[part] = 1
        rows = np.flatnonzero(weights)
        matrix = self.votes.matrix(rows, merge=self.labels[rows] < 0)
        return replace(matrix, repeats=matrix.repeats * weights[matrix.samples]), variance

    def _choices(self, ensembles: np.ndarray) -> Iterator[np.ndarray]:
        return (
            self.matrix.wins(ensembles[start : start + _AT_ONCE])
            for start in range(0, len(ensembles), _AT_ONCE)
        )

    def _possible(self, choices: np.ndarray) -> np.ndarray:
        weighted = choices * (self.matrix.option_repeats / self.matrix.row_count)
        return (weighted @ self.posterior.beliefs)[:, None] + weighted @ self.posterior.deviations.T

    def _intervals(self, choices: np.ndarray) -> list[Interval]:
        weighted = choices * self.matrix.option_repeats
        counts = np.maximum(weighted.sum(axis=1, dtype=float), 1)
        values = (weighted @ self.beliefs / counts).clip(0, 1)
        lows, highs = (
            self._labelled_ends(choices, values, counts)
            if self.labelled
            else self._unlabelled_ends(weighted, values, counts)
        )
        return list(
            map(Interval, values.tolist(), lows.clip(0, values).tolist(), highs.clip(values).tolist())
        )

    def _labelled_ends(
        self, choices: np.ndarray, values: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        possible = self._possible(choices) * (self.matrix.row_count / counts)[:, None]
        lows, highs = np.quantile(possible, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1, method="weibull")
        unit = noise(counts / self.matrix.row_count)
        # The regression cannot be checked much more finely than so many labels could measure by themselves.
        checkable = unit * max(1 / self.labelled - 1 / self.matrix.row_count, 0) ** 0.5
        lows, highs = at_least(values, lows, highs, self.calibration.least_width * checkable)
        return widened(values, lows, highs, unit * self.sampling_variance**0.5)

    def _unlabelled_ends(
        self, weighted: np.ndarray, values: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def around(centres: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
            return widened(centres, centres, centres, np.hypot(margin, noise(counts)))

        readings = (self.estimate.independent, *self.estimate.camps)
        unshared, *camps = (weighted @ reading.beliefs(self.matrix) / counts for reading in readings)
        spans = [around(values, self.calibration.margin * self.estimate.doubt)]
        if len(self.pairs.voters) < _ENOUGH_VOTERS:
            lowest = np.maximum(1 - _MOST_HIDDEN * (1 - values), values - _LARGEST_HIDDEN)
            spans.append((lowest, values))
        lows, highs = np.swapaxes(spans + [around(camp, _CAMP_MARGIN) for camp in camps], 0, 1)
        # That no mistakes are hidden can never be ruled out.
        return lows.min(axis=0), np.maximum(highs.max(axis=0), around(unshared, 0)[1])

    def _doubts(self) -> Iterator[Finding]:
        if self.labelled:
            yield Finding(
                f"The figures rest on {counted(self.labelled, 'true label')}.",
                "They hold for samples that --to-label picked and for random ones, but not for samples that "
                "were picked for their true class.",
            )
            return
        if self.pairs.camps:
            first, second = (listed((self.names[one] for one in camp), 3) for camp in self.pairs.camps)
            message = (
                f"The votes split into two camps, and either may be the right one: {first} against {second}."
            )
            yield Finding(message, f"The intervals cover both cases. {_SETTLE}", warning=True)
        elif (voters := len(self.pairs.voters)) < _ENOUGH_VOTERS:
            message = (
                f"Too few members to tell their accuracies from agreement alone ({voters} distinct and "
                "better than chance), so the intervals are wide."
            )
            yield Finding(message, _SETTLE, warning=True)
        if len(self.pairs.voters) > 1 and self.estimate.discord > MOSTLY_DISAGREEING:
            message = "The members mostly disagree, so their votes say little and the intervals are wide."
            yield Finding(message, "Check that the rows and classes line up, or add labels.", warning=True)
        yield Finding(
            "With no labels, these figures assume that the members are mostly right: a mistake that all of "
            "them share is invisible, and the best member may be one that the majority outvotes.",
            "A few labels would settle it: --to-label 10 picks them, round after round.",
        )
