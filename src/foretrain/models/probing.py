"""The paper's last resort on small datasets: keep the probe, where it beats the net."""

from dataclasses import replace

from foretrain.data import holdout
from foretrain.data.dataset import Dataset
from foretrain.engine.recipes import PAPER
from foretrain.models.requests import plan_for
from foretrain.models.results import ProbeContest
from foretrain.runs.plans import Plan
from foretrain.runs.running import Runner, Splits

_PROBE = "deep-normalized"
_EPOCHS = 10


def probe_plan(splits: Splits, rival: Plan) -> Plan:
    recipe = replace(PAPER, flip=rival.recipe.flip)
    sizes = {"classes": splits.classes, "n_train": len(splits.train.labels)}
    return plan_for(_PROBE, recipe, **sizes, steps=None, epochs=_EPOCHS, seed=rival.seed)


def hold_contest(data: Dataset, plan: Plan, runner: Runner) -> ProbeContest | None:
    """None where train has too few different images to hold any out. The test split plays no part."""
    train = data.train
    held = holdout.hold_out_of(train, plan.seed, runner.progress)
    if not held.any():
        return None
    splits = Splits(train.subset(~held), train.subset(held), len(data.classes), f"{data.digest}, held out")
    return ProbeContest(
        runner.accuracy(splits, (plan, "Trying the net on held-out images")),
        runner.accuracy(splits, (probe_plan(splits, plan), "Trying the probe on held-out images")),
        int(held.sum()),
    )
