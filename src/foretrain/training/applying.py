"""Running a net over images without training it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from foretrain.training.devices import mixed_precision
from foretrain.training.examples import Standardiser, on_device


@torch.no_grad()
def outputs(net: nn.Module, images: NDArray[np.uint8] | Tensor, standardise: Standardiser) -> Tensor:
    """The float32 outputs for uint8 images (N, 32, 32, 3), on the device. Leaves the net in eval mode."""
    device = standardise.device
    batch = 2048 if device.type == "cuda" else 256
    net.eval()
    with mixed_precision(device):
        parts = [
            net(standardise(on_device(images[start : start + batch], device)))
            for start in range(0, len(images), batch)
        ]
    return torch.cat(parts).float()
