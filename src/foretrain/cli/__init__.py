"""The command line. Each command parses, calls one library function and prints.

Commands import their work inside their bodies, which keeps `--help` quick.
"""

import gc
import os
import sys

import typer

from foretrain.cli import check, ensemble, estimate, experiments, models, scores, search
from foretrain.core.errors import InputError
from foretrain.core.version import __version__

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for group in (estimate, check, scores, search, models, experiments, ensemble):
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"foretrain {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Show the version."),
) -> None:
    """Know before you train: the accuracy to expect, the network to train, the classifiers to combine."""


def main() -> None:
    try:
        app(prog_name="foretrain")
    except InputError as error:
        from rich.console import Console

        from foretrain.report.terminal import plain

        Console(stderr=True, soft_wrap=True).print(plain("Error:", "bold red"), plain(error.message))
        raise SystemExit(2) from None


def run() -> None:
    """`main` in a process of its own. Collecting torch's many objects would cost a tenth of a forecast."""
    gc.set_threshold(200_000)
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default torch's threads spin for milliseconds, which starves them when another program is busy.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # for names in any script
    try:
        main()
    finally:
        gc.freeze()  # spares the collection at exit
