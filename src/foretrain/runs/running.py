"""Training one planned net, and turning its score into a run for the database."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from torch import nn

from foretrain.core.cache import cached
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding
from foretrain.data.dataset import Dataset, Split
from foretrain.data.duplicates.search import leaked_rows
from foretrain.engine.batches import Examples
from foretrain.engine.checkpoints import run_to_end
from foretrain.engine.devices import pick_device
from foretrain.engine.loop import Training
from foretrain.nets.build import build
from foretrain.nets.layers import Layer
from foretrain.nets.named import build_named
from foretrain.runs.database import family_of
from foretrain.runs.plans import Plan
from foretrain.runs.runs import Run, Source


@dataclass(frozen=True)
class Splits:
    """What a worker needs of a dataset."""

    train: Split
    test: Split
    classes: int
    digest: str  # the same only for the same splits


def scored_splits(data: Dataset) -> tuple[Splits, list[Finding]]:
    """All of train, and the test images that have no copy in it: those that a forecast is about."""
    leaked = leaked_rows(data)
    count, findings = int(leaked.sum()), []
    test = data.test
    if count == len(leaked):
        message = "Every test image has a copy in train, so the test accuracy says nothing of new images."
        findings.append(Finding(message, "Make a test split of different images.", warning=True))
    elif count:
        test = test.subset(~leaked)
        message = f"{count:,} of {len(leaked):,} test images have a copy in train, and were not scored."
        findings.append(Finding(message, "`foretrain check` lists them."))
    train, test = (Split(split.images, split.labels) for split in (data.train, test))
    return Splits(train, test, len(data.classes), data.digest), findings


def make_net(layers: Sequence[Layer] | None, name: str | None, classes: int) -> nn.Module:
    return build_named(str(name), classes) if layers is None else build(layers, classes)


@dataclass(frozen=True)
class Runner:
    """Where and how plans are trained. The device is picked where the work runs."""

    device: str | None = None
    cache: bool = True
    progress: Progress = silent

    @contextmanager
    def fit(self, splits: Splits, plan: Plan, stage: str) -> Iterator[tuple[Training, int]]:
        """The finished training, and the steps that a checkpoint spared it. Store the run in the block."""
        examples = Examples(splits.train.images, splits.train.labels, pick_device(self.device))
        make = partial(make_net, plan.layers, plan.net, splits.classes)
        training = Training(make, examples, plan.recipe, steps=plan.steps, seed=plan.seed)
        with run_to_end(training, checkpoints=self.cache, progress=self.progress, stage=stage) as spared:
            yield training, spared

    def accuracy(self, splits: Splits, task: tuple[Plan, str]) -> float:
        """The test accuracy of a plan, which comes with its stage's name.

        It is cached before the checkpoint goes, so a caller that is stopped before using it loses nothing.
        """
        with ExitStack() as run:

            def measure() -> float:
                training, _ = run.enter_context(self.fit(splits, *task))
                return training.accuracy(splits.test.images, splits.test.labels)

            key = task[0].id_on(splits.digest), self.device
            return cached("accuracies", key, float, measure, enabled=self.cache)


@dataclass(frozen=True)
class Subject:
    """What every run on one dataset has in common."""

    name: str
    digest: str
    classes: int
    n_train: int
    n_test: int
    forecast: float
    probe_accuracy: float

    @classmethod
    def of(cls, data: Dataset, splits: Splits, forecast: float, probe_accuracy: float) -> "Subject":
        sizes = splits.classes, len(splits.train.labels), len(splits.test.labels)
        return cls(data.name, data.digest, *sizes, float(forecast), float(probe_accuracy))

    def run(self, plan: Plan, accuracy: float, source: Source) -> Run:
        return Run(
            dataset=self.name,
            family=family_of(self.digest, self.name),
            digest=self.digest,
            classes=self.classes,
            n_train=self.n_train,
            n_test=self.n_test,
            forecast=self.forecast,
            probe_accuracy=self.probe_accuracy,
            recipe=plan.recipe.name,
            steps=plan.steps,
            flip=plan.recipe.flip,
            seed=plan.seed,
            accuracy=accuracy,
            source=source,
            net=plan.net,
            layers=plan.layers,
        )
