"""From a dataset and a net to a trained model."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from foretrain.core.arguments import PathLike, checked_seed
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import NOT_IN_JSON, Finding, Interval, Tabular, wilson
from foretrain.core.text import duration
from foretrain.data.dataset import Dataset, DatasetSummary, Reading, majority_rate
from foretrain.data.holdout import hold_out_of
from foretrain.data.leaks import without_leaks
from foretrain.data.load import load
from foretrain.engine.devices import pick_device
from foretrain.engine.recipes import FEWEST_TO_FINE_TUNE, LONG, PAPER, STANDARD, reference_steps
from foretrain.forecast.estimate import estimate
from foretrain.forecast.results import Forecast
from foretrain.models.card import Card, model_files
from foretrain.models.model import Model
from foretrain.nets.architecture import Architecture
from foretrain.nets.catalogue import LONG_NET
from foretrain.nets.layers import is_probe
from foretrain.nets.spec import Named, read_net
from foretrain.runs.database import try_to_add
from foretrain.runs.fit import Fitted, Fitter
from foretrain.runs.metrics import Metrics, measure
from foretrain.runs.plans import Request, read_length, read_recipe, usual_plan
from foretrain.runs.run import Plan, Run

_PROBE = Named("probe")
_LEAST_SKILL = 0.1  # a share of the way from the majority rate to 100%


@dataclass(frozen=True)
class ProbeContest:
    """Both nets' accuracy on a part of train, after training on the rest. With `balance`, it is balanced."""

    net_accuracy: float
    probe_accuracy: float
    held_out: int


@dataclass(frozen=True, kw_only=True)
class Trained(Metrics, Tabular):
    """All but `forecast` and `probe_contest` describe the model returned: the probe, if `kept_probe`."""

    ROWS = "per_class"

    test_accuracy: float
    test_images: int  # those scored: the ones with no duplicate in train
    forecast: Interval | None  # for the net asked for, if the recipe is that of the measured runs
    dataset_name: str
    dataset: DatasetSummary
    net: str | None
    layers: Architecture | None
    method: str
    params: int
    recipe: str
    steps: int
    flip: bool
    train_curve: tuple[float, ...]
    resumed_from_step: int
    kept_probe: bool
    probe_contest: ProbeContest | None
    run_id: str | None  # in the experiment database
    path: str | None
    findings: tuple[Finding, ...]
    predictions: tuple[int, ...] = field(
        metadata=NOT_IN_JSON, repr=False
    )  # of the scored images, by class number
    model: Model = field(metadata=NOT_IN_JSON, repr=False)


