"""A model over unlabelled images, to a table that `ensemble` reads."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.tables import write_csv
from foretrain.data.dataset import Skipped
from foretrain.data.findings import skipped_findings
from foretrain.data.unlabelled import ImageBatch, load_unlabelled
from foretrain.models.model import Model, load_model
from foretrain.models.results import Classification

ID, PREDICTION = "id", "prediction"

_IMAGES_AT_ONCE = 8192


def classify(
    model: Model | str | os.PathLike[str],
    images: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    probabilities: bool = False,
    force: bool = False,
    image_column: str | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Classification:
    """Name the class of every image in a folder, an archive, an array or any other source that `load` reads.

    `out` gets the columns `id` and `prediction`, or with `probabilities`, `id` and one for each class.
    `device` is for a model given by its path; a loaded one runs where it is.
    """
    if not isinstance(model, Model):
        model = load_model(model, device=device)
    if out is not None:
        _check_destination(Path(out), model.classes, probabilities)
        out = Output(out, "classify --out", inputs=[images], force=force)

    ids: list[str] = []
    skipped: list[Skipped] = []
    winners, shares = [], []
    batches = load_unlabelled(
        images, preprocessing=model.card.preprocessing, image_column=image_column, progress=progress
    )
    for batch in _joined(batches):
        batch_shares = model.probabilities(batch.images)
        ids += batch.names
        skipped += batch.skipped
        winners.append(batch_shares.argmax(1))
        if probabilities:
            shares.append(batch_shares)
    labels = np.concatenate(winners)
    predictions = [model.classes[label] for label in labels.tolist()]
    table = np.concatenate(shares) if probabilities else None

    if out is not None:
        columns = (
            {PREDICTION: predictions} if table is None else dict(zip(model.classes, table.T, strict=True))
        )
        write_csv(out, {ID: ids, **columns})
    counts = np.bincount(labels, minlength=len(model.classes)).tolist()
    return Classification(
        seed=0,
        settings={"probabilities": probabilities, "device": str(model.mean.device)},
        images=len(ids),
        counts=dict(zip(model.classes, counts, strict=True)),
        skipped=tuple(skipped),
        path=None if out is None else str(out),
        findings=tuple(skipped_findings(skipped)),
        classes=model.classes,
        ids=tuple(ids),
        predictions=tuple(predictions),
        probabilities=table,
    )


def _joined(batches: Iterator[ImageBatch]) -> Iterator[ImageBatch]:
    """Long turns, so that the decoder's threads and the net's do not fight over the cores."""
    for first in batches:
        parts, count = [], 0
        for part in chain([first], batches):
            parts.append(part)
            count += len(part.names)
            if count >= _IMAGES_AT_ONCE:
                break
        yield ImageBatch(
            [name for part in parts for name in part.names],
            np.concatenate([part.images for part in parts]),
            [entry for part in parts for entry in part.skipped],
        )


def _check_destination(out: Path, classes: tuple[str, ...], probabilities: bool) -> None:
    if probabilities and ID in classes:
        raise InputError(f"A class is named {ID!r}, as the table's first column is. Drop --probabilities.")
    if out.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(
            f"The predictions are a CSV table, which {out} would hide. Use {out.with_suffix('.csv')}."
        )
