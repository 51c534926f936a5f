"""What a few true labels say about all the samples, and which samples to label next.

A sample's true class is modelled from its votes, by Bayesian logistic regression around the label-free
beliefs. Such a model does not care how samples came to be labelled, as long as the choice saw only votes and
earlier labels. So asked-for and random labels mix freely, in any order and in any number of rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from foretrain.ensemble.accuracy import Estimate
from foretrain.ensemble.votes import VoteMatrix

DRAWS = 160
_DRAWS_AT_ONCE = 32
_MOST_FITTED_CELLS = 4_000_000
_MOST_LEADERS = 32
_MOST_CLASS_TERMS = 10
_DISSENT = 3  # how fast a sample stops being unanimous, for each strong member that differs
_FEW = 0.08  # in a large pool, it stays unanimous until about this share of the crowd differs
_LEADING = 4  # about so many members count as the leading ones
_UNITY = 8  # how fast they stop being united as some differ
_RANDOM_EVERY = 5
_SHARPNESS_OF_ASKING = 3  # samples are drawn by this power of their gain
_TIE = 0.003  # rivals this near in accuracy share the chance of being the best

# The prior is a mixture, in log odds. First, any one member may know better than the crowd.
_LEADS = (1.5, 3.2)  # the weight that it then gains
_NO_LEADER = 0.2  # the chance that none does
_FLATTENING = 0.25  # the share of its say on contested samples that the crowd loses, for each unit of lead
# Second, the members may share fewer mistakes than the votes suggest, or more. Each row holds a chance, and
# the shift of the crowd's terms: its sharpness, any answer, the size of the majority, and unanimity.
_SHARED_MISTAKES = np.array([[0.35, 0, 2, 1, 2.5], [0.55, 0, 0, 0, 0.3], [0.1, 0, -0.5, -0.5, -1.7]])
# The spread around each of those.
_MEMBER_SPREAD = 0.9  # shared among all the members
_CROWD_SPREAD = (0.25, 0.7, 0.5, 0.9, 1.0)
_CLASS_SPREAD = 0.4
# Third, all that may be far off. Labels that contradict it then pick the prior that is so many times looser.
_LOOSENING = 3
_FAR_OFF = 0.05  # the chance of that
_FLOOR = 0.02  # the share of samples on which the votes say nothing, for each unit of discord


@dataclass(frozen=True)
class _Mixture:
    """Normal components that share a covariance."""

    modes: np.ndarray
    evidence: np.ndarray  # each one's log chance, up to a constant
    covariance: np.ndarray
    # The true log density, up to a constant, of some coefficients in the given components.
    log_density: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda _, components: 0.0 * components


@dataclass(frozen=True)
class Posterior:
    beliefs: np.ndarray  # (options,) the chance that each is right
    deviations: np.ndarray  # (DRAWS, options) how far truths that fit the labels lie from `beliefs`


@dataclass(frozen=True)
class _Design:
    """The regression's terms for each option: of each member, of the crowd, and of common classes."""

    matrix: VoteMatrix
    prior: np.ndarray
    offset: np.ndarray  # (options,) the scores that give the label-free beliefs
    terms: np.ndarray  # (terms, options)

    @classmethod
    def of(
        cls,
        matrix: VoteMatrix,
        estimate: Estimate,
        voice: np.ndarray,
        strength: np.ndarray,
        leading: np.ndarray,
    ) -> "_Design":
        prior = estimate.consensus.prior
        offered = prior.astype(np.float32)[matrix.answers]
        floor = _FLOOR * estimate.discord + 1e-3
        beliefs = (1 - floor) * _label_free(matrix, estimate) + floor * offered
        unchosen = matrix.per_option(1 - matrix.per_sample(offered))
        doubt = np.maximum(matrix.per_option(1 - matrix.per_sample(beliefs)), floor * unchosen)
        doubt, unchosen = (np.where(unchosen > 1e-6, share, 1) for share in (doubt, unchosen))
        odds = np.log(beliefs / doubt)
        crowd = (voice * strength).astype(np.float32) @ matrix.chosen
        crowd /= matrix.per_option(matrix.per_sample(crowd))
        # Measured from the crowd, so that what contested samples teach leaves the unanimous ones alone.
        members = matrix.chosen - crowd * matrix.per_option(matrix.answered)
        backing = strength.astype(np.float32) @ matrix.chosen
        dissent = matrix.per_option(matrix.per_sample(backing)) - backing
        nearly_all = 1 / (1 + ((1 - crowd).clip(0) / _FEW) ** 3)
        united = np.maximum(np.exp(-_DISSENT * dissent), nearly_all) * crowd
        split = 1 - matrix.per_option(matrix.per_sample(united))
        classes = matrix.answers == np.argsort(-prior)[:_MOST_CLASS_TERMS, None]
        # Samples are asked for because the leading members differ on them, so the model must see that too.
        leaders = leading.astype(np.float32) @ matrix.chosen
        leaders /= matrix.per_option(matrix.per_sample(leaders))
        crowd_terms = [odds * split, split, crowd * split, united, leaders**_UNITY]
        terms = np.vstack([members, *crowd_terms, classes * (1 + split) / 2], dtype=np.float32)
        return cls(matrix, prior, odds - np.log(offered / unchosen), terms)

    def beliefs(self, coefficients: np.ndarray) -> np.ndarray:
        return self.matrix.softmax(self.offset + coefficients.astype(np.float32) @ self.terms, self.prior)[0]

    def log_likelihood(self, coefficients: np.ndarray, truth: np.ndarray) -> np.ndarray:
        scores = self.offset + coefficients.astype(np.float32) @ self.terms
        return scores @ truth.astype(float) - self.matrix.softmax(scores, self.prior)[1].sum(
            axis=-1, dtype=float
        )


