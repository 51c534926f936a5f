import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import foretrain
from foretrain.data.dataset import Split
from foretrain.engine import checkpoints
from foretrain.nets.architecture import read_architecture
from foretrain.nets.cost import cost
from foretrain.runs.fit import Fitter


def quick(data, architecture, **options):
    return foretrain.train(data, architecture, **{"steps": 20, "forecast": False, "device": "cpu", **options})


def test_the_very_net_is_trained_and_learns(trained, architecture):
    layers = read_architecture(architecture)
    assert (trained.layers, trained.params) == (layers, cost(layers, 3).params)
    assert trained.to_dict()["test_accuracy"] == 1
    assert sorted(path.name for path in Path(trained.path).iterdir()) == ["model.json", "weights.safetensors"]


def test_a_stopped_run_resumes_to_the_same_model(trained, folder, architecture, tmp_path, monkeypatch):
    def interrupt(stage, done, total):
        if (stage, done) == ("Training", 28):
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        quick(folder, architecture, steps=40, out=tmp_path / "m", progress=interrupt)
    assert not (tmp_path / "m").exists()
    resumed = quick(folder, architecture, steps=40, out=tmp_path / "m")
    assert resumed.resumed_from_step == 25
    torch.testing.assert_close(resumed.model.state_dict(), trained.model.state_dict(), rtol=0, atol=0)


def test_a_run_stopped_while_it_is_saved_is_not_trained_again(folder, architecture, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("foretrain.models.model.Model.save", interrupt)
        quick(folder, architecture, out=tmp_path / "m")
    assert quick(folder, architecture, out=tmp_path / "m").resumed_from_step == 20


def test_test_images_with_a_copy_in_train_are_not_scored(folder, architecture):
    data = foretrain.load(folder)
    images = np.concatenate([data.test.images, data.train.images[:5]])
    test = Split(images, np.concatenate([data.test.labels, data.train.labels[:5]]))
    result = quick(replace(data, test=test), architecture, steps=1)
    assert result.test_images == 12
    assert any("5 of 17" in finding.message for finding in result.findings)


@pytest.mark.parametrize("net_learns", [True, False])
def test_the_probe_is_kept_only_if_it_wins_on_training_rows(folder, architecture, monkeypatch, net_learns):
    seen = []
    fit = Fitter.fit

    def watched(fitter, data, plan, source, stage, **options):
        seen.append((plan.net, len(data.train.labels), len(data.test.labels)))
        return fit(fitter, data, plan, source, stage, **options)

    monkeypatch.setattr(Fitter, "fit", watched)
    monkeypatch.setattr("foretrain.runs.plans.default_steps", lambda *_: 20)
    blind = [{"op": "global_pool"}, {"op": "dense", "width": 1}]
    result = quick(
        folder, architecture if net_learns else blind, steps=40 if net_learns else 1, keep_probe=True
    )
    winner = None if net_learns else "probe"
    assert seen == [(None, 24, 6), ("probe", 24, 6), (winner, 30, 12)]
    assert (result.kept_probe, result.model.card.net, result.test_accuracy) == (not net_learns, winner, 1)
    assert ("The model is the probe" in result._repr_html_()) == result.kept_probe


def test_only_a_model_is_overwritten(trained, folder, architecture, tmp_path):
    earlier = shutil.copytree(trained.path, tmp_path / "earlier")
    (earlier / "notes.txt").write_text("mine")
    with pytest.raises(foretrain.InputError, match="use `force`"):
        quick(folder, architecture, steps=1, out=earlier)
    quick(folder, architecture, steps=2, out=earlier, force=True)
    quick(folder, architecture, steps=np.int64(1), out=earlier)
    assert foretrain.load_model(earlier).card.steps == 1
    assert (earlier / "notes.txt").read_text() == "mine"

    (tmp_path / "keras").mkdir()
    (tmp_path / "keras" / "model.json").write_text('{"version": 1}')
    for out in tmp_path, tmp_path / "keras", earlier / "notes.txt":
        with pytest.raises(foretrain.InputError, match=r"not a foretrain model|exists|Not a directory"):
            quick(folder, architecture, out=out)
    for data in folder, foretrain.load(folder):
        with pytest.raises(foretrain.InputError, match="this command uses"):
            quick(data, architecture, out=folder / "train" / "model")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["resnet19"], "resnet18"),
        (["absent.json"], "Cannot read"),
        (["lenet", "--recipe", "adam"], "standard, long, paper"),
        (["lenet", "--max-macs", "5M"], "you named one"),
        (["--method", "frozen"], "needs a net"),
        (["lenet", "--steps", "0"], "--steps cannot be 0"),
        (["lenet", "--steps", "5", "--epochs", "1"], "one of them"),
    ],
)
def test_bad_requests_are_refused(command, folder, tmp_path, words, cause):
    code, _, error = command("train", folder, *words, "--out", tmp_path / "m")
    assert code == 2
    assert cause in error


