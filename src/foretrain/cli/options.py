"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foretrain.core.progress import Progress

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


def with_columns(
    data: Path, image: str | None, label: str | None, split: str | None, seed: int, progress: Progress
) -> Any:
    """DATA as a function takes it: loaded if a flag picks a column, and else still a path."""
    if not (image or label or split):
        return data
    from foretrain.data.loading import load

    return load(
        data, image_column=image, label_column=label, split_column=split, seed=seed, progress=progress
    )
