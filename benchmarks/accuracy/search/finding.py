"""Picks the nets for the search benchmark to train, each with a model that never saw its task's family."""

from benchmarks.accuracy.search.trials import FOUND, MAX_MACS, PROBE, PROBED, PROPOSED, Trial, write_trials
from benchmarks.corpus import read_lines, read_tasks
from benchmarks.fitting.predictor_data import read_measured
from benchmarks.fitting.predictor_fitting import MEMBERS, fit_all, fit_model
from foretrain.core.result import wilson
from foretrain.engine.recipes import architecture_steps
from foretrain.nets.catalogue import FORECAST_PROBES, named_layers
from foretrain.nets.cost import cost
from foretrain.netsearch.predictor import Model, Predictor, shipped_model
from foretrain.netsearch.search import Candidate, search_with

MAIN_TASKS = 5  # those with the most measured nets under the limit, whose best is the hardest to match
REPEATED_TASKS = 2
SEEDS = 3
NAMED = ("resnet9", "resnet20", "vgg16", "mobilenet-v1", "narrow", "mlp")
PROPOSED_MACS = (300_000, 1_000_000, 3_000_000, *[MAX_MACS] * 4, 15_000_000, 50_000_000)
PROPOSED_STEPS = 800  # at most


def measured_probes() -> dict[str, Candidate]:
    tasks = {task.task: task for task in read_tasks()}
    return {
        row["task"]: Candidate.of_probe(
            PROBE, FORECAST_PROBES[PROBE], wilson(row["accuracy"], task.n_test), task.n_classes
        )
        for row in read_lines(PROBED)
        for task in [tasks[row["task"]]]
    }


def find() -> None:
    measured, known = read_measured(), read_measured(explored=True)
    folds, _ = fit_all(known)
    cheap = {
        profile.digest: [
            row for row in rows if cost(measured.layers[row], profile.dataset.classes).macs <= MAX_MACS
        ]
        for profile, rows in measured.by_task()
    }
    trials, probes = [], measured_probes()
    for place, task in enumerate(sorted(cheap, key=lambda task: -len(cheap[task]))):
        family, profile = measured.families[cheap[task][0]], measured.profiles[task]
        model = Model(folds[family].weights | fit_model(known, known.families != family).weights)
        predictor, is_main = Predictor(model, profile), place < MAIN_TASKS
        chosen = search_with(predictor, probes[task], max_macs=MAX_MACS).best
        nets = [("chosen", "search", chosen.layers, run, None) for run in range(SEEDS) if not chosen.measured]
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
    write_trials(trials, FOUND)
    print(f"Wrote {len(trials)} runs to make to {FOUND}")


def propose() -> None:
    """Short searches, each by one member alone, so that the nets differ where the members disagree."""
    measured, trials = read_measured(), []
    for profile, rows in measured.by_task():
        if architecture_steps(profile.dataset.n_train) > PROPOSED_STEPS:
            continue
        fitted = fit_model(measured, measured.families != measured.families[rows[0]]).weights
        for macs in PROPOSED_MACS:
            seed, member = len(trials), len(trials) % MEMBERS
            own = {name: part[[member]] for name, part in fitted.items() if len(part) == MEMBERS}
            predictor = Predictor(Model(shipped_model().weights | fitted | own), profile)
            best = search_with(predictor, max_macs=macs, candidates=1500, seed=seed).best
            trials.append(
                Trial(profile.digest, "proposed", f"member {member}", best.layers, best.accuracy, 0)
            )
    write_trials(trials, PROPOSED)
    print(f"Wrote {len(trials)} runs to make to {PROPOSED}")
