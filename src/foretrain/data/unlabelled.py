"""Images to classify, a bounded batch at a time."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.data.dataset import Skipped
from foretrain.data.decoding import Decoder
from foretrain.data.pixels import Preprocessing
from foretrain.data.sources.columns import Options
from foretrain.data.sources.read import read_source
from foretrain.data.vetting import vet_failures


@dataclass(frozen=True, eq=False)
class ImageBatch:
    names: list[str]  # each image's path within the source, or its row
    images: NDArray[np.uint8]  # (len(names), 32, 32, 3); may be empty
    skipped: list[Skipped]


def load_unlabelled(
    source: Any,
    *,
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
    for batch in Decoder(store, preprocessing or Preprocessing()).batches(np.arange(total)):
        failed = [Skipped(store.name(row), cause) for row, cause in batch.failures.items()]
        failures += failed
        if len(failures) == total:
            vet_failures(where, failures, total)
        done += len(batch.rows) - len(batch.postponed)
        progress("Reading images", done, total)
        read = batch.sides > 0
        yield ImageBatch(
            [store.name(row) for row in batch.rows[read].tolist()], batch.images[read], skipped + failed
        )
        skipped = []
