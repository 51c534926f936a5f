import math

import numpy as np
import pytest
import torch
from torch import nn

from foretrain.nets.build import build
from foretrain.nets.layers import Conv, Dense, Dropout, Flatten, GlobalPool, Pool, Residual, Separable, Skip
from foretrain.netsearch.net_features import describe, feature_matrix


@pytest.mark.parametrize(
    "body",
    [
        (Conv(2, 5), Pool("avg"), Conv(2)),
        (Conv(2, 1), Residual(3, 2), Separable(2, 3)),
        (Conv(2, 3, 2), Skip((Conv(2), Conv(2)))),
    ],
)
def test_the_receptive_field_is_where_a_gradient_reaches(body):
    net = build((*body, GlobalPool()), 2).eval()[: len(body)]
    for module in net.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.ones_(module.weight)
    image = torch.ones(1, 3, 32, 32, requires_grad=True)
    net(image)[0, 0, 8, 8].backward()
    reached = image.grad[0, 0].sum(0).nonzero()
    field = math.exp(describe((*body, GlobalPool()))["receptive_field"])
    assert field == pytest.approx(int(reached.max() - reached.min()) + 1)


def test_dropout_counts_by_where_it_stands():
    found = describe((Conv(8), Dropout(0.5), Pool(), Separable(8), Dropout(0.2), Flatten(), Dropout(0.3)))
    assert found["dropout"] == found["dropout_before_separable"] == 1
    assert (found["dropout_last_map"], found["dropout_head"]) == pytest.approx((0.2, 0.3))


def test_extreme_nets_have_finite_features():
    nets = [
        (Flatten(),),
        (GlobalPool(), Dense(1)),
        (*[Conv(1, 31, 32)] * 998, Flatten()),
        (*[Dropout(0.99)] * 50, Conv(65_536), Flatten()),
    ]
    assert np.isfinite(feature_matrix(nets)).all()
