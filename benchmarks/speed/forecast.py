"""`estimate`, beside the paper's probe in stock PyTorch, and the engine's rate beside the machine's."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import foretrain
from benchmarks.speed.cases import Case, command, timed
from foretrain.data.dataset import Dataset
from foretrain.engine.devices import fast_dtype
from foretrain.engine.recipes import PAPER, steps_for_epochs
from foretrain.forecast.efforts import EFFORTS
from foretrain.nets.spec import Named
from foretrain.runs.fit import from_scratch
from foretrain.runs.plans import usual_plan

_PEER = "the paper's probe in stock PyTorch"
_CPU = torch.device("cpu")


@cache
def stock_step_seconds() -> float:
    """A step of the deep normalized probe, channels last, with no loading or augmenting to slow it."""
    net = Named("deep-normalized").build(10).to(memory_format=torch.channels_last)
    optimizer = torch.optim.RMSprop(net.parameters(), PAPER.learning_rate)
    images = torch.randn(100, PAPER.batch, 32, 32, 3).permute(0, 1, 4, 2, 3)
    labels = torch.randint(10, images.shape[:2])

    def steps() -> None:
        for batch, truth in zip(images, labels, strict=True):
            optimizer.zero_grad()
            functional.cross_entropy(net(batch), truth).backward()
            optimizer.step()

    return timed(steps, repeats=10)() / len(images)


def stock_seconds(n_train: int) -> float:
    return stock_step_seconds() * steps_for_epochs(10, n_train, PAPER)


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    cifar10 = shared / "corpus/datasets/cifar10"
    data, peer = foretrain.load(cifar10), partial(stock_seconds, 50_000)
    yield Case("--help", "", command("--help"))
    yield Case("demo", "digits", command("demo", "--no-cache"))
    yield Case("estimate", "cifar10", command("estimate", cifar10, "--no-cache"), _PEER, peer)
    for effort in "quick", "thorough":
        words = "estimate", cifar10, "--effort", effort, "--no-cache"
        yield Case(f"estimate --effort {effort}", "cifar10", command(*words), _PEER, peer)
    small = scratch / "small.npz"
    train, test = data.train.subset(slice(1000)), data.test.subset(slice(250))
    np.savez(small, x_train=train.images, y_train=train.labels, x_test=test.images, y_test=test.labels)
    words = "estimate", small, "--no-cache"
    yield Case("estimate", "1,000 images of cifar10", command(*words), _PEER, partial(stock_seconds, 1000))
    foretrain.estimate(cifar10)
    yield Case("`estimate`, cached", "cifar10", command("estimate", cifar10))
    yield Case(
        "`estimate --report`, cached", "cifar10", command("estimate", cifar10, "--report", scratch / "r.html")
    )
    ours = timed(partial(foretrain.estimate, data, cache=False), repeats=2)
    yield Case("estimate()", "cifar10, loaded", ours, _PEER, peer)
    print_rates(data)


def print_rates(data: Dataset) -> None:
    """The probes' GFLOP/s, a large matrix product's, and where a default step's time goes."""
    for dtype in torch.float32, fast_dtype(_CPU):
        matrix = torch.randn(2048, 2048).to(dtype)
        seconds = timed(partial(torch.mm, matrix, matrix), repeats=5)()
        print(f"matrix product, {dtype}: {2 * 2048**3 / seconds / 1e9:.0f} GFLOP/s")
    for name in "thorough", "default":
        probe = from_scratch(data, usual_plan(data, Named(EFFORTS[name].probe), 0), _CPU)
        with FlopCounterMode(display=False) as counter:
            probe.advance(1)
        seconds = timed(partial(probe.advance, 50), repeats=3)() / 50
        rate = counter.get_total_flops() / seconds / 1e9
        print(f"{name} probe: {1000 * seconds:.1f} ms a step, {rate:.0f} GFLOP/s")
    with torch.profiler.profile() as profile:
        seconds = timed(partial(probe.advance, 100))()
    kinds = {
        "convs": ("conv",),
        "pools": ("pool", "maximum", "fill_"),
        "norms and ReLU": ("norm", "clamp", "threshold"),
        "Muon and the head": ("mm",),
        "augmenting and casts": ("gather", "index_select", "copy_", "addcmul"),
    }
    for kind, words in kinds.items():
        events = [event for event in profile.key_averages() if any(word in event.key for word in words)]
        print(f"  {kind}: {sum(event.self_cpu_time_total for event in events) / 1e6 / seconds:.0%}")
