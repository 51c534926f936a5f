"""On tiny nets with random weights, which take the ladder's place."""

import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import timm
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import foretrain
from foretrain.core.errors import DownloadError
from foretrain.core.result import wilson
from foretrain.forecast import frozen, ladder, transfer
from foretrain.nets.build import params_and_macs
from foretrain.nets.spec import Backbone


@pytest.fixture
def tiny_nets(monkeypatch, random_weights):
    monkeypatch.setattr(
        "foretrain.nets.hub._downloaded",
        lambda repository, _: random_weights(repository.removeprefix("timm/")),
    )
    rungs = []
    for name, side in ("SMALL", 32), ("TUNED", 40), ("STRONG", 48):
        rung = replace(getattr(ladder, name), net=Backbone("test_resnet.r160_in1k", side))
        monkeypatch.setattr(f"foretrain.forecast.pretrained.{name}", rung)
        rungs.append(rung)
    for module in "pretrained", "estimate":
        monkeypatch.setattr(f"foretrain.forecast.{module}.LADDER", rungs)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Three tints, of which one is rare."""
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for row, label in enumerate([0, 0, 0, 1, 1, 1, 2] * 28):
        pixels = random.normal(110, 30, (8, 8, 3)) + 25 * np.eye(3)[label] + random.normal(0, 8, 3)
        (root / str(label)).mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype("u1")).resize((64, 64)).save(
            root / str(label) / f"{row}.png"
        )
    return root


@pytest.mark.parametrize("balance", [False, True])
def test_train_reaches_what_was_measured(photos, tiny_nets, balance, monkeypatch):
    monkeypatch.setattr(
        "foretrain.runs.plans.default_steps", lambda recipe, *_: 4 * (recipe.method != "frozen")
    )
    forecast = foretrain.estimate(photos, effort="thorough", balance=balance)
    assert [option.method for option in forecast.options] == ["scratch", "frozen", "fine-tune", "frozen"]
    for option in forecast.options:
        trained = foretrain.train(photos, option.net, method=option.method, balance=balance, forecast=False)
        assert option.measured
        assert (trained.test_accuracy, trained.balanced_accuracy) == pytest.approx(
            (option.accuracy.value, option.balanced_accuracy.value)
        )


def test_a_sample_of_a_large_dataset_is_forecast_and_names_the_right_files(photos, tiny_nets, monkeypatch):
    monkeypatch.setattr("foretrain.forecast.pretrained._MOST_TRAIN", 60)
    monkeypatch.setattr("foretrain.forecast.pretrained._FEW_IMAGES", 0)
    monkeypatch.setattr("foretrain.runs.plans.default_steps", lambda *_: 1)  # so that the probe is the weaker
    forecast = foretrain.estimate(photos, all_suspects=True)
    assert [option.measured for option in forecast.options] == [True, False, False, False]
    assert forecast.options[1].accuracy.value >= forecast.pretrained.accuracy.value
    assert (
        forecast.advice_from.startswith("timm:")
        and forecast.searched_for_suspects == forecast.dataset.n_train
    )
    assert forecast.suspects and all(suspect.path.startswith(suspect.label) for suspect in forecast.suspects)
    assert len(forecast.exhibits.suspects[0].pixels) == 64 * 64 * 3


def test_the_command_decides_first_and_train_follows_it(command, photos, tiny_nets, tmp_path):
    code, out, _ = command("estimate", photos, "--target", "99.9%", "--report", tmp_path / "r.html")
    assert code == 3 and out.index("in reach") < out.index("foretrain train") < out.index("Options")
    assert "balanced accuracy" in out and "milliseconds for one image" in (tmp_path / "r.html").read_text()
    best = json.loads(command("estimate", photos, "--json")[1])["best"]
    trained = json.loads(command("train", photos, "--out", tmp_path / "m", "--json")[1])
    assert (trained["net"], trained["method"], trained["forecast"]) == (
        best["net"],
        best["method"],
        best["accuracy"],
    )
    plain = json.loads(command("estimate", photos, "--no-pretrained", "--json")[1])
    assert plain["pretrained"] is None and {option["method"] for option in plain["options"]} == {"scratch"}


def test_predict_names_a_better_pretrained_option_only_within_its_limits(photos, tiny_nets, monkeypatch):
    monkeypatch.setattr("foretrain.runs.plans.default_steps", lambda *_: 1)
    for net, named in ("narrow", False), ("resnet20", True):
        found = foretrain.predict(photos, net)
        assert any("A pretrained net does better" in finding.message for finding in found.findings) == named


def test_without_weights_it_says_so_and_does_not_remember_that(command, photos, tiny_nets, monkeypatch):
    def offline(name):
        raise DownloadError("Cannot download.")

    with monkeypatch.context() as patch:
        patch.setattr("foretrain.forecast.estimate.hub_weights", offline)
        code, out, error = command("estimate", photos)
        assert code == 0 and "cannot be downloaded" in error and "Only training from scratch" in out
        assert command("estimate", photos, "--pretrained")[0] == 2
    assert foretrain.estimate(photos).pretrained


def test_a_handful_of_images_and_a_class_in_test_only_work(tiny_nets):
    images = np.random.default_rng(0).integers(256, size=(9, 64, 64, 3), dtype="u1")
    forecast = foretrain.estimate((images[:3], [0, 0, 1], images[3:], [0, 1, 2] * 2))
    assert "fine-tune" not in [option.method for option in forecast.options]
    assert all(
        more.accuracy.value <= 2 / 3 + 1e-9 for option in forecast.options for more in option.more_data
    )


def test_the_strong_nets_sample_keeps_classes_that_have_no_test_image():
    images = np.random.default_rng(0).integers(256, size=(50, 8, 8, 3), dtype="u1")
    data = foretrain.load((images[:40], np.arange(40) % 4, images[40:], [1] * 10))
    in_train, in_test = frozen._sample(data, np.arange(10), np.random.default_rng(0))
    assert set(data.train.labels[in_train]) == {0, 1, 2, 3} and len(in_test) == 10


def test_a_perfect_net_beside_a_class_in_test_only_stays_at_its_ceiling(tiny_nets):
    labels = np.r_[np.arange(140) % 2, np.arange(45) % 2, [2] * 5]
    noise = np.random.default_rng(0).integers(60, size=(190, 8, 8, 3)).repeat(8, 1).repeat(8, 2)
    images = (noise + 190 * np.eye(3)[labels, None, None]).astype("u1")
    forecast = foretrain.estimate((images[:140], labels[:140], images[140:], labels[140:]))
    assert forecast.options[1].accuracy.value == forecast.options[1].more_data[-1].accuracy.value == 0.9


def test_a_pickled_dataset_says_why_it_has_no_pretrained_option(photos):
    forecast = foretrain.estimate(deepcopy(foretrain.load(photos)))
    assert forecast.pretrained is None and "32 px" in forecast.findings[0].advice


@pytest.mark.parametrize("rung", ladder.LADDER, ids=lambda rung: rung.title)
def test_the_listed_sizes_are_the_nets_own(rung):
    sizes = rung.sizes(7)
    assert timm.get_pretrained_cfg(rung.net.model).hf_hub_id == f"timm/{rung.net.model}"
    assert params_and_macs(rung.net.build(7), rung.net.side) == (sizes["params"], sizes["macs"])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=11, max_size=11), st.floats(0, 0.9), st.integers(1, 5000))
def test_intervals_are_ordered_and_growth_stops_at_the_right_labels(shares, wrong, count):
    signals, shipped = (
        transfer.Signals(count, count, 5, *shares[:9], 2.0, shares[9], wrong),
        transfer.shipped(),
    )
    now = wilson(shares[10], count)
    grown = [shipped.grown(now, signals, "frozen", factor) for factor in (1, 2, 4, 16)]
    forecasts = [
        shipped.strong.forecast(transfer.strong_evidence(signals)),
        shipped.tuned.forecast(transfer.tuned_evidence(signals)),
    ]
    assert all(0 <= each.low <= each.value <= each.high <= 1 for each in grown + forecasts)
    assert np.diff([each.value for each in grown]).min() > -1e-9
    assert grown[-1].value <= max(now.value, 1 - wrong) + 1e-9
