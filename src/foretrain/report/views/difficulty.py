"""Pages for `score`."""

from typing import TYPE_CHECKING

import numpy as np

from foretrain.difficulty.score import (
    FrechetScore,
    KMeansScore,
    ProbeScore,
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
    "accuracy": "accuracy, with each cluster matched to one class",
    "ami": "adjusted mutual information",
    "ari": "adjusted Rand index",
    "v-measure": "V-measure",
    "homogeneity": "homogeneity",
    "completeness": "completeness",
}
_DISTANCES = {"dssim": "structural dissimilarity (DSSIM)", "mse": "mean squared error"}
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
        f"The probe is a small net, {result.settings['net']}, with {result.params:,} parameters and "
        f"{result.macs:,} multiply-adds for an image.",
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
        f"The score compares {result.samples:,} training images, as {_INPUTS[result.settings['input']]}, by "
        f"{_DISTANCES[result.settings['distance']]}.",
        Heading("Hardest classes first"),
        Table(("Class", "Silhouette"), rows, terminal_rows=10),
    )


@view.register
def _kmeans(result: KMeansScore) -> Page:
    return _score_page(
        result,
        Headline("K-means score", f"{result.score:.3f}", _METRICS[result.settings["metric"]]),
        f"K-means clustered {result.samples:,} training images by {_INPUTS[result.settings['input']]}.",
        Table(
            ("How well clusters match classes", "--metric", "Value"),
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
        f"The score compares the classes by {result.samples:,} embeddings of {dimensions:,} dimensions.",
        Heading("Hardest classes first"),
        Table(
            ("Class", "Score", "Distance between its halves", "Nearest class", "Distance"),
            rows,
            terminal_rows=10,
        ),
        Chart("Distances between classes. The diagonal compares each class's two halves", draw, (7.0, 6.0)),
    )


def _score_page(result: Score, headline: Headline, how: str, *details: Block) -> Page:
    meaning = "A higher score means an easier dataset. For the accuracy to expect, run `foretrain estimate`."
    blocks = [headline, Paragraph(f"{how} {meaning}"), *details, *result.findings]
    return Page(f"Difficulty of {result.name}", blocks)
