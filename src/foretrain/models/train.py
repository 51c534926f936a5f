"""From a dataset and an architecture to a trained model."""

import os
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from foretrain.core.arguments import checked_seed
from foretrain.core.errors import InputError
from foretrain.core.files import Output
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Dataset, Reading
from foretrain.data.load import load
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training
from foretrain.engine.mirroring import mirroring_helps
from foretrain.models.card import Card, check_destination
from foretrain.models.model import Model
from foretrain.models.probing import hold_contest, probe_plan
from foretrain.models.requests import plan_for, read_recipe, with_flip
from foretrain.models.results import Trained
from foretrain.nets.architecture import read_net
from foretrain.runs.database import add_runs
from foretrain.runs.plans import Plan
from foretrain.runs.running import Runner, Splits, scored_splits
from foretrain.runs.runs import Run


def train(
    data: Any,
    architecture: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    recipe: str = "standard",
    steps: int | None = None,
    epochs: int | None = None,
    flip: bool | None = None,
    keep_probe: bool = False,
    forecast: bool = True,
    force: bool = False,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Trained:
    """Train a net on all of a dataset's training images, and test it.

    `architecture` is a file, a net's name, layer records, or what `search` found. By default the recipe and
    the length are those of the measured runs, and `flip` is judged from the training images. The same call
    resumes one that was stopped. Without `forecast`, the run is also left out of the experiment database.
    """
    seed = checked_seed(seed)
    net, chosen_recipe = read_net(architecture), read_recipe(recipe, steps, epochs)
    runner = Runner(str(pick_device(device)), cache, progress)
    if out is not None:
        check_destination(out)
        Output(Path(out, "model.json"), "train --out", inputs=[data], force=True)
    data = load(data, seed=seed, progress=progress, **reading)
    splits, leaks = scored_splits(data)
    findings = [*data.findings, *leaks]
    chosen_recipe = with_flip(chosen_recipe, helps=mirroring_helps(data.train), forced=flip)
    sizes = {"classes": splits.classes, "n_train": len(data.train.labels)}
    plan = plan_for(net, chosen_recipe, **sizes, steps=steps, epochs=epochs, seed=seed)

    subject = expected = None
    if forecast:
        from foretrain.models.forecasting import forecast_run

        subject, expected, remarks = forecast_run(data, splits, plan, runner)
        findings += remarks
    contest = hold_contest(data, plan, runner) if keep_probe else None
    if keep_probe and contest is None:
        findings.append(Finding("Too few training images differ to hold any out, so no probe was tried."))
    kept_probe = contest is not None and contest.probe_accuracy > contest.net_accuracy
    if kept_probe:
        plan = probe_plan(splits, plan)

    with runner.fit(splits, plan, "Training the probe" if kept_probe else "Training") as (training, resumed):
        accuracy = training.accuracy(splits.test.images, splits.test.labels)
        model = _model(data, plan, training, accuracy)
        if out is not None:
            model.save(out)
        run_id = _record(subject.run(plan, accuracy, "train"), findings) if subject else None
    return Trained(
        seed=seed,
        settings={
            "recipe": recipe,
            "steps": steps,
            "epochs": epochs,
            "flip": flip,
            "keep_probe": keep_probe,
            "forecast": forecast,
            "device": runner.device,
        },
        test_accuracy=accuracy,
        test_images=len(splits.test.labels),
        forecast=expected,
        dataset_name=data.name,
        dataset=data.summary,
        net=plan.net,
        layers=plan.layers,
        params=sum(parameter.numel() for parameter in model.parameters()),
        recipe=plan.recipe.name,
        steps=plan.steps,
        flip=plan.recipe.flip,
        train_curve=tuple(training.curve()),
        resumed_from_step=resumed,
        kept_probe=kept_probe,
        probe_contest=contest,
        run_id=run_id,
        path=None if out is None else str(out),
        findings=(*_learnt_nothing(splits, accuracy), *findings),
        model=model,
    )


def _model(data: Dataset, plan: Plan, training: Training, accuracy: float) -> Model:
    for parameter in training.net.parameters():
        parameter.data = parameter.data.clone()  # out of the engine's one vector, as in any plain module
    card = Card(
        classes=data.classes,
        net=plan.net,
        layers=plan.layers,
        preprocessing=data.preprocessing,
        mean=training.examples.standardisation.mean,
        deviation=training.examples.standardisation.deviation,
        dataset=data.name,
        recipe=plan.recipe.name,
        steps=plan.steps,
        flip=plan.recipe.flip,
        seed=plan.seed,
        test_accuracy=accuracy,
    )
    return Model(training.net, card).to(training.device)


def _record(run: Run, findings: list[Finding]) -> str | None:
    """A database that cannot be written must not cost the user a trained model."""
    try:
        add_runs([run])
    except InputError as error:
        findings.append(Finding("The run was not recorded.", error.message, warning=True))
        return None
    return run.id


def _learnt_nothing(splits: Splits, accuracy: float) -> list[Finding]:
    majority = np.mean(splits.test.labels == np.bincount(splits.train.labels).argmax())
    if accuracy > majority:
        return []
    message = f"The model does no better than always naming the largest class ({majority:.1%})."
    return [Finding(message, "Try another net, or run `foretrain check` on the data.", warning=True)]
