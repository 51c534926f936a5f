"""Images to classify, a bounded batch at a time."""

import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import checked_side
from foretrain.data.findings import pixel_findings, vet_failures
from foretrain.data.images.decoder import Decoder
from foretrain.data.images.preprocessing import SIDE, Extremes, Preprocessing, Range, choose_range
from foretrain.data.images.ranges import range_for_new
from foretrain.data.labels import as_array
from foretrain.data.sources.listing import Skipped, Store
from foretrain.data.sources.objects import image_store
from foretrain.data.sources.options import Options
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
    """Every image of a source, in any folders or splits, or one image, prepared for a model."""
    source, findings = _as_many(source)
    listing = read_source(source, None, Options(image_column, labelled=False))
    where = str(source) if isinstance(source, str | os.PathLike) else "The dataset"
    store, total = listing.store, len(listing.labels)
    if not total:
        raise InputError(f"{where} holds no images. Give a folder of images, or one image.")
    skipped = listing.skipped + listing.missing
    failures: list[Skipped] = []
    done = 0
    for batch in _batches(store, total, side, preprocessing):
        failures += batch.skipped
        if len(failures) == total:
            vet_failures(where, failures, total)
        progress("Reading images", done := done + len(batch.names) + len(batch.skipped), total)
        yield replace(batch, skipped=skipped + batch.skipped, findings=findings + batch.findings)
        skipped, findings = [], []


def prepare(image: Any, preprocessing: Preprocessing, side: int) -> NDArray[np.uint8]:
    """(side, side, 3) from one path, encoded file, PIL image or array, as `load_unlabelled` gives it."""
    if getattr(image, "ndim", 0) == 4 and len(image) == 1:
        image = image[0]
    store, _ = image_store("image", image[None] if hasattr(image, "ndim") else [image])
    (batch,) = _batches(store, 1, side, preprocessing)
    for skipped in batch.skipped:
        where = image if isinstance(image, str | os.PathLike) else "the image"
        raise InputError(
            f"Cannot read {where}: {skipped.reason}. Give a path, bytes, a PIL image or an array."
        )
    for finding in batch.findings:
        if finding.warning:
            warnings.warn(f"{finding.message} {finding.advice}", stacklevel=2)
    return batch.images[0]


def _batches(store: Store, total: int, side: int, trained: Preprocessing | None) -> Iterator[ImageBatch]:
    findings: list[Finding] = []

    def range_for(seen: list[Extremes]) -> Range:
        if trained is None:
            return choose_range(seen)
        chosen, doubts = range_for_new(seen, trained.intensity_range)
        findings.extend(doubts)
        return chosen

    start = replace(trained or Preprocessing(), intensity_range=None)
    decoder = Decoder(store, start, range_for)
    said = set(pixel_findings(start, ()))
    for batch in decoder.batches(np.arange(total), checked_side(side)):
        findings += pixel_findings(replace(decoder.preprocessing, intensity_range=None), set(decoder.bands))
        yield ImageBatch(
            [store.name(row) for row in batch.rows[batch.read].tolist()],
            batch.images if batch.read.all() else batch.images[batch.read],
            [Skipped(store.name(row), cause) for row, cause in batch.failures.items()],
            [finding for finding in findings if finding not in said],
        )
        said.update(findings)
        findings.clear()


def _as_many(source: Any) -> tuple[Any, list[Finding]]:
    """One image becomes a source of one. A shape that could also be several images gets a finding."""
    if isinstance(source, bytes | Image.Image):
        return [source], []
    if hasattr(source, "columns") or getattr(source, "ndim", 0) not in (2, 3):
        return source, []
    pixels = as_array(source)
    shape = pixels.shape
    if pixels.ndim == 3 and shape[2] <= 4:
        return pixels[None], []
    if pixels.ndim == 3 and shape[0] != 3:
        return pixels, []
    if pixels.ndim == 2 and (shape[0] == shape[1] or shape[1] < 16 or math.isqrt(shape[1]) ** 2 != shape[1]):
        return pixels[None], []
    is_one = pixels.ndim == 3 or not _holds_flattened_images(pixels)
    reading = "one image" if is_one else "an image in each row"
    advice = "To leave no doubt, give it the shape (images, height, width, channels)."
    finding = Finding(f"The array of shape {shape} was read as {reading}.", advice)
    return pixels[None] if is_one else pixels, [finding]


def _holds_flattened_images(table: np.ndarray) -> bool:
    """A pixel resembles the one below it, which in a flattened image lies further along the same row."""
    if len(table) < 8 or table.dtype.kind not in "buif":
        return True
    rows, side = table[:256].astype(np.float32), math.isqrt(table.shape[1])
    return np.abs(rows[:, side:] - rows[:, :-side]).mean() < 0.95 * np.abs(np.diff(rows, axis=0)).mean()
