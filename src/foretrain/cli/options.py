"""The arguments and flags that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from foretrain.core.errors import InputError
from foretrain.core.files import check_writable
from foretrain.core.seeds import MAX_SEED
from foretrain.data.columns import Columns, PathWithColumns

DATA_HELP = "A folder of class folders, an archive, a table of files and labels, Parquet or .npz."


def _vet_report(path: Path | None) -> Path | None:
    """Before the work, not after it. `--report a.zip b.zip` must not cost the user a dataset."""
    if path:
        check_writable(path)
        if path.exists() and path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--report would overwrite {path}, which is no HTML file. Give it FILE.html.")
    return path


Data = Annotated[Path, typer.Argument(metavar="DATA", help=DATA_HELP)]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[
    Path | None,
    typer.Option(metavar="FILE.html", callback=_vet_report, help="Also write a self-contained report."),
]
Seed = Annotated[int, typer.Option(min=0, max=MAX_SEED, metavar="N", help="Seeds every random choice.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. By default the best one present.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write cached results.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
ImageColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of images or files.")]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="A table's column of labels, or 'folder' for the folders.")
]
SplitColumn = Annotated[str | None, typer.Option(metavar="NAME", help="A table's column of train and test.")]


def with_columns(data: Path, image: str | None, label: str | None, split: str | None) -> os.PathLike[str]:
    """DATA with the column flags. It stays a path, so it is still sampled and cached as one."""
    return PathWithColumns(data, Columns(image, label, split)) if image or label or split else data
