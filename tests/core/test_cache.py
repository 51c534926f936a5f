import itertools
from dataclasses import dataclass

import numpy as np
import pytest

from foretrain.core import cache
from foretrain.core.result import Interval


@dataclass(frozen=True)
class Answer:
    run: int
    accuracy: Interval
    picture: bytes


@pytest.fixture
def ask():
    """Returns the number of the run that made the answer."""
    runs = itertools.count()

    def compute():
        return Answer(next(runs), Interval(np.float64(0.5), 0.25, 0.75), b"\0\xff")

    def ask(key, **options):
        answer = cache.cached("answers", key, Answer, compute, **options)
        assert (answer.accuracy, answer.picture) == (Interval(0.5, 0.25, 0.75), b"\0\xff")
        return answer.run

    return ask


def test_a_result_is_kept_for_its_key_and_the_packages_code(ask, monkeypatch):
    assert [ask({"a": 1, "b": 2}), ask({"b": 2, "a": 1}), ask({"a": 1, "b": 3})] == [0, 0, 1]
    monkeypatch.setattr(cache, "package_digest", lambda: "another release")
    assert ask({"a": 1, "b": 2}) == 2


def test_shipped_tables_are_part_of_the_code(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "core/cache.py"))
    digests = set()
    for content in ("1", "2"):
        (tmp_path / "calibration.json").write_text(content)
        digests.add(cache.package_digest.__wrapped__())
    assert len(digests) == 2


def test_a_disabled_cache_neither_reads_nor_writes(ask):
    assert [ask(1, enabled=False), ask(1), ask(1, enabled=False), ask(1)] == [0, 1, 2, 1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:40],
        lambda data: b"[]",
        lambda data: data.replace(b"0.25", b"0.35"),
    ],
)
def test_a_broken_entry_is_rebuilt(ask, private_home, damage):
    ask(1)
    (entry,) = private_home.rglob("*.json")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [ask(1), ask(1)] == [1, 1]


def test_a_folder_that_cannot_be_written_is_harmless(ask, private_home):
    (private_home / "cache").write_text("a file in the way")
    assert [ask(1), ask(1)] == [0, 1]
