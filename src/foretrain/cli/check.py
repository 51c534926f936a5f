from typing import Annotated

import typer

from foretrain.cli.options import Data, ImageColumn, Json, LabelColumn, Report, Seed, SplitColumn
from foretrain.cli.output import progress_bar, show

app = typer.Typer()


@app.command()
def check(
    data: Data,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", hidden=True)] = False,  # a check always reads afresh
) -> None:
    """Say what was read and how, which files were skipped, and which images are copies."""
    from foretrain.data import checking

    with progress_bar() as progress:
        result = checking.check(
            data,
            seed=seed,
            image_column=image_column,
            label_column=label_column,
            split_column=split_column,
            progress=progress,
        )
    show(result, as_json, report)
