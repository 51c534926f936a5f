from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foretrain.cli.options import COMPUTING, DATA_HELP, LIMITS, READING, SHOWING, command, note, option
from foretrain.core.errors import InputError
from foretrain.core.result import Result

app = typer.Typer()

Effort = Annotated[
    Literal["quick", "default", "thorough"],
    typer.Option(case_sensitive=False, help="More effort takes longer, and gives a more accurate forecast."),
]


@command(app, "pretrained", *COMPUTING, *SHOWING, example="--report demo.html")
def demo(effort: Effort = "default", **options: Any) -> Result:
    """Run `estimate` on a built-in dataset of handwritten digits, offline."""
    from foretrain.data.digits import digits
    from foretrain.forecast.estimate import estimate

    return estimate(digits(seed=options["seed"]), effort=effort, **options)


@command(
    app,
    *(*LIMITS, "balance", "pretrained", *READING, *COMPUTING, "cluster", *SHOWING),
    example="photos/ --target 90% --max-latency 50ms",
)
def estimate(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help=f"{DATA_HELP} Give several to compare them.")
    ],
    target: Annotated[
        str | None,
        option("A", "The accuracy that you need, like 90%. The exit code is 3 unless it is in reach."),
    ] = None,
    effort: Effort = "default",
    suspects: Annotated[Path | None, option("FILE.csv", "List the likely mislabelled images here.")] = None,
    keep_leaked: Annotated[
        bool,
        typer.Option(
            "--keep-leaked", help="Also score test images that have a duplicate in the training set."
        ),
    ] = False,
    force: bool = False,
    **options: Any,
) -> Result:
    """Forecast the accuracy that you can reach on a dataset, and say which net to train."""
    from foretrain.forecast.estimate import compare, estimate

    cluster = options.pop("cluster")
    options |= {"target": target, "effort": effort, "keep_leaked": keep_leaked}
    if len(data) == 1 and not cluster:
        return estimate(data[0], suspects=suspects, force=force, announce=note, **options)
    if suspects:
        raise InputError("--suspects is for one dataset, without --cluster. Run `estimate` on each in turn.")
    comparison = compare(data, cluster=cluster, **options)
    return comparison if len(data) > 1 else comparison.forecasts[0]
