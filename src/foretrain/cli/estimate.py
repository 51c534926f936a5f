from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foretrain.cli.options import COMPUTING, DATA_HELP, READING, SHOWING, command
from foretrain.core.errors import InputError
from foretrain.core.result import Result

app = typer.Typer()

Effort = Annotated[
    Literal["quick", "default", "thorough"],
    typer.Option(case_sensitive=False, help="More effort takes longer and errs less."),
]
Pretrained = Annotated[
    bool, typer.Option("--pretrained", help="Also measure a linear classifier on a frozen pretrained net.")
]


@command(app, *COMPUTING, *SHOWING)
def demo(effort: Effort = "default", pretrained: Pretrained = False, **options: Any) -> Result:
    """Forecast a built-in dataset of handwritten digits, offline."""
    from foretrain.data.digits import digits
    from foretrain.forecast.estimate import estimate

    return estimate(digits(seed=options["seed"]), effort=effort, pretrained=pretrained, **options)


@command(app, *READING, *COMPUTING, "cluster", *SHOWING)
def estimate(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help=f"{DATA_HELP} Several are compared.")],
    effort: Effort = "default",
    pretrained: Pretrained = False,
    suspects: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the images most likely mislabelled.")
    ] = None,
    keep_leaked: Annotated[
        bool, typer.Option("--keep-leaked", help="Score test images that have a copy in train, too.")
    ] = False,
    force: bool = False,
    **options: Any,
) -> Result:
    """Forecast the accuracy that deep nets will reach on a dataset, and say what to do next."""
    from foretrain.forecast.estimate import compare, estimate

    cluster = options.pop("cluster")
    options |= {"effort": effort, "pretrained": pretrained, "keep_leaked": keep_leaked}
    if len(data) == 1 and not cluster:
        return estimate(data[0], suspects=suspects, force=force, **options)
    if suspects:
        raise InputError("--suspects is for one dataset, without --cluster. Run `estimate` on each in turn.")
    comparison = compare(data, cluster=cluster, **options)
    return comparison if len(data) > 1 else comparison.forecasts[0]
