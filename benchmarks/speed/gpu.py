"""The speed of training and of `estimate` on a GPU: python -m benchmarks.speed.gpu CORPUS [--profile]"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch.profiler import ProfilerActivity, profile

import foretrain
from foretrain.engine.batches import Examples
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training
from foretrain.engine.recipes import PAPER
from foretrain.nets.build import build
from foretrain.nets.catalogue import PROBES

RECIPE = replace(PAPER, batch=1024)
CLASSES = 10
WARM_STEPS, TIMED_STEPS, PROFILED_STEPS = 20, 300, 10


def noise(size: int = 50_000) -> Examples:
    """As large as CIFAR-10. A step's time does not depend on what the pixels show."""
    random = np.random.default_rng(0)
    images = random.integers(256, size=(size, 32, 32, 3), dtype=np.uint8)
    return Examples(images, random.integers(CLASSES, size=size), pick_device("cuda"))


def warmed(probe: str, examples: Examples, fused: bool) -> Training:
    steps = WARM_STEPS + TIMED_STEPS + PROFILED_STEPS
    layers = PROBES[probe](CLASSES)
    run = Training(lambda: build(layers, CLASSES), examples, RECIPE, steps=steps, seed=0, fused=fused)
    run.advance(WARM_STEPS)
    return run


def samples_per_second(run: Training) -> float:
    start = time.perf_counter()
    run.advance(TIMED_STEPS)
    return TIMED_STEPS * RECIPE.batch / (time.perf_counter() - start)


def print_kernels(run: Training, top: int = 30) -> None:
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        run.advance(PROFILED_STEPS)
    for kernel in sorted(profiler.key_averages(), key=lambda kernel: -kernel.device_time_total)[:top]:
        micros, calls = kernel.device_time_total / PROFILED_STEPS, kernel.count / PROFILED_STEPS
        print(f"  {micros:7.1f} us {calls:4.0f} calls  {kernel.key[:130]}")


def time_estimate(corpus: Path) -> None:
    data = foretrain.load(corpus / "datasets" / "cifar10")
    for call in range(1, 5):
        start = time.perf_counter()
        forecast = foretrain.estimate(data, seed=call, cache=False)
        print(f"estimate, call {call}: {time.perf_counter() - start:.2f} s, {forecast.accuracy.value:.1%}")


def main(corpus: Path, profiled: bool) -> None:
    time_estimate(corpus)
    examples = noise()
    for probe in "deep", "deep-normalized":
        for fused in True, False:
            start = time.perf_counter()
            run = warmed(probe, examples, fused)
            ready = time.perf_counter() - start
            kind, speed = "fused" if fused else "stock", samples_per_second(run)
            print(f"{probe:16} {kind} {speed:11,.0f} samples/s, after {ready:.1f} s to start", flush=True)
            if profiled:
                print_kernels(run)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--profile", action="store_true", help="list each step's slowest kernels")
    options = parser.parse_args()
    main(options.corpus, options.profile)
