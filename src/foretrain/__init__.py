"""Know before you train. Names load on first use, so only work that needs torch imports it."""

import importlib
from typing import Any

from foretrain.core.version import __version__

_HOMES = {
    "InputError": "core.errors",
    "Interval": "core.result",
    "Dataset": "data.dataset",
    "load": "data.load",
    "check": "data.check",
    "estimate": "forecast.estimate",
    "compare": "forecast.estimate",
    "score": "difficulty.score",
    "frechet_score": "difficulty.score",
    "reference": "difficulty.reference",
    "train": "models.train",
    "classify": "models.classify",
    "load_model": "models.model",
    "export_onnx": "models.export",
    "run_experiments": "models.experiments",
    "list_experiments": "runs.experiments",
    "import_experiments": "runs.experiments",
    "export_experiments": "runs.experiments",
    "remove_experiments": "runs.experiments",
    "predict": "netsearch.search",
    "search": "netsearch.search",
    "rank_ensembles": "ensemble.rank",
    "combinatorial_bound": "ensemble.bound.certify",
}

__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foretrain' has no attribute {name!r}")
    return getattr(importlib.import_module(f"foretrain.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
