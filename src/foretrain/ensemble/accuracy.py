"""Members' accuracies from their votes alone.

Dawid and Skene's estimate is right when members err independently. As far as the votes show that they do not,
three corrections apply: members that are alike share a vote, `_extrapolated` reorders the best ones, and all
are lowered until they err about as often as they disagree with each other, as trained models tend to.
"""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from foretrain.core.result import NORMAL_QUANTILE
from foretrain.ensemble.agreement import Agreement, within
from foretrain.ensemble.votes import VoteMatrix

CALIBRATION_FILE = Path(__file__).with_name("calibration.json")
MOSTLY_DISAGREEING = 0.6
_AS_CHANCE = 0.97
_LEAST_ERROR = 0.002
_EXTRAPOLATION_ROUNDS = 8
_LARGEST_MOVE = 0.2  # by extrapolation, as a share of the disagreement
_MOST_HIDING = 1.6
_RIDGE = 3e-4
_HEDGE = 0.5  # the share of the beliefs that stays with Dawid and Skene


@dataclass(frozen=True)
class Calibration:
    """The fitted constants, which `benchmarks.accuracy.ensemble` rebuilds."""

    errors_per_disagreement: float  # of the better members, when their errors are linked
    reach: float  # how far past a perfect member to extrapolate, in units of the best one's error
    margin: float  # half an interval for each unit of doubt, as an angle
    least_width: float  # of an interval from labels, as a share of what as many random ones would give alone


@cache
def shipped() -> Calibration:
    return msgspec.json.decode(CALIBRATION_FILE.read_bytes(), type=Calibration)


@dataclass(frozen=True)
class Consensus:
    """A class's odds are its prior times exp(the sum of the weights of the members that chose it)."""

    weights: np.ndarray  # (members,)
    prior: np.ndarray  # (classes,)

    def beliefs(self, matrix: VoteMatrix) -> np.ndarray:
        return matrix.softmax(self.weights.astype(np.float32) @ matrix.chosen, self.prior)[0]


@dataclass(frozen=True)
class Estimate:
    consensus: Consensus
    independent: Consensus  # if no mistakes were shared
    camps: list[Consensus]  # if either camp alone were right
    voice: np.ndarray  # (members,) each one's share of a vote, which is small among many that are alike
    discord: float  # the better members' disagreement: 0 for none, 1 for that of chance
    doubt: float  # how far the accuracies may be off, in units of the calibrated margin

    def beliefs(self, matrix: VoteMatrix) -> np.ndarray:
        """(options,) the chance that each is right."""
        return (1 - _HEDGE) * self.consensus.beliefs(matrix) + _HEDGE * self.independent.beliefs(matrix)


def estimate_accuracies(matrix: VoteMatrix, agreement: Agreement, calibration: Calibration) -> Estimate:
    voters, voice = agreement.voters, _voices(agreement)
    independent = _independent_consensus(matrix, agreement, np.ones(len(voters)))
    prior = independent.prior
    camps = [_camp_consensus(matrix, agreement, camp, prior) for camp in agreement.camps]
    family_sizes = np.bincount(agreement.original)[agreement.original]
    shared_voice = np.sqrt(voice[agreement.original]) / family_sizes
    if len(voters) < 2:
        return Estimate(independent, independent, camps, shared_voice, discord=1.0, doubt=math.inf)
    among = np.ix_(voters, voters)
    rates, shares = agreement.rates[among], agreement.shares[voters]
    evidence = agreement.overlap[among] / agreement.overlap.max() * (1 - np.eye(len(voters))) + 1e-12
    beliefs = independent.beliefs(matrix)
    plain = matrix.member_accuracies(beliefs)[voters]
    dependence = _dependence(matrix, agreement, beliefs, evidence)

    extrapolated, weights = _extrapolated(plain, rates, shares, prior, evidence, calibration.reach)
    pairs = evidence * np.outer(weights, weights) * np.sqrt(np.outer(voice[voters], voice[voters]))
    pairs /= pairs.sum()
    disagreement = float((pairs * (1 - rates)).sum())
    by_chance = max(float((pairs * (1 - shares @ shares.T)).sum()), 1e-9)
    limit = _LARGEST_MOVE * disagreement + 1e-9
    move = _strength(np.maximum(plain, extrapolated)) * limit * np.tanh((extrapolated - plain) / limit)
    by_voice = _independent_consensus(matrix, agreement, voice[voters]).beliefs(matrix)
    ordered = plain + dependence * (move + matrix.member_accuracies(by_voice)[voters] - plain)

    # Where one class is common, members fall back on it together, and so hide more mistakes.
    errors = calibration.errors_per_disagreement * disagreement * np.clip(0.5 / by_chance, 1, _MOST_HIDING)
    typical, lead = pairs.sum(axis=1), (ordered - shares @ prior).clip(1e-3)
    hedged = (1 - _HEDGE) * ordered + _HEDGE * plain
    hidden = dependence * max(0, typical @ hedged - (1 - errors)) / (1 - _HEDGE)
    accuracies = ordered - lead * min(hidden / (typical @ lead), 0.8)
    consensus = _matching_consensus(matrix, voters, accuracies.clip(0, 0.9995), prior)

    discord = min(disagreement / by_chance, 1.0)
    confusion = math.inf if discord > _AS_CHANCE else 1 + min(discord / MOSTLY_DISAGREEING, 1) ** 4 / 2
    fewness = 1 + 1.2 / (len(voters) - 1)
    doubt = math.sqrt(discord) * confusion * fewness * (1 + 2 * dependence) / 3
    return Estimate(consensus, independent, camps, shared_voice, discord, doubt)


