"""A net's weights as one vector, so that an update is a handful of kernels whatever the net's depth."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from foretrain.engine.devices import fast_dtype
from foretrain.engine.recipes import Recipe

_ALIGNMENT = 8  # elements; cuDNN's fast kernels want each tensor to start on a 16-byte boundary
_MEAN_MEMORY, _SQUARES_MEMORY = 0.9, 0.99
_EPSILON = 1e-8
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. 2024


def initialise(net: nn.Module, recipe: Recipe) -> None:
    layers = [module for module in net.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    for module in layers:
        if not module.weight.requires_grad:
            continue
        if recipe.init == "he":
            nn.init.kaiming_normal_(module.weight, nonlinearity="linear")  # the paper's gain of 1
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif recipe.init == "identity" and isinstance(module, nn.Conv2d) and module.groups == 1:
            nn.init.dirac_(module.weight[: module.in_channels])
        elif recipe.init == "identity" and module is layers[-1]:
            nn.init.zeros_(module.weight)
            nn.init.zeros_(cast(Tensor, module.bias))


class Weights:
    """Points the net's parameters into `values`, and updates them as the recipe says."""

    def __init__(self, net: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self.parameters = [parameter for parameter in net.parameters() if parameter.requires_grad]
        if recipe.optimizer == "adam":  # the vectors come first, so that they are one slice
            self.parameters.sort(key=lambda parameter: parameter.ndim > 1)
        self.values = self.parameters[0].new_zeros(sum(map(_padded, self.parameters)))
        self.memory = torch.zeros_like(self.values)  # momentum, or RMSProp's mean square
        vectors = [each for each in self.parameters if recipe.optimizer == "adam" and each.ndim == 1]
        self.squares = self.values.new_zeros(sum(map(_padded, vectors)))  # Adam's
        self._gradient = torch.zeros_like(self.values)
        self._gradient_parts = self._parts(self._gradient)
        for parameter, part in zip(self.parameters, self._parts(self.values), strict=True):
            parameter.data = part.copy_(parameter.detach())
        self._kernels = [
            (_as_matrix(parameter.data), _as_matrix(gradient))
            for parameter, gradient in zip(self.parameters, self._gradient_parts, strict=True)
            if (recipe.optimizer, parameter.ndim) in (("muon", 4), ("adam", 4), ("adam", 2))
        ]
        # A pretrained matrix moves in proportion to the root mean square of its singular values.
        self._sizes = [
            torch.linalg.vector_norm(kernel) / min(kernel.shape) ** 0.5 for kernel, _ in self._kernels
        ]
        self._dtype = fast_dtype(self.values.device)

    def _parts(self, vector: Tensor) -> list[Tensor]:
        parts, offset = [], 0
        for parameter in self.parameters:
            parts.append(vector.as_strided(parameter.shape, parameter.stride(), offset))
            offset += _padded(parameter)
        return parts

    def update(self, gradients: Sequence[Tensor], pace: Tensor, done: Tensor) -> None:
        """A step after `done` others, at `pace` times the rates. Nothing here waits for the device."""
        recipe, step = self.recipe, self._gradient
        torch._foreach_copy_(self._gradient_parts, list(gradients))
        if recipe.clip:
            step.mul_((recipe.clip / torch.linalg.vector_norm(step)).clamp_(max=1))
        if recipe.weight_decay:
            step.add_(self.values, alpha=recipe.weight_decay)
        memory, rest = self.memory, step
        if recipe.optimizer == "adam":
            vectors = len(self.squares)
            self._adam(step[:vectors], memory[:vectors], done + 1)
            memory, rest = memory[vectors:], step[vectors:]
        if recipe.optimizer == "rmsprop":
            memory.mul_(_SQUARES_MEMORY).addcmul_(rest, rest, value=1 - _SQUARES_MEMORY)
            rest.div_(memory.sqrt().add_(_EPSILON))
        else:
            torch.add(rest, memory, alpha=recipe.momentum, out=memory)
            rest.add_(memory, alpha=recipe.momentum)
        for (kernel, direction), size in zip(self._kernels, self._sizes, strict=True):
            direction.copy_(_orthogonalised(direction.to(self._dtype))).mul_(
                recipe.matrix_rate / recipe.learning_rate
            )
            if recipe.optimizer == "adam":
                direction.mul_(size)
            else:  # with its norm held, Muon's rate is the same share of a kernel in every layer and step
                kernel.mul_(len(kernel) ** 0.5 / torch.linalg.vector_norm(kernel))
        self.values.addcmul_(step, pace, value=-recipe.learning_rate)

    def _adam(self, gradient: Tensor, mean: Tensor, count: Tensor) -> None:
        """Turns the gradient into Adam's direction."""
        mean.lerp_(gradient, 1 - _MEAN_MEMORY)
        self.squares.lerp_(gradient.square(), 1 - _SQUARES_MEMORY)
        deviation = (self.squares / (1 - _SQUARES_MEMORY**count)).sqrt_().add_(_EPSILON)
        torch.div(mean / (1 - _MEAN_MEMORY**count), deviation, out=gradient)


def _padded(parameter: Tensor) -> int:
    return -(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel if kernel.ndim == 2 else kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _orthogonalised(matrix: Tensor, iterations: int = 3) -> Tensor:
    """Pushes every singular value towards 1."""
    if len(matrix) > matrix.shape[1]:  # the shorter side makes the smaller products
        return _orthogonalised(matrix.T, iterations).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (torch.linalg.vector_norm(matrix) + 1e-7)
    for _ in range(iterations):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
