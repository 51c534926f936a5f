import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import foretrain
from foretrain.nets.architecture import read_architecture
from foretrain.nets.build import build


@pytest.fixture
def pixels():
    return np.random.default_rng(0).integers(256, size=(5, 32, 32, 3), dtype=np.uint8)


def as_input(pixels):
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


def test_a_loaded_model_is_a_plain_module_that_its_two_files_describe(trained, pixels):
    state = torch.get_rng_state()
    model = foretrain.load_model(trained.path)
    assert torch.equal(state, torch.get_rng_state())
    card = json.loads(Path(trained.path, "model.json").read_bytes())
    net = build(read_architecture(f"{trained.path}/model.json"), len(card["classes"])).eval()
    net.load_state_dict(safetensors.torch.load_file(f"{trained.path}/weights.safetensors"))
    standardised = torch.from_numpy((pixels - card["mean"]) / card["deviation"]).float().permute(0, 3, 1, 2)
    logits = model(as_input(pixels))
    torch.testing.assert_close(logits, net(standardised), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(logits, trained.model(as_input(pixels)))
    np.testing.assert_allclose(model.probabilities(pixels), logits.detach().softmax(1), atol=0.03)
    logits.sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_a_net_without_layer_records_loads_too(folder, tmp_path, pixels):
    result = foretrain.train(folder, "ShuffleNet_G2", out=tmp_path, recipe="paper", steps=1, forecast=False)
    assert result.layers is None
    loaded = foretrain.load_model(tmp_path / "model.json")
    torch.testing.assert_close(loaded(as_input(pixels)), result.model.cpu()(as_input(pixels)))


def test_onnx_gives_the_same_logits_at_any_batch(trained, command, tmp_path, pixels):
    import onnxruntime

    assert command("export", trained.path, "--out", tmp_path / "tiny.onnx")[0] == 0
    session = onnxruntime.InferenceSession(tmp_path / "tiny.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(trained.model.classes)
    for images in as_input(pixels), as_input(pixels[:1]):
        [logits] = session.run(None, {"images": images.numpy()})
        np.testing.assert_allclose(logits, trained.model(images).detach(), atol=1e-4)
    (tmp_path / "notes.onnx").write_text("mine")
    assert command("export", trained.path, "--out", tmp_path / "notes.onnx")[0] == 2


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("weights.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        ("model.json", lambda data: data.replace(b'"version": 2', b'"version": 3'), "Upgrade"),
        ("model.json", lambda data: data.replace(b'"width": 8', b'"width": 9'), "does not fit"),
        ("model.json", lambda data: data.replace(b'"mean"', b'"means"'), "damaged"),
        ("model.json", lambda data: data[:20], "not a model"),
    ],
)
def test_a_damaged_model_is_refused(trained, tmp_path, file, damage, cause):
    copy = shutil.copytree(trained.path, tmp_path / "copy")
    (copy / file).write_bytes(damage((copy / file).read_bytes()))
    with pytest.raises(foretrain.InputError, match=cause):
        foretrain.load_model(copy)
