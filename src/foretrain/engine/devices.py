"""Which device to train on, and in what precision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from foretrain.core.errors import InputError


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else the best one present."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    name = str(name).lower()
    if name == "cpu":
        return torch.device("cpu")
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cuda" and present:
        return torch.device("cuda", torch.cuda.current_device())
    if name not in present:
        raise InputError(f"There is no device {name!r} here. Choose from: {', '.join(['cpu', *present])}.")
    return torch.device(name)


def gpu_identity(name: str | None = None) -> str | None:
    """What tells the card behind a device's name from every other, whichever process asks. None for a CPU."""
    device = pick_device(name)
    return str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is far slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    # A cast cached outside a CUDA graph would go stale inside it.
    enabled = fast_dtype(device) is torch.bfloat16
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


def captured(work: Callable[[], None], device: torch.device) -> torch.cuda.CUDAGraph:
    """Records `work` on the current stream. `torch.cuda.graph` would stall the other runs on the card."""
    # The memory of finished graphs stays reserved, and cannot be reclaimed in the middle of a capture.
    if torch.cuda.memory_reserved(device) > torch.cuda.mem_get_info(device)[0] / 2:
        torch.cuda.empty_cache()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        work()
    finally:
        graph.capture_end()
    return graph


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the CPU's generator and the device's for the block, then put them back as they were."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for index in gpus:
            torch.cuda.default_generators[index].manual_seed(seed)
        yield