def angle(share: ArrayLike) -> np.ndarray:
    """The scale on which a share's noise is the same near 1 as near a half."""
    return np.arcsin(np.sqrt(np.clip(share, 0, 1)))


def noise(samples: ArrayLike) -> np.ndarray:
    """Half the interval of a share among so many samples, as an angle."""
    return NORMAL_QUANTILE / (2 * np.sqrt(samples))


def widened(
    value: np.ndarray, low: np.ndarray, high: np.ndarray, margin: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of intervals, after an independent error of `margin`, as an angle, is added."""
    below, above = (np.hypot(angle(value) - angle(end), margin) for end in (low, high))
    lowest, highest = (angle(value) - below).clip(0), (angle(value) + above).clip(max=np.pi / 2)
    return np.sin(lowest) ** 2, np.sin(highest) ** 2


def at_least(
    value: np.ndarray, low: np.ndarray, high: np.ndarray, margin: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """The ends of intervals that reach `margin`, as an angle, on either side if they did not."""
    least_low, least_high = widened(value, value, value, margin)
    return np.minimum(low, least_low), np.maximum(high, least_high)


def _voices(agreement: Agreement) -> np.ndarray:
    voters, voice = agreement.voters, np.ones(len(agreement.rates))
    if len(voters) > 2:
        pairs = np.outer(agreement.skill[voters], agreement.skill[voters]).clip(1e-3) ** 2
        pairs *= 1 - np.eye(len(voters))
        voice[voters] = 1 / _crowd_sizes(agreement.rates[np.ix_(voters, voters)], pairs)
    return voice


def _independent_consensus(matrix: VoteMatrix, agreement: Agreement, voice: np.ndarray) -> Consensus:
    """Dawid and Skene's fit with one accuracy for each voter: right if they err independently."""
    voters, classes = agreement.voters, agreement.shares.shape[1]
    shares = agreement.shares[voters].sum(axis=0) + 1e-9
    # Counted by their entropy, so that a stray answer does not make a binary task a three-class one.
    wrong_classes = max(math.exp(-shares @ np.log(shares / shares.sum()) / shares.sum()) - 1, 1)
    weights, accuracies = np.zeros(len(agreement.rates)), np.zeros(len(voters))
    weights[voters] = voice * (2 * agreement.skill[voters].clip(0.1) + np.log(wrong_classes) / 2)
    consensus = Consensus(weights, np.full(classes, 1 / classes))
    for _ in range(30):
        beliefs = consensus.beliefs(matrix)
        previous, accuracies = accuracies, matrix.member_accuracies(beliefs)[voters].clip(0.01, 0.995)
        weights[voters] = voice * np.log(accuracies / (1 - accuracies) * wrong_classes).clip(0)
        counts = np.bincount(matrix.answers, beliefs * matrix.option_repeats, classes) + 0.1
        consensus = Consensus(weights, counts / counts.sum())
        if np.abs(accuracies - previous).max(initial=0) < 1e-4:
            break
    return consensus


def _camp_consensus(
    matrix: VoteMatrix, agreement: Agreement, camp: np.ndarray, prior: np.ndarray
) -> Consensus:
    error = within(1 - agreement.rates, camp) if len(camp) > 1 else 0.02
    return _matching_consensus(matrix, camp, np.full(len(camp), 1 - error), prior)


def _matching_consensus(
    matrix: VoteMatrix, members: np.ndarray, accuracies: np.ndarray, prior: np.ndarray
) -> Consensus:
    """The least committal beliefs (maximum entropy) under which `members` have these accuracies.

    Members that repeat each other end up sharing one weight, which is what makes a varied ensemble win.
    """
    weights, chosen = np.zeros(len(matrix.chosen)), matrix.chosen[members]
    answering = matrix.answer_counts[members] / matrix.row_count
    for _ in range(40):  # Newton's method on a convex problem
        beliefs = Consensus(weights, prior).beliefs(matrix)
        slope = (accuracies - matrix.member_accuracies(beliefs)[members]) * answering
        slope -= _RIDGE * weights[members]
        if np.abs(slope).max(initial=0) < 5e-5:
            break
        curvature = matrix.covariance(chosen, beliefs) / matrix.row_count + _RIDGE * np.eye(len(members))
        step = np.linalg.solve(curvature, slope)
        weights[members] += step / max(1, np.abs(step.astype(np.float32) @ chosen).max() / 3)
    return Consensus(weights, prior)


def _strength(accuracies: np.ndarray) -> np.ndarray:
    """1 for the best member, a half for one with twice its error."""
    errors = 1 - accuracies + _LEAST_ERROR
    return errors.min() / errors


def _extrapolated(
    plain: np.ndarray,
    rates: np.ndarray,
    shares: np.ndarray,
    prior: np.ndarray,
    evidence: np.ndarray,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Accuracies by extrapolation, and each member's weight in judging the others.

    A consensus favours the middle of the pool. A better member stands out by agreeing more with the better
    members than with the rest, so fit its agreement to their accuracy, and follow that line past the best.
    """
    bias = shares - prior
    unbiased = rates - bias @ bias.T  # a shared liking for a class says nothing about skill
    lead = (plain - shares @ prior).clip(0.01)
    least_error = 1 - plain.max() + _LEAST_ERROR
    far_end = 1 + reach * least_error
    accuracies = plain
    for _ in range(_EXTRAPOLATION_ROUNDS):
        strength = _strength(accuracies) ** 2
        weights = lead * strength / _crowd_sizes(rates, evidence * np.outer(strength, strength) ** 2)
        peers = evidence * weights
        peers /= peers.sum(axis=1, keepdims=True)
        centre = peers @ accuracies
        offsets = accuracies - centre[:, None]
        spread = (peers * offsets**2).sum(axis=1) + least_error**2
        slope = (peers * offsets * unbiased).sum(axis=1) / spread
        accuracies = (peers * unbiased).sum(axis=1) + slope * (far_end - centre)
        accuracies += plain.max() - accuracies.max()
    return accuracies, weights


def _crowd_sizes(rates: np.ndarray, best_pairs: np.ndarray) -> np.ndarray:
    """How many members are nearer to each than the best ones usually are, counting the nearest most."""
    usual = max(np.average(1 - rates, weights=best_pairs), 1e-9)
    return (1 - ((1 - rates) / usual) ** 2).clip(0).sum(axis=1).clip(1)


def _dependence(matrix: VoteMatrix, agreement: Agreement, beliefs: np.ndarray, evidence: np.ndarray) -> float:
    """The correlation of the voters' apparent errors, as a share of what real pools of that size show.

    0 when errors look independent, and 1 when they are as linked as in real pools or too few to tell.
    """
    voters = agreement.voters
    chosen, overlap = matrix.chosen[voters], np.maximum(agreement.overlap[np.ix_(voters, voters)], 1)
    believed = chosen * (beliefs * matrix.option_repeats)
    right = matrix.per_sample(believed) @ matrix.answered[voters].T / overlap
    overall = right.diagonal()
    # Deviations from each one's overall accuracy, since two members may share only a few samples.
    together = (
        believed @ chosen.T / overlap - right * overall - (right * overall).T + np.outer(overall, overall)
    )
    overall = overall.clip(1e-4, 1 - min(0.5, 3 / matrix.row_count))  # a few samples cannot show perfection
    spread, strength = np.sqrt(overall * (1 - overall)), _strength(overall)
    correlation = together / np.outer(spread, spread)
    seen = np.average(correlation, weights=evidence * np.outer(strength, strength))
    # Three members' agreement fits independence whatever the truth, unless they can differ on a wrong class.
    beyond_two_classes = np.sort(agreement.shares[voters].mean(axis=0))[:-2].sum()
    usual = (
        0.14 * max(0, 1 - 3 / len(voters)) + 0.02 * (len(voters) > 2) * min(1, 10 * beyond_two_classes) ** 2
    )
    samples = min(matrix.row_count, np.triu(overlap, 1).sum())
    blur = 0.25 / np.sqrt(samples) + 8 / samples  # the second part, since the fit flatters itself on few
    return float(np.clip((seen * usual + blur**2) / (usual**2 + blur**2), 0, 1))