def train(
    data: Any,
    architecture: Any = None,
    *,
    out: PathLike | None = None,
    method: str | None = None,
    weights: PathLike | None = None,
    balance: bool = False,
    max_macs: int | str | None = None,
    max_params: int | str | None = None,
    max_latency: float | str | None = None,
    pretrained: bool | None = None,
    recipe: str | None = None,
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
    announce: Callable[[str], None] | None = None,
    **reading: Unpack[Reading],
) -> Trained:
    """Train a net on a dataset's training images, and test it.

    `architecture` is a pretrained net such as "timm:resnet18@128", whose `method` is "fine-tune" or "frozen",
    and whose `weights` may come from a file. Or it is a net to train from scratch: a file, a name, layer
    records, or what `search` found. With none, it is the option that `estimate` recommends within the limits,
    and `announce` is told which. By default `flip` is judged from the training images. The same call resumes
    one that was stopped. Without `forecast`, the run is also left out of the experiment database.
    """
    seed = checked_seed(seed)
    if out is not None:
        model_files(out, inputs=[data, weights, architecture], force=force)
    limits: dict[str, Any] = {"max_macs": max_macs, "max_params": max_params, "max_latency": max_latency}
    advised = None
    if architecture is None:
        _refuse_given("needs a net. Name one", method=method, weights=weights, recipe=recipe)
        options: dict[str, Any] = {"seed": seed, "device": device, "cache": cache, "progress": progress}
        options |= {"balance": balance, "pretrained": pretrained, "announce": announce}
        option = (advised := estimate(data, **limits, **options, **reading)).best
        architecture, method = option.net, option.method
        if announce:
            announce(f"Training {option.net} ({method}), which should take {duration(option.train_seconds)}.")
    else:
        _refuse_given("chooses a net, and you named one. Leave out either", **limits, pretrained=pretrained)
    net = read_net(architecture, weights)
    chosen = read_recipe(net, method, recipe)
    steps, epochs = read_length(chosen, steps, epochs)
    request = Request(net, chosen, steps, epochs, flip, bool(balance), seed)
    fitter = Fitter(str(pick_device(device)), cache, progress)
    data = load(data, seed=seed, progress=progress, **reading)
    fair, _, leaks = without_leaks(data, keep=False, seed=seed, progress=progress)
    # The predictor's runs count the given images, and `estimate`'s options those left for training.
    plan = request.plan(fair, len(data.train.labels) if chosen in (STANDARD, PAPER) else fair.train.total)
    expected, about_data, remarks = _forecast(data, plan, fitter, advised) if forecast else (None, {}, [])
    if advised and forecast and (steps, epochs, flip) == (None, None, None):
        expected, remarks = advised.best.accuracy, []
    findings = [*data.findings, *leaks, *remarks]

    with ExitStack() as checkpoints:  # all are kept until the model is stored
        contest = _contest(fair, plan, fitter, checkpoints) if keep_probe else None
        if keep_probe and contest is None:
            findings.append(
                Finding("There are too few distinct images to hold any out, so no probe was tried.")
            )
        if kept_probe := contest is not None and contest.probe_accuracy > contest.net_accuracy:
            plan = _probe_plan(fair, plan)
        stage = "Training the probe" if kept_probe else "Training"
        fitted = checkpoints.enter_context(fitter.fit(data, plan, "train", stage))
        run, model = replace(fitted.run, **about_data), _model(data, plan, fitted)
        if out is not None:
            model.save(out, force=force)
        unrecorded = try_to_add(run) if forecast else []

    metrics = measure(fair.test.labels, fitted.predictions, data.classes)
    remarks_on_result = _remarks(fair, run, metrics, None if kept_probe else expected)
    return Trained(
        seed=seed,
        settings={
            "recipe": chosen.name,
            "steps": steps,
            "epochs": epochs,
            "flip": flip,
            "balance": request.balance,
            "keep_probe": keep_probe,
            "forecast": forecast,
            "device": fitter.device,
        },
        test_accuracy=run.accuracy,
        test_images=run.n_test,
        **vars(metrics),
        forecast=expected,
        dataset_name=data.name,
        dataset=data.summary,
        net=run.net,
        layers=run.layers,
        method=plan.settings.method,
        params=sum(parameter.numel() for parameter in model.parameters()),
        recipe=plan.recipe,
        steps=plan.steps,
        flip=plan.flip,
        train_curve=tuple(fitted.curve),
        resumed_from_step=fitted.resumed_from_step,
        kept_probe=kept_probe,
        probe_contest=contest,
        run_id=run.id if forecast and not unrecorded else None,
        path=None if out is None else str(out),
        findings=(*remarks_on_result, *findings, *unrecorded),
        predictions=tuple(fitted.predictions.tolist()),
        model=model,
    )


def _refuse_given(reason: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} {reason}.")


