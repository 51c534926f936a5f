"""Images to classify, a bounded batch at a time."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Skipped, checked_side
from foretrain.data.findings import vet_failures
from foretrain.data.images.decoder import Decoder
from foretrain.data.images.preprocessing import SIDE, Preprocessing
from foretrain.data.sources.columns import Options
from foretrain.data.sources.read import read_source


@dataclass(frozen=True, eq=False)
class ImageBatch:
    names: list[str]  # each image's path within the source, or its row
    images: NDArray[np.uint8]  # (len(names), side, side, 3); may be empty
    skipped: list[Skipped]
    findings: list[Finding] = field(default_factory=list)  # each is in one batch only


def load_unlabelled(
    source: Any,
    *,
    side: int = SIDE,
    preprocessing: Preprocessing | None = None,
    image_column: str | None = None,
    progress: Progress = silent,
) -> Iterator[ImageBatch]:
    """Every image of a source, in any folders or splits, or of one image file, prepared as `load` would."""
    listing = read_source(source, None, Options(image_column, labelled=False))
    where = str(source) if isinstance(source, str | os.PathLike) else "The dataset"
    store, total = listing.store, len(listing.labels)
    if not total:
        raise InputError(f"{where} holds no images. Give a folder of images, or one image.")
    skipped = listing.skipped + listing.missing
    failures: list[Skipped] = []
    done = 0
    for batch in Decoder(store, preprocessing or Preprocessing()).batches(
        np.arange(total), checked_side(side)
    ):
        failed = [Skipped(store.name(row), cause) for row, cause in batch.failures.items()]
        failures += failed
        if len(failures) == total:
            vet_failures(where, failures, total)
        done += len(batch.rows) - len(batch.postponed)
        progress("Reading images", done, total)
        read = batch.read
        yield ImageBatch(
            [store.name(row) for row in batch.rows[read].tolist()], batch.images[read], skipped + failed
        )
        skipped = []


def prepare(image: Any, preprocessing: Preprocessing, side: int) -> NDArray[np.uint8]:
    """(side, side, 3) from one path, encoded file, PIL image or array, as `load_unlabelled` gives it."""
    return next(load_unlabelled([image], side=side, preprocessing=preprocessing)).images[0]
