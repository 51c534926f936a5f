"""What each release stored must open whole. The files in released/ were written by that release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import foretrain
from foretrain.nets.architecture import read_architecture


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """Moves into a copy of the files, and gives what their release read from them."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "released" / "version-1", tmp_path / "files"))
    return json.loads(Path("expected.json").read_text())


def assert_whole(runs, expected):
    for run, old in zip(runs, expected["runs"], strict=True):
        assert run.to_dict().items() >= (old | {"version": 2}).items()


def test_an_architecture_and_a_model(expected):
    model = foretrain.load_model("model")
    assert model.card.network.layers(3) == read_architecture("net.json")
    model.save("again")
    assert read_architecture("again/model.json") == read_architecture("model/model.json")
    for path in "model", "again":
        found = foretrain.classify(path, np.load("tints.npz")["x_test"][:3], probabilities=True, device="cpu")
        np.testing.assert_allclose(found.probabilities, expected["probabilities"], atol=0.02)


def test_an_export(expected):
    assert foretrain.import_experiments("runs.jsonl").count == 3
    assert_whole(foretrain.list_experiments(own=True).runs, expected)


def test_the_database_and_finished_reference_runs(expected, monkeypatch):
    monkeypatch.setenv("FORETRAIN_HOME", "home")
    assert_whole(foretrain.list_experiments(own=True).runs, expected)
    for _ in "from their files", "from the database":
        result = foretrain.reference("tints.npz", nets="lenet,narrow", epochs=3)
        assert result.to_dict()["nets"] == expected["reference"]
        shutil.rmtree("home/references", ignore_errors=True)
    assert foretrain.import_experiments("runs.jsonl").already_known == 3
    assert_whole(foretrain.list_experiments(own=True).runs[:3], expected)
