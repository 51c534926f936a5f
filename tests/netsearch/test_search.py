import json
import subprocess
import sys
from itertools import pairwise

import pytest

import foretrain
from foretrain.core.arguments import read_accuracy, read_count
from foretrain.core.result import wilson
from foretrain.nets.catalogue import named_layers
from foretrain.netsearch.search import Candidate, search_with
from foretrain.runs.database import add_runs


@pytest.mark.parametrize(
    ("limits", "axis"),
    [
        ({"max_macs": 2_000_000}, "macs"),
        ({"max_params": 20_000}, "params"),
        ({"max_params": 5000, "max_macs": 300_000}, "macs"),
        ({"max_params": 122, "max_macs": 6224}, "macs"),
        ({}, "macs"),
    ],
)
def test_the_front_rises_within_the_limits(predictor, limits, axis):
    found = search_with(predictor(), candidates=1500, **limits)
    for net in found.front:
        assert net.macs <= limits.get("max_macs", net.macs)
        assert net.params <= limits.get("max_params", net.params)
    for cheaper, dearer in pairwise(found.front):
        assert getattr(cheaper, axis) < getattr(dearer, axis)
        assert cheaper.accuracy.value < dearer.accuracy.value
    assert found.best == found.front[-1]


def test_a_full_search_stays_among_measured_kinds_of_net(predictor):
    found = search_with(predictor())
    assert found.candidates == 20_000
    assert found.best.familiar


@pytest.mark.parametrize(("measured", "wins"), [(0.8, True), (0.5, False)])
def test_a_prediction_must_be_surely_better_than_the_measured_probe(predictor, measured, wins):
    probe = Candidate.of_probe("probe", named_layers("probe", 10), wilson(measured, 2000), 10)
    found = search_with(predictor(), probe, max_macs=5_000_000, candidates=1500)
    assert found.best == probe if wins else found.best.accuracy.low > measured


def test_train_delivers_a_found_probe_from_its_file(data, tmp_path, monkeypatch):
    monkeypatch.setattr("foretrain.runs.plans.default_steps", lambda *_: 30)
    monkeypatch.setattr("foretrain.netsearch.search._may_stand_beside", lambda *_: False)
    found = foretrain.search(data, max_macs="3M", candidates=200, out=tmp_path / "net.json")
    assert (found.best.name, found.best.measured) == ("probe-narrow", True)
    trained = foretrain.train(data, tmp_path / "net.json", forecast=False)
    assert (trained.recipe, trained.test_accuracy) == ("probe", found.best.accuracy.value)
    probe, wide = foretrain.predict(data, [tmp_path / "net.json", "wide"]).architectures
    assert (probe.accuracy, probe.measured, wide.measured) == (found.best.accuracy, True, False)


def test_min_accuracy_gives_the_cheapest_likely_net(predictor):
    modest, demanding = (search_with(predictor(), min_accuracy=goal, candidates=2000) for goal in (0.6, 0.75))
    assert modest.best.macs < demanding.best.macs
    assert demanding.best.accuracy.low >= 0.75
    assert all(net.accuracy.low < 0.75 for net in demanding.front if net.macs < demanding.best.macs)
    doubtful = search_with(
        predictor(), min_accuracy=demanding.front[-1].accuracy.value - 1e-6, candidates=2000
    )
    assert doubtful.best == doubtful.front[-1]
    assert "No net is sure to reach" in doubtful.findings[0].message


def test_a_seed_repeats_and_the_best_net_is_as_described(data):
    first, again, other = (
        foretrain.search(data, max_params="50k", candidates=500, seed=seed) for seed in (1, 1, 2)
    )
    assert first == again
    assert first.front != other.front
    assert sum(parameter.numel() for parameter in first.best.build().parameters()) == first.best.params


