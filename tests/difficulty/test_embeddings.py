import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from foretrain import InputError
from foretrain.difficulty.embeddings import Embedder, load_backbone
from foretrain.difficulty.score import INCEPTION_LAYERS

INCEPTION, RESNET = "inception_v3.tv_in1k", "resnet18.a1_in1k"


@pytest.mark.parametrize(
    ("backbone", "widths"), [(INCEPTION, INCEPTION_LAYERS), (RESNET, {512: "global_pool", 1000: "fc"})]
)
def test_embeddings_are_the_pooled_outputs_of_timms_own_forward_pass(
    untrained_backbones, patterns, backbone, widths
):
    images, whole, seen = patterns(each=1).train.images, load_backbone(backbone), {}
    for layer in widths.values():
        getattr(whole, layer).register_forward_hook(lambda module, _, out: seen.update({module: out.clone()}))
    inputs = torch.nn.functional.interpolate(
        torch.tensor(images).permute(0, 3, 1, 2) / 255, 80, mode="bilinear"
    )
    mean, deviation = (torch.tensor(whole.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        whole((inputs - mean) / deviation)
    for width, layer in widths.items():
        expected = seen[getattr(whole, layer)].reshape(3, width, -1).mean(2).numpy()
        found = Embedder(backbone, side=80, until=layer, precise=True, device="cpu")(images)
        np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())


def test_pil_images_are_cut_to_their_centre(untrained_backbones, patterns):
    images = patterns(each=1).train.images
    wide = np.pad(images, ((0, 0), (0, 0), (6, 6), (0, 0)))
    embed, calls = Embedder(RESNET, side=32), []
    found = embed(map(Image.fromarray, wide), lambda *call: calls.append(call), total=3)
    np.testing.assert_array_equal(found, embed(images))
    assert calls == [("Embedding", 3, 3)]


def test_without_timm_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r"pip install 'foretrain\[pretrained\]'"):
        load_backbone(INCEPTION)


def test_without_weights_the_message_says_how_to_get_them(monkeypatch):
    def offline(name, pretrained):
        raise OSError("no network")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(InputError, match=f"hf download timm/{INCEPTION}"):
        load_backbone(INCEPTION)
