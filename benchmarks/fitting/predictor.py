"""Refits the shipped predictor and redoes its figures: python -m benchmarks.fitting.predictor

Run it again whenever results/forecast.csv changes. Every figure is on runs whose dataset family and
architecture the model had not seen, with the forecast that was made without that family.
"""

from dataclasses import astuple, replace

import numpy as np
from matplotlib.figure import Figure

from benchmarks.corpus import FIGURES, RESULTS, points, read_rows, rewrite_table
from benchmarks.fitting.predictor_data import Measured, read_measured, write_table
from benchmarks.fitting.predictor_fitting import fit_all
from benchmarks.fitting.predictor_rivals import REGRESSORS, rank_pairs, regress
from benchmarks.papers import tapas
from foretrain.nets.cost import cost
from foretrain.netsearch.predictor import SHIPPED, Model, Predictor
from foretrain.netsearch.search import search_with
from foretrain.report.views.netsearch import draw_front
from foretrain.runs.database import shipped_runs

PAGE = "method/search.md"
OWN_RUNS = (0, 1, 5, 20)
GROUPS = 5
PICTURED = "flowers5"


def left_out(measured: Measured, models: dict[str, Model], own_runs: int = 0) -> np.ndarray:
    """Each run's value, low and high, after `own_runs` other runs on its task."""
    rng, intervals = np.random.default_rng(0), np.zeros((len(measured.accuracy), 3))
    for profile, rows in measured.by_task():
        for group in np.array_split(rng.permutation(rows), GROUPS):
            others = rows[~np.isin(measured.nets[rows], measured.nets[group])]
            runs = [replace(shipped_runs()[row], digest=profile.digest) for row in rng.permutation(others)]
            predictor = Predictor(models[measured.families[rows[0]]], profile, runs[:own_runs])
            predicted = predictor.predict([measured.layers[row] for row in group])
            intervals[group] = [astuple(each.accuracy) for each in predicted]
    return intervals


def figures_of(measured: Measured, predicted: np.ndarray) -> dict[str, float]:
    return {"tau": measured.tau(predicted), **errors_of(measured, predicted)}


def errors_of(measured: Measured, predicted: np.ndarray) -> dict[str, float]:
    return {
        "r_squared": measured.r_squared(predicted),
        "mean_error": np.abs(predicted - measured.accuracy).mean(),
    }


def interval_figures(accuracy: np.ndarray, intervals: np.ndarray) -> dict[str, float]:
    _, low, high = intervals.T
    return {
        "coverage": np.mean((low <= accuracy) & (accuracy <= high)),
        "median_width": np.median(high - low),
    }


def draw(measured: Measured, panels: dict[str, np.ndarray]) -> None:
    figure = Figure(figsize=(12, 3.4), layout="constrained")
    for axes, (title, predicted) in zip(figure.subplots(1, 4, sharey=True), panels.items(), strict=True):
        axes.plot([0, 100], [0, 100], color="grey", linewidth=0.8)
        axes.scatter(100 * measured.accuracy, 100 * predicted, s=5, alpha=0.4, linewidths=0)
        axes.text(3, 92, f"R² {measured.r_squared(predicted):.2f}, tau {measured.tau(predicted):.2f}")
        axes.set(xlabel="measured accuracy (%)", xlim=(0, 100), ylim=(0, 100))
        axes.set_title(title, fontsize=11)
    figure.axes[0].set_ylabel("predicted accuracy (%)")
    FIGURES.mkdir(parents=True, exist_ok=True)
    figure.savefig(FIGURES / "predictor.png", dpi=110)


def draw_search(measured: Measured, models: dict[str, Model]) -> None:
    profile, rows = next(measured.by_task(measured.tasks == PICTURED))
    macs = [cost(measured.layers[row], profile.dataset.classes).macs for row in rows]
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.add_subplot()
    axes.plot(macs, 100 * measured.accuracy[rows], ".", color="grey", label="random nets, measured")
    draw_front(search_with(Predictor(models[measured.families[rows[0]]], profile)), axes)
    figure.savefig(FIGURES / "search.png", dpi=110)


def main() -> None:
    measured = read_measured()
    models, whole = fit_all(read_measured(explored=True))
    whole.save(SHIPPED)

    after = {count: left_out(measured, models, count) for count in OWN_RUNS}
    learning = [
        {"own_runs": count, **errors_of(measured, found[:, 0]), **interval_figures(measured.accuracy, found)}
        for count, found in after.items()
    ]
    by_task = [
        {
            "task": profile.digest,
            "runs": len(rows),
            **interval_figures(measured.accuracy[rows], after[0][rows]),
        }
        for profile, rows in measured.by_task()
    ]
    kept = read_rows(tapas.PREDICTIONS)
    panels = {title: np.array([float(row[key]) for row in kept]) for key, title in tapas.VARIANTS.items()}
    panels["foretrain"] = after[0][:, 0]
    draw(measured, panels)
    draw_search(measured, models)
    rankings = {
        "multiply-adds": np.array([cost(layers, 10).macs for layers in measured.layers]),
        "pairwise ranking": rank_pairs(measured),
    }
    rivals = {name: regress(measured, regressor) for name, regressor in REGRESSORS.items()}
    comparison = [
        *(
            {"model": name, "tau": measured.tau(order), "r_squared": "", "mean_error": ""}
            for name, order in rankings.items()
        ),
        *(
            {"model": name.replace(",", ""), **figures_of(measured, found)}
            for name, found in (rivals | panels).items()
        ),
    ]
    for name, rows in {
        "predictor": comparison,
        "predictor_runs": learning,
        "predictor_tasks": by_task,
    }.items():
        write_table(rows, RESULTS / f"{name}.csv")
    rows = [
        [
            row["model"],
            *(cell and f"{cell:.3f}" for cell in (row["tau"], row["r_squared"])),
            row["mean_error"] and points(row["mean_error"]),
        ]
        for row in comparison
    ]
    rewrite_table(
        PAGE,
        "models",
        [["Model", "Kendall tau within a task", "R² over all runs", "Mean error, points"], *rows],
    )
    rows = [
        [
            str(row["own_runs"]),
            points(row["mean_error"]),
            f"{row['coverage']:.0%}",
            points(row["median_width"]),
        ]
        for row in learning
    ]
    columns = (
        "Runs of other nets on the dataset",
        "Mean error, points",
        "Runs within the 90% interval",
        "Median width, points",
    )
    rewrite_table(PAGE, "own runs", [columns, *rows])


if __name__ == "__main__":
    main()
