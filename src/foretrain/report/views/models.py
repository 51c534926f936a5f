"""Views of a trained model, and of its predictions."""

from typing import TYPE_CHECKING

from foretrain.core.text import counted
from foretrain.models.classify import Classification
from foretrain.models.train import Trained
from foretrain.report.page import (
    Block,
    Chart,
    Heading,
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
        Headline(
            "Test accuracy", percent(result.test_accuracy), f"on {counted(result.test_images, 'image')}"
        ),
        Headline(
            "Balanced accuracy", percent(result.balanced_accuracy), f"macro-F1 {percent(result.macro_f1)}"
        ),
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
    facts = [
        ("Net", f"{result.net or counted(len(result.layers or ()), 'layer')}, {result.params:,} parameters"),
        ("Data", f"{result.dataset.n_train:,} training images in {result.dataset.classes:,} classes"),
    ]
    if result.steps:
        resumed = f", resumed at {result.resumed_from_step:,}" if result.resumed_from_step else ""
        chooser = (
            "chosen by a test on the training images" if result.settings["flip"] is None else "as you asked"
        )
        facts.append(("Recipe", f"{result.recipe}, {counted(result.steps, 'step')}{resumed}"))
        facts.append(("Horizontal flips", f"{'on' if result.flip else 'off'}, {chooser}"))
    else:
        facts.append(("Recipe", f"{result.recipe}: a linear head on the net's features"))
    if result.path:
        facts.append(("Model", result.path))

    def draw(axes: "Axes") -> None:
        parts = len(result.train_curve)
        middles = [result.steps * (part + 0.5) / parts for part in range(parts)]
        axes.plot(middles, [100 * share for share in result.train_curve], "o-", label="training batches")
        axes.plot(result.steps, 100 * result.test_accuracy, "s", label="test")
        axes.set(xlabel="step", ylabel="accuracy (%)")
        axes.legend()

    blocks += [Table((), facts), Heading("Classes, lowest recall first"), _classes(result)]
    if result.steps:
        blocks.append(Chart("Accuracy during training, and on the test images at its end.", draw))
    return Page(f"Trained on {result.dataset_name}", [*blocks, *result.findings])


def _classes(result: Trained) -> Table:
    def cell(share: float | None) -> str:
        return "-" if share is None else percent(share)

    scores = sorted(result.per_class, key=lambda score: 2 if score.recall is None else score.recall)
    rows = [(score.name, cell(score.recall), cell(score.precision), f"{score.n_test:,}") for score in scores]
    return Table(("class", "recall", "precision", "test images"), rows, terminal_rows=10)


@view.register
def _classification(result: Classification) -> Page:
    commonest = sorted(result.counts.items(), key=lambda entry: -entry[1])
    rows = [(name, f"{count:,}", percent(count / result.images)) for name, count in commonest if count]
    blocks: list[Block] = [
        Headline("Images", f"{result.images:,}", f"written to {result.path}" if result.path else ""),
        Table(("predicted class", "images", "share"), rows),
    ]
    return Page("Predictions", [*blocks, *result.findings])
