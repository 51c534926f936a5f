"""Runs that reach the experiment database, from `train` and from `experiments run`."""

import json
import sqlite3
from dataclasses import replace

import pytest

import foretrain
from foretrain.core.result import Interval
from foretrain.forecast import scratch
from foretrain.runs.database import database_path, own_runs


@pytest.fixture(autouse=True)
def short_runs_and_a_fixed_forecast(monkeypatch):
    study = scratch.study_scratch

    def fixed(*arguments):
        studies.append(replace(study(*arguments), accuracy=Interval(0.9, 0.85, 0.94), probe_accuracy=0.8))
        return studies[-1]

    studies = []
    monkeypatch.setattr(scratch, "study_scratch", fixed)
    for module in "runs.run", "engine.recipes", "models.experiments":
        monkeypatch.setattr(f"foretrain.{module}.architecture_steps", lambda n_train: 4)
    return studies


def test_train_prints_the_forecast_made_before_its_run_and_records_the_run(
    command, folder, architecture, tmp_path
):
    before = foretrain.predict(folder, architecture).architectures[0].accuracy
    code, out, _ = command("train", folder, architecture, "--out", tmp_path / "m")
    [run] = own_runs()
    assert code == 0
    assert f"Forecast: {before.value:.1%}" in out
    assert f"Test accuracy: {run.accuracy:.1%}" in out
    assert (run.comparable, run.dataset, run.forecast, run.probe_accuracy) == (True, "tints", 0.9, 0.8)
    assert foretrain.predict(folder, architecture).runs_on_this_dataset == 1


def test_another_recipe_has_no_forecast_and_does_not_teach_the_predictor(folder, architecture, monkeypatch):
    monkeypatch.setattr("foretrain.runs.plans.flipping_helps", lambda train: False)
    for change in {"steps": 2}, {"recipe": "paper", "steps": 4}, {"flip": True}:
        assert foretrain.train(folder, architecture, **change).forecast is None
    assert [run.recipe for run in own_runs()] == ["standard", "paper", "standard+flip"]
    assert foretrain.predict(folder, architecture).runs_on_this_dataset == 0


def test_a_home_that_cannot_be_written_costs_no_model(folder, architecture, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FORETRAIN_HOME", str(tmp_path / "file" / "home"))
    result = foretrain.train(folder, architecture, out=tmp_path / "m")
    assert result.run_id is None
    assert any("not recorded" in finding.message for finding in result.findings)
    assert foretrain.load_model(tmp_path / "m").classes == result.model.classes


def test_a_stopped_batch_keeps_its_finished_runs_and_is_finished_later(command, folder):
    def interrupt(stage, done, total):
        if "net 2" in stage:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        foretrain.run_experiments(folder, count=3, max_macs="500k", progress=interrupt)
    assert len(own_runs()) == 1
    words = "experiments", "run", folder, "--count", 3, "--max-macs", "500k"
    result = json.loads(command(*words, "--json")[1])
    assert (len(result["runs"]), result["already_done"]) == (2, 1)
    assert len({run.layers for run in own_runs() if run.comparable}) == 3
    assert "nothing new" in command(*words)[1]


def test_a_run_stopped_while_it_is_stored_is_not_trained_again(folder, monkeypatch):
    def interrupt(finished):
        if finished:
            raise KeyboardInterrupt

    options, stages = {"count": 1, "max_macs": "500k"}, []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("foretrain.models.experiments.add_runs", interrupt)
        foretrain.run_experiments(folder, **options)
    foretrain.run_experiments(folder, progress=lambda stage, *_: stages.append(stage), **options)
    assert len(own_runs()) == 1
    assert not any("net 1" in stage for stage in stages)


def test_train_estimates_once_without_the_cache(folder, architecture, short_runs_and_a_fixed_forecast):
    assert foretrain.train(folder, architecture, cache=False).forecast
    assert len(short_runs_and_a_fixed_forecast) == 1


def test_a_net_that_collapses_is_set_beside_the_probe(folder):
    [warning, *_] = foretrain.train(
        folder, [{"op": "global_pool"}, {"op": "dense", "width": 1}], steps=1
    ).findings
    assert warning.warning and "largest class" in warning.message and "80.0%" in warning.advice


def test_a_cluster_gives_the_runs_that_this_process_does(folder, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")

    here = foretrain.run_experiments(folder, count=2, max_macs="500k", device="cpu").runs
    monkeypatch.setenv("FORETRAIN_HOME", str(tmp_path))
    local = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", scheduler_kwargs=local, **local
    ) as cluster:
        address = cluster.scheduler_address
        foretrain.run_experiments(folder, count=2, max_macs="500k", device="cpu", cluster=address)
    assert set(own_runs()) == set(here)


def test_limits_that_leave_no_net_are_refused(command, folder):
    code, _, error = command("experiments", "run", folder, "--max-macs", "100")
    assert (code, "Raise --max-macs" in error) == (2, True)


def test_a_read_only_database_is_refused_before_any_work(folder, architecture, monkeypatch):
    foretrain.train(folder, architecture)
    connect, stages = sqlite3.connect, []
    read_only = f"{database_path().as_uri()}?mode=ro"  # a file's mode would not stop root
    monkeypatch.setattr(sqlite3, "connect", lambda _, **options: connect(read_only, uri=True, **options))
    with pytest.raises(foretrain.InputError, match="Cannot write the experiment database"):
        foretrain.run_experiments(folder, count=1, progress=lambda *stage: stages.append(stage))
    assert not stages


def test_train_and_reference_give_one_run_one_id(folder, monkeypatch):
    monkeypatch.setattr("foretrain.runs.plans.flipping_helps", lambda train: True)
    foretrain.reference(folder, nets="narrow", epochs=4)
    assert not own_runs()[0].comparable
    trained = foretrain.train(folder, "narrow")
    [run] = own_runs()
    assert (run.id, run.comparable, run.timing.params) == (trained.run_id, True, trained.params)


@pytest.mark.parametrize(("low", "high", "said"), [(0, 1, ""), (1.1, 1.2, "below"), (-0.2, -0.1, "above")])
def test_a_result_outside_its_forecast_is_named(folder, architecture, monkeypatch, low, high, said):
    monkeypatch.setattr("foretrain.models.train._forecast", lambda *_: (Interval(low, low, high), {}, []))
    messages = [finding.message for finding in foretrain.train(folder, architecture).findings]
    assert "".join(message.split()[4] for message in messages if "90% interval" in message) == said