def infer(
    matrix: VoteMatrix,
    labels: np.ndarray,
    labelled: VoteMatrix | None,
    estimate: Estimate,
    voice: np.ndarray,
    rng: np.random.Generator,
) -> Posterior:
    """`labels` holds each row's class, or a negative number. `labelled` holds the labelled rows' votes."""
    errors = 1 - matrix.member_accuracies(_label_free(matrix, estimate)) + 1e-3
    skill = errors.min() / errors
    merit = np.log(voice) - 0.5 / skill  # each one's log chance of leading
    wins = 0 if labelled is None else labelled.chosen @ (_truth(labelled, labels) - 0.5)
    hopeful = np.argsort(-merit - wins)
    leading = np.exp(-hopeful.argsort() / min(_LEADING, len(voice) / 5)) + 1e-6
    design = _Design.of(matrix, estimate, voice, skill**3, leading)
    spread = np.r_[_MEMBER_SPREAD * np.sqrt(voice * skill / (voice @ skill)), _CROWD_SPREAD]
    spread = np.pad(spread, (0, len(design.terms) - len(spread)), constant_values=_CLASS_SPREAD)
    centres, weights, leaders = _scenarios(merit, len(spread))
    fits = [_Mixture(centres, np.log(weights), np.diag(spread**2))]
    if labelled is not None:
        truth, seen = _truth(labelled, labels), _Design.of(labelled, estimate, voice, skill**3, leading)
        most = min(_MOST_LEADERS, 1 + _MOST_FITTED_CELLS // (6 * len(truth)))
        kept = np.isin(leaders, [-1, *hopeful[:most]])
        centres, weights = centres[kept], weights[kept]
        fits = [
            _fit(seen, truth, centres, (1 - _FAR_OFF) * weights, spread),
            _fit(
                seen,
                truth,
                centres,
                _FAR_OFF * weights,
                _LOOSENING * spread.clip(_MEMBER_SPREAD / len(voice) ** 0.5),
            ),
        ]

    coefficients = _drawn(fits, rng)
    known, steadiness = matrix.per_option(labels[matrix.samples] >= 0), matrix.option_repeats**-0.5
    truths, total = np.empty((DRAWS, len(known)), np.float32), np.zeros(len(known), np.float32)
    for start in range(0, DRAWS, _DRAWS_AT_ONCE):
        chances = design.beliefs(coefficients[start : start + _DRAWS_AT_ONCE])
        total += chances.sum(axis=0)
        truths[start : start + _DRAWS_AT_ONCE] = chances + (matrix.draw(chances, rng) - chances) * steadiness
    truths -= truths.mean(axis=0)
    truths *= ~known
    return Posterior(np.where(known, _truth(matrix, labels), total / DRAWS), truths)


def _drawn(fits: list[_Mixture], rng: np.random.Generator) -> np.ndarray:
    """(DRAWS, terms): evenly spaced through the components, and in mirrored pairs, for a steady mean.

    Labels that show no mistake rule out only one side of a normal distribution. So each draw takes its side
    by the true density.
    """
    evidence, pairs = np.array([fit.evidence for fit in fits]), DRAWS // 2
    chances = np.exp(evidence - evidence.max()).ravel()
    order = np.argsort(chances)
    picked = order[
        np.searchsorted(np.cumsum(chances[order]), (np.arange(pairs) + 0.5) / pairs * chances.sum())
    ]
    draws = []
    for number, fit in enumerate(fits):
        components = picked[picked // len(fit.modes) == number] % len(fit.modes)
        modes = fit.modes[components]
        noise = rng.normal(size=modes.shape) @ np.linalg.cholesky(fit.covariance).T
        ahead, behind = (fit.log_density(modes + side * noise, components) for side in (1, -1))
        luck = rng.random(len(modes)) + np.arange(2)[:, None]
        draws += list(modes + np.where(luck < 1 + np.tanh((ahead - behind) / 2), 1, -1)[..., None] * noise)
    return np.vstack(draws)


def _label_free(matrix: VoteMatrix, estimate: Estimate) -> np.ndarray:
    return np.mean([camp.beliefs(matrix) for camp in estimate.camps] or [estimate.beliefs(matrix)], axis=0)


def _truth(matrix: VoteMatrix, labels: np.ndarray) -> np.ndarray:
    return (matrix.answers == matrix.per_option(labels[matrix.samples])).astype(np.float32)


def _scenarios(merit: np.ndarray, terms: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prior's components: their mean coefficients, their chances, and each one's leader, or -1."""
    count, hopes = len(merit), np.exp(np.maximum(merit - merit.max(), -20))
    lead = np.eye(count, terms)
    lead[:, count] = -_FLATTENING
    # A member's term is measured from the crowd, so alone it would add nothing where the two agree.
    lead[:, count + 2] = 1
    centres = np.vstack([np.zeros(terms), *(weight * lead for weight in _LEADS)])
    chances = np.r_[_NO_LEADER, np.tile(hopes / hopes.sum() * (1 - _NO_LEADER) / len(_LEADS), len(_LEADS))]
    leaders = np.r_[-1, np.tile(np.arange(count), len(_LEADS))]
    shifts = np.pad(_SHARED_MISTAKES[:, 1:], [(0, 0), (count, terms - count - _SHARED_MISTAKES[0, 1:].size)])
    return (
        (shifts[:, None] + centres).reshape(-1, terms),
        np.outer(_SHARED_MISTAKES[:, 0], chances).ravel(),
        np.tile(leaders, len(shifts)),
    )


def _fit(
    design: _Design, truth: np.ndarray, centres: np.ndarray, weights: np.ndarray, spread: np.ndarray
) -> _Mixture:
    """The posterior by Laplace's method, with one curvature for all the components."""
    precision = spread**-2
    mean = mode = weights @ centres / weights.sum()
    for _ in range(30):  # Newton's method on a convex problem
        beliefs = design.beliefs(mode)
        curvature = design.matrix.covariance(design.terms, beliefs) + np.diag(precision)
        step = np.linalg.solve(curvature, design.terms @ (truth - beliefs) - precision * (mode - mean))
        largest = np.abs(step.astype(np.float32) @ design.terms).max()
        mode = mode + step / max(1, largest / 3)
        if largest < 0.02:
            break
    covariance = np.linalg.inv(curvature)
    modes = mode + (centres - mean) * precision @ covariance
    for _ in range(5):
        slopes = (truth - design.beliefs(modes)) @ design.terms.T - precision * (modes - centres)
        modes += 0.6 * slopes @ covariance  # damped, since the curvature is another point's

    def log_density(coefficients: np.ndarray, components: np.ndarray) -> np.ndarray:
        strain = (coefficients - centres[components]) ** 2 @ precision / 2
        return design.log_likelihood(coefficients, truth) - strain

    evidence = np.log(weights) + log_density(modes, np.arange(len(modes)))
    return _Mixture(
        modes, evidence + np.linalg.slogdet(covariance * precision)[1] / 2, covariance, log_density
    )


def contested(
    matrix: VoteMatrix, beliefs: np.ndarray, choices: np.ndarray, accuracies: np.ndarray
) -> np.ndarray:
    """(samples,) how far a label should set rivals apart, each counted by its chance of being the best.

    `choices` (rivals, options) holds their answers, and `accuracies` (rivals, DRAWS) what they may score.
    """
    nearness = np.exp((accuracies - accuracies.max(axis=0)) / _TIE)
    hopes = (nearness / nearness.sum(axis=0)).mean(axis=1) ** 0.5  # the root keeps outsiders in the race
    backing = (hopes / hopes.sum()).astype(np.float32) @ choices
    gains = matrix.per_sample(beliefs * backing * (1 - backing)).clip(0)
    return gains / max(gains.sum(), 1e-9)


def labelling_order(gains: np.ndarray, labelled: int, members: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in `gains`. Most are drawn by it, which varies them more than taking the largest would.

    Every fifth is drawn evenly, since only such labels can show a mistake that all members share. A few
    members are soon told apart, so among them up to every second is.
    """
    every = min(_RANDOM_EVERY, max(2, members - 1))
    decisive = np.argsort(-_SHARPNESS_OF_ASKING * np.log(gains + 1e-12) - rng.gumbel(size=len(gains)))
    turns = np.arange(2 * len(gains))
    is_random = (labelled + turns) % every == every - 1
    merged = np.empty(len(turns), int)
    merged[~is_random] = np.resize(decisive, np.count_nonzero(~is_random))
    merged[is_random] = np.resize(rng.permutation(len(gains)), np.count_nonzero(is_random))
    return merged[np.sort(np.unique(merged, return_index=True)[1])]
