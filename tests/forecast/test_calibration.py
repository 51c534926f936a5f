import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from sklearn.linear_model import Ridge

from benchmarks.fitting.forecast import SIGNALS
from benchmarks.fitting.regression import Problem
from foretrain.engine.recipes import PROBE_RECIPES, default_steps
from foretrain.forecast.calibration import Signals, evidence_of, grown, shipped
from foretrain.forecast.efforts import EFFORTS

TYPICAL = Signals(
    n_train=3000,
    n_test=1000,
    classes=10,
    imbalance=1.0,
    majority=0.1,
    seen=30_000,
    mirrored=True,
    accuracy=0.72,
    smooth_accuracy=0.71,
    tempered_probability=0.6,
    curve=(0.35, 0.55, 0.62, 0.68, 0.72, 0.76, 0.8, 0.83),
    sure_accuracy=0.97,
    wrong_labels=0.0,
    texture=0.4,
)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"n_train": 900_000, "classes": 200}, "900,000 training images"),
        ({"n_train": 30, "classes": 2}, "30 training images"),
        ({"classes": 700}, "700 classes"),
        ({"imbalance": 300.0}, "300 times more images"),
    ],
)
def test_outside_the_range_the_interval_widens_and_says_why(change, cause):
    calibration, signals = shipped().efforts["default"], evidence_of(replace(TYPICAL, **change))
    boundless = replace(calibration, ranges=dict.fromkeys(calibration.ranges, (0, 1e9)))
    assert calibration.forecast(signals).width > 1.1 * boundless.forecast(signals).width
    assert cause in calibration.range_findings(signals, "it")[0].message
    assert not calibration.range_findings(evidence_of(TYPICAL), "it")


def test_a_small_test_split_widens_the_interval():
    calibration = shipped().efforts["default"]
    few, many = (calibration.forecast(evidence_of(replace(TYPICAL, n_test=count))) for count in (40, 1000))
    assert few.width > 2 * many.width


def test_wrong_labels_lower_the_lift_and_cap_the_growth():
    clean = replace(TYPICAL, n_train=50_000)
    noisy, calibration = replace(clean, wrong_labels=0.2, sure_accuracy=0.8), shipped().efforts["default"]
    now = calibration.forecast(evidence_of(noisy))
    assert now.value < calibration.forecast(evidence_of(clean)).value - 0.03
    assert shipped().growth.interval(now, noisy, 10).value <= max(0.8, now.value)


shares = st.floats(0, 1)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(shares, shares, shares, st.integers(2, 10**7), st.integers(1, 5000), st.sampled_from(list(EFFORTS)))
def test_intervals_are_ordered_and_more_data_never_loses(accuracy, majority, early, n_train, n_test, effort):
    signals = replace(
        TYPICAL,
        smooth_accuracy=accuracy,
        majority=majority,
        curve=(early,) * 8,
        n_train=n_train,
        n_test=n_test,
    )
    now = shipped().efforts[effort].forecast(evidence_of(signals))
    intervals = [now, *(shipped().growth.interval(now, signals, factor) for factor in (2, 4, 10))]
    assert all(0 <= found.low <= found.value <= found.high <= 1 for found in intervals)
    assert np.diff([found.value for found in intervals]).min() > -1e-12


def test_growth_solves_its_equation():
    solved = solve_ivp(lambda _, skill: 0.7 * (1 - skill) * np.sqrt(skill), (0, 2), [0.5], rtol=1e-9)
    assert grown(0.6, majority=0.2, factor=16, rate=0.7) == pytest.approx(
        0.2 + 0.8 * solved.y[0, -1], abs=1e-5
    )


def test_the_fit_is_ridge_regression_above_a_floor_where_errors_are_small():
    random = np.random.default_rng(0)
    features = random.normal(size=(50, 3))
    features = (features - features.mean(0)) / features.std(0)
    targets, ones = features @ [0.1, -0.2, 0] + 0.3 + random.normal(0, 0.002, 50), np.ones(50)
    fitted = Problem(dict(zip("abc", features.T, strict=True)), targets, ones, ones, ones).fit(0.5, 0.05)
    found = [fitted(dict(zip("abc", row, strict=True))) for row in features]
    ridge = Ridge(0.5).fit(features, targets).predict(features)
    np.testing.assert_allclose(found, ridge.clip(min=np.quantile(targets, 0.05)), atol=1e-6)


def test_the_calibration_was_measured_with_todays_probe_lengths():
    for row in map(json.loads, SIGNALS.read_text().splitlines()):
        recipe, signals = PROBE_RECIPES[EFFORTS[row["effort"]].probe], row["signals"]
        assert default_steps(recipe, signals["n_train"], signals["classes"]) * recipe.batch == signals["seen"]
