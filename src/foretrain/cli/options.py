"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DATA_HELP = "A folder of class folders, an archive, a table of files and labels, Parquet or .npz."

Data = Annotated[Path, typer.Argument(metavar="DATA", help=DATA_HELP)]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained report.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Seeds every random choice.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. By default the best one present.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write cached results.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
ImageColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of images or files.")]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="A table's column of labels, or 'folder' for the folders.")
]
SplitColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of train and test.")]
