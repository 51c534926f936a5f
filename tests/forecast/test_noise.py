import numpy as np
import pytest

from foretrain.data.dataset import Dataset, Split
from foretrain.forecast.advice import Opinions, most_suspect
from foretrain.forecast.noise import Noise


@pytest.mark.parametrize(("classes", "rate"), [(2, 0.2), (10, 0.0), (10, 0.1), (10, 0.4)])
def test_the_rate_and_the_chances_match_a_simulation(classes, rate):
    random = np.random.default_rng(0)
    logits = (5 * random.normal(size=(4000, classes))).astype(np.float32)
    truth = (logits + random.gumbel(size=logits.shape)).argmax(1)
    labels = np.where(random.random(4000) < rate, random.integers(classes, size=4000), truth)
    noise = Noise.of(logits / 2, labels)
    assert noise.wrong == pytest.approx(np.mean(labels != truth), abs=0.02)
    chances = noise.chances(logits / 2, labels)
    likely = chances > 0.5
    assert chances[likely].sum() == pytest.approx((labels != truth)[likely].sum(), rel=0.08, abs=5)


def test_one_hard_class_does_not_fill_the_list():
    labels = np.arange(1000) % 10
    split = Split(np.zeros((1000, 32, 32, 3), "u1"), labels)
    data = Dataset("", tuple("abcdefghij"), split, split)
    chances = np.where(labels == 0, 0.99, 0.9) * (np.arange(1000) < 600)
    opinions = Opinions(
        np.arange(1000), labels, chances.astype(np.float32), chances, Noise(0.1, 1, 10), np.ones(10, bool)
    )
    places = most_suspect(data, data.train, opinions)
    assert sorted(places) == list(range(600))
    assert 5 <= np.sum(labels[places[:50]] == 0) <= 15
