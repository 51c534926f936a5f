"""Know before you train. Names load on first use, so only work that needs torch imports it."""

import importlib
from typing import Any

from foretrain.core.version import __version__

_HOMES = {
    "InputError": "core.errors",
    "Interval": "core.interval",
    "Dataset": "data.dataset",
    "load": "data.loading",
    "check": "data.checking",
    "estimate": "forecast.estimating",
    "compare": "forecast.estimating",
    "score": "scores.scoring",
    "frechet_score": "scores.scoring",
    "reference": "scores.reference",
    "train": "models.training",
    "classify": "models.classifying",
    "load_model": "models.model",
    "export_onnx": "models.exporting",
    "run_experiments": "models.growing",
    "list_experiments": "experiments.managing",
    "import_experiments": "experiments.managing",
    "export_experiments": "experiments.managing",
    "remove_experiments": "experiments.managing",
    "predict": "search.predicting",
    "search": "search.searching",
    "rank_ensembles": "ensemble.ranking",
    "combinatorial_bound": "ensemble.bound",
}

__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foretrain' has no attribute {name!r}")
    return getattr(importlib.import_module(f"foretrain.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
