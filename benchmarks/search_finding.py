"""The search benchmark's first step: searches each task with a model that never saw its family."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.predictor_data import FIGURES, read_measured
from benchmarks.predictor_fitting import fit_all, fit_model
from benchmarks.search_trials import FOUND, MAX_MACS, Trial, write_trials
from foretrain.nets.cost import cost
from foretrain.nets.named import named_layers
from foretrain.report.views.search import draw_front
from foretrain.search.model import Model
from foretrain.search.predictor import Predictor
from foretrain.search.searching import search_with

MAIN_TASKS = 5  # those with the most measured nets under the limit, whose best is the hardest to match
REPEATED_TASKS = 2
SEEDS = 3
NAMED = ("resnet9", "resnet20", "vgg16", "mobilenet-v1", "narrow", "mlp")
PICTURED = "flowers5"


def find(corpus: Path) -> None:
    measured = read_measured(corpus)
    folds, _ = fit_all(measured)
    cheap = {
        profile.digest: [
            row for row in rows if cost(measured.layers[row], profile.dataset.classes).macs <= MAX_MACS
        ]
        for profile, rows in measured.by_task()
    }
    trials = []
    for place, task in enumerate(sorted(cheap, key=lambda task: -len(cheap[task]))):
        family, profile = measured.families[cheap[task][0]], measured.profiles[task]
        model = Model(folds[family].weights | fit_model(measured, measured.families != family).weights)
        predictor, is_main = Predictor(model, profile), place < MAIN_TASKS
        nets = []
        for seed in range(SEEDS if place < REPEATED_TASKS else 1):
            best = search_with(predictor, max_macs=MAX_MACS, seed=seed).best
            nets += [
                ("main" if is_main else "other", f"search {seed}", best.layers, SEEDS * seed + run, None)
                for run in range(SEEDS)
            ]
        if is_main:
            nets += [
                ("repeat", f"line {row + 1}", measured.layers[row], 0, float(measured.accuracy[row]))
                for row in cheap[task][:2]
            ]
            nets += [("named", name, named_layers(name, profile.dataset.classes), 0, None) for name in NAMED]
        for kind, name, layers, seed, accuracy in nets:
            trials.append(
                Trial(task, kind, name, layers, predictor.predict([layers])[0].accuracy, seed, accuracy)
            )
        if task == PICTURED:
            rows = measured.tasks == task
            macs = [cost(measured.layers[row], profile.dataset.classes).macs for row in rows.nonzero()[0]]
            figure = Figure(figsize=(7.5, 3.4), layout="constrained")
            axes = figure.add_subplot()
            axes.plot(macs, 100 * measured.accuracy[rows], ".", color="grey", label="random nets, measured")
            draw_front(search_with(predictor), axes)
            figure.savefig(FIGURES / "search.png", dpi=110)
    write_trials(trials, FOUND)
    print(f"Wrote {len(trials)} runs to make to {FOUND}")
