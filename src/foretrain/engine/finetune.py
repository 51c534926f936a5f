"""Sets a pretrained net up for the one training loop.

Only the later half of the net is trained, so the earlier half needs no backward pass. It trains under a
temporary head on the last layer, and the caller solves the real head again afterwards.
"""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from foretrain.data.sampling import spread_rows
from foretrain.engine.batches import Examples, Standardiser
from foretrain.engine.head import solve
from foretrain.engine.kernels.folding import folded
from foretrain.engine.kernels.packing import for_inference
from foretrain.engine.loop import Training, outputs
from foretrain.engine.recipes import Recipe
from foretrain.nets.pretrained import Classifier

_HEAD_RATE = 2e-4  # Adam's, on features of variance 1
_HEAD_START = 0.1  # of the solved head. All of it would leave the backbone too little to learn
_HEAD_IMAGES = 2000  # the most that the temporary head is solved on
_WITHOUT_BATCH_NORM = 0.15  # the share of the recipe's rates that such a net can stand


def start_fine_tuning(
    net: Classifier, examples: Examples, precise: Standardiser, recipe: Recipe, *, steps: int, seed: int
) -> Training:
    """A run that changes the backbone of `net` in place. The net is on the examples' device."""
    rows = spread_rows(len(examples), _HEAD_IMAGES)
    last = outputs(for_inference(net.backbone, net.side), examples.source[rows], precise).cpu()
    _freeze(net)
    if not any(isinstance(layer, _BatchNorm) for layer in net.modules()):
        rates = {
            rate: _WITHOUT_BATCH_NORM * getattr(recipe, rate) for rate in ("learning_rate", "matrix_rate")
        }
        recipe = replace(recipe, **rates)
    backbone = folded(net.backbone, net.side, only_frozen=True)
    labels = torch.from_numpy(examples.source_labels[rows])
    tuned = _UnderTemporaryHead(backbone, last, labels, net.classes, _HEAD_RATE / recipe.learning_rate)
    return Training(lambda: tuned, examples, recipe, steps=steps, seed=seed)


def is_faster_in_float32(net: nn.Module, device: torch.device) -> bool:
    """On a CPU, bfloat16's gradient through a strided depthwise conv is slow enough to undo its gain."""
    convs = (layer for layer in net.modules() if isinstance(layer, nn.Conv2d))
    return device.type == "cpu" and any(conv.groups > 1 and conv.stride[0] > 1 for conv in convs)


class _UnderTemporaryHead(nn.Module):
    """The head is one vector, so that Adam trains it and not Muon, and `gain` gives it a rate of its own."""

    centre: Tensor
    spread: Tensor

    def __init__(self, backbone: nn.Module, last: Tensor, labels: Tensor, classes: int, gain: float) -> None:
        super().__init__()
        self.backbone, self.classes, self.gain = backbone, classes, gain
        self.register_buffer("centre", last.mean(0))
        self.register_buffer("spread", last.var(0).mean().sqrt() + 1e-6)
        solved = solve((last - self.centre) / self.spread, labels, classes, [last.shape[1]])
        self.head = nn.Parameter(torch.cat([solved.bias, solved.weight.flatten()]) * (_HEAD_START / gain))

    def forward(self, images: Tensor) -> Tensor:
        bias, weight = self.head[: self.classes], self.head[self.classes :].view(self.classes, -1)
        return self.gain * functional.linear(
            (self.backbone(images) - self.centre) / self.spread, weight, bias
        )

    def train(self, mode: bool = True) -> Self:
        """A frozen batch norm keeps its statistics."""
        super().train(mode)
        for layer in self.modules():
            if isinstance(layer, _BatchNorm) and not (layer.affine and layer.weight.requires_grad):
                layer.eval()
        return self


@torch.enable_grad()
def _freeze(net: Classifier) -> None:
    """Leaves trainable the later half's norms, biases and matrices.

    Depthwise kernels stay frozen, since their gradient is slow on a CPU. So do matrices on pooled vectors,
    which are many weights and learn little.
    """
    backbone: Any = net.backbone.requires_grad_()
    parameters = list(backbone.parameters())
    blank = parameters[0].new_zeros(1, 3, net.side, net.side)
    layers = [layer for layer in backbone.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    matrices = {layer.weight for layer in layers if layer.weight.shape[1] > 1}

    def note(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].numel() == layer.weight.shape[1]:  # one pooled vector
            matrices.discard(layer.weight)

    def before(output: Tensor) -> set[Tensor]:
        gradients = torch.autograd.grad(output.sum(), parameters, allow_unused=True)
        return {
            parameter for parameter, found in zip(parameters, gradients, strict=True) if found is not None
        }

    with torch.no_grad():
        backbone(blank)  # some timm nets cache tensors on a first pass, which must hold no graph
    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    trained = before(backbone(blank))
    for hook in hooks:
        hook.remove()
    if len(net.depths) > 1:
        depths = backbone.forward_intermediates(blank, intermediates_only=True)
        trained -= before(depths[(len(depths) - 1) // 2])
    for parameter in parameters:
        parameter.requires_grad_(parameter in trained and (parameter.ndim == 1 or parameter in matrices))
