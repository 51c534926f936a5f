"""The page for `reference`."""

from typing import TYPE_CHECKING

import numpy as np

from foretrain.core.text import duration
from foretrain.difficulty.reference import Reference, Schedule
from foretrain.report.page import Block, Chart, Headline, Page, Paragraph, Table, percent, view

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@view.register
def _reference(result: Reference) -> Page:
    ranked = sorted(result.nets, key=lambda run: run.loss_to_best)
    names, places = [run.name for run in ranked], np.arange(len(ranked))

    def draw_accuracy(axes: "Axes") -> None:
        axes.plot([100 * run.test_accuracy for run in ranked], places, "o")
        axes.axvline(100 * result.dcn, color="grey", linestyle="--")
        axes.set(xlabel="test accuracy, %", yticks=places, yticklabels=names, ylim=(len(names) - 0.5, -0.5))

    def draw_times(axes: "Axes") -> None:
        axes.barh(places - 0.2, [1000 * run.train_batch_seconds for run in ranked], 0.4, label="training")
        axes.barh(places + 0.2, [1000 * run.test_batch_seconds for run in ranked], 0.4, label="testing")
        axes.set(xlabel="milliseconds", yticks=places, yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)

    rows = [
        (
            run.name,
            percent(run.test_accuracy),
            f"{100 * run.loss_to_best:.1f}",
            f"{run.params:,}",
            f"{run.macs / 1e6:,.1f}M",
            f"{1000 * run.train_batch_seconds:,.1f}",
            f"{1000 * run.test_batch_seconds:,.1f}",
        )
        for run in ranked
    ]
    columns = "Net", "Accuracy", "Points lost", "Parameters", "MACs", "Train ms", "Test ms"
    settings, inches = result.settings, (7.5, 1 + 0.25 * len(ranked))
    devices = "; ".join(dict.fromkeys(run.device for run in ranked))
    blocks: list[Block] = [
        Headline(
            "DCN",
            percent(result.dcn),
            f"the mean of the best {settings['best']} of {len(ranked)} nets' test accuracies",
        ),
        Headline("Best net", result.best, percent(ranked[0].test_accuracy)),
        Table(columns, rows, terminal_rows=len(rows)),
        Paragraph(
            f"Each net took {settings['steps']:,} steps of the {settings['recipe']} recipe, "
            f"{'with' if settings['flip'] else 'without'} horizontal flips. MACs are multiply-adds for "
            f"one image; times are for 128 images ({devices})."
        ),
        Chart(
            "Each net's test accuracy. The line is the dataset classification difficulty number (DCN).",
            draw_accuracy,
            inches,
        ),
        Chart("Time for a batch of 128 images", draw_times, inches),
    ]
    return Page(f"Reference nets on {result.name}", [*blocks, *result.findings])


def plan_in_words(plan: Schedule, on_cluster: bool) -> str:
    lines = [f"Already trained: {', '.join(plan.saved)}."] if plan.saved else []
    if plan.seconds:
        each = ", ".join(f"{name} {duration(seconds)}" for name, seconds in plan.seconds.items())
        shared = ", shared among the workers" if on_cluster else ""
        total = duration(sum(plan.seconds.values()))
        lines.append(f"Expected time: about {total}{shared} ({each}), or less if a stopped run resumes.")
    return "\n".join(lines)
