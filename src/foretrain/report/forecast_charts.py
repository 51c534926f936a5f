"""The charts of a forecast's report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from foretrain.core.result import Interval
from foretrain.forecast.ladder import LADDER
from foretrain.forecast.results import Exhibits, Forecast, Option
from foretrain.report.page import Chart

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 25  # classes whose names fit along an axis
_MOST_DRAWN = 300
_LONGEST_NAME = 22
_PERCENT = "{x:.0%}"


def short_net(net: str) -> str:
    return next((rung.title for rung in LADDER if rung.net.name == net), net)


def option_name(option: Option) -> str:
    method = {"scratch": "from scratch", "fine-tune": "fine-tuned"}.get(option.method, option.method)
    return f"{short_net(option.net)}, {method}"


def options(forecast: Forecast, axes: "Axes") -> None:
    for place, option in enumerate(forecast.options):
        score, colour = (
            option.score(forecast.settings["balance"]),
            "C0" if option == forecast.best else "#6b7a8c",
        )
        fill = colour if option.measured else "white"
        axes.errorbar(
            option.latency_ms, score.value, _reaches([score]), fmt="o", color=colour, mfc=fill, capsize=3
        )
        # Above and below in turn, so that the names of neighbours do not meet.
        end, gap, edge = (score.low, -4, "top") if place % 2 else (score.high, 4, "bottom")
        crowded = any(1 < other.latency_ms / max(option.latency_ms, 0.01) < 2.5 for other in forecast.options)
        name = option_name(option).replace(", ", "\n")
        style = {"ha": "right" if crowded and place else "center", "va": edge, "color": colour}
        axes.annotate(name, (option.latency_ms, end), (0, gap), textcoords="offset points", **style)  # type: ignore[arg-type]
    if forecast.verdict:
        axes.axhline(forecast.verdict.target, color="C3", linewidth=1, label="your target")
    if limit := forecast.settings["max_latency"]:
        axes.axvline(limit, color="C1", linewidth=1, linestyle="--", label="your limit")
    if forecast.verdict or limit:
        axes.legend(loc="best")
    axes.set(
        xscale="log",
        xlabel="milliseconds for one image",
        ylabel=_measure(forecast),
        xmargin=0.15,
        ymargin=0.25,
    )
    axes.autoscale_view()
    axes.set_ylim(top=min(1.005, axes.get_ylim()[1]))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def _measure(forecast: Forecast) -> str:
    return "balanced accuracy" if forecast.settings["balance"] else "test accuracy"


def among_known(forecast: Forecast, axes: "Axes") -> None:
    accuracy = forecast.accuracy
    entries = [(value, name, False) for name, value in forecast.known.items()]
    values, names, own = zip(*sorted([*entries, (accuracy.value, "this dataset", True)]), strict=True)
    axes.bar(range(len(values)), values, color=["C0" if mine else "#c9d3de" for mine in own])
    axes.errorbar([own.index(True)], [accuracy.value], _reaches([accuracy]), color="black", capsize=3)
    axes.set_xticks(range(len(names)), names, rotation=55, ha="right", rotation_mode="anchor")
    axes.get_xticklabels()[own.index(True)].set(color="C0", weight="bold")
    axes.set(ylim=(0, 1), xmargin=0.01, ylabel="test accuracy")
    axes.yaxis.set_major_formatter(_PERCENT)


def data_curve(forecast: Forecast, axes: "Axes") -> None:
    sizes = [
        factor * forecast.dataset.n_train for factor in (1, *(more.factor for more in forecast.more_data))
    ]
    intervals = [
        forecast.best.score(forecast.settings["balance"]),
        *(more.accuracy for more in forecast.best.more_data),
    ]
    axes.fill_between(sizes, [end.low for end in intervals], [end.high for end in intervals], alpha=0.2, lw=0)
    axes.plot(sizes, [interval.value for interval in intervals], marker="o")
    axes.set(xscale="log", xlabel="training images", ylabel=_measure(forecast))
    axes.minorticks_off()
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
    axes.yaxis.set_major_formatter("{x:.1%}")


def side_by_side(forecasts: Sequence[Forecast], axes: "Axes") -> None:
    intervals = [forecast.best.score(forecast.settings["balance"]) for forecast in forecasts]
    places = range(len(forecasts))
    axes.errorbar(
        [interval.value for interval in intervals], places, xerr=_reaches(intervals), fmt="o", capsize=3
    )
    axes.set_yticks(places, [_short(forecast.name) for forecast in forecasts])
    axes.set(ylim=(len(forecasts) - 0.5, -0.5), xlabel=_measure(forecasts[0]))
    axes.xaxis.set_major_formatter(_PERCENT)


def confusion_charts(exhibits: Exhibits) -> Iterator[Chart]:
    """Few classes get one named matrix. Many get a named one of the most confused, and an overview."""
    shading = "A darker cell holds a larger share of its row's test images."
    if len(exhibits.classes) <= _MOST_NAMED:
        inches = 3.5 + 0.16 * len(exhibits.classes)
        yield Chart(
            f"The confusion matrix. {shading}",
            partial(_matrix, exhibits, _MOST_NAMED),
            (inches + 0.5, inches),
        )
        return
    yield Chart(
        f"The {_MOST_NAMED} most confused classes. {shading}",
        partial(_matrix, exhibits, _MOST_NAMED),
        (7.5, 7.2),
    )
    which = "All" if len(exhibits.classes) <= _MOST_DRAWN else f"The {_MOST_DRAWN} most confused"
    caption = f"{which} classes, reordered so that similar ones form blocks on the diagonal."
    yield Chart(caption, partial(_matrix, exhibits, _MOST_DRAWN), (6.5, 6.2))


def _matrix(exhibits: Exhibits, most: int, axes: "Axes") -> None:
    shown = _most_confused(exhibits, most)
    places = {label: place for place, label in enumerate(shown)}
    counts, totals = np.zeros((len(shown), len(shown)), int), np.zeros((len(shown), 1))
    for label, prediction, count in exhibits.confusion:
        if label in places:
            totals[places[label]] += count
            if prediction in places:
                counts[places[label], places[prediction]] = count
    shades = np.sqrt(counts / np.maximum(totals, 1))  # the root keeps rare mistakes visible
    order = np.arange(len(shown)) if len(exhibits.classes) <= _MOST_NAMED else _grouped(shades)
    counts, shades = counts[order][:, order], shades[order][:, order]
    axes.imshow(shades, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set(xlabel="prediction", ylabel="label", xticks=[], yticks=[])
    if len(shown) <= _MOST_NAMED:
        names = [_short(exhibits.classes[shown[place]]) for place in order]
        axes.set_xticks(range(len(names)), names, rotation=55, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        for row, column in np.argwhere(counts):
            colour = "white" if shades[row, column] > 0.6 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", size=7, color=colour)


def _most_confused(exhibits: Exhibits, most: int) -> list[int]:
    pairs: Counter[tuple[int, ...]] = Counter()
    for label, prediction, count in exhibits.confusion:
        pairs[tuple(sorted((label, prediction)))] += count * (label != prediction)
    ranked = [label for pair, _ in pairs.most_common() for label in pair]
    return sorted(list(dict.fromkeys([*ranked, *range(len(exhibits.classes))]))[:most])


def _grouped(shades: np.ndarray) -> np.ndarray:
    from scipy.cluster.hierarchy import leaves_list, linkage

    distances = 2 - (shades + shades.T)[np.triu_indices(len(shades), 1)]
    return leaves_list(linkage(distances, "average"))


def _reaches(intervals: Sequence[Interval]) -> list[list[float]]:
    return [[end.value - end.low for end in intervals], [end.high - end.value for end in intervals]]


def _short(name: str) -> str:
    name = "".join(filter(str.isprintable, name))
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
