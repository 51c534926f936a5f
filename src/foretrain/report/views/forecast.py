"""The pages of a forecast and of a comparison."""

from collections.abc import Iterator
from functools import partial

from foretrain.core.result import Finding
from foretrain.core.text import counted, duration
from foretrain.forecast.decision import Goal
from foretrain.forecast.ladder import LEAST_SIDE
from foretrain.forecast.results import Comparison, Forecast, Picture, Verdict
from foretrain.report import forecast_charts as charts
from foretrain.report.page import (
    Block,
    Chart,
    Command,
    Gallery,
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


@view.register
def _forecast(forecast: Forecast) -> Page:
    sizes = forecast.dataset
    title = f"{forecast.name}: {sizes.classes:,} classes, "
    title += f"{sizes.n_train:,} training and {sizes.n_test:,} test images"
    parts = _decision, _options, _more_data, _findings, _classes, _labels, _from_scratch
    return Page(title, [block for part in parts for block in part(forecast)])


def _decision(forecast: Forecast) -> Iterator[Block]:
    best, balance = forecast.best, forecast.settings["balance"]
    if verdict := forecast.verdict:
        question = f"Is {_measure(forecast)} of {100 * verdict.target:g}% in reach?"
        yield Headline(
            question, f"{verdict.reachable.capitalize()}.", _images_needed(verdict, forecast.dataset.n_train)
        )
    score = best.score(balance)
    detail = f"{'measured' if best.measured else 'forecast'}, 90% interval {percent_range(score)}"
    if forecast.imbalanced or balance:
        detail += f"; {'plain' if balance else 'balanced'} accuracy {best.score(not balance):.1%}"
    yield Headline(
        f"{'Balanced accuracy' if balance else 'Accuracy'} of {charts.option_name(best)}",
        f"{score:.1%}",
        detail,
    )
    yield Paragraph(f"It should take about {duration(best.train_seconds)} to train on this machine:")
    yield Command(forecast.command)
    if forecast.leaked and forecast.settings["keep_leaked"]:
        yield Paragraph(
            "`train` does not score test images that have a copy in train, so expect less from it."
        )


def _measure(forecast: Forecast) -> str:
    return "a balanced accuracy" if forecast.settings["balance"] else "an accuracy"


def _images_needed(verdict: Verdict, n_train: int) -> str:
    low, high = verdict.images_needed.low, verdict.images_needed.high
    if verdict.reachable == "yes":
        return f"The {n_train:,} training images that you have are enough."
    if verdict.reachable == "maybe":
        sure = (
            f"{high:,} images should be enough."
            if high
            else "The forecast cannot say how many would make it likely."
        )
        return f"The {n_train:,} training images that you have may be enough. {sure}"
    needed = f"{low:,} to {high:,}" if high else f"more than {low:,}"
    return f"It should take {needed} training images, and you have {n_train:,}."


def _options(forecast: Forecast) -> Iterator[Block]:
    balance, goal = (
        forecast.settings["balance"],
        Goal(**{key: forecast.settings[key] for key in vars(Goal())}),
    )
    yield Heading("Options")
    yield Chart(
        "Each option with its 90% interval. A filled point is measured, and an open one is forecast.",
        partial(charts.options, forecast),
    )
    rows = [  # few and short cells, so that only the names wrap in 80 columns
        (
            charts.option_name(option)
            + (" (best)" if option == forecast.best else "" if goal.fits(option) else " (over limit)"),
            f"{(score := option.score(balance)):.1%} {'measured' if option.measured else 'forecast'}",
            f"{100 * score.low:.1f}-{score.high:.1%}",
            compact(option.macs),
            compact(option.params),
            f"{option.latency_ms:.{1 if option.latency_ms < 10 else 0}f} ms",
            duration(option.train_seconds),
        )
        for option in forecast.options
    ]
    measure = "balanced accuracy" if balance else "accuracy"
    yield Table(("net", measure, "interval", "MACs", "params", "latency", "training"), rows)
    weights = [
        f"{charts.short_net(option.net)} {option.download_mb:.0f} MB, {option.licence}"
        for option in forecast.options
        if option.licence
    ]
    yield Paragraph(
        "The intervals are 90% intervals. The best option has the fewest multiply-adds (MACs) among those "
        "that fit your limits and are within a point of the most accurate. Latency is for one image on one "
        "CPU thread. The probe is a tiny net that trains in seconds."
        + (f" Weights to download: {'; '.join(weights)}." if weights else "")
    )


def _findings(forecast: Forecast) -> Iterator[Block]:
    if forecast.findings:
        yield Heading("Notes")
        yield from forecast.findings


def _from_scratch(forecast: Forecast) -> Iterator[Block]:
    yield Heading("How hard the dataset is without pretraining")
    growth = ", ".join(f"{more.accuracy:.1%} with {more.factor}x the images" for more in forecast.more_data)
    facts = [
        ("Deep nets trained from scratch at 32 px", f"{forecast.accuracy}, forecast"),
        ("The same with more data", growth),
        ("The probe, with test-time augmentation", percent(forecast.probe_accuracy)),
        ("Always predicting the largest class", percent(forecast.majority_rate)),
        ("Among known datasets", _place(forecast)),
    ]
    yield Table((), facts)
    if not forecast.pretrained and forecast.native_side < LEAST_SIDE:
        yield Finding(
            "A pretrained net is often more accurate, especially on photos.",
            "Add --pretrained to compare some.",
        )
    yield Chart(
        "This dataset's forecast from scratch, beside the measured accuracy of deep nets on known datasets.",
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
    yield Heading("The best option with more training data")
    yield Table(
        ("data", "images", "forecast", "90% interval", "gain"),
        [
            (
                f"{more.factor} times",
                f"{more.factor * forecast.dataset.n_train:,}",
                percent(more.accuracy.value),
                percent_range(more.accuracy),
                _points(more.accuracy.value - forecast.best.score(forecast.settings["balance"]).value),
            )
            for more in forecast.best.more_data
        ],
    )
    yield Chart(
        "The forecast with more images of the same kind, and its 90% interval.",
        partial(charts.data_curve, forecast),
        (7.5, 2.6),
    )


def _classes(forecast: Forecast) -> Iterator[Block]:
    if not forecast.hardest_classes:
        return
    yield Heading(
        f"The hardest classes for {charts.short_net(forecast.advice_from)}: look at their labels first"
    )
    yield Table(
        ("class", "recall", "test images", "training images", "most often mistaken for"),
        [
            (hard.name, percent(hard.accuracy), f"{hard.n_test:,}", f"{hard.n_train:,}", hard.taken_for)
            for hard in forecast.hardest_classes
        ],
        terminal_rows=5,
    )
    if forecast.dataset.classes > 2:
        yield Heading("The most confused pairs: merge two classes if you do not need to tell them apart")
        yield Table(
            ("pair", "mistakes", "accuracy gained by merging the two classes"),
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
    wrong = forecast.wrong_labels
    if wrong.precision:
        first = "The first image is" if wrong.count == 1 else f"The first {wrong.count:,} images are"
        yield Paragraph(
            f"{first} more likely mislabelled than not. "
            f"Expect {wrong.precision:.0%} of such images to have a wrong label."
        )
    else:
        yield Paragraph("No training image is more likely mislabelled than not. These are the most doubtful.")
    yield Gallery(
        "The model disagrees with these labels most strongly.", _captioned(forecast.exhibits.suspects)
    )
    yield Table(
        ("image", "split", "label", "prediction", "chance of a wrong label"),
        [
            (each.path, each.split, each.label, each.suggested, f"{each.chance:.0%}")
            for each in forecast.suspects
        ],
        terminal_rows=3,
    )
    searched, total = forecast.searched_for_suspects, forecast.dataset.n_train
    partly = f" {searched:,} of the {total:,} training images were searched." if searched < total else ""
    asked = forecast.settings["all_suspects"]
    flag = "" if asked else f" --suspects FILE.csv {'searches more and ' * bool(partly)}writes the list."
    yield Finding(f"Some are just hard images.{partly}", f"Look at each before you change its label.{flag}")


def _captioned(pictures: list[Picture]) -> list[tuple[bytes, str]]:
    return [(picture.pixels, f"{picture.label}\nmodel: {picture.prediction}") for picture in pictures]


def _points(gain: float) -> str:
    return f"{100 * gain:+.1f} points"


@view.register
def _comparison(comparison: Comparison) -> Page:
    forecasts, balance = comparison.forecasts, comparison.settings["balance"]
    columns = [
        "dataset",
        "classes",
        "training images",
        "best option",
        "its balanced accuracy" if balance else "its accuracy",
        "with 4 times the data",
        "deep nets from scratch",
        "always predicting the largest class",
    ]
    rows = [
        [
            forecast.name,
            f"{forecast.dataset.classes:,}",
            f"{forecast.dataset.n_train:,}",
            charts.option_name(forecast.best),
            str(forecast.best.score(balance)),
            *(percent(more.accuracy.value) for more in forecast.best.more_data if more.factor == 4),
            percent(forecast.accuracy.value),
            percent(forecast.majority_rate),
            *([forecast.verdict.reachable] if forecast.verdict else []),
        ]
        for forecast in forecasts
    ]
    blocks: list[Block] = [
        Table(columns + ["in reach"] * bool(forecasts[0].verdict), rows, terminal_rows=len(rows)),
        Chart(
            "Each dataset's best option, with its 90% interval.",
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
