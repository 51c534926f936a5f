"""Running a training to its end in a way that survives a kill."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError

from foretrain.core.errors import InputError
from foretrain.core.files import cache_folder, replacing
from foretrain.core.progress import Progress, silent
from foretrain.core.version import __version__
from foretrain.engine.loop import Training

SECONDS_BETWEEN_CHECKPOINTS = 10.0
_ABANDONED_SECONDS = 30 * 24 * 3600


@contextmanager
def run_to_end(
    training: Training,
    net: object,
    *,
    checkpoints: bool = True,
    progress: Progress = silent,
    stage: str = "Training",
) -> Iterator[int]:
    """Finish a new `training`, from where an identical one was stopped. Yields the steps that this spared.

    A checkpoint lies in the cache under a digest of all that decides the run, so it is never taken for
    another's; `net` tells its net and first weights from others. It goes only when the block ends well, so
    test and store the run inside it. Where the cache cannot be written, the run goes on without.
    """
    if not checkpoints:
        _advance(training, None, progress, stage)
        yield 0
        return
    path = cache_folder() / "checkpoints" / f"{_digest(training, net)}.safetensors"
    with suppress(OSError, SafetensorError):
        state = safetensors.torch.load(path.read_bytes())  # not mapped, or Windows could not replace the file
        if state.keys() == training.state().keys():
            training.restore(state)
    spared = training.done
    _advance(training, path, progress, stage)
    yield spared
    with suppress(OSError):
        path.unlink(missing_ok=True)
        for other in path.parent.glob("*.safetensors"):
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                other.unlink()


def _advance(training: Training, path: Path | None, progress: Progress, stage: str) -> None:
    # A GPU's dropout is seeded piece by piece, so pieces of one length keep a run the same wherever it stops.
    piece = 200 if training.device.type == "cuda" and training.recipe.method == "scratch" else 5
    saved = time.monotonic()
    while training.done < training.steps:
        training.advance(piece, progress, stage)
        if path and time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
            with suppress(InputError, SafetensorError), replacing(path) as draft:
                safetensors.torch.save_file(training.state(), draft)
            saved = time.monotonic()


def _digest(training: Training, net: object) -> str:
    settings = __version__, net, training.recipe, training.steps, training.seed, training.examples.digest()
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:32]
