from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import kendalltau

from benchmarks.fitting.predictor_data import read_measured
from foretrain.core.result import Interval
from foretrain.data.dataset import DatasetSummary
from foretrain.forecast.baselines import Baselines
from foretrain.nets.catalogue import named_layers
from foretrain.nets.layers import Conv, Flatten, GlobalPool
from foretrain.netsearch.predictor import MAX_RUNS, Predictor, Profile, shipped_model
from foretrain.netsearch.space import SMALLEST, sample_architectures
from foretrain.runs.database import shipped_runs

NETS = sample_architectures(60, seed=0)
GOOD = named_layers("wide", 10)
TOWER = (*[Conv(16, norm=False)] * 60, GlobalPool())


def values(predictor, nets=NETS):
    return np.array([predicted.accuracy.value for predicted in predictor.predict(nets)])


def test_the_shipped_model_fits_the_shipped_runs():
    """Fails if the features or traits change and the model is not fitted again."""
    taus, misses = [], []
    for task, profile in read_measured().profiles.items():
        runs = [run for run in shipped_runs() if run.dataset == task]
        assert runs[0].forecast == profile.forecast.value
        predicted = values(Predictor(shipped_model(), profile), [run.layers for run in runs])
        measured = [run.accuracy for run in runs]
        taus.append(kendalltau(predicted, measured).statistic)
        misses.extend(abs(predicted - measured))
    assert np.mean(taus) > 0.7
    assert np.mean(misses) < 0.045


@pytest.mark.parametrize(
    ("classes", "forecast", "baselines"),
    [
        (2, Interval(1.0, 1.0, 1.0), (0.5, 1.0, 1.0)),
        (2, Interval(0.45, 0.3, 0.6), (0.5, 0.4, 0.5)),
        (2, Interval(0.99, 0.97, 1.0), (1.0, 1.0, 1.0)),
        (10_000, Interval(0.0, 0.0, 0.01), (0.0, 0.0, 0.0)),
    ],
)
def test_intervals_are_sound_on_extreme_datasets(predictor, run, classes, forecast, baselines):
    for runs in ([], [run(GOOD, 1.0), run(GOOD, 0.0), run(TOWER, 0.5, digest="other", classes=1)]):
        made = predictor(runs, classes=classes, forecast=forecast, baselines=baselines)
        for predicted in made.predict([*NETS, TOWER, (Flatten(),)]):
            assert 0 <= predicted.accuracy.low <= predicted.accuracy.value <= predicted.accuracy.high <= 1


def test_no_net_is_put_below_naming_the_largest_class(predictor):
    skewed = predictor(classes=2, forecast=Interval(0.95, 0.93, 0.97), baselines=(0.9, 0.9, 0.91))
    assert values(skewed, [SMALLEST, *NETS]).min() >= 0.9


def test_an_easier_dataset_lifts_the_nets(predictor):
    assert np.mean(values(predictor(forecast=Interval(0.95, 0.93, 0.97))) > values(predictor())) > 0.9


def test_a_strange_net_is_marked_until_it_is_measured(predictor, run):
    usual, strange = predictor().predict([GOOD, TOWER])
    assert usual.novelty < 1 < strange.novelty
    assert strange.accuracy.width > 2 * usual.accuracy.width
    usual_after, measured = predictor([run(TOWER, 0.1)]).predict([GOOD, TOWER])
    assert measured.novelty < 1
    assert measured.accuracy.value < 0.2
    assert usual_after.accuracy.value == pytest.approx(usual.accuracy.value, abs=0.03)


def test_runs_on_the_dataset_correct_a_wrong_forecast(predictor, run):
    truth = values(predictor(forecast=Interval(0.78, 0.74, 0.82)))
    taught = predictor([run(layers, accuracy) for layers, accuracy in zip(NETS[:10], truth, strict=False)])
    assert abs(values(taught) - truth)[10:].mean() < abs(values(predictor()) - truth)[10:].mean() / 3
    assert taught.predict([GOOD])[0].accuracy.width < predictor().predict([GOOD])[0].accuracy.width


def test_runs_on_other_datasets_teach_about_the_net(predictor, run):
    [before] = values(predictor(), [GOOD])
    [after] = values(predictor([run(GOOD, 0.6, digest=str(other)) for other in range(5)]), [GOOD])
    assert after < before - 0.02


def test_a_full_database_keeps_this_datasets_runs(predictor, run):
    runs = [run(GOOD, 0.7), *(run(NETS[number % 60], 0.7, digest="other") for number in range(MAX_RUNS + 5))]
    made = predictor(runs)
    assert (len(made.runs), made.runs_here) == (MAX_RUNS, 1)


def test_a_net_is_predicted_the_same_in_any_company(predictor, run):
    made = predictor([run(GOOD, 0.8)])
    alone, among = made.predict([NETS[-1]])[0], made.predict(NETS * 20)[-1]
    assert astuple(alone.accuracy) == pytest.approx(astuple(among.accuracy))


def test_a_perfect_score_on_a_few_images_keeps_the_forecasts_doubt():
    profile = Profile(DatasetSummary(2, 6, 2), Interval(0.999, 0.32, 1.0), Baselines(0.5, 1.0, 1.0))
    predicted = Predictor(shipped_model(), profile).predict(NETS)
    assert max(net.accuracy.low for net in predicted) == pytest.approx(0.32)
    assert max(net.accuracy.high for net in predicted) == 1
