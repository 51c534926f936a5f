import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from foretrain.engine import head
from foretrain.engine.head import solve


def blobs(count, width, seed=0, shares=(0.6, 0.3, 0.1)):
    centres = np.random.default_rng(99).normal(size=(3, width)) * 1.5 / width**0.5
    random = np.random.default_rng(seed)
    labels = random.choice(3, count, p=shares)
    features = (centres[labels] + random.normal(size=(count, width))) * np.geomspace(0.1, 30, width) + 5
    return torch.tensor(features).float(), torch.tensor(labels)


@pytest.mark.parametrize("balance", [False, True])
@pytest.mark.parametrize(("count", "width"), [(30, 50), (60, 8)], ids=["few images", "many images"])
def test_the_head_and_its_left_out_scores_are_scikit_learns_ridge(monkeypatch, count, width, balance):
    for name, value in (
        ("_PENALTIES", [0.5]),
        ("_SHARPNESSES", [1.0]),
        ("_VARIANCE_FLOOR", 0),
        ("_CHUNK_ROWS", 16),
    ):
        monkeypatch.setattr(head, name, value)
    features, labels = blobs(count, width)
    groups = np.minimum(np.arange(count), np.random.default_rng(0).integers(count, size=count))
    found = solve(features, labels, 3, [width], groups=torch.from_numpy(groups), balance=balance)

    x, targets = features.double().numpy(), np.eye(3)[labels]
    weights = count / 3 / np.bincount(labels)[labels] if balance else np.ones(count)
    x = x / np.sqrt(width * np.cov(x.T, aweights=weights, ddof=0).diagonal())

    def predicted(rows):
        return Ridge(0.5).fit(x[rows], targets[rows], weights[rows]).predict(x)

    np.testing.assert_allclose(features @ found.weight.T + found.bias, predicted(np.arange(count)), atol=2e-3)
    left_out = [predicted(groups != groups[row])[row] for row in found.scored.tolist()]
    assert len(left_out) == count
    np.testing.assert_allclose(found.left_out, left_out, atol=2e-3)


@pytest.mark.parametrize("width", [20, 600])
def test_probabilities_are_calibrated_on_new_images(width):
    found = solve(*blobs(400, width), 3, [width // 2] * 2)
    features, labels = blobs(5000, width, seed=1)
    confidence, predictions = (features @ found.weight.T + found.bias).softmax(1).max(1)
    assert float(confidence.mean()) == pytest.approx(float((predictions == labels).float().mean()), abs=0.05)


def test_constant_features_and_an_absent_class_give_finite_logits():
    found = solve(torch.ones(6, 4), torch.tensor([0, 0, 0, 0, 2, 2]), 3, [2, 2])
    assert (torch.ones(4) @ found.weight.T + found.bias).argmax() == 0
    assert found.left_out.isfinite().all()


def test_many_classes_are_calibrated_too():
    random = torch.Generator().manual_seed(0)
    labels = torch.arange(3000) % 300
    features = 0.7 * torch.randn(300, 64, generator=random)[labels] + torch.randn(3000, 64, generator=random)
    found = solve(features[:2100], labels[:2100], 300, [64])
    confidence, predictions = (features[2100:] @ found.weight.T + found.bias).softmax(1).max(1)
    assert float(confidence.mean()) == pytest.approx(
        float((predictions == labels[2100:]).float().mean()), abs=0.07
    )
