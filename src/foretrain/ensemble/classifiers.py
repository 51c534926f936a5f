"""The assessment of a pool of classifiers, with or without a few labels."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.result import NORMAL_QUANTILE, Finding, Interval
from foretrain.core.tables import write_csv
from foretrain.ensemble.accuracy import estimate
from foretrain.ensemble.assessment import CONSTANT, UNINFORMATIVE
from foretrain.ensemble.ballots import ABSTAINED, Ballots
from foretrain.ensemble.calibration import Calibration, around
from foretrain.ensemble.consensus import Consensus, covariance, matching_consensus
from foretrain.ensemble.labels import Check, powered_interval, read_labels
from foretrain.ensemble.panel import convene
from foretrain.ensemble.selection import Members
from foretrain.ensemble.votes import Votes

_ENOUGH_JUDGES = 4
_MOSTLY_DISAGREEING = 0.6
_AS_CHANCE = 0.97
_ASSUMPTION = Finding(
    "With no labels, these figures assume that the members are mostly right: a mistake that all of them "
    "share is invisible.",
    "To be sure, label about 100 samples that --to-label picks, and pass them as --labels.",
)


class Classifiers:
    """Works on a random sample of a large input, so that time and memory stop growing."""

    def __init__(self, votes: Votes, labels: Any, calibration: Calibration, seed: int) -> None:
        self.votes, self.calibration, self.seed = votes, calibration, seed
        self.kind = "probabilities" if votes.scores else "classes"
        self.names, self.ids = votes.names, votes.ids
        self.findings: list[Finding] = []
        rows = votes.answered_rows()
        self.population = len(rows)
        self.ballots = votes.ballots(self._affordable(rows), merge=True)
        self.panel = panel = convene(self.ballots, len(votes.classes))
        self.estimate = estimate(self.ballots, panel, calibration)
        self.agreement, self.original = panel.agreement, panel.original
        self.answered = np.array([np.count_nonzero(row != ABSTAINED) for row in votes.votes]) / len(votes.ids)
        self.eligible, self.labelled = panel.judges, 0
        self.beliefs = self.unlabelled_beliefs = self.estimate.consensus.beliefs(self.ballots)
        self.independent_beliefs = self.estimate.independent.beliefs(self.ballots)
        self.accuracies = self._unlabelled_accuracies()
        # Two members' agreement is the same whichever of them is the better.
        self.comparable = labels is not None or (
            len(panel.judges) > 2 and self.estimate.discord <= _MOSTLY_DISAGREEING
        )
        if labels is None:
            self.findings += self._doubts()
        else:
            self._learn(read_labels(labels, votes, self.findings))
        self.faults = dict.fromkeys(np.setdiff1d(panel.distinct, self.eligible).tolist(), UNINFORMATIVE)
        self.faults |= dict.fromkeys(np.flatnonzero(panel.constant).tolist(), CONSTANT)

    @cached_property
    def doubt(self) -> float:
        """How far label-free estimates may be off, in units of the calibrated margin."""
        judges, discord = len(self.panel.judges), self.estimate.discord
        if judges < 2 or discord > _AS_CHANCE:
            return math.inf
        widened = 1.5 if discord > _MOSTLY_DISAGREEING else 1
        return widened * math.sqrt(discord) * (1 + 2 / (judges - 1)) * (1 + 2 * self.estimate.dependence) / 3

    def score(self, ensembles: np.ndarray) -> np.ndarray:
        return self.ballots.accuracies(ensembles, self.beliefs)

    def gain(self, members: Members, single: int) -> float:
        # The member that seems best is flattered by having been picked, so hedge towards the plain consensus.
        beliefs = self.beliefs if self.labelled else 0.75 * self.beliefs + 0.25 * self.independent_beliefs
        together, alone = (
            self.ballots.accuracies(np.array([some]), beliefs)[0] for some in (members, [single])
        )
        return float(together - alone)

    def intervals(self, ensembles: np.ndarray, scores: Sequence[float]) -> list[Interval]:
        if self.labelled:
            return list(map(_drawn_towards, map(self._checked_ensemble, ensembles), scores))
        unshared = self.ballots.accuracies(ensembles, self.independent_beliefs)
        return list(
            map(self._unlabelled_interval, scores, unshared, itertools.repeat(self.ballots.row_count))
        )

    def answers(self, classes: int, size: int) -> np.ndarray:
        return self.votes.votes

    def write(self, members: Members, path: os.PathLike[str]) -> None:
        if Path(path).suffix.lower() != ".csv":
            raise InputError(f"Cannot write {path}: combined predictions are CSV. End the name with .csv.")
        write_csv(path, {"id": self.ids, "prediction": self.votes.combined(members)})

    def _affordable(self, rows: np.ndarray) -> np.ndarray:
        most = self.votes.affordable_rows()
        return (
            rows
            if len(rows) <= most
            else np.sort(np.random.default_rng(self.seed).choice(rows, most, replace=False))
        )

    def _unlabelled_accuracies(self) -> list[Interval]:
        values, unshared = map(self.ballots.member_accuracies, (self.beliefs, self.independent_beliefs))
        return list(map(self._unlabelled_interval, values, unshared, self.ballots.answer_counts))

    def _unlabelled_interval(self, value: float, unshared: float, samples: float) -> Interval:
        interval = around(value, self.calibration.margin * self.doubt, samples)
        # That no mistakes are hidden can never be ruled out.
        return replace(interval, high=max(interval.high, around(unshared, 0, samples).high))

    def _doubts(self) -> list[Finding]:
        doubts = []
        if (judges := len(self.panel.judges)) < _ENOUGH_JUDGES:
            message = (
                f"Too few members to tell ({judges} distinct and informative), so the intervals are wide."
            )
            doubts.append(Finding(message, "Add models, or labels.", warning=True))
        if judges > 1 and self.estimate.discord > _MOSTLY_DISAGREEING:
            message = "The members mostly disagree, so their votes say little and the intervals are wide."
            doubts.append(
                Finding(message, "Check that the rows and classes line up, or add labels.", warning=True)
            )
        return [*doubts, _ASSUMPTION]

    def _learn(self, labels: np.ndarray) -> None:
        """Intervals come from the labels. Best guesses, and so the ranking, weigh them against the votes."""
        self.checked = checked = self.votes.ballots(self._affordable(np.flatnonzero(labels != ABSTAINED)))
        self.labelled = len(checked.samples)
        self.truth = (checked.answers == checked.per_option(labels[checked.samples])).astype(np.float32)
        self.expected = self.estimate.consensus.beliefs(checked)
        intervals = [self._checked_member(member) for member in range(len(self.names))]
        if self.labelled == self.population:
            self.ballots, self.beliefs, self.unlabelled_beliefs = checked, self.truth, self.expected
            self.accuracies = intervals
        else:
            self.beliefs = self._updated(np.array([one.value for one in intervals])).beliefs(self.ballots)
            self.accuracies = list(map(_within, intervals, self.ballots.member_accuracies(self.beliefs)))
        chance = self.panel.shares @ self.estimate.consensus.prior
        proven = [member for member in self.panel.distinct if intervals[member].low > chance[member] + 0.1]
        self.eligible = np.union1d(self.eligible, proven).astype(int)
        self.findings.append(
            Finding(f"The intervals rest on {self.labelled:,} true labels, taken to be a random sample.")
        )

    def _checked_member(self, member: int) -> Interval:
        check = self._check(lambda ballots: ballots.chosen[member], only_answered=True)
        return powered_interval(check, round(self.answered[member] * len(self.ids)))

    def _checked_ensemble(self, members: np.ndarray) -> Interval:
        check = self._check(lambda ballots: ballots.wins(members[None])[0], only_answered=False)
        return powered_interval(check, self.population)

    def _check(self, choices: Callable[[Ballots], np.ndarray], *, only_answered: bool) -> Check:
        def credits(ballots: Ballots, truth: np.ndarray) -> np.ndarray:
            chosen = choices(ballots)
            repeats = ballots.repeats * (ballots.per_sample(chosen) > 0) if only_answered else ballots.repeats
            return ballots.per_sample(chosen * truth).repeat(repeats.astype(int))

        return Check(
            right=credits(self.checked, self.truth),
            expected=credits(self.checked, self.expected),
            overall=credits(self.ballots, self.unlabelled_beliefs),
        )

    def _updated(self, measured: np.ndarray) -> Consensus:
        """A Gaussian update: label-free estimates are mostly off together, and partly each on its own."""
        members, checked = self.panel.distinct, self.checked
        guessed = self.ballots.member_accuracies(self.beliefs)[members]
        spread = np.array([self.accuracies[member].width for member in members]) / (2 * NORMAL_QUANTILE)
        misses = checked.per_sample(checked.chosen[members] * (self.truth - self.expected))
        seen = misses @ misses.T / self.labelled
        foreseen = covariance(self.ballots, self.beliefs)[np.ix_(members, members)]
        noise = ((seen + foreseen) / 2 + 0.01 * np.eye(len(members))) * (
            1 / self.labelled - 1 / self.population
        )
        # Where the labels contradict the votes outright, the votes' own intervals were too narrow.
        surprise = np.maximum((measured[members] - guessed) ** 2 - 4 * noise.diagonal(), 0)
        prior = np.outer(spread, spread) * (0.9 + 0.1 * np.eye(len(members))) + np.diag(surprise)
        accuracies = guessed + prior @ np.linalg.solve(prior + noise, measured[members] - guessed)
        return matching_consensus(self.ballots, members, accuracies.clip(0, 1), self.estimate.consensus.prior)


def _within(interval: Interval, guess: float) -> Interval:
    return replace(interval, value=min(max(float(guess), interval.low), interval.high))


def _drawn_towards(interval: Interval, guess: float) -> Interval:
    """An ensemble picked for doing well on the labels is flattered by them. The best guess is far less so."""
    value = _within(interval, guess).value
    shift = (value - interval.value) / 2
    return _within(Interval(value, max(interval.low + shift, 0.0), min(interval.high + shift, 1.0)), value)
