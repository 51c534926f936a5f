from pathlib import Path
from typing import Annotated, Any

import typer

from foretrain.cli.options import COMPUTING, READING, SHOWING, Data, command, note
from foretrain.core.result import Result

app = typer.Typer()


@command(
    app,
    "pretrained",
    *READING,
    *COMPUTING,
    *SHOWING,
    example="photos/ net.json resnet20",
    files=lambda given: [given["data"], *map(Path, given["architectures"])],
)
def predict(
    data: Data,
    architectures: Annotated[
        list[str],
        typer.Argument(metavar="ARCH...", help="Architecture files, or nets' names such as resnet20."),
    ],
    **options: Any,
) -> Result:
    """Predict the accuracy that architectures reach from scratch, without training them."""
    from foretrain.netsearch.search import predict

    return predict(data, architectures, **options)


@command(app, "pretrained", *READING, *COMPUTING, *SHOWING, example="photos/ --max-macs 5M --out net.json")
def search(
    data: Data,
    max_macs: Annotated[
        str | None, typer.Option(metavar="N", help="Limit the multiply-adds for one image, like 5M.")
    ] = None,
    max_params: Annotated[
        str | None, typer.Option(metavar="N", help="Limit the number of parameters, like 500k.")
    ] = None,
    min_accuracy: Annotated[
        str | None,
        typer.Option(metavar="A", help="Find the cheapest net likely to reach this accuracy, like 90%."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="ARCH", help="Write the best net to this file.")] = None,
    candidates: Annotated[str, typer.Option(metavar="N", help="How many nets to score.")] = "20k",
    force: bool = False,
    **options: Any,
) -> Result:
    """Find the architecture to train from scratch, within limits of compute, size or accuracy."""
    from foretrain.netsearch.search import search

    options |= {"max_params": max_params, "max_macs": max_macs, "min_accuracy": min_accuracy}
    result = search(data, candidates=candidates, out=out, force=force, **options)
    if out:
        note(f"Wrote {out}")
    return result
