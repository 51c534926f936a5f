"""How long a net takes on this machine."""

import time

import numpy as np
import torch
from torch import nn

from foretrain.engine.batches import Standardisation, Standardiser
from foretrain.engine.devices import limited_threads
from foretrain.engine.loop import batch_size, outputs

TRAINING_COST = 3.0  # of a sample in a training step, in forward passes

_TIMED_MACS = 2e9  # a CPU times no more at once
_LATENCY_SECONDS, _LATENCY_RUNS = 0.1, range(2, 20)


def latency_ms(net: nn.Module, side: int) -> float:
    """For one image on one thread, at best. The net is on the CPU."""
    times: list[float] = []
    with limited_threads(1):
        while len(times) < _LATENCY_RUNS.start or (
            len(times) < _LATENCY_RUNS.stop and sum(times) < _LATENCY_SECONDS
        ):
            times.append(_seconds(net, side, 1, torch.device("cpu"), precise=True))
    return round(1000 * min(times), 2)


def seconds_an_image(net: nn.Module, side: int, macs: int, device: torch.device, *, precise: bool) -> float:
    """Of a forward pass in a batch. Moves the net to the device."""
    count = batch_size(device, side)
    if device.type == "cpu":
        count = int(np.clip(_TIMED_MACS / macs, 2, count))
    net.to(device)
    return min(_seconds(net, side, count, device, precise=precise) for _ in range(2)) / count


def _seconds(net: nn.Module, side: int, count: int, device: torch.device, *, precise: bool) -> float:
    standardise = Standardiser(Standardisation((0.0,) * 3, (255.0,) * 3), device, side, precise=precise)
    images = np.random.default_rng(0).integers(256, size=(count, side, side, 3), dtype=np.uint8)
    start = time.perf_counter()
    outputs(net, images, standardise).cpu()
    return time.perf_counter() - start
