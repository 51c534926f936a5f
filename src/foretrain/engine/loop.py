"""The one training loop."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from foretrain.core.overrides import overridden
from foretrain.core.progress import Progress, silent
from foretrain.engine.batches import Crops, Examples, Shifts, Standardiser, draw_samples, on_device
from foretrain.engine.devices import captured, channels_last, mixed_precision, seeded, side_by_side
from foretrain.engine.kernels.fused import fused_forward
from foretrain.engine.kernels.narrow_norm import with_narrow_norms
from foretrain.engine.optimiser import Weights, initialise
from foretrain.engine.recipes import Recipe
from foretrain.engine.spill import Images

_SAMPLES_WORTH_TUNING = 5_000_000
_GPU_LEAD = 256  # steps that the host may queue ahead, which keeps progress true and Ctrl-C prompt


class Training:
    """One run of `steps` steps. It can be advanced in pieces, looked at, saved and resumed.

    Each step finds its batch and its rate through a counter on the device, so on CUDA the whole of it,
    from sampling to the update, replays as one graph, on a stream of the run's own.

    `loss`, a function of the net's outputs and its inputs, replaces the cross-entropy on the labels.
    `fused` turns the Triton kernels on or off; by default, GPU runs long enough to repay compiling use them.
    """

    def __init__(
        self,
        make_net: Callable[[], nn.Module],
        examples: Examples,
        recipe: Recipe,
        *,
        steps: int,
        seed: int,
        loss: Callable[[Tensor, Tensor], Tensor] | None = None,
        fused: bool | None = None,
    ) -> None:
        self._loss = loss
        self.examples, self.recipe, self.steps, self.seed = examples, recipe, steps, seed
        self.done = 0
        self.device = device = examples.device
        with seeded(seed, device):
            self.net = make_net()
            initialise(self.net, recipe)
        channels_last(self.net, device)
        self._weights = Weights(self.net, recipe)
        self._tuned = steps * recipe.batch >= _SAMPLES_WORTH_TUNING if fused is None else fused
        self._forward: Callable[[Tensor], Tensor] = self.net
        if device.type == "cpu":
            self._forward = with_narrow_norms(self.net)
        elif self._tuned:
            self._forward = fused_forward(self.net)
        self._augment = (
            Shifts(recipe, device) if recipe.smallest_crop == 1 else Crops(recipe, device, examples.side)
        )
        self._priors = examples.priors() if recipe.balance else None
        self._paces = _paces(recipe, steps).to(device)
        self._hits = torch.zeros(steps, dtype=torch.int64, device=device)
        self._counter = torch.zeros(1, dtype=torch.int64, device=device)
        plan_steps = min(steps, max(1, examples.capacity // recipe.batch))
        self._plan = torch.empty(plan_steps, 2, recipe.batch, dtype=torch.int64, device=device)
        self._plan_start: int | None = None
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._graph: torch.cuda.CUDAGraph | None = None

    def advance(self, steps: int | None = None, progress: Progress = silent, stage: str = "Training") -> None:
        """Take `steps` more steps, or all that are left."""
        advance_together([self], [steps], progress, stage)

    def logits(self, images: NDArray[np.uint8] | Tensor) -> Tensor:
        return outputs(self.net, images, self.examples.standardise)

    def accuracy(self, images: NDArray[np.uint8] | Tensor, labels: NDArray[np.int64]) -> float:
        return float(np.mean(self.logits(images).argmax(1).cpu().numpy() == labels))

    def curve(self, parts: int = 8) -> list[float]:
        """The accuracy on the augmented training batches, in equal parts of the steps done."""
        hits = np.array_split(self._hits[: self.done].cpu().numpy(), min(parts, self.done))
        return [float(part.mean()) / self.recipe.batch for part in hits]

    def state(self) -> dict[str, Tensor]:
        """A copy of all that `restore` needs, ready for safetensors."""
        return {name: tensor.cpu().contiguous().clone() for name, tensor in self._live_state().items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self._live_state().items():
            tensor.copy_(state[name])
        self.done = int(self._counter)

    def _live_state(self) -> dict[str, Tensor]:
        net = {f"net.{name}": tensor for name, tensor in self.net.state_dict().items()}
        return {
            **net,
            "memory": self._weights.memory,
            "squares": self._weights.squares,
            "hits": self._hits,
            "counter": self._counter,
        }

    def _step(self) -> None:
        rows, variants = self._plan.index_select(0, self._counter % len(self._plan))[0]
        pixels = self._augment(self.examples.images.index_select(0, rows), variants)
        labels = self.examples.labels.index_select(0, rows)
        with torch.enable_grad(), mixed_precision(self.device, self.examples.standardise.dtype):
            inputs = self.examples.standardise(pixels)
            logits = self._forward(inputs).float()
            loss = self._cross_entropy(logits, labels) if self._loss is None else self._loss(logits, inputs)
        gradients = torch.autograd.grad(loss, self._weights.parameters)
        self._weights.update(gradients, self._paces.index_select(0, self._counter), self._counter)
        self._hits.index_copy_(0, self._counter, (logits.argmax(1) == labels).sum(0, keepdim=True))
        self._counter += 1

    def _cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        smoothing = self.recipe.label_smoothing
        if self._priors is None:
            return functional.cross_entropy(logits, labels, label_smoothing=smoothing)
        # Logit adjustment (Menon et al. 2021): the priors explain the class sizes, so the net need not.
        # Smoothing is towards the priors too, since an even share would favour the rare classes twice.
        log_shares = (logits + self._priors.log()).log_softmax(1)
        smoothed = -(log_shares * self._priors).sum(1).mean()
        return (1 - smoothing) * functional.nll_loss(log_shares, labels) + smoothing * smoothed

    def _queue_step(self) -> None:
        with self._on_own_stream():
            self._refresh_plan()
            if self._stream is None:
                # Seeded by the step, so that dropout survives a resume.
                torch.default_generator.manual_seed(self.seed * 2**20 + self.done)
                self._step()
            elif self.recipe.method != "scratch":
                self._step()  # a graph cannot hold every timm net, since some wait for the host
            elif self._graph is None:
                # An ordinary first step lets cuDNN pick its kernels: by trial, if the run is long.
                with overridden(torch.backends.cudnn, "benchmark", self._tuned):
                    self._step()
                self._graph = captured(self._step, self.device)
            else:
                self._graph.replay()
                if self.done % _GPU_LEAD == 0:
                    self._stream.synchronize()
        self.done += 1

    def _refresh_plan(self) -> None:
        length, _, batch = self._plan.shape
        start = self.done - self.done % length
        if start != self._plan_start:
            span = start * batch, (start + length) * batch
            drawn = draw_samples(self.seed, len(self.examples), len(self._augment), *span)
            drawn[0] = self.examples.staged(drawn[0])
            self._plan.copy_(torch.from_numpy(drawn).view(2, length, batch).transpose(0, 1))
            self._plan_start = start

    def _on_own_stream(self) -> AbstractContextManager[object]:
        return nullcontext() if self._stream is None else torch.cuda.stream(self._stream)


def advance_together(
    runs: Sequence[Training],
    steps: Sequence[int | None] | None = None,
    progress: Progress = silent,
    stage: str = "Training",
) -> None:
    """Advance runs on one device, each by its `steps` or to its end. Small nets then share a GPU."""
    goals = [
        run.steps if more is None else min(run.steps, run.done + more)
        for run, more in zip(runs, steps or [None] * len(runs), strict=True)
    ]
    streams = [run._stream for run in runs if run._stream is not None]
    for run in runs:
        run.net.train()
    for stream in streams:
        stream.wait_stream(torch.cuda.current_stream(stream.device))
    total = sum(run.steps for run in runs)
    with seeded(runs[0].seed + runs[0].done, runs[0].device):
        while unfinished := [run for run, goal in zip(runs, goals, strict=True) if run.done < goal]:
            # Taking turns would only cost a CPU its caches.
            for run in unfinished if streams else unfinished[:1]:
                run._queue_step()
            progress(stage, sum(run.done for run in runs), total)
        for stream in streams:
            stream.synchronize()
    for run in runs:
        if run.done == run.steps:
            run._graph = None  # and with it the memory of its activations


def _paces(recipe: Recipe, steps: int) -> Tensor:
    """Each step's share of the recipe's learning rate."""
    if recipe.warmup is None:
        return torch.ones(steps)
    shares = np.interp((np.arange(steps) + 0.5) / steps, [0, recipe.warmup, 1], [0, 1, 0])
    return torch.from_numpy(shares).float()


def outputs(net: nn.Module, images: Images | Tensor, standardise: Standardiser) -> Tensor:
    """The float32 outputs for uint8 images (N, side, side, 3), on the device. Leaves the net in eval mode."""
    device = standardise.device
    batch = batch_size(device, standardise.side)
    net.eval()

    @torch.no_grad()
    def forward(pixels: NDArray[np.uint8] | Tensor) -> Tensor:
        with mixed_precision(device, standardise.dtype):
            # A view, as of a ViT's class token, would keep all the tokens in memory.
            return net(standardise(on_device(pixels, device))).clone()

    batches = (images[start : start + batch] for start in range(0, len(images), batch))
    if device.type == "cpu":
        return torch.cat(side_by_side(forward, batches, -(-len(images) // batch))).float()
    # By default cuDNN rounds float32 inputs to ten bits.
    with overridden(torch.backends.cudnn.conv, "fp32_precision", "ieee"):  # type: ignore[attr-defined]
        return torch.cat(list(map(forward, batches))).float()


def batch_size(device: torch.device, side: int) -> int:
    """For running a net without training it. A CPU is fastest on a batch that stays in its cache."""
    return max(128, 2**21 // side**2) if device.type == "cuda" else max(2, 2**18 // side**2)
