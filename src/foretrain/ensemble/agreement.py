"""Who agrees with whom: copies, families, camps, and the members whose votes are worth counting."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foretrain.ensemble.votes import VoteMatrix

CONSTANT = "constant"
UNINFORMATIVE = "near chance or worse"

_USEFUL_SKILL = 0.2  # of the best member's
# Distances are disagreements, as a share of that of chance.
_WIDEST_FAMILY = 0.25
_FARTHEST_DISSENTER = 0.7
# A group's distances within, as a share of that to the nearest member outside it.
_DISTINCT_GROUP = 0.6
_TIGHT_GROUP = 0.25
_NEAR_COPIES = 0.04
_BYPASSING = 0.8  # the outsiders' distance to each other, as a share of theirs to the group
_LEAST_CAMP = 0.25  # of the members
_LEAST_OPPOSED_CAMP = 0.4  # for one that gives the opposite answers
_CAMP_LIKENESS = 3  # how many times more united one camp may be than the other


@dataclass(frozen=True)
class Agreement:
    """Arrays run over all members. `voters` are the informative ones, but only one of each family."""

    rates: np.ndarray  # (members, members), on the samples that both answered
    overlap: np.ndarray  # (members, members), how many those are
    shares: np.ndarray  # (members, classes), how often each gives each answer
    constant: np.ndarray
    distinct: np.ndarray  # the members that are neither constant nor an exact copy of an earlier one
    informative: np.ndarray  # those of them that agree with the others beyond chance
    original: np.ndarray  # the member that speaks for each one's family, or itself
    skill: np.ndarray  # a first guess: 0 at chance, 1 when perfect
    voters: np.ndarray
    camps: list[np.ndarray]  # none, or two sides of which either may be the right one

    @classmethod
    def of(cls, matrix: VoteMatrix, classes: int) -> "Agreement":
        overlap = (matrix.answered * matrix.repeats @ matrix.answered.T).astype(float)
        weighted = matrix.chosen * matrix.option_repeats
        rates = weighted @ matrix.chosen.T / np.maximum(overlap, 1)
        answers = matrix.answers.astype(np.intp)
        counts = np.stack([np.bincount(answers, row, classes) for row in weighted])
        shares = counts / matrix.answer_counts[:, None]
        chance, constant = shares @ shares.T, (counts > 0).sum(axis=1) <= 1
        # Members that answer different samples are not alike, however well they agree on the rest.
        same_samples = overlap >= 0.9 * np.maximum.outer(overlap.diagonal(), overlap.diagonal())
        distances = np.where(same_samples, (1 - rates) / (1 - chance).clip(1e-9), 1)
        np.fill_diagonal(distances, 0)
        original = (distances == 0).argmax(axis=1)
        distinct = np.flatnonzero((original == np.arange(len(original))) & ~constant)

        skill = _skills(rates - chance, 1 - chance, overlap, distinct)
        noise = 3 / np.sqrt(matrix.answer_counts * max(len(distinct), 1))
        least = np.maximum(_USEFUL_SKILL * np.abs(skill).max(), noise)
        opinionated = np.flatnonzero(np.abs(skill) > least)
        groups = list(_clusters(distances, opinionated))
        camps = _camps(distances, groups)
        for group, is_family in _tight_groups(distances, groups, opinionated):
            if is_family:
                original[group] = group[distances[np.ix_(group, group)].sum(axis=1).argmin()]
            elif not camps and 2 * len(group) > len(opinionated):
                camps = [group, np.setdiff1d(opinionated, group)]
        original = original[original]
        voices = np.unique(original[opinionated])
        if skill[voices].sum() < 0:  # this is where "the members are mostly right" comes in
            skill = -skill
        informative = np.flatnonzero(skill > least) if (skill > least).sum() > 1 else distinct
        voters = np.unique(original[informative])
        return cls(rates, overlap, shares, constant, distinct, informative, original, skill, voters, camps)


def _skills(beyond: np.ndarray, room: np.ndarray, overlap: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Agreement beyond chance is about the product of two members' skills: find those, up to a sign."""
    skills, among = np.zeros(len(beyond)), np.ix_(members, members)
    if len(members) > 1:
        weights = overlap[among] * (1 - np.eye(len(members)))
        products = weights * beyond[among] / room[among].mean()
        skill = np.sign(products[np.abs(products).sum(axis=1).argmax()] + 1e-9) / 2
        for _ in range(30):
            skill = (skill + products @ skill / np.maximum(weights @ skill**2, 1e-9)).clip(-2, 2) / 2
        skills[members] = skill
    return skills


def _clusters(distances: np.ndarray, members: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The pairs of groups that average linkage joins, nearest first. SciPy's takes longer to import."""
    groups = list(members[:, None])
    between = distances[np.ix_(members, members)] + np.diag(np.full(len(members), np.inf))
    for _ in range(len(members) - 1):
        kept, joined = divmod(int(between.argmin()), len(members))
        yield groups[kept], groups[joined]
        sizes = len(groups[kept]), len(groups[joined])
        between[kept] = between[:, kept] = (sizes[0] * between[kept] + sizes[1] * between[joined]) / sum(
            sizes
        )
        between[joined] = between[:, joined] = np.inf
        groups[kept] = np.concatenate([groups[kept], groups[joined]])


def within(distances: np.ndarray, group: np.ndarray) -> float:
    """The mean distance between two different members of a group."""
    return float(distances[np.ix_(group, group)].sum() / max(len(group) * (len(group) - 1), 1))


def _tight_groups(
    distances: np.ndarray, groups: list[tuple[np.ndarray, np.ndarray]], members: np.ndarray
) -> Iterator[tuple[np.ndarray, bool]]:
    """Groups far nearer to each other than to anyone else, smallest first, and whether each is a family.

    A group of excellent members looks the same, but then the others agree more with it than with each other.
    """
    for group in (np.sort(np.concatenate(pair)) for pair in groups[:-1]):
        if (widest := distances[group][:, group].max()) > _WIDEST_FAMILY:
            continue
        others = np.setdiff1d(members, group, assume_unique=True)
        outside = distances[np.ix_(group, others)].mean(axis=0)
        nearest, tightness = np.argsort(outside)[:3], within(distances, group) / max(outside.min(), 1e-9)
        if widest > _DISTINCT_GROUP * outside.min():
            continue
        if len(others) > 1:
            bypassed = within(distances, others[nearest]) < _BYPASSING * outside[nearest].mean()
            yield group, bypassed or tightness < _TIGHT_GROUP
        elif tightness < _TIGHT_GROUP and outside.min() < _FARTHEST_DISSENTER:
            yield group, tightness < _NEAR_COPIES


def _camps(distances: np.ndarray, groups: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """Two sizeable sides that are about as united."""
    for first, second in reversed(groups):
        small, large = sorted((first, second), key=len)
        gap, count = distances[np.ix_(small, large)].mean(), sum(map(len, groups[-1]))
        tighter, looser = sorted(within(distances, side) for side in (small, large))
        if len(small) >= max(2, (_LEAST_CAMP if gap < 1 else _LEAST_OPPOSED_CAMP) * count):
            united = looser < min(_DISTINCT_GROUP * gap, max(_CAMP_LIKENESS * tighter, _TIGHT_GROUP * gap))
            return [large, small] if united else []
    return []
