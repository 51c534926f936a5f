"""A linear head on fixed features, solved in closed form: ridge regression on one-hot labels.

Leave-one-out scores have a closed form too. They choose the penalty, and the temperature that turns the
regression's outputs into calibrated logits, so no image is held out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from foretrain.data.sampling import spread_rows

_LAST_SHARE = 0.25  # of the features' total variance; the depths share the rest
_VARIANCE_FLOOR = 1e-3  # of a block's mean variance, so that a dead channel is not blown up
_PENALTIES = [2 ** (step / 2) for step in range(-14, 13)]  # for features of total variance 1
_SHARPNESSES = [2 ** (step / 8) for step in range(-16, 49)]  # inverse temperatures
_TUNED_CAUTION, _TUNED_SMOOTHING = 2.0, 0.03  # a factor on the penalty, and label smoothing
_CHUNK_ROWS = 2048
_SCORED_ROWS = 4096  # the most whose leave-one-out scores are worked out


@dataclass(frozen=True)
class Head:
    weight: Tensor
    bias: Tensor
    scored: Tensor  # training rows
    left_out: Tensor  # their logits, each from the head solved on all other rows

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
    balance: bool = False,
    tuned: bool = False,
) -> Head:
    """On a CPU. `widths` part the features into blocks, the last layer first.

    `balance` gives each class the same weight. `tuned` says that the net was trained on these very images,
    which makes the leave-one-out scores too hopeful.
    """
    count, width = features.shape
    weights = 1 / labels.bincount()[labels].float() if balance else torch.ones(count)
    weights *= count / weights.sum()
    chunks = torch.arange(count).split(_CHUNK_ROWS)
    mean = torch.stack([weights[rows] @ features[rows] for rows in chunks]).sum(0) / count
    variance = (
        torch.stack([weights[rows] @ (features[rows] - mean).square() for rows in chunks]).sum(0) / count
    )
    scale, root = _scales(variance, widths), weights.sqrt()[:, None]
    prior = labels.bincount(weights, classes) / count

    def inputs(rows: Tensor) -> Tensor:
        return (features[rows] - mean).mul_(scale).mul_(root[rows])

    def targets(rows: Tensor) -> Tensor:
        return (functional.one_hot(labels[rows], classes) - prior) * root[rows]

    # Whichever Gram matrix is smaller is factored. Either way, a penalty's fit of the scored rows is
    # basis @ (moments / (spectrum + penalty)), and their leverages are squares @ (1 / (spectrum + penalty)).
    scored = torch.from_numpy(spread_rows(count, _SCORED_ROWS))
    if count <= width:
        everything = inputs(torch.arange(count))
        spectrum, vectors = _factored(everything @ everything.T)
        basis, moments = vectors[scored] * spectrum, vectors.T @ targets(torch.arange(count))
        squares, to_features = basis * vectors[scored], everything.T
    else:
        gram, products = torch.zeros(width, width), torch.zeros(width, classes)
        for rows in chunks:
            part = inputs(rows)
            gram.addmm_(part.T, part)
            products.addmm_(part.T, targets(rows))
        spectrum, vectors = _factored(gram)
        basis, moments = inputs(scored) @ vectors, vectors.T @ products
        squares, to_features = basis.square(), None
    wanted = targets(scored)

    def left_out_errors(penalty: float) -> Tensor:
        inverse = 1 / (spectrum + penalty)
        leverage = squares @ inverse + weights[scored] / count
        return (wanted - basis @ (inverse[:, None] * moments)) / (1 - leverage).clamp(min=1e-6)[:, None]

    penalty = min(
        _PENALTIES,
        key=lambda penalty: float(left_out_errors(penalty).square().sum()),
    )
    penalty *= _TUNED_CAUTION if tuned else 1
    scores = (wanted - left_out_errors(penalty)) / root[scored] + prior
    sharpness = _sharpness(
        scores, labels[scored], weights[scored], _TUNED_SMOOTHING if tuned else 1 / (count + 1)
    )
    solution = vectors @ (moments / (spectrum + penalty)[:, None])
    weight = sharpness * scale * (solution if to_features is None else to_features @ solution).T
    return Head(weight, sharpness * prior - weight @ mean, scored, sharpness * scores)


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
