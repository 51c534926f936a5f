import sys
from pathlib import Path
from typing import Annotated

import typer

from foretrain.cli.options import (
    Data,
    Device,
    ImageColumn,
    Json,
    LabelColumn,
    NoCache,
    Report,
    Seed,
    SplitColumn,
    with_columns,
)
from foretrain.cli.output import progress_bar, show

app = typer.Typer()


@app.command()
def predict(
    data: Data,
    architectures: Annotated[
        list[str],
        typer.Argument(metavar="ARCH...", help="Architecture files, or nets' names such as resnet20."),
    ],
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    seed: Seed = 0,
    device: Device = None,
    no_cache: NoCache = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Forecast the accuracy of given architectures, training none of them."""
    from foretrain.search import predicting

    with progress_bar() as progress:
        source = with_columns(data, image_column, label_column, split_column)
        result = predicting.predict(
            source, architectures, seed=seed, device=device, cache=not no_cache, progress=progress
        )
    show(result, as_json, report)


@app.command()
def search(
    data: Data,
    max_macs: Annotated[
        str | None, typer.Option(metavar="N", help="Multiply-adds for one image, like 5M.")
    ] = None,
    max_params: Annotated[str | None, typer.Option(metavar="N", help="Parameters, like 500k.")] = None,
    min_accuracy: Annotated[
        str | None, typer.Option(metavar="A", help="Find the cheapest net likely to reach this, like 90%.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="ARCH", help="Write the best net to this file.")] = None,
    candidates: Annotated[str, typer.Option(metavar="N", help="How many nets to score.")] = "20k",
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    seed: Seed = 0,
    device: Device = None,
    no_cache: NoCache = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Find the architecture to train, within limits of compute, size or accuracy."""
    from foretrain.search import searching

    with progress_bar() as progress:
        result = searching.search(
            with_columns(data, image_column, label_column, split_column),
            max_params=max_params,
            max_macs=max_macs,
            min_accuracy=min_accuracy,
            candidates=candidates,
            seed=seed,
            device=device,
            cache=not no_cache,
            progress=progress,
        )
    if out:
        result.best.save(out)
    show(result, as_json, report)
    if out:
        print(f"Wrote {out}", file=sys.stderr)
