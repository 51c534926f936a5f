import numpy as np

from foretrain.nets.cost import cost
from foretrain.netsearch.evolution import evolve, pareto_front
from foretrain.netsearch.space import sample_architectures


def test_the_front_is_what_brute_force_finds():
    rng = np.random.default_rng(0)
    for _ in range(50):
        prices, scores = rng.integers(1, 12, 30), rng.integers(0, 12, 30).astype(float)
        points = set(zip(prices, scores, strict=True))
        expected = [
            a for a in sorted(points) if not any(b != a and b[0] <= a[0] and b[1] >= a[1] for b in points)
        ]
        assert [(prices[index], scores[index]) for index in pareto_front(prices, scores)] == expected


def test_evolution_beats_as_many_random_draws_and_scores_no_net_twice(predictor):
    score, scored = predictor().cautious_odds, []

    def price(layers):
        return macs if (macs := cost(layers, 10).macs) <= 5_000_000 else None

    front, count = evolve(lambda nets: scored.extend(nets) or score(nets), price, candidates=2000, seed=0)
    assert count == len(scored) == len(set(scored)) == 2000
    assert score(front)[-1] > score(sample_architectures(2000, seed=0, max_macs=5_000_000)).max()
