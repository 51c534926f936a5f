import numpy as np
import pytest
import timm
import torch

from foretrain.difficulty.embeddings import Embedder
from foretrain.difficulty.score import INCEPTION_LAYERS

INCEPTION, RESNET = "inception_v3.tv_in1k", "resnet18.a1_in1k"


@pytest.mark.parametrize(
    ("backbone", "widths"), [(INCEPTION, INCEPTION_LAYERS), (RESNET, {512: "global_pool", 1000: "fc"})]
)
def test_embeddings_are_the_pooled_outputs_of_timms_own_forward_pass(
    untrained_backbones, patterns, backbone, widths
):
    images, whole, seen = patterns(each=1).train.images, timm.create_model(backbone, False).eval(), {}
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
