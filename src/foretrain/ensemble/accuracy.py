"""Members' accuracies from their votes alone.

Dawid and Skene's estimate is right when members err independently. As far as the votes show that they do not,
two corrections apply: `_ladder` reorders the best members, and all are lowered until they err about as often
as they disagree with each other, as trained models tend to.
"""

from dataclasses import dataclass

import numpy as np

from foretrain.ensemble.ballots import Ballots
from foretrain.ensemble.calibration import Calibration
from foretrain.ensemble.consensus import Consensus, independent_consensus, matching_consensus
from foretrain.ensemble.panel import Panel

_LEAST_ERROR = 0.002
_LADDER_ROUNDS = 8
_LARGEST_MOVE = 0.2  # by the ladder, as a share of the disagreement


@dataclass(frozen=True)
class Estimate:
    consensus: Consensus
    independent: Consensus  # if no mistakes were shared
    dependence: float  # 0 when errors look independent, 1 when as linked as in real pools or too few to tell
    discord: float  # the better members' disagreement: 0 for none, 1 for that of chance


def estimate(ballots: Ballots, panel: Panel, calibration: Calibration) -> Estimate:
    judges = panel.judges
    independent = independent_consensus(ballots, panel)
    if len(judges) < 2:
        guess = matching_consensus(ballots, judges, np.full(len(judges), 0.75), independent.prior)
        return Estimate(guess, independent, dependence=1.0, discord=1.0)
    among = np.ix_(judges, judges)
    agreement, shares = panel.agreement[among], panel.shares[judges]
    evidence = panel.overlap[among] / panel.overlap.max() * (1 - np.eye(len(judges))) + 1e-12
    beliefs = independent.beliefs(ballots)
    plain = ballots.member_accuracies(beliefs)[judges]
    chance = shares @ independent.prior

    climbed, weights = _ladder(
        plain, agreement, shares, independent.prior, evidence, calibration.ladder_reach
    )
    pairs = evidence * np.outer(weights, weights)
    pairs /= pairs.sum()
    disagreement = float((pairs * (1 - agreement)).sum())
    dependence = _dependence(ballots, panel, beliefs, evidence)

    limit = _LARGEST_MOVE * disagreement + 1e-9
    move = _strength(np.maximum(plain, climbed)) * limit * np.tanh((climbed - plain) / limit)
    ordered = plain + dependence * move
    typical, lead = pairs.sum(axis=1), (ordered - chance).clip(1e-3)
    hidden = dependence * max(0, typical @ ordered - (1 - calibration.errors_per_disagreement * disagreement))
    accuracies = ordered - lead * min(hidden / (typical @ lead), 0.6)

    consensus = matching_consensus(ballots, judges, accuracies.clip(0, 0.9995), independent.prior)
    by_chance = max(float((pairs * (1 - shares @ shares.T)).sum()), 1e-9)
    return Estimate(consensus, independent, dependence, min(disagreement / by_chance, 1.0))


def _strength(accuracies: np.ndarray) -> np.ndarray:
    """1 for the best member, a half for one with twice its error."""
    errors = 1 - accuracies + _LEAST_ERROR
    return errors.min() / errors


def _ladder(
    plain: np.ndarray,
    agreement: np.ndarray,
    shares: np.ndarray,
    prior: np.ndarray,
    evidence: np.ndarray,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Accuracies by extrapolation, and each member's weight as a judge of the others.

    A consensus favours the middle of the pool. A better member stands out by agreeing more with the better
    members than with the rest, so fit its agreement to their accuracy, and follow that line past the best.
    """
    bias = shares - prior
    unbiased = agreement - bias @ bias.T  # a shared liking for a class says nothing about skill
    lead = (plain - shares @ prior).clip(0.01)
    least_error = 1 - plain.max() + _LEAST_ERROR
    far_end = 1 + reach * least_error
    accuracies = plain
    for _ in range(_LADDER_ROUNDS):
        strength = _strength(accuracies) ** 2
        weights = lead * strength / _family_sizes(agreement, evidence * np.outer(strength, strength) ** 2)
        peers = evidence * weights
        peers /= peers.sum(axis=1, keepdims=True)
        centre = peers @ accuracies
        offsets = accuracies - centre[:, None]
        spread = (peers * offsets**2).sum(axis=1) + least_error**2
        slope = (peers * offsets * unbiased).sum(axis=1) / spread
        accuracies = (peers * unbiased).sum(axis=1) + slope * (far_end - centre)
        accuracies += plain.max() - accuracies.max()
    return accuracies, weights


def _family_sizes(agreement: np.ndarray, best_pairs: np.ndarray) -> np.ndarray:
    """How many members are nearer to each than the best ones usually are, counting the nearest most."""
    usual = max(np.average(1 - agreement, weights=best_pairs), 1e-9)
    return (1 - ((1 - agreement) / usual) ** 2).clip(0).sum(axis=1)


def _dependence(ballots: Ballots, panel: Panel, beliefs: np.ndarray, evidence: np.ndarray) -> float:
    """The correlation of the judges' apparent errors, as a share of what real pools of that size show."""
    judges = panel.judges
    chosen, overlap = ballots.chosen[judges], np.maximum(panel.overlap[np.ix_(judges, judges)], 1)
    believed = chosen * (beliefs * ballots.option_repeats)
    right = ballots.per_sample(believed) @ ballots.answered[judges].T / overlap
    overall = right.diagonal()
    # Deviations from each one's overall accuracy, since two members may share only a few samples.
    together = (
        believed @ chosen.T / overlap - right * overall - (right * overall).T + np.outer(overall, overall)
    )
    spread, strength = np.sqrt((overall * (1 - overall)).clip(1e-4)), _strength(overall)
    correlation = together / np.outer(spread, spread)
    seen = np.average(correlation, weights=evidence * np.outer(strength, strength))
    # Three members' agreement fits independence whatever the truth, unless they can differ on a wrong class.
    usual = 0.14 * max(0, 1 - 3 / len(judges)) + 0.02 * (len(judges) > 2 and panel.class_count > 2)
    noise = 0.25 / np.sqrt(min(ballots.row_count, np.triu(overlap, 1).sum()))
    return float(np.clip((seen * usual + noise**2) / (usual**2 + noise**2), 0, 1))
