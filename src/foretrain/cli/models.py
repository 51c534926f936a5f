"""`train`, `classify` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foretrain.cli.options import COMPUTING, READING, SHOWING, Data, command, note, option
from foretrain.core.result import Result

app = typer.Typer()

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `train` wrote.")]


@command(app, *READING, *COMPUTING, *SHOWING)
def train(
    data: Data,
    architecture: Annotated[
        str,
        typer.Argument(
            metavar="NET",
            help="A pretrained timm:NAME@SIDE, an architecture file, or a name such as resnet20.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write the model to.")],
    method: Annotated[
        str | None, option("NAME", "For a pretrained net: fine-tune (the default) or frozen.")
    ] = None,
    weights: Annotated[
        Path | None, option("FILE", "A pretrained net's weights, in place of a download.")
    ] = None,
    balance: Annotated[bool, typer.Option("--balance", help="Aim at balanced accuracy.")] = False,
    recipe: Annotated[str | None, option("NAME", "From scratch: standard (the default) or paper.")] = None,
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", help="The length of the run. By default it follows from the data."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="The length in epochs instead.")] = None,
    flip: Annotated[
        bool | None, typer.Option(help="Train on horizontal flips too. By default judged from the data.")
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
    """Fine-tune a pretrained net, or train one from scratch. The same command resumes a stopped run."""
    from foretrain.models.train import train

    options |= {"recipe": recipe, "steps": steps, "epochs": epochs, "flip": flip, "keep_probe": keep_probe}
    options |= {"method": method, "weights": weights, "balance": balance}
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