def _forecast(
    data: Dataset, plan: Plan, fitter: Fitter, known: Forecast | None
) -> tuple[Interval | None, dict[str, Any], list[Finding]]:
    """What `predict` gives for this plan, the run's fields for the predictor, and what to say."""
    if plan.settings.method != "scratch":
        return None, {}, []
    from foretrain.netsearch.search import as_candidates, predictor_for

    options: dict[str, Any] = {"seed": plan.seed, **vars(fitter)}
    forecast = known or estimate(data, pretrained=False, **options)
    about_data = {"forecast": forecast.accuracy.value, "probe_accuracy": forecast.probe_accuracy}
    layers = plan.network.layers(len(data.classes))
    if (
        plan.network.name == LONG_NET
        and plan.recipe == LONG.name
        and plan.steps == reference_steps(data.train.total)
    ):
        return forecast.accuracy, about_data, []
    if is_probe(layers):
        return None, about_data, []
    if layers is None or not plan.is_comparable(len(data.classes), len(data.train.labels)):
        cause = "a net that no architecture file describes" if layers is None else "this recipe or length"
        advice = "The run is recorded, and the predictor does not use it."
        return None, about_data, [Finding(f"There is no forecast for {cause}.", advice)]
    [candidate] = as_candidates(
        predictor_for(forecast, data, plan.seed or 0, fitter.cache, fitter.progress), [layers], ["net"]
    )
    doubt = Finding("Few measured nets are like this one, so its forecast is rough.")
    return candidate.accuracy, about_data, [] if candidate.familiar else [doubt]


def _probe_plan(data: Dataset, rival: Plan) -> Plan:
    return usual_plan(data, _PROBE, rival.seed or 0, balance=rival.settings.balance)


def _contest(data: Dataset, plan: Plan, fitter: Fitter, checkpoints: ExitStack) -> ProbeContest | None:
    """None where train has too few different images to hold any out. The test split plays no part."""
    held = hold_out_of(data.train, plan.seed or 0, fitter.progress)
    if not held.any():
        return None
    part = replace(data, train=data.train.subset(~held), test=data.train.subset(held))
    scores = []
    for name, each in ("net", plan), ("probe", _probe_plan(part, plan)):
        stage = f"Trying the {name} on held-out images"
        fitted = checkpoints.enter_context(fitter.fit(part, each, "train", stage, keep_leaked=True))
        balanced = measure(part.test.labels, fitted.predictions, data.classes).balanced_accuracy
        scores.append(balanced if plan.settings.balance else fitted.run.accuracy)
    return ProbeContest(scores[0], scores[1], int(held.sum()))


def _model(data: Dataset, plan: Plan, fitted: Fitted) -> Model:
    for parameter in fitted.net.parameters():
        parameter.data = parameter.data.clone()  # out of the engine's one vector, as in any plain module
    card = plan.extended(
        Card,
        classes=data.classes,
        preprocessing=data.preprocessing,
        **vars(fitted.standardisation),
        dataset=data.name,
        test_accuracy=fitted.run.accuracy,
    )
    return Model(fitted.net, card).to(next(fitted.net.parameters()).device)


def _remarks(data: Dataset, run: Run, metrics: Metrics, expected: Interval | None) -> list[Finding]:
    findings, accuracy = [], run.accuracy
    if run.settings.method == "fine-tune" and not run.steps:
        message = f"With fewer than {FEWEST_TO_FINE_TUNE} training images, the net was left frozen."
        findings.append(Finding(message, "Fine-tuning seldom helps on so few. Give --epochs to try it."))
    majority = majority_rate(data.train, data.test)
    tested = sum(score.n_test > 0 for score in metrics.per_class)
    no_better = metrics.balanced_accuracy <= 1 / tested if run.settings.balance else accuracy <= majority
    barely = not run.settings.balance and accuracy < majority + _LEAST_SKILL * (1 - majority)
    if no_better or barely:
        message = (
            f"The model does little or no better than always predicting the largest class ({majority:.1%})."
        )
        advice = "Try another net, or run `foretrain check` on the data."
        if run.probe_accuracy and run.probe_accuracy > wilson(accuracy, run.n_test).high:
            advice = f"The forecast's probe reached {run.probe_accuracy:.1%}. Train the net named probe."
        findings.append(Finding(message, advice, warning=True))
    if expected and accuracy not in expected:
        low = accuracy < expected.low
        findings.append(
            Finding(
                f"The test accuracy is {'below' if low else 'above'} the forecast's 90% interval.",
                "That should happen in one run of ten. Go by the measured accuracy, and try another --seed "
                "to see whether it repeats.",
                warning=low,
            )
        )
    return findings