def test_the_command_writes_a_net_that_predict_agrees_on(data, command, tmp_path):
    net, report = tmp_path / "net.json", tmp_path / "report.html"
    options = "--max-macs", "1M", "--candidates", "500"
    code, output, _ = command("search", data, *options, "--out", net, "--json", "--report", report)
    found = json.loads(output)
    assert (code, found["settings"]["max_macs"]) == (0, 1_000_000)
    assert json.loads(net.read_text())["layers"] == found["best"]["layers"]
    [predicted] = json.loads(command("predict", data, net, "--json")[1])["architectures"]
    assert predicted["accuracy"] == pytest.approx(found["best"]["accuracy"])
    assert "<svg" in report.read_text()
    assert f"Best net: {predicted['accuracy']['value']:.1%}" in command("search", data, *options)[1]


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--max-params", "50", "59 parameters and 6,168 multiply-adds. Raise --max-params"),
        ("--max-macs", "5", "Raise --max-macs"),
        ("--min-accuracy", "99%", "No net is likely to reach 99.0%"),
        ("--min-accuracy", "150", "not an accuracy"),
        ("--min-accuracy", "nan", "not an accuracy"),
        ("--max-macs", "lots", "not a count"),
        ("--max-macs", "1,5M", "not a count"),
        ("--max-params", "0", "not a count"),
        ("--candidates", "2M", "over 1,000,000"),
    ],
)
def test_limits_that_cannot_be_met_or_read(data, command, tmp_path, flag, value, message):
    code, _, error = command(
        "search", data, "--candidates", "300", flag, value, "--out", tmp_path / "net.json"
    )
    assert code == 2
    assert message in error
    assert not (tmp_path / "net.json").exists()


def test_the_dataset_is_refused_as_the_output_before_it_is_read(command, tmp_path):
    (archive := tmp_path / "d.zip").write_bytes(b"reading this would fail")
    for force in ([], ["--force"]):
        code, _, error = command("search", archive, "--out", archive, *force)
        assert code == 2 and "which this command uses" in error
    assert archive.read_bytes() == b"reading this would fail"


@pytest.mark.parametrize(
    "options",
    [{"max_macs": [5]}, {"min_accuracy": {}}, {"candidates": 0.1}, {"seed": "1"}, {"out": 0}],
    ids=str,
)
def test_wrongly_typed_limits_are_refused(data, options):
    with pytest.raises(foretrain.InputError):
        foretrain.search(data, **options)


def test_a_search_is_cached_until_a_run_is_added(data, run, monkeypatch):
    first = foretrain.search(data, candidates=200)
    with monkeypatch.context() as patch:
        for name in ("load", "evolve"):
            patch.setattr(f"foretrain.netsearch.search.{name}", lambda *_, **__: pytest.fail("not cached"))
        patch.setattr("foretrain.forecast.scratch.study_scratch", lambda *_: pytest.fail("not cached"))
        assert foretrain.search(data, candidates=200) == first
    assert foretrain.search(data, candidates=200, max_macs="1M").front != first.front
    add_runs([run(first.front[0].layers, 0.2, digest="other")])
    assert foretrain.search(data, candidates=200).runs_on_other_datasets == 1


def test_cached_commands_import_no_torch_and_say_what_they_predict(data):
    foretrain.search(data, candidates=200)
    for words in (["search", data, "--candidates", "200"], ["predict", data, "wide"]):
        line = [sys.executable, "-X", "importtime", "-m", "foretrain", *words]
        done = subprocess.run(line, capture_output=True, text=True, check=True)
        assert "are predictions, not measurements. They are for training from scratch" in " ".join(
            done.stdout.split()
        )
        assert not {"torch", "sklearn", "scipy"} & set(done.stderr.split())


def test_limits_as_people_write_them():
    for written in (4_100_000, 4.1e6, "4.1M", "4.1 m", "4100k", "4,100,000", "4_100_000", "41e5", ".0041G"):
        assert read_count("--limit", written) == 4_100_000
    assert {read_accuracy("--limit", written) for written in (0.9, 90, "90%", " 0.90 ")} == {0.9}
    assert read_accuracy("--limit", "1%") == 0.01


@pytest.mark.parametrize("before", ["pass", "import foretrain.netsearch.space as space", "foretrain.predict"])
def test_search_is_callable_whatever_was_imported_and_stays_light(before):
    script = f"""
import sys, foretrain
{before}
for _ in range(2):
    try:
        foretrain.search("data", max_macs="none")
    except foretrain.InputError as error:
        print(error)
from foretrain import search
assert callable(search) and search is foretrain.search
assert not {{"torch", "sklearn", "scipy"}} & set(sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.count("not a count") == 2
