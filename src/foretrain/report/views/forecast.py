"""The pages of a forecast and of a comparison."""

from collections.abc import Iterator
from functools import partial

from foretrain.core.result import Finding
from foretrain.core.text import counted
from foretrain.forecast.results import MEANING, Comparison, Forecast, Picture
from foretrain.report import forecast_charts as charts
from foretrain.report.page import (
    Block,
    Chart,
    Gallery,
    Heading,
    Headline,
    Page,
    Paragraph,
    Table,
    percent,
    percent_range,
    percent_with_range,
    view,
)


@view.register
def _forecast(forecast: Forecast) -> Page:
    sizes = forecast.dataset
    title = f"{forecast.name}: {sizes.classes:,} classes, "
    title += f"{sizes.n_train:,} training and {sizes.n_test:,} test images"
    return Page(title, [*_answer(forecast), *_more_data(forecast), *_classes(forecast), *_labels(forecast)])


def _answer(forecast: Forecast) -> Iterator[Block]:
    accuracy = forecast.accuracy
    yield Headline("Forecast", percent(accuracy.value), f"90% interval {percent_range(accuracy)}")
    yield Paragraph(f"This is the {MEANING}.")
    balanced = percent(forecast.probe_balanced_accuracy)
    facts = [
        ("The short probe", f"{percent(forecast.probe_accuracy)} (balanced over classes: {balanced})"),
        ("Always the largest class", percent(forecast.majority_rate)),
        ("Among known datasets", _place(forecast)),
    ]
    if found := forecast.pretrained:
        how = f"linear on frozen {found.backbone} at {found.side} px, from {found.n_train:,} images"
        facts.insert(0, ("Pretrained, measured", f"{percent_with_range(found.accuracy)}: {how}"))
    yield Table((), facts)
    yield from forecast.findings
    if not forecast.pretrained:
        yield Finding("Fine-tuning a pretrained net often gives more.", "--pretrained measures a first step.")
    yield Chart(
        "The forecast, among what deep nets were measured to reach on known datasets.",
        partial(charts.among_known, forecast),
        (7.5, 3.4),
    )


def _place(forecast: Forecast) -> str:
    known = [(accuracy, name) for name, accuracy in forecast.known.items() if name != forecast.name]
    below = [entry for entry in known if entry[0] <= forecast.accuracy.value]
    above = [entry for entry in known if entry[0] > forecast.accuracy.value]
    nearest = ([max(below)] if below else []) + ([min(above)] if above else [])
    names = " and ".join(f"{name} ({percent(accuracy)})" for accuracy, name in nearest)
    if below and above:
        return f"easier than {len(below)} of {len(known)}; between {names}"
    return f"{'easier' if below else 'harder'} than all {len(known)}; nearest is {names}"


def _more_data(forecast: Forecast) -> Iterator[Block]:
    yield Heading("With more training data")
    yield Table(
        ("data", "images", "forecast", "90% interval", "gain"),
        [
            (
                f"{more.factor} times",
                f"{more.factor * forecast.dataset.n_train:,}",
                percent(more.accuracy.value),
                percent_range(more.accuracy),
                _points(more.accuracy.value - forecast.accuracy.value),
            )
            for more in forecast.more_data
        ],
    )
    yield Chart(
        "More images of the same kind, with 90% intervals.", partial(charts.data_curve, forecast), (7.5, 2.6)
    )


def _classes(forecast: Forecast) -> Iterator[Block]:
    if not forecast.hardest_classes:
        return
    yield Heading("The probe's hardest classes: look at their images and labels first")
    yield Table(
        ("class", "right", "of test images", "training images", "most often taken for"),
        [
            (hard.name, percent(hard.accuracy), f"{hard.n_test:,}", f"{hard.n_train:,}", hard.taken_for)
            for hard in forecast.hardest_classes
        ],
        terminal_rows=5,
    )
    if forecast.dataset.classes > 2:
        yield Heading("The most confused pairs: merge one if you need not tell its classes apart")
        yield Table(
            ("pair", "mistakes", "merging would gain the probe"),
            [
                (f"{pair.first} / {pair.second}", f"{pair.mistakes:,}", _points(pair.merge_gain))
                for pair in forecast.confused_pairs
            ],
        )
    yield Gallery("Test images from the most confused pairs.", _captioned(forecast.exhibits.confused))
    yield from charts.confusion_charts(forecast.exhibits)


def _labels(forecast: Forecast) -> Iterator[Block]:
    if not forecast.suspects:
        return
    yield Heading("The images most likely mislabelled")
    yield Gallery("The probe rejects these labels most firmly.", _captioned(forecast.exhibits.suspects))
    yield Table(
        ("image", "split", "label", "the probe says"),
        [(suspect.path, suspect.split, suspect.label, suspect.suggested) for suspect in forecast.suspects],
        terminal_rows=3,
    )
    searched, total = forecast.searched_for_suspects, forecast.dataset.n_train
    partly = f" {searched:,} of the {total:,} training images were searched." if searched < total else ""
    asked = forecast.settings["all_suspects"]
    flag = "" if asked else f" --suspects FILE.csv {'searches more and ' * bool(partly)}writes the list."
    yield Finding(f"Some are just hard images.{partly}", f"Look at each before you change its label.{flag}")


def _captioned(pictures: list[Picture]) -> list[tuple[bytes, str]]:
    return [(picture.pixels, f"{picture.label}\nprobe: {picture.prediction}") for picture in pictures]


def _points(gain: float) -> str:
    return f"{100 * gain:+.1f} points"


@view.register
def _comparison(comparison: Comparison) -> Page:
    forecasts = comparison.forecasts
    columns = [
        "dataset",
        "classes",
        "training images",
        "forecast",
        "90% interval",
        "probe",
        "largest class",
        "4x data",
    ]
    rows = [
        [
            forecast.name,
            f"{forecast.dataset.classes:,}",
            f"{forecast.dataset.n_train:,}",
            percent(forecast.accuracy.value),
            percent_range(forecast.accuracy),
            percent(forecast.probe_accuracy),
            percent(forecast.majority_rate),
            *(percent(more.accuracy.value) for more in forecast.more_data if more.factor == 4),
            *([percent(forecast.pretrained.accuracy.value)] if forecast.pretrained else []),
        ]
        for forecast in forecasts
    ]
    blocks: list[Block] = [
        Paragraph(f"The forecast is the {MEANING}."),
        Table(columns + ["pretrained"] * bool(forecasts[0].pretrained), rows, terminal_rows=len(rows)),
        Chart(
            "Each forecast with its 90% interval.",
            partial(charts.side_by_side, forecasts),
            (7.5, 0.9 + 0.3 * len(rows)),
        ),
    ]
    blocks += [
        Finding(f"{forecast.name}: {finding.message}", finding.advice, finding.warning)
        for forecast in forecasts
        for finding in forecast.findings
    ]
    return Page(f"Forecasts for {counted(len(rows), 'dataset')}", blocks)
