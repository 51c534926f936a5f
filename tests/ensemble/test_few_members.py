import numpy as np
import pytest

from foretrain import rank_ensembles


@pytest.fixture
def ambiguous():
    """Three members of about 77%, which are all wrong alike on an eighth of the samples."""
    rng = np.random.default_rng(0)
    seen = rng.integers(4, size=800)
    truth = np.where(rng.random(800) < 0.125, (seen + 1) % 4, seen)
    slips = np.where(rng.random((3, 800)) < 0.12, rng.integers(1, 4, size=(3, 800)), 0)
    return dict(zip("abc", (seen + slips) % 4, strict=True)), truth


def test_with_no_labels_the_intervals_allow_for_shared_mistakes(ambiguous):
    votes, truth = ambiguous
    assert all(np.mean(votes[one.name] == truth) in one.accuracy for one in rank_ensembles(votes).members)


def test_enough_unanimous_samples_are_asked_for_to_show_them(ambiguous):
    votes, _ = ambiguous
    unanimous = (votes["a"] == votes["b"]) & (votes["b"] == votes["c"])
    assert 24 <= unanimous[rank_ensembles(votes).to_label(100)].sum() <= 50
