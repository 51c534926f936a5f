"""A model over unlabelled images, to a table that `ensemble` reads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foretrain.core.arguments import PathLike
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.result import NOT_IN_JSON, Finding, Tabular
from foretrain.core.tables import write_csv
from foretrain.data.dataset import Skipped
from foretrain.data.findings import skipped_findings
from foretrain.data.unlabelled import ImageBatch, load_unlabelled
from foretrain.models.model import Model, as_model

ID, PREDICTION = "id", "prediction"

_BYTES_AT_ONCE = 2**26


@dataclass(frozen=True, kw_only=True)
class Classification(Tabular):
    ROWS = "predictions"

    images: int
    counts: dict[str, int]  # by predicted class
    skipped: tuple[Skipped, ...]
    path: str | None
    findings: tuple[Finding, ...]
    classes: tuple[str, ...] = field(metadata=NOT_IN_JSON, repr=False)
    ids: tuple[str, ...] = field(metadata=NOT_IN_JSON, repr=False)
    predictions: tuple[str, ...] = field(metadata=NOT_IN_JSON, repr=False)
    probabilities: NDArray[np.float32] | None = field(metadata=NOT_IN_JSON, repr=False)  # (images, classes)

    def _tables(self) -> dict[str, Any]:
        rows = [{ID: name, PREDICTION: label} for name, label in zip(self.ids, self.predictions, strict=True)]
        return {**self.to_dict(), "predictions": rows}


def classify(
    model: Model | PathLike,
    images: Any,
    *,
    out: PathLike | None = None,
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
    model, model_files = as_model(model, device)
    if out is not None:
        out = Output(out, "classify --out", inputs=[images, *model_files], force=force)
        _check_destination(out.path, model.classes, probabilities)

    ids: list[str] = []
    skipped: list[Skipped] = []
    findings: list[Finding] = []
    winners, shares = [], []
    batches = load_unlabelled(
        images,
        side=model.side,
        preprocessing=model.card.preprocessing,
        image_column=image_column,
        progress=progress,
    )
    for batch in _joined(batches):
        batch_shares = model.probabilities(batch.images)
        ids += batch.names
        skipped += batch.skipped
        findings += batch.findings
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
        findings=(*findings, *skipped_findings(skipped)),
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
            count += part.images.nbytes
            if count >= _BYTES_AT_ONCE:
                break
        yield ImageBatch(
            [name for part in parts for name in part.names],
            np.concatenate([part.images for part in parts]),
            [entry for part in parts for entry in part.skipped],
            [finding for part in parts for finding in part.findings],
        )


def _check_destination(out: Path, classes: tuple[str, ...], probabilities: bool) -> None:
    if probabilities and ID in classes:
        raise InputError(f"A class is named {ID!r}, as the table's first column is. Drop --probabilities.")
    if out.suffix.lower() not in ("", ".csv", ".txt"):
        raise InputError(
            f"The predictions are a CSV table, which {out} would hide. Use {out.with_suffix('.csv')}."
        )
