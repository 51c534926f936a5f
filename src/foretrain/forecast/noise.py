"""How many labels are wrong, and which, judged by a model's logits on images that it did not learn from.

Each label is taken to be the true class, or else a class drawn at random. Hard images explain the mistakes
that the model is unsure of, and only wrong labels explain those that it is sure of.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_SHARPNESSES = np.geomspace(0.25, 16, 19, dtype=np.float32)
_RATES = np.linspace(0, 0.95**0.5, 48) ** 2
_MOST_FITTED_VALUES = 500_000
_LEAST_RATE = 0.005  # no sample shows that there is no wrong label at all
_CAUTION = 4  # the log likelihood that it costs to call every label random; it settles near ties


@dataclass(frozen=True)
class Noise:
    rate: float  # the share of labels drawn at random
    sharpness: float  # the factor that turns the logits into those of the true class
    classes: int

    @classmethod
    def of(
        cls, logits: NDArray[np.float32], labels: NDArray[np.int64], sharpness: float | None = None
    ) -> "Noise":
        """By maximum likelihood. For a model that trained on these labels, give its `sharpness` on others."""
        classes, sharpnesses = logits.shape[1], [sharpness] if sharpness else _SHARPNESSES.tolist()
        step = 1 + logits.size // max(_MOST_FITTED_VALUES, 1000 * classes)
        logits, labels, rates = logits[::step], labels[::step], _RATES[:, None]
        likelihoods = [
            np.log((1 - rates) * _beliefs(logits, labels, sharpness) + rates / classes + 1e-30).sum(1)
            for sharpness in sharpnesses
        ]
        row, column = divmod(int(np.argmax(likelihoods - _CAUTION * _RATES)), len(_RATES))
        return cls(float(_RATES[column]), sharpnesses[row], classes)

    @property
    def wrong(self) -> float:
        """The share of wrong labels, since a random one may be right."""
        return self.rate * (1 - 1 / self.classes)

    def chances(self, logits: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float64]:
        """That each label is wrong."""
        beliefs, rate = _beliefs(logits, labels, self.sharpness), max(self.rate, _LEAST_RATE)
        return rate * (1 - beliefs) / ((1 - rate) * beliefs * self.classes + rate)


def _beliefs(logits: NDArray[np.float32], labels: NDArray[np.int64], sharpness: float) -> NDArray[np.float64]:
    odds = np.exp(sharpness * (logits - logits.max(1, keepdims=True)))
    return odds[np.arange(len(labels)), labels] / odds.sum(1, dtype=float)
