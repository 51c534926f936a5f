"""A linear head on fixed features, solved in closed form: ridge regression on one-hot labels.

Leave-one-out scores have a closed form too. They choose the penalty, and the temperature that turns the
regression's outputs into calibrated logits, so no image is held out.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from foretrain.core.errors import InputError

_LAST_SHARE = 0.25  # of the features' total variance; the depths share the rest
_VARIANCE_FLOOR = 1e-3  # of a block's mean variance, so that a dead channel is not blown up
_PENALTIES = [2 ** (step / 2) for step in range(-14, 13)]  # for features of total variance 1
_SHARPNESSES = [
    2 ** (step / 8) for step in range(-16, 113)
]  # inverse temperatures; many classes need high ones
_TUNED_CAUTION, _TUNED_SMOOTHING = 2.0, 0.03  # a factor on the penalty, and label smoothing
_CHUNK_ROWS = 2048
_LARGEST_GROUP = 64  # a larger one is left out in pieces, since the time grows with its square
_SCORED_ROWS = 4096  # the most whose leave-one-out scores are worked out


@dataclass(frozen=True)
class Head:
    weight: Tensor
    bias: Tensor
    scored: Tensor  # training rows
    left_out: Tensor  # their logits, each from the head solved without its group

    def logits(self, features: Tensor) -> Tensor:
        return features @ self.weight.T + self.bias

    @torch.no_grad()
    def copy_to(self, linear: nn.Linear) -> None:
        linear.weight.copy_(self.weight)
        linear.bias.copy_(self.bias)


def solve(
    features: Tensor,
    labels: Tensor,
    classes: int,
    widths: Sequence[int],
    *,
    groups: Tensor | None = None,
    balance: bool = False,
    tuned: bool = False,
) -> Head:
    """On a CPU. `widths` part the features into blocks, the last layer first.

    Rows of one of the `groups`, such as the copies of an image, are left out together, or each would give
    the others away. `balance` gives each class the same weight. `tuned` says that the net was trained on
    these very images, which makes the leave-one-out scores too hopeful.
    """
    count, width = features.shape
    weights = 1 / labels.bincount()[labels].float() if balance else torch.ones(count)
    weights *= count / weights.sum()
    chunks = torch.arange(count).split(_CHUNK_ROWS)
    mean = torch.stack([weights[rows] @ features[rows] for rows in chunks]).sum(0) / count
    variance = (
        torch.stack([weights[rows] @ (features[rows] - mean).square() for rows in chunks]).sum(0) / count
    )
    if not variance.isfinite().all():
        raise InputError("The net's features are not finite numbers. Check its weights, or try another net.")
    scale, root = _scales(variance, widths), weights.sqrt()[:, None]
    prior = labels.bincount(weights, classes) / count

    def inputs(rows: Tensor) -> Tensor:
        return (features[rows] - mean).mul_(scale).mul_(root[rows])

    def targets(rows: Tensor) -> Tensor:
        return (functional.one_hot(labels[rows], classes) - prior) * root[rows]

    # Whichever Gram matrix is smaller is factored. Either way, `axes` holds the scored rows on the principal
    # axes, and a penalty's fit of them is axes @ (moments / (spectrum + penalty)).
    by_size = _scored_groups(torch.arange(count) if groups is None else groups)
    scored = torch.cat([rows.flatten() for rows in by_size])
    if count <= width:
        everything = inputs(torch.arange(count))
        spectrum, vectors = _factored(everything @ everything.T)
        duals = vectors.T @ targets(torch.arange(count))
        axes, moments = vectors[scored] * spectrum.sqrt(), duals * spectrum.sqrt()[:, None]
    else:
        gram, products = torch.zeros(width, width), torch.zeros(width, classes)
        for rows in chunks:
            part = inputs(rows)
            gram.addmm_(part.T, part)
            products.addmm_(part.T, targets(rows))
        spectrum, vectors = _factored(gram)
        axes, moments = inputs(scored) @ vectors, vectors.T @ products
    wanted, lengths = targets(scored), [rows.numel() for rows in by_size]

    def left_out_errors(penalty: float) -> Tensor:
        inverse, parts = 1 / (spectrum + penalty), []
        errors = wanted - axes @ (inverse[:, None] * moments)
        for rows, own_axes, own_errors in zip(
            by_size, axes.split(lengths), errors.split(lengths), strict=True
        ):
            block = own_axes.view(*rows.shape, -1)
            leverage = (block * inverse) @ block.mT + root[rows] * root[rows].mT / count
            spare = (1 + 1e-6) * torch.eye(rows.shape[1]) - leverage
            parts.append(torch.linalg.solve_ex(spare, own_errors.view(*rows.shape, -1))[0].flatten(0, 1))
        return torch.cat(parts).nan_to_num()

    penalty = min(
        _PENALTIES,
        key=lambda penalty: float(left_out_errors(penalty).square().sum()),
    )
    penalty *= _TUNED_CAUTION if tuned else 1
    scores = (wanted - left_out_errors(penalty)) / root[scored] + prior
    sharpness = _sharpness(
        scores, labels[scored], weights[scored], _TUNED_SMOOTHING if tuned else 1 / (count + 1)
    )
    if count <= width:
        solution = everything.T @ (vectors @ (duals / (spectrum + penalty)[:, None]))
    else:
        solution = vectors @ (moments / (spectrum + penalty)[:, None])
    weight = sharpness * scale * solution.T
    return Head(weight, sharpness * prior - weight @ mean, scored, sharpness * scores)


def _scored_groups(groups: Tensor) -> list[Tensor]:
    """The rows of some random groups, as one (groups, size) tensor for each size."""
    members = groups.argsort(stable=True).split(groups.unique(return_counts=True)[1].tolist())
    by_size, room = defaultdict(list), _SCORED_ROWS
    for group in torch.randperm(len(members), generator=torch.Generator().manual_seed(0)).tolist():
        for piece in members[group][:room].split(_LARGEST_GROUP):
            by_size[len(piece)].append(piece)
        if (room := room - len(members[group])) <= 0:
            break
    return list(map(torch.stack, by_size.values()))


def _factored(gram: Tensor) -> tuple[Tensor, Tensor]:
    spectrum, vectors = torch.linalg.eigh(gram)
    return spectrum.clamp_(min=0), vectors


def _scales(variance: Tensor, widths: Sequence[int]) -> Tensor:
    """Standardises each feature, then gives each block its share of a total variance of 1."""
    others = len(widths) - 1
    shares = [_LAST_SHARE, *[(1 - _LAST_SHARE) / others] * others] if others else [1.0]
    blocks = zip(variance.split(list(widths)), shares, strict=True)
    return torch.cat(
        [
            (share / len(block) / (block + _VARIANCE_FLOOR * block.mean() + 1e-12)).sqrt()
            for block, share in blocks
        ]
    )


def _sharpness(scores: Tensor, labels: Tensor, weights: Tensor, smoothing: float) -> float:
    """The one of least log loss. The smoothing keeps it finite where no image is wrong."""

    def loss(sharpness: float) -> float:
        return float(
            weights
            @ functional.cross_entropy(
                sharpness * scores, labels, reduction="none", label_smoothing=smoothing
            )
        )

    return min(_SHARPNESSES, key=loss)
