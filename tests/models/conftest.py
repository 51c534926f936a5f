import json

import numpy as np
import pytest
from PIL import Image

import foretrain

CLASSES = ("=1+1", "<b>green", "파랑")


def coloured(count, seed):
    """Noise, tinted by its class."""
    labels = np.arange(count) % 3
    noise = np.random.default_rng(seed).integers(150, size=(count, 32, 32, 3))
    return (noise + 100 * np.eye(3)[labels, None, None]).astype(np.uint8), labels


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "tints"
    for seed, (split, count) in enumerate([("train", 30), ("test", 12)]):
        for number, (image, label) in enumerate(zip(*coloured(count, seed), strict=True)):
            (root / split / CLASSES[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / split / CLASSES[label] / f"{number}.png")
    return root


@pytest.fixture(scope="session")
def architecture(tmp_path_factory):
    path = tmp_path_factory.mktemp("nets") / "tiny.json"
    layers = [{"op": "conv", "width": 8, "kernel": 1, "stride": 8}, {"op": "global_pool"}]
    path.write_text(json.dumps({"layers": layers}))
    return path


@pytest.fixture(scope="session")
def trained(folder, architecture, tmp_path_factory):
    out = tmp_path_factory.mktemp("models") / "tiny"
    return foretrain.train(folder, architecture, out=out, steps=40, forecast=False, cache=False, device="cpu")
