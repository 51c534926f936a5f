"""Images to vectors, through the ImageNet nets that the difficulty paper names."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from foretrain.core.progress import Progress, silent
from foretrain.engine.batches import on_device
from foretrain.engine.devices import channels_last, fast_dtype, pick_device
from foretrain.engine.kernels.folding import folded
from foretrain.engine.kernels.packing import for_inference
from foretrain.engine.loop import batch_size
from foretrain.nets.pretrained import create_backbone, pixel_statistics, published_weights


class Embedder:
    """A timm net, loaded once. Calling it gives one float32 row for each image.

    `until` names the last of the net's children to run, whose output is averaged over positions. A CPU that
    has bfloat16 uses it unless `precise`; through a deep net its rounding grows to a tenth of the
    differences between images.
    """

    def __init__(
        self, name: str, *, side: int, until: str, precise: bool = False, device: str | None = None
    ) -> None:
        self.side, self.device = side, pick_device(device)
        on_cpu = torch.float32 if precise else fast_dtype(self.device)
        # Without gradients float16 has range enough, and an eighth of bfloat16's rounding.
        self._dtype = torch.float16 if self.device.type == "cuda" else on_cpu
        self._mean, self._deviation = torch.tensor(pixel_statistics(name), device=self.device).view(
            2, 3, 1, 1
        )
        whole = create_backbone(name, side, published_weights(name), headless=False)
        names, children = zip(*whole.named_children(), strict=True)
        net = folded(nn.Sequential(*children[: names.index(until) + 1]), side)  # before any rounding
        self._net = for_inference(channels_last(net, self.device).to(self._dtype), side)

    @torch.inference_mode()
    def __call__(self, images: NDArray[np.uint8], progress: Progress = silent) -> NDArray[np.float32]:
        """From square images (N, S, S, 3), which are enlarged to the net's side."""
        parts, size = [], batch_size(self.device, self.side)
        for start in range(0, len(images), size):
            parts.append(self._embed(on_device(images[start : start + size], self.device)).cpu().numpy())
            progress("Embedding", min(start + size, len(images)), len(images))
        return np.concatenate(parts)

    def _embed(self, pixels: Tensor) -> Tensor:
        inputs = (pixels.permute(0, 3, 1, 2).float() - self._mean) / self._deviation
        inputs = functional.interpolate(inputs, self.side, mode="bilinear")
        outputs = self._net(inputs.to(self._dtype, memory_format=torch.channels_last)).float()
        return outputs.mean((2, 3)) if outputs.ndim == 4 else outputs
