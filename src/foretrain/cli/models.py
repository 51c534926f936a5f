"""`train`, `classify` and `export`."""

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

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `train` wrote.")]


@app.command()
def train(
    data: Data,
    architecture: Annotated[
        str, typer.Argument(metavar="ARCH", help="An architecture file, or a net's name such as resnet20.")
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write the model to.")],
    recipe: Annotated[str, typer.Option(help="standard, or paper.")] = "standard",
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", help="By default as many as in the runs that `predict` forecasts."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="The length in epochs instead.")] = None,
    flip: Annotated[
        bool | None, typer.Option(help="Train on mirror images too. By default judged from the data.")
    ] = None,
    keep_probe: Annotated[
        bool, typer.Option("--keep-probe", help="Return the probe if it beats the net on held-out data.")
    ] = False,
    no_forecast: Annotated[
        bool, typer.Option("--no-forecast", help="Skip the forecast, and do not record the run.")
    ] = False,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    seed: Seed = 0,
    device: Device = None,
    no_cache: NoCache = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Train an architecture or a named net. The same command resumes a run that was stopped."""
    from foretrain.models import training

    with progress_bar() as progress:
        result = training.train(
            with_columns(data, image_column, label_column, split_column),
            architecture,
            out=out,
            recipe=recipe,
            steps=steps,
            epochs=epochs,
            flip=flip,
            keep_probe=keep_probe,
            forecast=not no_forecast,
            seed=seed,
            device=device,
            cache=not no_cache,
            progress=progress,
        )
    show(result, as_json, report)


@app.command()
def classify(
    model: ModelFolder,
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder or archive of images, or one.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table to write.")],
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Write each class's probability, not the likeliest class.")
    ] = False,
    image_column: ImageColumn = None,
    device: Device = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Apply a model to unlabelled images, and write a table that `ensemble` reads."""
    from foretrain.models import classifying

    with progress_bar() as progress:
        result = classifying.classify(
            model,
            images,
            out=out,
            probabilities=probabilities,
            image_column=image_column,
            device=device,
            progress=progress,
        )
    show(result, as_json, report)


@app.command()
def export(
    model: ModelFolder, out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")]
) -> None:
    """Export a model to ONNX."""
    from foretrain.models.exporting import export_onnx

    export_onnx(model, out)
    print(f"Wrote {out}", file=sys.stderr)
