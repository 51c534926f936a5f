"""`train`, `classify` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foretrain.cli.options import COMPUTING, READING, SHOWING, Data, command, note
from foretrain.core.result import Result

app = typer.Typer()

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `train` wrote.")]


@command(app, *READING, *COMPUTING, *SHOWING)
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
    force: bool = False,
    **options: Any,
) -> Result:
    """Train an architecture or a named net. The same command resumes a run that was stopped."""
    from foretrain.models.train import train

    options |= {"recipe": recipe, "steps": steps, "epochs": epochs, "flip": flip, "keep_probe": keep_probe}
    return train(data, architecture, out=out, forecast=not no_forecast, force=force, **options)


@command(app, "image_column", "device", *SHOWING)
def classify(
    model: ModelFolder,
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder or archive of images, or one.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="The table to write.")],
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Write each class's probability, not the likeliest class.")
    ] = False,
    force: bool = False,
    **options: Any,
) -> Result:
    """Apply a model to unlabelled images, and write a table that `ensemble` reads."""
    from foretrain.models.classify import classify

    return classify(model, images, out=out, probabilities=probabilities, force=force, **options)


@command(app, "force")
def export(
    model: ModelFolder,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    force: bool = False,
    **options: Any,
) -> None:
    """Export a model to ONNX."""
    from foretrain.models.export import export_onnx

    export_onnx(model, out, force=force)
    note(f"Wrote {out}")
