import json

import msgspec
import numpy as np
import pytest
import torch

import foretrain
from foretrain.engine.recipes import architecture_steps
from foretrain.nets.architecture import write_architecture
from foretrain.nets.catalogue import named_layers
from foretrain.netsearch.space import SMALLEST
from foretrain.runs.database import add_runs

WIDE = named_layers("wide", 3)


def test_every_way_to_give_a_net_and_a_dataset_agrees(data, tmp_path):
    write_architecture(WIDE, tmp_path / "net.json")
    [expected] = foretrain.predict(data, "wide").architectures
    records = msgspec.to_builtins(WIDE)
    ways = [WIDE, records, {"layers": records}, tmp_path / "net.json", expected]
    for way in ways:
        [found] = foretrain.predict(foretrain.load(data), way, cache=False).architectures
        assert found.accuracy == expected.accuracy
    assert [found.layers for found in foretrain.predict(data, ways).architectures] == [WIDE] * len(ways)


def test_the_command_keeps_the_order_given(data, command, tmp_path):
    write_architecture(SMALLEST, small := tmp_path / "small.json")
    code, output, _ = command("predict", data, "resnet20", small, "wide", "--json")
    large, tiny, wide = json.loads(output)["architectures"]
    assert code == 0
    assert (large["name"], tiny["params"], wide["macs"]) == ("resnet20", 32 + 27, 10_328_064)
    assert tiny["accuracy"]["value"] < large["accuracy"]["value"] < large["accuracy"]["high"]


def test_the_report_warns_of_a_strange_net_and_keeps_names_as_text(data, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_architecture(WIDE, "a&b.json")
    code, output, _ = command("predict", data, "mlp", "a&b.json", "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert code == 0
    assert "few nets like 'mlp'" in output
    assert "<svg" in page
    assert "a&amp;b.json" in page
    assert "a&b.json" not in page


@pytest.mark.parametrize(
    ("net", "message"),
    [("densenet121", "densenet121 has layers"), ("absent.json", "Cannot read absent.json")],
)
def test_a_bad_net_is_refused_before_the_data_is_read(command, net, message):
    code, _, error = command("predict", "no-such-folder", net)
    assert code == 2
    assert message in error


@pytest.mark.parametrize("net", [None, 5, [], b"resnet20", [object()], torch.nn.Sequential(torch.nn.ReLU())])
def test_a_wrongly_typed_net_is_refused(data, net):
    with pytest.raises(foretrain.InputError):
        foretrain.predict(data, net)


def test_duplicates_of_training_images_do_not_count_in_the_baselines():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (160, 8, 8, 3), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    labels = np.arange(160) % 2
    leaky = foretrain.load((images[:100], labels[:100], images[:160], labels[:160]))
    assert foretrain.estimate(leaky).baselines.layout < 0.7  # the labels are noise, which it could memorise


def test_only_runs_of_the_standard_recipe_and_length_are_used(data, run):
    here = {
        "digest": foretrain.load(data).digest,
        "classes": 3,
        "n_train": 200,
        "steps": architecture_steps(200),
    }
    before = foretrain.predict(data, "wide")
    add_runs([run(WIDE, 0.6, **here | {"recipe": "paper"}), run(WIDE, 0.6, **here | {"steps": 50})])
    assert foretrain.predict(data, "wide").architectures == before.architectures
    add_runs([run(WIDE, 0.6, **here)])
    after = foretrain.predict(data, "wide")
    assert after.runs_on_this_dataset == 1
    assert after.architectures[0].accuracy.value < before.architectures[0].accuracy.value - 0.05
