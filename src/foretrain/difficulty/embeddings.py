"""Images to vectors, through nets that were pretrained on ImageNet."""

from collections.abc import Iterable, Iterator, Sized
from itertools import islice, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.engine.batches import on_device
from foretrain.engine.devices import fast_dtype, pick_device, seeded

Images = NDArray[np.uint8] | Iterable[Image.Image]

# A CPU is fastest on a batch that stays in its cache.
_PIXELS_IN_A_BATCH = {"cpu": 2**18, "cuda": 2**24}


class Embedder:
    """A timm backbone, loaded once. Calling it gives one float32 row for each image.

    `until` names the last of the backbone's children to run: by default the pool before its classifier.
    Whatever comes out is averaged over positions. A CPU that has bfloat16 uses it unless `precise`; through a
    deep net its rounding grows to a tenth of the differences between images.
    """

    def __init__(
        self,
        backbone: str,
        *,
        side: int,
        until: str = "global_pool",
        precise: bool = False,
        device: str | torch.device | None = None,
    ) -> None:
        self.side, self.device = side, pick_device(device)
        if self.device.type == "cuda":
            self._dtype = (
                torch.float16
            )  # range enough without gradients, and an eighth of bfloat16's rounding
        else:
            self._dtype = torch.float32 if precise else fast_dtype(self.device)
        whole = load_backbone(backbone)
        self._mean, self._deviation = (
            255 * torch.tensor(whole.pretrained_cfg[key], device=self.device).view(3, 1, 1)  # type: ignore[index]
            for key in ("mean", "std")
        )
        _fold_norms(whole)
        names, children = zip(*whole.named_children(), strict=True)
        self._net = nn.Sequential(*children[: names.index(until) + 1])
        self._net.to(self.device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, images: Images, progress: Progress = silent, total: int = 0) -> NDArray[np.float32]:
        """Square uint8 images (N, S, S, 3), or PIL images of any shape, which are cut to a centred square.

        `total` is for the progress of an iterable that has no length.
        """
        total = len(images) if isinstance(images, Sized) else total
        parts, done = [], 0
        for batch in self._batches(images):
            parts.append(self._embed(on_device(batch, self.device)).cpu().numpy())
            done += len(batch)
            progress("Embedding", done, max(done, total))
        return np.concatenate(parts)

    def _batches(self, images: Images) -> Iterator[NDArray[np.uint8]]:
        size = max(1, min(1024, _PIXELS_IN_A_BATCH[self.device.type] // self.side**2))
        if isinstance(images, np.ndarray):
            yield from (images[start : start + size] for start in range(0, len(images), size))
            return
        squares = (_centred_square(image, self.side) for image in images)
        while batch := list(islice(squares, size)):
            yield np.stack(batch)

    def _embed(self, pixels: Tensor) -> Tensor:
        inputs = (pixels.permute(0, 3, 1, 2).float() - self._mean) / self._deviation
        if (side := inputs.shape[-1]) != self.side:
            inputs = functional.interpolate(inputs, self.side, mode="bilinear", antialias=side > self.side)
        outputs = self._net(inputs.to(self._dtype, memory_format=torch.channels_last)).float()
        return outputs.mean((2, 3)) if outputs.ndim == 4 else outputs


def load_backbone(name: str) -> nn.Module:
    """With its pretrained weights, from the Hugging Face cache or else from the Hub."""
    try:
        import timm
    except ImportError as error:
        raise InputError(
            f"The pretrained net {name} needs timm. Install it with: pip install 'foretrain[pretrained]'"
        ) from error
    try:
        with seeded(0, torch.device("cpu")):  # timm draws random weights before it loads the real ones
            return timm.create_model(name, pretrained=True).eval()
    except Exception as error:  # the Hub's client, its HTTP library and safetensors share no narrower base
        raise InputError(
            f"Cannot get the weights of {name} ({type(error).__name__}). On a machine that reaches the "
            f"Hugging Face Hub, run `hf download timm/{name} model.safetensors`. If that is another machine, "
            "copy its ~/.cache/huggingface here and set HF_HUB_OFFLINE=1."
        ) from error


def _fold_norms(net: nn.Module) -> None:
    """Merges each batch norm into the conv before it, which saves a pass over every feature map."""
    for parent in list(net.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(
                    parent, norm_name, getattr(norm, "act", nn.Identity())
                )  # timm's norms may hold the ReLU


def _centred_square(image: Image.Image, side: int) -> NDArray[np.uint8]:
    short = min(image.size)
    left, top = (image.width - short) / 2, (image.height - short) / 2
    box = (left, top, left + short, top + short)
    return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.BILINEAR, box))
