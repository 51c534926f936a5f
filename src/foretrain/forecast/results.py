"""What `estimate` and `compare` are asked, and what they return."""

import os
from dataclasses import dataclass, field, fields

from foretrain.core.files import Output
from foretrain.core.result import NOT_IN_JSON, Finding, Interval, Result
from foretrain.data.dataset import DatasetSummary

MEANING = "top-1 test accuracy of standard deep nets trained from scratch at 32 px"


@dataclass(frozen=True)
class Request:
    """Everything but the data that a forecast depends on."""

    effort: str
    seed: int
    device: str | None
    pretrained: bool
    keep_leaked: bool
    all_suspects: bool


@dataclass(frozen=True)
class MoreData:
    factor: int
    accuracy: Interval


@dataclass(frozen=True)
class HardClass:
    name: str
    accuracy: float  # the probe's
    n_train: int
    n_test: int  # scored
    taken_for: str


@dataclass(frozen=True)
class ConfusedPair:
    first: str
    second: str
    mistakes: int
    merge_gain: float  # in the probe's accuracy, were the two one class


@dataclass(frozen=True)
class Suspect:
    path: str
    split: str
    label: str
    suggested: str  # by the probe
    margin: float  # the log odds of the suggestion against the label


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
    pixels: bytes  # 32x32 RGB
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
class Forecast(Result):
    name: str
    accuracy: Interval
    meaning: str = MEANING
    dataset: DatasetSummary
    probe_accuracy: float
    probe_balanced_accuracy: float
    majority_rate: float
    leaked: int  # test images with a copy in train
    scored: int  # test images that the forecast rests on
    more_data: list[MoreData]
    hardest_classes: list[HardClass]
    confused_pairs: list[ConfusedPair]
    suspects: list[Suspect] = field(repr=False)  # training images, the likeliest first; then test images
    searched_for_suspects: int  # training images
    pretrained: Pretrained | None
    findings: list[Finding]
    known: dict[str, float] = field(repr=False)  # measured accuracies of known datasets
    exhibits: Exhibits = field(metadata=NOT_IN_JSON, repr=False)

    def write_suspects(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """As a CSV file, with a column for each field of a suspect."""
        from foretrain.core.tables import write_csv

        names = [column.name for column in fields(Suspect)]
        write_csv(
            Output(path, "estimate --suspects", force=force),
            {name: [getattr(suspect, name) for suspect in self.suspects] for name in names},
        )


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    forecasts: list[Forecast] = field(metadata=NOT_IN_JSON)  # in the order given

    def to_dict(self) -> dict[str, object]:
        return {**super().to_dict(), "forecasts": [forecast.to_dict() for forecast in self.forecasts]}
