import numpy as np
import pytest

from foretrain.data.dataset import Dataset, Split


@pytest.fixture
def patterns():
    """Makes a dataset whose classes are blocky patterns, of the given strength, under noise."""

    def make(classes=3, each=20, strength=40.0, seed=0):
        random = np.random.default_rng(seed)
        shapes = random.normal(size=(classes, 2, 2, 3)).repeat(16, 1).repeat(16, 2)

        def split():
            labels = random.permutation(np.arange(classes).repeat(each))
            noise = random.normal(size=(len(labels), 8, 8, 3)).repeat(4, 1).repeat(4, 2)
            pixels = 128 + strength * shapes[labels] + 25 * noise + random.normal(0, 8, noise.shape)
            return Split(pixels.clip(0, 255).astype(np.uint8), labels)

        return Dataset("patterns", tuple(f"class {label}" for label in range(classes)), split(), split())

    return make


@pytest.fixture
def untrained_backbones(monkeypatch):
    """timm's real nets with random weights, so that no test needs the network."""
    import timm
    import torch

    create = timm.create_model

    def untrained(name, pretrained, **_):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return random_weights(name)

    def random_weights(name):
        with torch.device("meta"):  # timm's own initialisation is slow
            net = create(name, pretrained=False)
        for module in net.to_empty(device="cpu").modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.reset_parameters()
                torch.nn.init.uniform_(module.running_var, 0.8, 1.2)
                torch.nn.init.normal_(module.running_mean, std=0.1)
            elif isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
                module.reset_parameters()
                module.weight.data *= 2
        return net

    monkeypatch.setattr(timm, "create_model", untrained)
    monkeypatch.setattr("foretrain.difficulty.embeddings.published_weights", lambda name: None)


@pytest.fixture
def archive(patterns, tmp_path):
    data, path = patterns(), tmp_path / "patterns.npz"
    train, test = data.train, data.test
    np.savez(path, x_train=train.images, y_train=train.labels, x_test=test.images, y_test=test.labels)
    return path
