"""A weighted vote, as a probability for each answer on offer."""

from dataclasses import dataclass

import numpy as np

from foretrain.ensemble.ballots import Ballots
from foretrain.ensemble.panel import Panel

_RIDGE = 3e-4


@dataclass(frozen=True)
class Consensus:
    """A class's odds are its prior times exp(the sum of the weights of the members that chose it)."""

    weights: np.ndarray  # (members,)
    prior: np.ndarray  # (classes,)

    def beliefs(self, ballots: Ballots) -> np.ndarray:
        """(options,) the chance that each is right. The rest goes to classes that no member chose."""
        scores = self.weights.astype(np.float32) @ ballots.chosen
        peak = np.maximum(ballots.per_sample(scores, np.maximum), 0)
        prior = self.prior.astype(np.float32)[ballots.answers]
        odds = prior * np.exp(np.maximum(scores - ballots.per_option(peak), -40))
        unchosen = np.maximum(1 - ballots.per_sample(prior), 0) * np.exp(-np.minimum(peak, 40))
        return odds / ballots.per_option(ballots.per_sample(odds) + unchosen)


def independent_consensus(ballots: Ballots, panel: Panel) -> Consensus:
    """Dawid and Skene's fit with one accuracy for each member: right if members err independently."""
    classes, used = panel.shares.shape[1], panel.class_count
    weights = np.zeros(len(panel.skill))
    weights[panel.judges] = 2 * panel.skill[panel.judges].clip(0.1) + np.log(used - 1) / 2
    consensus = Consensus(weights, np.full(classes, 1 / classes))
    accuracies = np.zeros(len(panel.judges))
    for _ in range(30):
        beliefs = consensus.beliefs(ballots)
        previous, accuracies = accuracies, ballots.member_accuracies(beliefs)[panel.judges].clip(0.01, 0.995)
        weights[panel.judges] = np.log(accuracies / (1 - accuracies) * (used - 1)).clip(0)
        counts = np.bincount(ballots.answers, beliefs * ballots.option_repeats, classes) + 0.1
        consensus = Consensus(weights, counts / counts.sum())
        if np.abs(accuracies - previous).max(initial=0) < 1e-4:
            break
    return consensus


def matching_consensus(
    ballots: Ballots, members: np.ndarray, accuracies: np.ndarray, prior: np.ndarray
) -> Consensus:
    """The least committal beliefs (maximum entropy) under which `members` have these accuracies.

    Members that repeat each other end up sharing one weight, which is what makes a varied ensemble win.
    """
    weights = np.zeros(len(ballots.chosen))
    answering = ballots.answer_counts[members] / ballots.row_count
    for _ in range(40):  # Newton's method on a convex problem
        beliefs = Consensus(weights, prior).beliefs(ballots)
        slope = (accuracies - ballots.member_accuracies(beliefs)[members]) * answering - _RIDGE * weights[
            members
        ]
        if np.abs(slope).max(initial=0) < 5e-5:
            break
        curvature = covariance(ballots, beliefs)[np.ix_(members, members)] + _RIDGE * np.eye(len(members))
        step = np.zeros_like(weights)
        step[members] = np.linalg.solve(curvature, slope)
        weights += step / max(1, np.abs(step.astype(np.float32) @ ballots.chosen).max() / 3)
    return Consensus(weights, prior)


def covariance(ballots: Ballots, beliefs: np.ndarray) -> np.ndarray:
    """(members, members): how their being right on a sample varies together, given the votes."""
    # Products of a matrix with its own transpose take half the time.
    options = ballots.chosen * np.sqrt(beliefs * ballots.option_repeats)
    samples = ballots.per_sample(ballots.chosen * beliefs) * np.sqrt(ballots.repeats)
    return (options @ options.T - samples @ samples.T).astype(float) / ballots.row_count
