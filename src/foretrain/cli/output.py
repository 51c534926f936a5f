"""Results go to standard output, progress to standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from foretrain.core.progress import Progress, silent

if TYPE_CHECKING:
    from foretrain.core.result import Result


def show(result: "Result", as_json: bool, report: Path | None = None) -> None:
    """The report is written first, so that a closed pipe, as after `| head`, does not lose it."""
    try:
        if report:
            from foretrain.report.html import write_report

            write_report(result, report)
    finally:
        _print(result, as_json)
    if report:
        print(f"Wrote {report}", file=sys.stderr)


def _print(result: "Result", as_json: bool) -> None:
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        from foretrain.report.terminal import print_result

        print_result(result)


@contextmanager
def progress_bar() -> Iterator[Progress]:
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
