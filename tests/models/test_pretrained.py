"""timm's smallest nets with random weights, from `train` to ONNX."""

import json
import re
import shutil
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from PIL import Image

import foretrain
from foretrain.engine import checkpoints, features, spill
from foretrain.nets.pretrained import Classifier

CONV, VIT = "test_efficientnet", "test_vit"


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    """JPEGs of many shapes whose classes differ in stripes too fine to survive at 32 px."""
    root, random = tmp_path_factory.mktemp("data") / "stripes", np.random.default_rng(0)
    for number in range(80):
        height, width = random.integers(64, 90, 2) if number % 4 > 1 else (64, 64)
        wave = 60 * np.cos(np.arange(height) * 2.4)[:, None, None] * (number % 2)
        blobs = np.asarray(Image.fromarray(random.integers(70, 180, (6, 6, 3), "u1")).resize((width, height)))
        path = (
            root / ("train" if number < 48 else "test") / ("plain", "striped")[number % 2] / f"{number}.jpg"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((blobs + wave).clip(0, 255).astype("u1")).save(path, quality=95)
    return root


@pytest.fixture
def train(stripes, random_weights):
    def run(name=CONV, seed_of_weights=0, **options):
        weights = random_weights(name, seed_of_weights)
        return foretrain.train(stripes, f"timm:{name}@64", **{"weights": weights, "device": "cpu", **options})

    return run


@pytest.mark.parametrize("method", ["frozen", "fine-tune"])
@pytest.mark.parametrize("name", [CONV, VIT, "test_convnext"])
def test_a_saved_model_needs_no_other_file_and_repeats_its_test_accuracy(
    train, stripes, random_weights, tmp_path, name, method
):
    state = torch.get_rng_state()
    result = train(name, method=method, steps=None if method == "frozen" else 4, out=tmp_path / "m")
    assert (result.method, result.test_accuracy > 0.85) == (method, True)
    found = foretrain.classify(tmp_path / "m", stripes / "test")
    assert (
        np.mean([path.startswith(label) for path, label in zip(found.ids, found.predictions, strict=True)])
        == result.test_accuracy
    )
    assert torch.equal(state, torch.get_rng_state())
    assert str(random_weights(name).parent) not in (tmp_path / "m" / "model.json").read_text()

    first, last = safetensors.torch.load_file(random_weights(name)), result.model.net.backbone.state_dict()
    changed = [not torch.equal(first[key], value) for key, value in last.items() if key != "pos_embed"]
    assert (any(changed[:4]), any(changed)) == (False, method == "fine-tune")
    [run] = foretrain.list_experiments(own=True).runs
    assert (run.id, run.net, run.comparable) == (result.run_id, result.net, False)


def test_the_net_sees_its_own_normalisation(train, stripes, random_weights):
    model = train(VIT, method="frozen").model
    theirs = timm.create_model(
        VIT, pretrained=True, pretrained_cfg_overlay={"file": random_weights(VIT)}, img_size=64, num_classes=0
    )
    image, seen = next(stripes.glob("test/*/*")), []
    model.net.head.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0]))
    model(model.prepare(image)[None])
    mean, deviation = (torch.tensor(theirs.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    expected = theirs.eval()((model.prepare(Image.open(image))[None] - mean) / deviation)
    torch.testing.assert_close(seen[0][:, : expected.shape[1]], expected, atol=1e-4, rtol=1e-3)


def test_a_stopped_run_resumes_to_the_same_model_and_other_weights_start_afresh(train, monkeypatch):
    def interrupt(stage, done, total):
        if (stage, done) == ("Training", 7):
            raise KeyboardInterrupt

    unbroken = train(steps=8, cache=False)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(steps=8, progress=interrupt)
    other, resumed = train(steps=8, seed_of_weights=1), train(steps=8)
    assert (other.resumed_from_step, resumed.resumed_from_step, other.run_id != resumed.run_id) == (
        0,
        5,
        True,
    )
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


def test_images_on_disk_train_the_same_model_as_in_memory(train, monkeypatch, private_home):
    in_memory = train(steps=5)
    monkeypatch.setattr(spill, "MAX_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr("foretrain.engine.batches._STAGED_BYTES", 0)
    monkeypatch.setattr("foretrain.engine.batches._LEAST_STAGED", 64)
    torch.testing.assert_close(
        train(steps=5).model.state_dict(), in_memory.model.state_dict(), rtol=0, atol=0
    )
    assert not [path for path in (private_home / "cache").rglob("*") if path.is_file()]


def test_the_test_split_plays_no_part(stripes, random_weights, tmp_path):
    other = shutil.copytree(stripes, tmp_path / "other")
    for path in list(other.glob("test/striped/*"))[2:]:
        path.rename(other / "test" / "plain" / path.name)
    first, second = (
        foretrain.train(data, f"timm:{CONV}@64", weights=random_weights(CONV), steps=3, device="cpu")
        for data in (stripes, other)
    )
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)


def test_features_are_cached_by_content_within_a_limit(train, private_home, monkeypatch):
    computed, outputs = [], features.outputs
    monkeypatch.setattr(
        features,
        "outputs",
        lambda net, images, *rest: computed.append(len(images)) or outputs(net, images, *rest),
    )
    first, again = train(method="frozen"), train(method="frozen", balance=True)
    assert (computed, again.test_accuracy) == ([48, 32], first.test_accuracy)
    path = private_home / "cache" / "features.sqlite"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE features SET features = zeroblob(length(features)) WHERE rowid = 1")
    train(method="frozen")
    assert computed[2:] == [1]

    monkeypatch.setattr(features, "MAX_CACHE_BYTES", size := path.stat().st_size)
    train(method="frozen", seed_of_weights=1)
    assert computed[3:] == [48, 32] and path.stat().st_size < 1.2 * size
    path.write_text("damaged " * 100)
    assert train(method="frozen").test_accuracy == first.test_accuracy


def test_the_docs_pillow_example_agrees_with_classify(train, stripes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    foretrain.export_onnx(train(method="frozen").model, "model.onnx")
    found = foretrain.classify(train(method="frozen").model, stripes, probabilities=True)
    page = (Path(__file__).parents[2] / "docs/guide/models.md").read_text(encoding="utf-8")
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], example := {})
    assert tuple(example["predict"](stripes / path) for path in found.ids) == found.predictions
    assert example["preprocessing"]["side"] == 64


def test_a_model_opens_whole_when_timm_learns_to_show_its_depths(train, stripes, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(Classifier, "_all_depths")
        stored = train(method="frozen", out=tmp_path / "m").model
    image = stored.prepare(next(stripes.glob("test/*/*")))[None]
    torch.testing.assert_close(foretrain.load_model(tmp_path / "m")(image), stored(image))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("timm:resnet18.a1_in1", "'resnet18.a1_in1k'"),
        ("timm:hf-hub:someone/net", "no pretrained net"),
        (f"timm:{CONV}@big", "size after @"),
        (f"timm:{CONV} --weights absent.safetensors", "Cannot read"),
        (f"timm:{CONV} --weights TEXT", "not a whole safetensors file"),
        (f"timm:{CONV} --weights VIT", "it lacks"),
        (f"timm:{VIT} --weights VIT --method frozen --steps 3", "no training steps"),
        (f"timm:{VIT} --weights VIT --recipe paper", "from scratch"),
        ("resnet20 --method frozen", "Only a pretrained net"),
    ],
)
def test_bad_requests_are_refused(command, stripes, random_weights, tmp_path, words, cause):
    files = {"TEXT": __file__, "VIT": random_weights(VIT)}
    code, _, error = command(
        "train", stripes, *(files.get(word, word) for word in words.split()), "--out", tmp_path / "m"
    )
    assert (code, cause in error) == (2, True), error


