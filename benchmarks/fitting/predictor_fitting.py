"""Fits the predictor's model, and then the shape of its errors."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch.nn import functional

from benchmarks.fitting.predictor_data import Measured
from foretrain.core.result import LEVEL
from foretrain.netsearch.predictor import (
    Errors,
    Guess,
    Model,
    Points,
    Profile,
    deficits,
    floor_and_headroom,
    logit,
    scaled,
    scaling,
    squared_distances,
    traits,
)

MEMBERS = 16
HIDDEN = 24
DEFICITS = 4
STEPS = 250
JITTER = 0.2  # noise on the scaled features, which keeps the fit smooth
PENALTIES = {"hidden": 0.003, "output": 0.003, "direct": 0.003, "sensitivity": 0.003}
TASK_PENALTY = 0.005  # on each task's own headroom and sensitivities, which a new dataset does without
GENTLEST = 0.15  # errors count relative to a net's deficit plus this, so the best nets are told apart
ACCURACY_WEIGHT = 10

Unseen = list[tuple[Profile, Guess, np.ndarray]]
"""For each task: the guesses of a model that saw neither its family nor its nets, and the accuracies."""


def fit_model(measured: Measured, mask: np.ndarray, members: int = MEMBERS) -> Model:
    """A model with no shape of errors yet."""
    profiles, groups = zip(*measured.by_task(mask), strict=True)
    rows = np.concatenate(groups)
    _, firsts, nets = np.unique(measured.nets[rows], return_index=True, return_inverse=True)
    features, task_traits = measured.features[rows[firsts]], np.stack([traits(each) for each in profiles])
    scalings = {"feature_scaling": scaling(features), "trait_scaling": scaling(task_traits)}
    positions = scaled(features, scalings["feature_scaling"])
    weights = _descend(
        positions,
        scaled(task_traits, scalings["trait_scaling"]),
        np.array([floor_and_headroom(profile) for profile in profiles]),
        torch.from_numpy(nets),
        torch.from_numpy(np.repeat(np.arange(len(groups)), [len(group) for group in groups])),
        measured.accuracy[rows],
        members,
    )
    gaps = np.sqrt(np.sort(squared_distances(positions, positions))[:, 1])
    return Model({**weights, **scalings, "measured": positions, "far": np.quantile(gaps, [0.95])})


def _descend(positions, task_traits, ranges, nets, tasks, accuracy, members):
    """All members at once. Each weighs the nets at random, so they disagree where evidence is thin."""
    generator = torch.Generator().manual_seed(0)
    odds = logit(accuracy)
    positions, task_traits, ranges, accuracy, odds = (
        torch.tensor(array, dtype=torch.float32) for array in (positions, task_traits, ranges, accuracy, odds)
    )
    floor, headroom = ranges[tasks].T
    kept = (odds - floor) / headroom
    best = torch.stack([kept[tasks == task].quantile(0.95) for task in range(len(ranges))])[tasks]

    def start(*shape, spread=0.0, mean=0.0):
        return (mean + spread * torch.randn(members, *shape, generator=generator)).requires_grad_()

    weights = {
        "hidden": start(positions.shape[1], HIDDEN, spread=0.1),
        "hidden_bias": start(1, HIDDEN, spread=0.5),
        "output": start(HIDDEN, DEFICITS, spread=0.1),
        "direct": start(positions.shape[1], DEFICITS),
        "output_bias": start(1, DEFICITS, mean=-3.0),
        "sensitivity": start(task_traits.shape[1], DEFICITS),
        "ceiling": start(1),
    }
    own_sensitivity, own_headroom = start(len(ranges), DEFICITS), start(len(ranges))
    draws = torch.empty(members, len(positions)).exponential_(generator=generator)[:, nets]
    emphasis = draws / draws.sum(1, keepdim=True)
    optimizer = torch.optim.Adam([*weights.values(), own_sensitivity, own_headroom])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=STEPS, pct_start=0.1)
    for _ in range(STEPS):
        jittered = positions + JITTER * torch.randn(positions.shape, generator=generator)
        hurt = (task_traits @ weights["sensitivity"] + own_sensitivity).exp().index_select(1, tasks)
        lost = (deficits(weights, jittered, torch).index_select(1, nets) * hurt).sum(2)
        share = (1 + own_headroom.index_select(1, tasks) / headroom) * (weights["ceiling"] - lost).exp()
        deficit = 1 - ((share.detach() + kept) / 2 / best).clamp(max=1)
        miss = (share - kept) / best / (GENTLEST + deficit)
        loss = functional.smooth_l1_loss(miss, torch.zeros_like(miss), beta=0.2, reduction="none")
        loss = loss + ACCURACY_WEIGHT * ((floor + headroom * share).sigmoid() - accuracy) ** 2
        penalty = sum(rate * weights[name].square().sum() for name, rate in PENALTIES.items())
        penalty = penalty + TASK_PENALTY * (own_sensitivity.square().sum() + own_headroom.square().sum())
        optimizer.zero_grad()
        ((loss * emphasis).sum() + penalty).backward()
        optimizer.step()
        schedule.step()
    return {name: part.detach().double().numpy() for name, part in weights.items()}


def with_errors(model: Model, unseen: Unseen) -> Model:
    """The Gaussian process by maximum likelihood, then the intervals' ends from the misses' own quantiles."""
    start = np.log(
        Errors(forecast=1, least=0.02, deficit=0.1, disagreement=1, sensitivity=0.5, seed=0.3, length=1)
    )

    def surprise(logs: np.ndarray) -> float:
        errors, total = Errors(*np.exp(logs)), np.square(logs - start).sum() / 2
        for profile, guess, accuracy in unseen:
            factor = np.linalg.cholesky(_covariance(profile, guess, errors))
            total += np.square(np.linalg.solve(factor, logit(accuracy) - guess.odds)).sum() / 2
            total += np.log(factor.diagonal()).sum()
        return total

    errors = Errors(*np.exp(minimize(surprise, start, method="L-BFGS-B", options={"ftol": 1e-4}).x))
    cold, informed = [], []
    for profile, guess, accuracy in unseen:
        covariance, misses = _covariance(profile, guess, errors), logit(accuracy) - guess.odds
        precision = np.linalg.inv(covariance)
        cold.extend(misses / np.sqrt(covariance.diagonal()))
        informed.extend(precision @ misses / np.sqrt(precision.diagonal()))  # given the task's other runs
    quantiles = np.quantile([cold, informed], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1).T
    return Model({**model.weights, "errors": np.array(errors), "quantiles": quantiles})


def _covariance(profile: Profile, guess: Guess, errors: Errors) -> np.ndarray:
    points = Points.of(guess, profile, errors)
    return points.covariance(points, 1.0, errors) + np.diag(points.noise)


def fit_all(measured: Measured) -> tuple[dict[str, Model], Model]:
    """Each family's model, with errors shaped on the other families' folds; and the model of all the runs."""
    models, unseen = {}, {}
    for train, test in measured.folds():
        family = str(measured.families[test][0])
        models[family] = model = fit_model(measured, train)
        unseen[family] = [
            (profile, model.guess(measured.features[rows], profile), measured.accuracy[rows])
            for profile, rows in measured.by_task(test)
        ]

    def without(family: str | None) -> Unseen:
        return [task for other, tasks in unseen.items() if other != family for task in tasks]

    whole = with_errors(fit_model(measured, np.ones(len(measured.accuracy), bool)), without(None))
    return {family: with_errors(model, without(family)) for family, model in models.items()}, whole
