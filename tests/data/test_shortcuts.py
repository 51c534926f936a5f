import numpy as np
import pytest

from foretrain import load
from foretrain.data.shortcuts import shortcut_findings
from tests.data.made import encoded, picture, said

NAMES = [f"c{n}" for n in range(30)]
TRAITS = {
    "image size": lambda n: encoded(picture(n, (40 + n % 2 * 60 + n // 2,) * 2)),
    "image shape": lambda n: encoded(picture(n, (40, 50) if n % 2 else (50, 40))),
    "file format": lambda n: encoded(picture(n), "JPEG" if n % 2 else "PNG"),
}


@pytest.mark.parametrize("trait", TRAITS)
def test_a_trait_that_gives_the_class_away_is_named(trait):
    files = list(map(TRAITS[trait], range(60)))
    (finding,) = [each for each in load(files, np.arange(60) % 2).findings if each.warning]
    assert [name for name in TRAITS if name in finding.message] == [trait]
    assert "50% by chance" in finding.message
    assert "chance" not in said(load(files, np.arange(60) // 2 % 2))


def test_traits_that_say_nothing_raise_no_alarm():
    rng = np.random.default_rng(0)
    for _ in range(300):
        count, classes = int(10 ** rng.uniform(1, 3.3)), rng.integers(2, 30)
        labels = rng.choice(classes, count, p=rng.dirichlet(np.full(classes, 0.5)))
        sizes = rng.integers(100, 100 + rng.choice([2, 10, 900]), (count, 2))
        assert not shortcut_findings(NAMES, labels, sizes, rng.integers(3, size=count))


def test_a_rare_class_of_its_own_size_is_found():
    labels = (np.arange(5000) < 60).astype(int)
    sizes = np.random.default_rng(0).integers(200, 900, (5000, 2))
    sizes[:60] = 512
    assert shortcut_findings(NAMES, labels, sizes, np.zeros(5000))


def test_one_class_of_many_in_its_own_format_is_named():
    labels = np.arange(500) % 10
    (finding,) = shortcut_findings(NAMES, labels, np.ones((500, 2)), (labels == 7).astype(int))
    assert "file format alone tells 'c7'" in finding.message
