import pytest
from scipy.stats import binomtest

from foretrain.core.result import wilson


@pytest.mark.parametrize(("hits", "count"), [(0, 5), (3, 4), (40, 40), (812, 1000)])
def test_wilson_matches_scipy(hits, count):
    found = wilson(hits / count, count)
    assert (found.low, found.high) == pytest.approx(
        tuple(binomtest(hits, count).proportion_ci(0.9, "wilson"))
    )
