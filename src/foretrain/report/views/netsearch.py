"""Views of predicted and found architectures."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from foretrain.nets.cost import layer_cost
from foretrain.nets.layers import IMAGE_SHAPE
from foretrain.netsearch.search import Basis, Candidate, Prediction, Search
from foretrain.report.page import (
    Block,
    Chart,
    Heading,
    Headline,
    Page,
    Paragraph,
    Table,
    compact,
    percent,
    percent_range,
    view,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COSTS = {"macs": "multiply-adds", "params": "parameters"}
_COLUMNS = ("accuracy", "90% interval", "multiply-adds", "parameters", "activations")
_LABELLED_POINTS = 12


@view.register
def _prediction(result: Prediction) -> Page:
    nets = result.architectures
    blocks: list[Block] = [
        Table(
            ("architecture", *_COLUMNS, ""),
            [(net.name, *_figures(net), _kind(net)) for net in nets],
            len(nets),
        ),
        *result.findings,
        _basis(result),
        Chart("Predicted accuracy against cost, with 90% intervals.", partial(_draw_prediction, result)),
    ]
    return Page("Predicted accuracy, when trained from scratch", blocks)


@view.register
def _search(result: Search) -> Page:
    best, cost = result.best, _COSTS[result.front_cost]
    sizes = f"{compact(best.macs)} multiply-adds, {compact(best.params)} parameters"
    detail = f"({percent_range(best.accuracy)}) {_kind(best)}, when trained from scratch; {sizes}"
    front = [(*_figures(net), _kind(net), "chosen" if net == best else "") for net in result.front]
    blocks: list[Block] = [
        Headline("Best net", percent(best.accuracy.value), detail),
        Table(("layer", "settings", "output", "multiply-adds", "parameters"), list(_layers(best)), 40),
        Heading(f"Accuracy against {cost}, from {result.candidates:,} candidates"),
        Chart("The best net found at each cost, with its 90% interval.", partial(draw_front, result)),
        Table((*_COLUMNS, "", ""), front),
        *result.findings,
        _basis(result),
    ]
    return Page("Architecture search", blocks)


def draw_front(result: Search, axes: "Axes") -> None:
    costs = [getattr(net, result.front_cost) for net in result.front]
    values, lows, highs = zip(*map(_percentages, result.front), strict=True)
    axes.fill_between(costs, lows, highs, alpha=0.2, linewidth=0)
    axes.plot(costs, values, marker=".")
    chosen = getattr(result.best, result.front_cost), 100 * result.best.accuracy.value
    axes.plot(*chosen, "*", markersize=13, label="chosen")
    for net in filter(lambda net: net.measured, result.front):
        axes.plot(
            getattr(net, result.front_cost),
            100 * net.accuracy.value,
            "ks",
            fillstyle="none",
            label="measured",
        )
    if goal := result.settings.get("min_accuracy"):
        axes.axhline(100 * goal, color="C3", linewidth=1, label="minimum accuracy")
    _finish(result, result.front_cost, axes)


def _draw_prediction(result: Prediction, axes: "Axes") -> None:
    costs = [net.macs for net in result.architectures]
    values, lows, highs = zip(*map(_percentages, result.architectures), strict=True)
    axes.vlines(costs, lows, highs, alpha=0.5)
    axes.plot(costs, values, "o")
    if len(costs) <= _LABELLED_POINTS:
        for net, value in zip(result.architectures, values, strict=True):
            axes.annotate(net.name[-30:], (net.macs, value), xytext=(5, -11), textcoords="offset points")
    _finish(result, "macs", axes)


def _finish(result: Basis, cost: str, axes: "Axes") -> None:
    axes.axhline(100 * result.forecast.value, color="grey", linestyle=":", label="large reference nets")
    axes.set(xscale="log", xlabel=_COSTS[cost], ylabel="test accuracy (%)")
    axes.xaxis.set_major_formatter(lambda count, _: compact(count))
    axes.xaxis.set_minor_formatter(lambda count, _: compact(count) if _spans_little(axes) else "")
    axes.legend(loc="lower right")


def _spans_little(axes: "Axes") -> bool:
    least, most = axes.get_xlim()
    return most < 20 * least


def _kind(net: Candidate) -> str:
    return "measured" if net.measured else "predicted"


def _percentages(net: Candidate) -> Sequence[float]:
    return 100 * net.accuracy.value, 100 * net.accuracy.low, 100 * net.accuracy.high


def _figures(net: Candidate) -> tuple[str, ...]:
    sizes = compact(net.macs), compact(net.params), compact(net.activation_bytes, " ") + "B"
    return percent(net.accuracy.value), percent_range(net.accuracy), *sizes


def _layers(net: Candidate) -> Iterator[tuple[str, ...]]:
    shape, macs, params = IMAGE_SHAPE, net.macs, net.params
    for layer in net.layers:
        cost, shape = layer_cost(layer, shape)
        fields = msgspec.to_builtins(layer)
        op, (channels, side) = fields.pop("op"), shape
        settings = ", ".join(f"{name} {str(value).lower()}" for name, value in fields.items())
        output = f"{channels}x{side}x{side}" if side > 1 else str(channels)
        yield op, settings, output, *(compact(count) if count else "" for count in (cost.macs, cost.params))
        macs, params = macs - cost.macs, params - cost.params
    yield "linear", "", str(net.classes), compact(macs), compact(params)


def _basis(result: Basis) -> Paragraph:
    counts = {"this dataset": result.runs_on_this_dataset, "other datasets": result.runs_on_other_datasets}
    runs = ", ".join(f"{count:,} on {where}" for where, count in counts.items() if count)
    return Paragraph(
        "Unless marked as measured, these test accuracies are predictions, not measurements. "
        "They are for training from scratch at "
        f"32 px, for {result.steps:,} steps of the standard recipe, as `foretrain train` does by default. "
        "A pretrained net may do much better. Large nets, trained from scratch for longer, should reach "
        f"{result.forecast}." + (f" Runs in your database corrected the predictions: {runs}." if runs else "")
    )
