"""What is expected of a run, before it is trained."""

from typing import Any

from foretrain.core.result import Finding, Interval
from foretrain.data.dataset import Dataset
from foretrain.forecast.estimate import estimate
from foretrain.netsearch.search import as_candidates, predictor_for
from foretrain.runs.plans import Plan
from foretrain.runs.running import Runner, Splits, Subject
from foretrain.runs.runs import is_comparable


def forecast_run(
    data: Dataset, splits: Splits, plan: Plan, runner: Runner
) -> tuple[Subject, Interval | None, list[Finding]]:
    """The dataset's characterisation, and the accuracy that `predict` gives if it speaks of this plan."""
    options: dict[str, Any] = {
        "seed": plan.seed,
        "device": runner.device,
        "cache": runner.cache,
        "progress": runner.progress,
    }
    forecast = estimate(data, **options)
    subject = Subject.of(data, splits, forecast.accuracy.value, forecast.probe_accuracy)
    if not is_comparable(plan.layers, plan.recipe.name, plan.steps, subject.n_train):
        cause = "a net that layer records cannot express" if plan.layers is None else "this recipe or length"
        advice = "The run is recorded, and the predictor does not use it."
        return subject, None, [Finding(f"There is no forecast for {cause}.", advice)]
    [candidate] = as_candidates(
        predictor_for(data, forecast=forecast, **options), [plan.layers or ()], ["net"]
    )
    doubt = Finding("Few measured nets are like this one, so its forecast is rough.")
    return subject, candidate.accuracy, [] if candidate.familiar else [doubt]
