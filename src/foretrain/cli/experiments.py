"""`experiments`: the database of finished runs."""

from pathlib import Path
from typing import Annotated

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

app = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="List, grow, import and export the experiment database.")
app.add_typer(group, name="experiments")

DatasetName = Annotated[str | None, typer.Option(metavar="NAME", help="Only this dataset's runs.")]
Own = Annotated[bool, typer.Option("--own", help="Leave out the runs that ship with foretrain.")]
RunsFile = Annotated[Path, typer.Argument(metavar="FILE.jsonl", help="JSON Lines, one run a line.")]


@group.command("list")
def list_(
    dataset: DatasetName = None, own: Own = False, as_json: Json = False, report: Report = None
) -> None:
    """Show the runs that the database holds."""
    from foretrain.experiments.managing import list_experiments

    show(list_experiments(dataset=dataset, own=own), as_json, report)


@group.command()
def run(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help=DATA_HELP)],
    count: Annotated[int, typer.Option(metavar="N", help="Architectures for each dataset.")] = 10,
    max_macs: Annotated[str, typer.Option(metavar="N", help="Their most multiply-adds an image.")] = "20M",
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
    """Train random architectures on your datasets. The same command finishes a batch that was stopped."""
    from foretrain.models.growing import run_experiments

    with progress_bar() as progress:
        result = run_experiments(
            *(with_columns(path, image_column, label_column, split_column) for path in data),
            count=count,
            max_macs=max_macs,
            seed=seed,
            device=device,
            cluster=cluster,
            cache=not no_cache,
            progress=progress,
        )
    show(result, as_json, report)


@group.command()
def export(path: RunsFile, dataset: DatasetName = None, own: Own = False, as_json: Json = False) -> None:
    """Write runs to a file."""
    from foretrain.experiments.managing import export_experiments

    show(export_experiments(path, dataset=dataset, own=own), as_json)


@group.command("import")
def import_(path: RunsFile, as_json: Json = False) -> None:
    """Add the runs of an exported file."""
    from foretrain.experiments.managing import import_experiments

    show(import_experiments(path), as_json)


@group.command()
def remove(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="As `experiments list` shows them.")],
    as_json: Json = False,
) -> None:
    """Take runs of your own out of the database."""
    from foretrain.experiments.managing import remove_experiments

    show(remove_experiments(ids), as_json)