def test_weights_with_no_norm_statistics_are_refused(stripes, random_weights, tmp_path):
    state = safetensors.torch.load_file(random_weights(CONV))
    safetensors.torch.save_file({key: state[key] for key in state if "running" not in key}, tmp_path / "w")
    with pytest.raises(foretrain.InputError, match=r"lacks .*running_"):
        foretrain.train(stripes, f"timm:{CONV}@64", weights=tmp_path / "w")


def test_a_hub_that_never_answers_gives_one_message(command, tmp_path, monkeypatch):
    monkeypatch.setattr("foretrain.nets.hub._downloaded", lambda *_: None)
    monkeypatch.setattr("foretrain.nets.hub._ANSWER_SECONDS", 0.2)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(
            "huggingface_hub.hf_hub_url", lambda *_: f"http://127.0.0.1:{silent.getsockname()[1]}/w"
        )
        code, _, error = command("train", tmp_path / "unread", f"timm:{CONV}", "--out", tmp_path / "m")
    assert (code, error.count("Error:"), f"hf download timm/{CONV}.r160_in1k" in error) == (2, 1, True)


def test_the_command_prints_each_class(command, stripes, random_weights, tmp_path):
    words = "train", stripes, f"timm:{CONV}@64", "--weights", random_weights(CONV), "--method", "FROZEN"
    result = json.loads(
        command(*words, "--out", tmp_path / "m", "--json", "--report", tmp_path / "r.html")[1]
    )
    assert {"balanced_accuracy", "macro_f1"} < result.keys()
    assert [list(score) for score in result["per_class"]] == [["name", "recall", "precision", "n_test"]] * 2
    assert "striped" in (tmp_path / "r.html").read_text()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", [CONV, VIT])
def test_a_gpu_fine_tunes(train, name):
    assert train(name, steps=8, device="cuda").test_accuracy > 0.85
