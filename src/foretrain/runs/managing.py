"""Listing, importing, exporting and removing the database's runs."""

import os
from collections import defaultdict
from collections.abc import Sequence

from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.runs.database import add_runs, database_path, delete_runs, own_runs, shipped_runs
from foretrain.runs.results import Action, DatasetRuns, ExperimentList, ExperimentTransfer
from foretrain.runs.runs import Run, read_runs_file, write_runs_file


def list_experiments(*, dataset: str | None = None, own: bool = False) -> ExperimentList:
    """The shipped runs and the user's, or only the user's `own`; of every dataset, or of one."""
    runs = _of_dataset([*own_runs(), *(() if own else shipped_runs())], dataset)
    groups = defaultdict(list)
    for run in runs:
        groups[run.dataset, run.digest].append(run)
    return ExperimentList(
        seed=0,
        settings={"dataset": dataset, "own": own},
        database=str(database_path()),
        runs=tuple(runs),
        datasets=tuple(map(_summary, groups.values())),
    )


def export_experiments(
    path: str | os.PathLike[str], *, dataset: str | None = None, own: bool = False, force: bool = False
) -> ExperimentTransfer:
    """Write the runs that `list_experiments` lists as JSON Lines."""
    runs = list_experiments(dataset=dataset, own=own).runs
    output = Output(path, "experiments export", force=force)
    write_runs_file(runs, output)
    return _transfer("exported", runs, {"path": str(path), "dataset": dataset, "own": own})


def import_experiments(path: str | os.PathLike[str]) -> ExperimentTransfer:
    """Add an exported file's runs: all that are new, or none if any is faulty."""
    runs = read_runs_file(path)
    added = add_runs(runs)
    return _transfer("imported", added, {"path": str(path)}, already_known=len(runs) - len(added))


def remove_experiments(ids: Sequence[str]) -> ExperimentTransfer:
    """Take runs of the user's own out of the database."""
    mine = {run.id: run for run in own_runs()}
    if unknown := [key for key in ids if key not in mine]:
        raise InputError(
            f"You have no run {unknown[0]!r}, so none was removed. `foretrain experiments list` gives ids."
        )
    if ids:
        delete_runs(ids)
    return _transfer("removed", [mine[key] for key in set(ids)], {"ids": list(ids)})


def _of_dataset(runs: list[Run], dataset: str | None) -> list[Run]:
    if dataset is None:
        return runs
    if chosen := [run for run in runs if run.dataset.casefold() == dataset.casefold()]:
        return chosen
    raise InputError(
        f"No run is on a dataset named {dataset!r}. `foretrain experiments list` gives the names."
    )


def _summary(runs: list[Run]) -> DatasetRuns:
    shipped = sum(run.source == "shipped" for run in runs)
    comparable = sum(run.comparable for run in runs)
    return DatasetRuns(
        runs[0].dataset, shipped, len(runs) - shipped, comparable, max(r.accuracy for r in runs)
    )


def _transfer(
    action: Action, runs: Sequence[Run], settings: dict, already_known: int = 0
) -> ExperimentTransfer:
    return ExperimentTransfer(
        seed=0,
        settings=settings,
        action=action,
        count=len(runs),
        already_known=already_known,
        other_recipe=sum(not run.comparable for run in runs),
    )
