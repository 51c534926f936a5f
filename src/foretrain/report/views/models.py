"""Views of a trained model, and of its predictions."""

from typing import TYPE_CHECKING

from foretrain.models.classify import Classification
from foretrain.models.train import Trained
from foretrain.report.page import (
    Block,
    Chart,
    Headline,
    Page,
    Paragraph,
    Table,
    percent,
    percent_range,
    view,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@view.register
def _trained(result: Trained) -> Page:
    blocks: list[Block] = [
        Headline("Test accuracy", percent(result.test_accuracy), f"on {result.test_images:,} images")
    ]
    if result.forecast:
        label = "Forecast for your net" if result.kept_probe else "Forecast"
        blocks.append(
            Headline(label, percent(result.forecast.value), f"90% interval: {percent_range(result.forecast)}")
        )
    if contest := result.probe_contest:
        blocks.append(
            Paragraph(
                f"{'The model is the probe, not your net' if result.kept_probe else 'Your net was kept'}: on "
                f"{contest.held_out:,} held-out training images the probe scored "
                f"{percent(contest.probe_accuracy)} and your net {percent(contest.net_accuracy)}."
            )
        )
    resumed = f", resumed at {result.resumed_from_step:,}" if result.resumed_from_step else ""
    chooser = "judged from the training images" if result.settings["flip"] is None else "as you asked"
    facts = [
        ("Net", f"{result.net or f'{len(result.layers or ())} layers'}, {result.params:,} parameters"),
        ("Data", f"{result.dataset.n_train:,} training images in {result.dataset.classes:,} classes"),
        ("Recipe", f"{result.recipe}, {result.steps:,} steps{resumed}"),
        ("Mirroring", f"{'on' if result.flip else 'off'}, {chooser}"),
    ]
    if result.path:
        facts.append(("Model", result.path))

    def draw(axes: "Axes") -> None:
        parts = len(result.train_curve)
        middles = [result.steps * (part + 0.5) / parts for part in range(parts)]
        axes.plot(middles, [100 * share for share in result.train_curve], "o-", label="training batches")
        axes.plot(result.steps, 100 * result.test_accuracy, "s", label="test")
        axes.set(xlabel="step", ylabel="accuracy (%)")
        axes.legend()

    chart = Chart("Accuracy during training, and on the test images at its end.", draw)
    return Page(f"Trained on {result.dataset_name}", [*blocks, Table((), facts), chart, *result.findings])


@view.register
def _classification(result: Classification) -> Page:
    commonest = sorted(result.counts.items(), key=lambda entry: -entry[1])
    rows = [(name, f"{count:,}", percent(count / result.images)) for name, count in commonest if count]
    blocks: list[Block] = [
        Headline("Images", f"{result.images:,}", f"written to {result.path}" if result.path else ""),
        Table(("predicted class", "images", "share"), rows),
    ]
    return Page("Predictions", [*blocks, *result.findings])
