"""`check`."""

from typing import Any

import typer

from foretrain.cli.options import READING, SHOWING, Data, command
from foretrain.core.result import Result

app = typer.Typer()


@command(app, *READING, "seed", "no_cache", *SHOWING)
def check(data: Data, **options: Any) -> Result:
    """Say what was read and how, which files were skipped, and which images are copies."""
    from foretrain.data.check import check

    del options["cache"]  # a check always reads afresh
    return check(data, **options)
