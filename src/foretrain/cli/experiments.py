"""`experiments`: the database of finished runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from foretrain.cli.options import COMPUTING, DATA_HELP, READING, SHOWING, command
from foretrain.core.result import Result

app = typer.Typer()
group = typer.Typer(
    name="experiments", no_args_is_help=True, help="List, grow, import and export the experiment database."
)
app.add_typer(group)

DatasetName = Annotated[str | None, typer.Option(metavar="NAME", help="Include only this dataset's runs.")]
Own = Annotated[bool, typer.Option("--own", help="Leave out the runs that ship with foretrain.")]
RunsFile = Annotated[
    Path, typer.Argument(metavar="FILE.jsonl", help="A JSON Lines file with one run on each line.")
]


@command(group, *SHOWING, name="list", example="--own")
def list_(dataset: DatasetName = None, own: Own = False, **options: Any) -> Result:
    """Show the runs that the database holds."""
    from foretrain.runs.experiments import list_experiments

    return list_experiments(dataset=dataset, own=own)


@command(group, *READING, *COMPUTING, "cluster", *SHOWING, example="photos/ --count 20 --max-macs 10M")
def run(
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help=DATA_HELP)],
    count: Annotated[int, typer.Option(metavar="N", help="How many nets to train on each dataset.")] = 10,
    max_macs: Annotated[
        str, typer.Option(metavar="N", help="Limit each net's multiply-adds for one image.")
    ] = "20M",
    **options: Any,
) -> Result:
    """Train random architectures on your datasets. The same command finishes a batch that was stopped."""
    from foretrain.models.experiments import run_experiments

    return run_experiments(*data, count=count, max_macs=max_macs, **options)


@command(group, "as_json", "force", example="runs.jsonl --own")
def export(
    path: RunsFile, dataset: DatasetName = None, own: Own = False, force: bool = False, **options: Any
) -> Result:
    """Write runs to a file."""
    from foretrain.runs.experiments import export_experiments

    return export_experiments(path, dataset=dataset, own=own, force=force)


@command(group, "as_json", name="import", example="runs.jsonl")
def import_(path: RunsFile, **options: Any) -> Result:
    """Add the runs of an exported file."""
    from foretrain.runs.experiments import import_experiments

    return import_experiments(path)


@command(group, "as_json", example="3f2a9c1b7d4e5a60")
def remove(
    ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="The run ids that `experiments list` shows.")
    ],
    **options: Any,
) -> Result:
    """Remove runs of your own from the database."""
    from foretrain.runs.experiments import remove_experiments

    return remove_experiments(ids)
