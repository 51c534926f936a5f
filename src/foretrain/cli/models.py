"""`train`, `classify` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foretrain.cli.options import (
    COMPUTING,
    LIMITS,
    READING,
    SHOWING,
    Data,
    command,
    note,
    option,
    paths_among,
)
from foretrain.core.result import Result

app = typer.Typer()

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `train` wrote.")]


def _trained_files(given: dict[str, Any]) -> list[Path]:
    """A net may be a file. A report may lie in the model's folder, beside its two files."""
    from foretrain.models.card import CARD, WEIGHTS

    net = given["architecture"] and Path(given["architecture"])
    return paths_among(given | {"architecture": net, "out": [given["out"] / CARD, given["out"] / WEIGHTS]})


@command(
    app,
    *LIMITS,
    "balance",
    "pretrained",
    *READING,
    *COMPUTING,
    *SHOWING,
    example="photos/ --out model",
    files=_trained_files,
)
def train(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The folder to write the model to.")],
    architecture: Annotated[
        str | None,
        typer.Argument(
            metavar="[NET]",
            help="A pretrained net as timm:NAME@SIDE, such as timm:resnet18@128 for 128 px images. "
            "To train from scratch, an architecture file or a name such as resnet20. "
            "By default, the net that `estimate` recommends.",
        ),
    ] = None,
    method: Annotated[
        str | None,
        option(
            "NAME",
            "How to train a pretrained net: fine-tune (the default), or frozen to fit only a new head.",
        ),
    ] = None,
    weights: Annotated[
        Path | None, option("FILE", "Load the pretrained weights from this safetensors file.")
    ] = None,
    recipe: Annotated[
        str | None, option("NAME", "How to train from scratch: standard, long, paper, probe or probe-long.")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(metavar="N", help="Train for N steps. The default depends on the dataset's size."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="Train for N epochs instead.")] = None,
    flip: Annotated[
        bool | None,
        typer.Option(help="Augment with horizontal flips. By default, foretrain tests if they help."),
    ] = None,
    keep_probe: Annotated[
        bool,
        typer.Option(
            "--keep-probe",
            help="Also train the probe, a tiny baseline net, and keep it if it wins on held-out images.",
        ),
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
    options |= {"method": method, "weights": weights}
    return train(data, architecture, out=out, forecast=not no_forecast, force=force, announce=note, **options)


@command(app, "image_column", "device", *SHOWING, example="model new-photos/ --out predictions.csv")
def classify(
    model: ModelFolder,
    images: Annotated[
        Path, typer.Argument(metavar="IMAGES", help="An image, or a folder or archive of images.")
    ],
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


@command(app, "force", example="model --out model.onnx")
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
