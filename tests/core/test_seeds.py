import numpy as np
import pytest

import foretrain

NEEDS = {"predict": [[]], "train": ["regular"]}


@pytest.mark.parametrize(
    "name",
    [
        "load",
        "check",
        "estimate",
        "score",
        "reference",
        "predict",
        "search",
        "train",
        "run_experiments",
        "rank_ensembles",
    ],
)
def test_a_bad_seed_is_refused_before_any_work(name):
    with pytest.raises(foretrain.InputError, match="`seed` cannot be -1"):
        getattr(foretrain, name)("absent", *NEEDS.get(name, []), seed=-1)


def test_a_numpy_seed_trains_like_a_plain_one():
    random = np.random.default_rng(0)
    data = random.integers(256, size=(100, 32, 32, 3), dtype=np.uint8), np.arange(100) % 2
    options = {"net": "narrow", "epochs": 1, "cache": False, "device": "cpu"}
    first, second = (foretrain.score(data, seed=seed, **options) for seed in (3, np.int64(3)))
    assert first.to_dict() == second.to_dict()
