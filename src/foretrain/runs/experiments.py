"""Listing, importing, exporting and removing the database's runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from foretrain.core.arguments import PathLike, as_path
from foretrain.core.errors import InputError
from foretrain.core.files import Output, replacing
from foretrain.core.result import NOT_IN_JSON, Finding, Result, Tabular
from foretrain.core.text import counted
from foretrain.nets.architecture import MAX_FILE_BYTES
from foretrain.runs.database import add_runs, database_path, delete_runs, encoded, own_runs, shipped_runs
from foretrain.runs.run import Run, from_record

Action = Literal["imported", "exported", "removed"]


@dataclass(frozen=True)
class DatasetRuns:
    dataset: str
    shipped: int
    own: int
    comparable: int  # those that the predictor learns from
    best_accuracy: float


@dataclass(frozen=True, kw_only=True)
class _WithRuns(Tabular):
    ROWS = "runs"

    database: str
    runs: tuple[Run, ...] = field(metadata=NOT_IN_JSON, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"runs": [run.to_dict() for run in self.runs]}


@dataclass(frozen=True, kw_only=True)
class ExperimentList(_WithRuns):
    datasets: tuple[DatasetRuns, ...]


@dataclass(frozen=True, kw_only=True)
class ExperimentBatch(_WithRuns):
    """`runs` are the new ones, in the order that they finished."""

    already_done: int
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ExperimentTransfer(Result):
    action: Action
    count: int
    already_known: int = 0
    other_recipe: int = 0  # of `count`, those that the predictor does not use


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
    path: PathLike, *, dataset: str | None = None, own: bool = False, force: bool = False
) -> ExperimentTransfer:
    """Write the runs that `list_experiments` lists as JSON Lines."""
    runs = list_experiments(dataset=dataset, own=own).runs
    output = Output(path, "experiments export", inputs=[database_path()], force=force)
    earlier = read_runs_file(path) if output.path.exists() and not force else []
    kept = {run.id for run in runs} if earlier else set()
    if lost := [run for run in earlier if run.id not in kept]:
        raise InputError(
            f"{path} holds {counted(len(lost), 'run')} that this export would drop. "
            "Choose another path, or use --force to replace it."
        )
    write_runs_file(runs, output)
    return _transfer("exported", runs, {"path": str(path), "dataset": dataset, "own": own})


def import_experiments(path: PathLike) -> ExperimentTransfer:
    """Add an exported file's runs: all that are new, or none if any is faulty."""
    runs = read_runs_file(path)
    added = add_runs(runs)
    return _transfer("imported", added, {"path": str(path)}, already_known=len(runs) - len(added))


def remove_experiments(ids: Sequence[str]) -> ExperimentTransfer:
    """Take runs of the user's own out of the database."""
    ids = [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids)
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
    if chosen := [run for run in runs if run.dataset.casefold() == str(dataset).casefold()]:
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


def write_runs_file(runs: Iterable[Run], path: PathLike) -> None:
    with replacing(path) as draft:
        draft.write_text("".join(f"{encoded(run)}\n" for run in runs), "utf-8", newline="\n")


def read_runs_file(path: PathLike) -> list[Run]:
    """The runs of a JSON Lines file from anywhere, each one checked."""
    try:
        with as_path("The file of runs", path).open(encoding="utf-8-sig", errors="replace") as file:
            lines = enumerate(iter(lambda: file.readline(MAX_FILE_BYTES), ""), 1)
            return [_parse(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a file of exported runs.") from error


def _parse(line: str, place: str) -> Run:
    try:
        return from_record(Run, msgspec.json.decode(line, type=dict), place)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{place} is not a run: {error}. Give a file that `foretrain experiments export` wrote."
        ) from error