def test_a_net_too_large_for_memory_is_refused(folder):
    with pytest.raises(foretrain.InputError, match="Narrow it"):
        quick(folder, [{"op": "conv", "width": 60_000}, {"op": "flatten"}])


def test_the_command_prints_json(command, folder, architecture, tmp_path):
    words = "--epochs", "3", "--no-flip", "--no-forecast", "--json", "--report", tmp_path / "m" / "r.html"
    code, out, _ = command("train", folder, architecture, "--out", tmp_path / "m", *words)
    result = json.loads(out)
    assert (code, result["steps"], result["flip"]) == (0, 3, False)
    assert result["dataset"] == {"classes": 3, "n_train": 30, "n_test": 12}
    assert "<svg" in (tmp_path / "m" / "r.html").read_text()
    assert command("train", folder, architecture, "--out", tmp_path / "m", *words)[0] == 0


def test_a_net_that_needs_more_memory_than_is_free_is_refused_at_once(folder, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=4e9))
    with pytest.raises(foretrain.InputError, match="GB of memory"):
        quick(folder, [{"op": "conv", "width": 3000}, {"op": "global_pool"}])


def test_not_even_force_replaces_the_architecture_file(command, folder, architecture, tmp_path):
    net = shutil.copy(architecture, tmp_path)
    for words in ("train", folder, net, "--out", tmp_path / "m"), ("predict", folder, net):
        assert command(*words, "--report", net, "--force")[0] == 2
    assert Path(net).read_bytes() == architecture.read_bytes()


def test_a_plain_module_is_refused_by_name(folder, tmp_path):
    module = torch.nn.Sequential(torch.nn.Linear(2, 2))
    calls = partial(quick, folder, module), partial(foretrain.classify, module, folder)
    for call in *calls, partial(foretrain.export_onnx, module, tmp_path / "m.onnx"):
        with pytest.raises(foretrain.InputError, match="an object of type Sequential"):
            call()


def test_every_command_scores_the_same_images_when_nearly_all_are_leaked(folder, architecture):
    data = foretrain.load(folder)
    data = replace(data, test=Split(data.train.images, data.train.labels))
    forecast = foretrain.estimate(data, effort="quick")
    assert quick(data, architecture, steps=1).test_images == forecast.scored == 6


def test_balance_trades_accuracy_for_the_rare_class():
    random = np.random.default_rng(0)
    labels = (np.arange(1000) % 10 == 0).astype(int)
    shades = random.normal(110 + 20 * labels, 20)[:, None, None, None] + random.normal(
        0, 20, (1000, 32, 32, 3)
    )
    images = shades.clip(0, 255).astype("u1")
    data = foretrain.load((images[:500], labels[:500], images[500:], labels[500:]))
    plain, balanced = (quick(data, [{"op": "global_pool"}], steps=60, balance=on) for on in (False, True))
    # The best rules for these two normal distributions reach balanced accuracies of 0.52 and 0.69.
    assert plain.balanced_accuracy < 0.58 < 0.64 < balanced.balanced_accuracy
    assert plain.test_accuracy > balanced.test_accuracy
