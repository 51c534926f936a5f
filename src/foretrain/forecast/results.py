"""What `estimate` and `compare` are asked, and what they return."""

import os
from dataclasses import dataclass, field, fields
from typing import Literal

from foretrain.core.files import Output
from foretrain.core.result import NOT_IN_JSON, Finding, Interval, Tabular
from foretrain.data.dataset import DatasetSummary
from foretrain.forecast.baselines import Baselines

MEANING = "top-1 test accuracy of standard deep nets trained from scratch at 32 px"


@dataclass(frozen=True)
class Request:
    """All but the data that decides what is measured."""

    effort: str
    seed: int
    device: str | None
    balance: bool
    keep_leaked: bool
    all_suspects: bool


@dataclass(frozen=True)
class MoreData:
    factor: int | float
    accuracy: Interval


@dataclass(frozen=True, kw_only=True)
class Option:
    """What `train DATA NET --method METHOD` reaches and costs."""

    net: str
    method: str
    accuracy: Interval
    balanced_accuracy: Interval
    measured: bool  # or else forecast
    params: int
    macs: int
    latency_ms: float = field(compare=False)  # for one image, on one thread of this processor
    train_seconds: float = field(compare=False)  # roughly
    licence: str | None = None  # of the pretrained weights
    download_mb: float = 0.0
    more_data: list[MoreData]  # of the accuracy that decides

    def score(self, balance: bool) -> Interval:
        """The accuracy that decides."""
        return self.balanced_accuracy if balance else self.accuracy


@dataclass(frozen=True)
class Outlook:
    """An option, and how it does with each of many amounts of data."""

    option: Option
    curve: list[MoreData]
    offered: bool = True  # whether it is worth training on the data at hand


@dataclass(frozen=True)
class ImagesNeeded:
    low: int
    high: int | None  # None where the learning curve cannot say


@dataclass(frozen=True)
class Verdict:
    target: float
    reachable: Literal["yes", "maybe", "no"]  # with the images at hand
    images_needed: ImagesNeeded  # for training, in all


@dataclass(frozen=True)
class HardClass:
    name: str
    accuracy: float
    n_train: int
    n_test: int  # scored
    taken_for: str


@dataclass(frozen=True)
class ConfusedPair:
    first: str
    second: str
    mistakes: int
    merge_gain: float  # the accuracy gained by merging the two classes


@dataclass(frozen=True)
class Suspect:
    path: str
    split: str
    label: str
    suggested: str
    margin: float  # the log odds of the suggestion against the label
    chance: float  # that the label is wrong


@dataclass(frozen=True)
class WrongLabels:
    share: float  # of the searched training images
    count: int  # the first so many suspects are more likely wrong than right
    precision: float | None  # the share of those that is expected to be wrong


@dataclass(frozen=True)
class Pretrained:
    """Measured, not forecast: a linear classifier on a frozen backbone."""

    backbone: str
    side: int
    n_train: int
    n_test: int
    accuracy: Interval


@dataclass(frozen=True)
class Picture:
    pixels: bytes  # RGB, and square
    label: str
    prediction: str


@dataclass(frozen=True)
class Exhibits:
    """What only the report shows."""

    classes: list[str]
    confusion: list[tuple[int, int, int]]  # label, prediction, test images
    confused: list[Picture]
    suspects: list[Picture]


@dataclass(frozen=True, kw_only=True)
class Advice:
    """Where a measured model goes wrong."""

    advice_from: str  # that model's net
    hardest_classes: list[HardClass]
    confused_pairs: list[ConfusedPair]
    suspects: list[Suspect] = field(repr=False)  # training images, the likeliest first; then test images
    searched_for_suspects: int  # training images
    wrong_labels: WrongLabels
    exhibits: Exhibits = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True, kw_only=True)
class Study(Advice):
    """What was measured and forecast, before any limit or target."""

    name: str
    accuracy: Interval
    meaning: str = MEANING
    dataset: DatasetSummary
    probe_accuracy: float
    probe_balanced_accuracy: float
    majority_rate: float
    imbalanced: bool
    leaked: int  # test images with a copy in train
    scored: int  # test images that the forecast rests on
    more_data: list[MoreData]
    pretrained: Pretrained | None
    findings: list[Finding]
    known: dict[str, float] = field(repr=False)  # measured accuracies of known datasets
    outlooks: list[Outlook] = field(metadata=NOT_IN_JSON, repr=False)  # the probe's comes first
    baselines: Baselines = field(metadata=NOT_IN_JSON, repr=False)
    native_side: int = field(metadata=NOT_IN_JSON)
    device: str = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True, kw_only=True)
class Forecast(Study, Tabular):
    ROWS = "options"

    options: list[Option]  # the fewest multiply-adds first
    best: Option
    verdict: Verdict | None
    command: str  # trains `best`

    @property
    def exit_code(self) -> int:
        return 3 if self.verdict and self.verdict.reachable != "yes" else 0

    def write_suspects(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """As a CSV file, with a column for each field of a suspect."""
        from foretrain.core.tables import write_csv

        names = [column.name for column in fields(Suspect)]
        write_csv(
            Output(path, "estimate --suspects", force=force),
            {name: [getattr(suspect, name) for suspect in self.suspects] for name in names},
        )


@dataclass(frozen=True, kw_only=True)
class Comparison(Tabular):
    ROWS = "forecasts"

    forecasts: list[Forecast] = field(metadata=NOT_IN_JSON)  # in the order given

    @property
    def exit_code(self) -> int:
        return max(forecast.exit_code for forecast in self.forecasts)

    def to_dict(self) -> dict[str, object]:
        return {**super().to_dict(), "forecasts": [forecast.to_dict() for forecast in self.forecasts]}
