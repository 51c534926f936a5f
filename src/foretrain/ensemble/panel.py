"""Who agrees with whom, and which members' votes are worth counting."""

from dataclasses import dataclass

import numpy as np

from foretrain.ensemble.ballots import Ballots

_NEAR_COPY_DISAGREEMENT = 0.06
_NEAR_COPY_GAP = 4
_TWIN_GAP = 25
_RARE_CLASS = 0.02  # of an even share
_USEFUL_SKILL = 0.2  # of the best member's


@dataclass(frozen=True)
class Panel:
    """Arrays run over all members. `judges` are the distinct ones that agree with others beyond chance."""

    agreement: np.ndarray  # (members, members), on the samples that both answered
    overlap: np.ndarray  # (members, members), how many those are
    shares: np.ndarray  # (members, classes), how often each gives each answer
    constant: np.ndarray
    original: np.ndarray  # the first member of which each is a copy, or itself
    skill: np.ndarray  # a first guess: 0 at chance, 1 when perfect
    judges: np.ndarray

    @property
    def class_count(self) -> int:
        """Of those in real use: one stray answer does not make a binary task a three-class one."""
        shares = self.shares[self.judges].sum(axis=0)
        return max(2, int((shares > _RARE_CLASS * shares.mean()).sum()))

    @property
    def distinct(self) -> np.ndarray:
        return np.flatnonzero((self.original == np.arange(len(self.original))) & ~self.constant)


def convene(ballots: Ballots, classes: int) -> Panel:
    overlap = (ballots.answered * ballots.repeats @ ballots.answered.T).astype(float)
    weighted = ballots.chosen * ballots.option_repeats
    agreement = weighted @ ballots.chosen.T / np.maximum(overlap, 1)
    answers = ballots.answers.astype(np.intp)
    counts = np.stack([np.bincount(answers, row, classes) for row in weighted])
    shares = counts / ballots.answer_counts[:, None]
    constant = (counts > 0).sum(axis=1) <= 1
    original = _originals(agreement, overlap, agreement - shares @ shares.T)
    distinct = np.flatnonzero((original == np.arange(len(original))) & ~constant)
    skill, judges = np.zeros(len(original)), distinct
    if len(distinct) > 1:
        among = np.ix_(distinct, distinct)
        skill[distinct] = _skills(agreement[among], overlap[among], shares[distinct])
        noise = 3 / np.sqrt(ballots.answer_counts * len(distinct))
        useful = np.flatnonzero(skill > np.maximum(_USEFUL_SKILL * skill.max(), noise))
        judges = useful if len(useful) > 1 else distinct
    return Panel(agreement, overlap, shares, constant, original, skill, judges)


def _originals(agreement: np.ndarray, overlap: np.ndarray, beyond_chance: np.ndarray) -> np.ndarray:
    """Copies always agree. Near copies are a group far nearer to each other than to anyone else.

    A group of excellent members looks the same, but then the rest agree more with it than with each other.
    """
    answers, members = overlap.diagonal(), np.arange(len(agreement))
    apart = np.where(overlap >= 0.98 * np.maximum.outer(answers, answers), 1 - agreement, 1)
    np.fill_diagonal(apart, 0)
    original = (apart == 0).argmax(axis=1)
    for member in np.flatnonzero(((apart > 0) & (apart <= _NEAR_COPY_DISAGREEMENT)).any(axis=1)):
        nearest = np.unique(apart[member])[1:]
        gaps = (nearest[:-1] <= _NEAR_COPY_DISAGREEMENT) & (nearest[:-1] * _NEAR_COPY_GAP < nearest[1:])
        group = apart[member] <= nearest[:-1][gaps].max(initial=0)
        rest = np.flatnonzero(~group & (original == members))
        witnesses = rest[np.argsort(-beyond_chance[member, rest])[:3]]
        among = beyond_chance[np.ix_(witnesses, witnesses)][np.triu_indices(len(witnesses), 1)]
        twins = len(rest) > group.sum() and apart[member, group].max() * _TWIN_GAP < apart[member, rest].min()
        if twins or (len(witnesses) == 3 and among.mean() > beyond_chance[member, witnesses].mean()):
            original[group] = original[group].min()
    return original[original]


def _skills(agreement: np.ndarray, overlap: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Agreement beyond chance is about the product of two members' skills: find that one factor."""
    chance = shares @ shares.T
    beyond = (agreement - chance) / (1 - chance).mean()
    weights = overlap * (1 - np.eye(len(overlap)))
    skill = np.full(len(beyond), 0.5)
    for _ in range(30):
        skill = (skill + (weights * beyond) @ skill / np.maximum(weights @ skill**2, 1e-9)).clip(-2, 2) / 2
    # The factor's sign is arbitrary. This is where "the members are mostly right" comes in.
    return skill if skill.sum() >= 0 else -skill
