from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foretrain.cli.options import (
    DATA_HELP,
    Cluster,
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
from foretrain.core.errors import InputError
from foretrain.core.files import check_writable, refuse_inside

app = typer.Typer()

Effort = Annotated[
    Literal["quick", "default", "thorough"],
    typer.Option(case_sensitive=False, help="More effort takes longer and errs less."),
]
Pretrained = Annotated[
    bool, typer.Option("--pretrained", help="Also measure a linear classifier on a frozen pretrained net.")
]


@app.command()
def demo(
    effort: Effort = "default",
    pretrained: Pretrained = False,
    seed: Seed = 0,
    device: Device = None,
    no_cache: NoCache = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Forecast a built-in dataset of handwritten digits, offline."""
    from foretrain.data.digits import digits
    from foretrain.forecast import estimating

    options: dict[str, Any] = {"effort": effort, "pretrained": pretrained, "seed": seed, "device": device}
    with progress_bar() as progress:
        result = estimating.estimate(digits(seed=seed), cache=not no_cache, progress=progress, **options)
    show(result, as_json, report)


@app.command()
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
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    seed: Seed = 0,
    device: Device = None,
    cluster: Cluster = None,
    no_cache: NoCache = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Forecast the accuracy that deep nets will reach on a dataset, and say what to do next."""
    from foretrain.forecast import estimating

    if suspects and (len(data) > 1 or cluster):
        raise InputError("--suspects is for one dataset, without --cluster. Run `estimate` on each in turn.")
    if suspects:
        refuse_inside(suspects, data[0])
        check_writable(suspects)
    options: dict[str, Any] = {"effort": effort, "pretrained": pretrained, "seed": seed, "device": device}
    options |= {"keep_leaked": keep_leaked, "cache": not no_cache}
    sources = [with_columns(path, image_column, label_column, split_column) for path in data]
    with progress_bar() as progress:
        if len(data) > 1 or cluster:
            comparison = estimating.compare(sources, cluster=cluster, progress=progress, **options)
            result = comparison if len(data) > 1 else comparison.forecasts[0]
        else:
            result = estimating.estimate(
                sources[0], all_suspects=bool(suspects), progress=progress, **options
            )
            if suspects:
                result.write_suspects(suspects)
    show(result, as_json, report)
