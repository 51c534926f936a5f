"""Pages for `score` and `reference`."""

from typing import TYPE_CHECKING

import numpy as np

from foretrain.difficulty.results import (
    FrechetScore,
    KMeansScore,
    ProbeScore,
    Reference,
    ReferencePlan,
    Score,
    SilhouetteScore,
)
from foretrain.report.page import Block, Chart, Heading, Headline, Page, Paragraph, Table, percent, view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INPUTS = {
    "raw": "pixels",
    "resized": "8x8 thumbnails",
    "pca": "10 principal components",
    "resnet50": "ResNet-50's logits",
    "autoencoder": "an autoencoder's codes",
}
_METRICS = {
    "accuracy": "accuracy under the best matching",
    "ami": "adjusted mutual information",
    "ari": "adjusted Rand index",
    "v-measure": "V-measure",
    "homogeneity": "homogeneity",
    "completeness": "completeness",
}
_MOST_TICKS = 30


@view.register
def _probe(result: ProbeScore) -> Page:
    def draw(axes: "Axes") -> None:
        axes.plot(range(1, len(result.by_epoch) + 1), 100 * np.array(result.by_epoch), marker=".")
        axes.set(xlabel="epoch", ylabel="test accuracy, %")

    epochs = len(result.by_epoch)
    rows = [(str(epoch), percent(accuracy)) for epoch, accuracy in enumerate(result.by_epoch, 1)]
    return _score_page(
        result,
        Headline("Probe score", percent(result.score), f"test accuracy after epoch {epochs}"),
        f"The {result.settings['net']} probe has {result.params:,} parameters and takes {result.macs:,} "
        "multiply-adds for an image.",
        Table(("Epoch", "Test accuracy"), rows, terminal_rows=100),
        Chart("The score after each epoch", draw),
    )


@view.register
def _silhouette(result: SilhouetteScore) -> Page:
    rows = [
        (name, f"{value:.3f}") for name, value in sorted(result.by_class.items(), key=lambda item: item[1])
    ]
    return _score_page(
        result,
        Headline("Silhouette score", f"{result.score:.3f}", "on a scale from -1 to 1"),
        f"It compares the {_INPUTS[result.settings['input']]} of {result.samples:,} training images by "
        f"{result.settings['distance'].upper()}.",
        Heading("Hardest classes first"),
        Table(("Class", "Silhouette"), rows, terminal_rows=10),
    )


@view.register
def _kmeans(result: KMeansScore) -> Page:
    return _score_page(
        result,
        Headline("K-means score", f"{result.score:.3f}", _METRICS[result.settings["metric"]]),
        f"It clusters {result.samples:,} training images by {_INPUTS[result.settings['input']]}.",
        Table(
            ("Clusters against classes", "--metric", "Value"),
            [(_METRICS[name], name, f"{value:.3f}") for name, value in result.metrics.items()],
        ),
    )


@view.register
def _frechet(result: FrechetScore) -> Page:
    names, distances = list(result.by_class), np.array(result.distances)
    dimensions = result.settings["dimensions"]

    def draw(axes: "Axes") -> None:
        axes.figure.colorbar(axes.imshow(distances), label="Fréchet distance")
        if len(names) <= _MOST_TICKS:
            short = [name[:20] for name in names]
            axes.set_xticks(range(len(names)), short, rotation=90)
            axes.set_yticks(range(len(names)), short)

    nearest = np.where(np.eye(len(names), dtype=bool), np.inf, distances).argmin(1)
    rows = [
        (name, f"{result.by_class[name]:.3f}", f"{row[place]:,.2f}", names[other], f"{row[other]:,.2f}")
        for place, (name, row, other) in enumerate(zip(names, distances, nearest, strict=True))
    ]
    rows.sort(key=lambda row: result.by_class[row[0]])
    return _score_page(
        result,
        Headline("Fréchet score", f"{result.score:.3f}", "on a scale from -1 to 1"),
        f"It compares classes by {result.samples:,} embeddings of {dimensions:,} dimensions.",
        Heading("Hardest classes first"),
        Table(("Class", "Score", "Distance to itself", "Nearest class", "Distance"), rows, terminal_rows=10),
        Chart("Distances between classes; the diagonal is between a class's halves", draw, (7.0, 6.0)),
    )


def _score_page(result: Score, headline: Headline, how: str, *details: Block) -> Page:
    meaning = "A higher score means an easier dataset. For the accuracy to expect, run `foretrain estimate`."
    blocks = [headline, Paragraph(f"{how} {meaning}"), *details, *result.findings]
    return Page(f"Difficulty of {result.name}", blocks)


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
        Headline("DCN", percent(result.dcn), f"the mean of the best {settings['best']} of {len(ranked)}"),
        Headline("Best net", result.best, percent(ranked[0].test_accuracy)),
        Table(columns, rows, terminal_rows=len(rows)),
        Paragraph(
            f"Each net took {settings['steps']:,} steps of the {settings['recipe']} recipe, "
            f"{'with' if settings['flip'] else 'without'} mirroring. MACs are multiply-adds for one image; "
            f"times are for 128 images ({devices})."
        ),
        Chart("Test accuracy; the line is the DCN", draw_accuracy, inches),
        Chart("Time for a batch of 128 images", draw_times, inches),
    ]
    return Page(f"Reference nets on {result.name}", [*blocks, *result.findings])


def plan_in_words(plan: ReferencePlan, on_cluster: bool) -> str:
    lines = [f"Already trained: {', '.join(plan.saved)}."] if plan.saved else []
    if plan.seconds:
        each = ", ".join(f"{name} {_duration(seconds)}" for name, seconds in plan.seconds.items())
        shared = ", shared among the workers" if on_cluster else ""
        total = _duration(sum(plan.seconds.values()))
        lines.append(f"Expected time: about {total}{shared} ({each}), or less if a stopped run resumes.")
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
