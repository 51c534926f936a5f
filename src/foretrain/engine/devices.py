"""Which device to train on, and in what precision."""

import ctypes
import platform
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch

from foretrain.core.errors import InputError

Batch = TypeVar("Batch")
Module = TypeVar("Module", bound=torch.nn.Module)

_MOST_WORKERS = 5  # more would queue for Python's lock
_SETTING_THREADS = threading.RLock()  # or one caller would take another's limit for the usual number
_ALWAYS_FREE = _KEPT_BYTES = 2**29
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_SMALLER = "Choose a smaller net or image size, or a machine with more memory."


def pick_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else the best one present."""
    if name is None:
        usable = torch.cuda.is_available() and _has_kernels(torch.cuda.current_device())
        name = "cuda" if usable else "cpu"
    name = str(name).lower()
    if name == "cpu":
        return torch.device("cpu")
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cuda" and present:
        name = f"cuda:{torch.cuda.current_device()}"
    if name not in present:
        raise InputError(f"There is no device {name!r} here. Choose from: {', '.join(['cpu', *present])}.")
    if not _has_kernels(present.index(name)):
        raise InputError(
            f"This build of PyTorch cannot run on {name}. Install one that can, or use --device cpu."
        )
    return torch.device(name)


@cache
def _has_kernels(index: int) -> bool:
    """PyTorch lists a card that is too old or too new for its build, and fails at the first kernel."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(torch.ones(1, device=f"cuda:{index}").item())
    except RuntimeError as error:
        return "no kernel image" not in str(error)


def device_name(device: torch.device) -> str:
    return (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{torch.get_num_threads()}-thread CPU"
    )


def check_memory(needed: int, device: torch.device) -> None:
    """Refuse now a run that would be killed later, which no exception could report."""
    if device.type != "cpu" or needed < _ALWAYS_FREE:
        return
    import psutil

    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, where there is one
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(RuntimeError):
        if needed <= free:
            torch.empty(needed, dtype=torch.uint8)  # touches no page, and meets a limit such as `ulimit -v`
            return
    raise InputError(
        f"Training this net needs about {needed / 1e9:.1f} GB of memory, more than is free. {_SMALLER}"
    )


def keep_freed_memory() -> None:
    """Stops glibc from returning each large activation to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting in _M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD:
            ctypes.CDLL(None).mallopt(setting, _KEPT_BYTES)


@contextmanager
def out_of_memory_refused() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or re.search(
            "allocate memory|not enough memory|bad_alloc", str(error)
        ):
            raise InputError(f"The memory ran out. {_SMALLER}") from error
        raise


def gpu_identity(name: str | None = None) -> str | None:
    """What tells the card behind a device's name from every other, whichever process asks. None for a CPU."""
    device = pick_device(name)
    return str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively; emulated, it is far slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        # PyTorch's own kernels tell whether the user has held the processor to an older instruction set.
        wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
        native = wide and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def channels_last(net: Module, device: torch.device) -> Module:
    """Moves the net. `Module.to` would refuse the layout for one that also has a 3-D conv."""
    for tensor in *net.to(device).parameters(), *net.buffers():
        if tensor.ndim == 4:
            tensor.data = tensor.data.to(memory_format=torch.channels_last)
    return net


def mixed_precision(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # A cast cached outside a CUDA graph would go stale inside it.
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype is torch.bfloat16, cache_enabled=False)


def side_by_side(
    work: Callable[[Batch], torch.Tensor], batches: Iterable[Batch], count: int
) -> list[torch.Tensor]:
    """`work` on `count` batches, a few at once on a share of the CPU's threads each.

    The layers of a small net are too short for many threads to share.
    """
    with _SETTING_THREADS:
        threads = torch.get_num_threads()
    most = max(1, min(count // 2, _MOST_WORKERS))
    workers = max(number for number in range(1, most + 1) if threads % number == 0)
    if workers < 2:
        return list(map(work, batches))
    results: list[Future[torch.Tensor]] = []
    with limited_threads(threads // workers), ThreadPoolExecutor(workers) as pool:
        for batch in batches:
            if len(results) >= 2 * workers:
                results[-2 * workers].result()  # few batches wait in memory, or delay Ctrl-C
            results.append(pool.submit(work, batch))
    return [result.result() for result in results]


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """For this thread, and for those that first use torch inside the block."""
    with _SETTING_THREADS:
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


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
