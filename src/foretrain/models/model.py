"""A trained model, and its folder: `weights.safetensors`, and `model.json` with all else."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xxhash
from numpy.typing import NDArray
from torch import Tensor, nn

from foretrain.core.arguments import PathLike, described
from foretrain.core.errors import InputError
from foretrain.core.files import replacing
from foretrain.engine.batches import Standardisation, Standardiser, on_device
from foretrain.engine.devices import channels_last, keep_freed_memory, pick_device, seeded
from foretrain.engine.kernels.packing import for_inference
from foretrain.engine.loop import outputs
from foretrain.models.card import CARD, WEIGHTS, Card, model_files, model_folder, read_card
from foretrain.nets.spec import Backbone

_WORTH_FOLDING = 100  # images


class Model(nn.Module):
    """RGB images (N, 3, side, side), from 0 to 1, to logits (N, classes). `net` takes them standardised."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, net: nn.Module, card: Card) -> None:
        super().__init__()
        self.net, self.card, self.classes = net, card, card.classes
        self.side = card.network.side
        for name, values in ("mean", card.mean), ("deviation", card.deviation):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1) / 255, persistent=False)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        return self.net((images - self.mean) / self.deviation)

    def prepare(self, image: Any) -> Tensor:
        """The model's input (3, side, side) for a path, bytes, a PIL image or an array."""
        from foretrain.data.unlabelled import prepare

        pixels = prepare(image, self.card.preprocessing, self.side)
        return on_device(pixels, self.mean.device).permute(2, 0, 1) / 255

    def probabilities(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """(N, classes) for uint8 images (N, side, side, 3), such as a split's `pixels(side)`."""
        images = np.asarray(images)
        if images.dtype != np.uint8 or images.shape[1:] != (self.side, self.side, 3):
            raise InputError(
                f"The images are {images.dtype} of shape {images.shape}, not uint8 of shape "
                f"(N, {self.side}, {self.side}, 3). `foretrain.classify` takes others."
            )
        if not len(images):
            return np.empty((0, len(self.classes)), np.float32)
        # A pretrained net's head reads small differences between images, which bfloat16 would blur.
        pretrained = isinstance(self.card.network, Backbone)
        standardisation = Standardisation(self.card.mean, self.card.deviation)
        standardise = Standardiser(standardisation, self.mean.device, self.side, precise=pretrained)
        net = self.net
        if pretrained and len(images) >= _WORTH_FOLDING:
            keep_freed_memory()
            net = for_inference(net, self.side)
        return outputs(net, images, standardise).softmax(1).cpu().numpy()

    def save(self, folder: PathLike, *, force: bool = False) -> None:
        """Write to a new or empty folder, or over a model that is as foretrain wrote it."""
        weights_file, card_file = model_files(folder, force=force)
        state = {name: tensor.cpu().contiguous().clone() for name, tensor in self.net.state_dict().items()}
        weights = safetensors.torch.save(state)
        card = replace(self.card, weights_xxh3=xxhash.xxh3_64_hexdigest(weights))
        with replacing(weights_file) as weights_draft, replacing(card_file) as card_draft:
            weights_draft.write_bytes(weights)
            card_draft.write_bytes(card.encoded())


def load_model(path: PathLike, *, device: str | None = "cpu") -> Model:
    """The model that `train` wrote, in evaluation mode. A `device` of None is the best one present."""
    folder, card = model_folder(path), read_card(path)
    remedy = "Copy the whole model again, or train it again."
    try:
        weights = (folder / WEIGHTS).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {folder / WEIGHTS}: {error.strerror}. {remedy}") from error
    if xxhash.xxh3_64_hexdigest(weights) != card.weights_xxh3:
        raise InputError(f"{folder / WEIGHTS} is damaged, or is another model's. {remedy}")
    with seeded(0, torch.device("cpu")):  # not on the meta device, where timm's unsaved buffers would stay
        net = card.network.build(len(card.classes))
    try:
        net.load_state_dict(safetensors.torch.load(weights), assign=True)
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"The net in {folder / CARD} does not fit its weights. {remedy}") from error
    net.train()  # clears what some timm nets cached from their random weights
    return channels_last(Model(net, card), pick_device(device))


def as_model(given: Model | PathLike, device: str | None) -> tuple[Model, list[Path]]:
    """The model, and the files that it was read from if it was given by its path."""
    if isinstance(given, Model):
        return given, []
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"The model cannot be {described(given)}. Give a model that `train` made, or its folder."
        )
    return load_model(given, device=device), [model_folder(given) / name for name in (CARD, WEIGHTS)]
