import numpy as np
import pytest

from benchmarks.accuracy.ensemble.pools import simulated


@pytest.fixture(scope="session")
def independent():
    return simulated("independent", np.linspace(0.65, 0.92, 8), classes=5, correlation=0, seed=0)


@pytest.fixture(scope="session")
def linked():
    return simulated("linked", np.linspace(0.75, 0.92, 8), classes=2, correlation=0.75, seed=1)
