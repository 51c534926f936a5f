"""`check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foretrain.cli.options import READING, SHOWING, Data, command, option
from foretrain.core.result import Result

app = typer.Typer()


@command(app, *READING, "seed", "no_cache", *SHOWING, example="photos/ --out clean.csv")
def check(
    data: Data,
    out: Annotated[
        Path | None, option("FILE.csv", "Write a table of paths, labels and a split with no leak.")
    ] = None,
    *,
    force: bool,
    **options: Any,
) -> Result:
    """Show how foretrain reads a dataset, which files it skips, and which images are duplicates."""
    from foretrain.data.check import check

    del options["cache"]  # a check always reads afresh
    return check(data, out=out, force=force, **options)
