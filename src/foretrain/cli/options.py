"""How a command is declared, and the arguments and flags that several share."""

import inspect
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foretrain.core.arguments import MAX_SEED
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.text import printable

if TYPE_CHECKING:
    from foretrain.core.result import Result

DATA_HELP = "A folder of class folders, an archive, a table of files and labels, Parquet or .npz."

Data = Annotated[Path, typer.Argument(metavar="DATA", help=DATA_HELP)]


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _switch(flag: str, text: str) -> tuple[Any, bool]:
    return Annotated[bool, typer.Option(flag, help=text)], False


def _text(metavar: str, text: str) -> tuple[Any, None]:
    return Annotated[str | None, option(metavar, text)], None


# Each flag's type and default, under the name of the library's keyword argument.
_SHARED: dict[str, tuple[Any, Any]] = {
    "image_column": _text("NAME", "The table column that holds the images or their paths."),
    "label_column": _text("NAME", "The table column of labels, or 'folder' to use the class folders."),
    "split_column": _text("NAME", "The table column that assigns each image to train or test."),
    "group_column": _text("NAME", "The table column of groups, such as patients, to keep in one split."),
    "label_pattern": _text("REGEX", "Take each image's label from its file name with this pattern."),
    "max_macs": _text("N", "Limit the multiply-adds for one image, like 100M."),
    "max_params": _text("N", "Limit the number of parameters, like 5M."),
    "max_latency": _text("TIME", "Limit the time for one image on one thread of this CPU, like 20ms."),
    "balance": _switch("--balance", "Aim at balanced accuracy, where each class counts the same."),
    "pretrained": (
        Annotated[
            bool | None,
            typer.Option(help="Consider pretrained nets. This is the default for images of 64 px or more."),
        ],
        None,
    ),
    "seed": (
        Annotated[int, typer.Option(min=0, max=MAX_SEED, metavar="N", help="The random seed.")],
        0,
    ),
    "device": _text("NAME", "cpu, cuda or cuda:N. By default, a GPU if there is one."),
    "cluster": _text("ADDRESS", "Run on this Dask scheduler's workers."),
    "no_cache": _switch("--no-cache", "Neither read nor write cached results."),
    "as_json": _switch("--json", "Print the result as JSON."),
    "report": (Annotated[Path | None, option("FILE.html", "Also write an HTML report.")], None),
    "force": _switch("--force", "Replace output files that exist."),
}
READING = ("image_column", "label_column", "split_column", "group_column", "label_pattern")
LIMITS = ("max_macs", "max_params", "max_latency")
COMPUTING = ("seed", "device", "no_cache")
SHOWING = ("as_json", "report", "force")


def command(
    app: typer.Typer,
    *shared: str,
    example: str,
    name: str = "",
    files: Callable[[dict[str, Any]], list[Path]] | None = None,
) -> Callable[[Callable[..., Any]], None]:
    """Declare a command whose function returns the result to show, and give it the `shared` flags too.

    The function's `**options` are those flags as the library's keyword arguments, and `progress`. It gets
    `force` only if it has a parameter of that name. `example` is a line of its arguments. A report may not
    replace any of its `files`, which by default are the arguments that are paths.
    """

    def declare(function: Callable[..., "Result | None"]) -> None:
        own = inspect.signature(function).parameters
        flags = [parameter for key, parameter in own.items() if key not in ("force", "options")]
        flags += [_parameter(key) for key in shared]

        def run(**given: Any) -> None:
            as_json, report = given.pop("as_json", False), given.pop("report", None)
            force = given.get("force", False) if "force" in own else given.pop("force", False)
            if report:
                report = Output(
                    report,
                    f"{name or function.__name__} --report",
                    inputs=(files or paths_among)(given),
                    force=force,
                )
            if "no_cache" in given:
                given["cache"] = not given.pop("no_cache")
            with _progress_bar() as progress:
                result = function(**given, progress=progress)
            if result is not None:
                _show(result, as_json, report)
                raise typer.Exit(result.exit_code)

        run.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
        run.__annotations__ = {flag.name: flag.annotation for flag in flags}
        words = " ".join(filter(None, ["foretrain", app.info.name, name or function.__name__, example]))
        app.command(name or function.__name__, help=f"{function.__doc__}\n\n\b\nExample: {words}")(run)

    return declare


def note(text: str) -> None:
    """A line for the user that is no part of the result."""
    print(printable(text), file=sys.stderr)


def _parameter(key: str) -> inspect.Parameter:
    annotation, default = _SHARED[key]
    return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def paths_among(given: dict[str, Any]) -> list[Path]:
    values = [each for value in given.values() for each in (value if isinstance(value, list) else [value])]
    return [value for value in values if isinstance(value, Path)]


def _show(result: "Result", as_json: bool, report: Output | None) -> None:
    """The report is written first, so that a closed pipe, as after `| head`, does not lose it."""
    try:
        if report:
            from foretrain.report.html import write_report

            write_report(result, report)
    finally:
        if as_json:
            print(json.dumps(result.to_dict(), indent=2))
        else:
            from foretrain.report.terminal import print_result

            print_result(result)
    if report:
        note(f"Wrote {report}")


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """One bar that follows the current stage, and is gone when the work ends."""
    if not sys.stderr.isatty():
        yield silent
        return
    import rich.progress
    from rich.console import Console

    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=5,
    )
    task = bar.add_task("Starting", total=None)

    def advance(stage: str, done: int, total: int) -> None:
        if stage != bar.tasks[0].description:
            bar.reset(task, description=stage)
        bar.update(task, completed=done, total=total)

    try:  # not `with`: Ctrl-C while the bar starts would leave the cursor hidden
        bar.start()
        yield advance
    finally:
        bar.stop()
