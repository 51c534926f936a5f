"""Views of the experiment database."""

from collections.abc import Sequence

from foretrain.nets.cost import cost
from foretrain.report.page import Block, Heading, Headline, Page, Paragraph, Table, percent, view
from foretrain.runs.experiments import ExperimentBatch, ExperimentList, ExperimentTransfer
from foretrain.runs.run import Run

_TERMINAL_ROWS = 200


@view.register
def _listing(result: ExperimentList) -> Page:
    own = [run for run in result.runs if run.source != "shipped"]
    blocks: list[Block] = [Headline("Runs", f"{len(result.runs):,}", f"{len(own):,} of them your own")]
    if result.datasets:
        rows = [
            (
                row.dataset,
                f"{row.shipped:,}",
                f"{row.own:,}",
                f"{row.comparable:,}",
                percent(row.best_accuracy),
            )
            for row in result.datasets
        ]
        blocks.append(Table(("dataset", "shipped", "own", "used by predict", "best"), rows, _TERMINAL_ROWS))
    if result.settings["dataset"]:
        blocks += [Heading("Best first"), *_runs(sorted(result.runs, key=lambda run: -run.accuracy))]
    elif own:
        blocks += [Heading("Your runs, newest first"), *_runs(own[::-1])]
    return Page("Experiments", [*blocks, Paragraph(f"Your own runs are kept in {result.database}")])


@view.register
def _batch(result: ExperimentBatch) -> Page:
    done = f"{result.already_done:,} more were in the database already" if result.already_done else ""
    blocks = [Headline("New runs", f"{len(result.runs):,}", done), *_runs(result.runs), *result.findings]
    return Page("Experiments", blocks)


@view.register
def _transfer(result: ExperimentTransfer) -> Page:
    notes = [f"{result.already_known:,} more were known already"] if result.already_known else []
    if result.other_recipe:
        notes.append(f"{result.other_recipe:,} used another recipe, so the predictor ignores them")
    return Page("Experiments", [Headline(f"Runs {result.action}", f"{result.count:,}", "; ".join(notes))])


def _runs(runs: Sequence[Run]) -> list[Block]:
    if not runs:
        return []
    rows = [
        (
            run.id,
            run.dataset,
            run.net or f"{cost(run.layers or (), run.classes).macs / 1e6:,.1f}M mult-adds",
            f"{run.recipe}, {run.steps:,}{'' if run.comparable else ' *'}",
            percent(run.accuracy),
        )
        for run in runs
    ]
    blocks: list[Block] = [Table(("id", "dataset", "net", "recipe, steps", "accuracy"), rows, _TERMINAL_ROWS)]
    if not all(run.comparable for run in runs):
        blocks.append(
            Paragraph("* The predictor ignores this run, since its recipe, length or kind of net differs.")
        )
    return blocks
