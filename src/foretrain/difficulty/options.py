"""Each method's options and their defaults, which are the configurations that the paper found best."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

from foretrain.core.errors import InputError
from foretrain.nets.named import listed_name
from foretrain.nets.probes import PROBES

SILHOUETTE_INPUTS = {
    "raw": ("dssim", "mse"),
    "resized": ("dssim", "mse"),
    "pca": ("mse",),
    "resnet50": ("mse",),
}
KMEANS_INPUTS = ("raw", "resized", "pca", "autoencoder")
KMEANS_METRICS = ("accuracy", "ami", "ari", "v-measure", "homogeneity", "completeness")
INCEPTION_LAYERS = {64: "Pool1", 192: "Pool2", 768: "Mixed_6e", 2048: "Mixed_7c"}
MOST_EPOCHS = 10_000

_MOST_DSSIM_SAMPLES = 20_000  # their matrix takes 1.6 GB
_DEFAULTS: dict[str, dict[str, Any]] = {
    "probe": {"net": "deep-normalized", "epochs": 10, "flip": True},
    "silhouette": {"input": "raw", "distance": None, "samples": 1000},
    "kmeans": {"input": "pca", "metric": "accuracy"},
    "frechet": {"dimensions": 192, "per_class": None, "samples": None},
}


def settings_for(method: str, **given: Any) -> dict[str, Any]:
    """The method and all its options, checked. An option that is None takes its default."""
    method = choice("--method", method, _DEFAULTS)
    given = {name: value for name, value in given.items() if value is not None}
    for name in given:
        if name not in _DEFAULTS[method]:
            takers = " or ".join(other for other, options in _DEFAULTS.items() if name in options)
            flag = "--no-flip" if name == "flip" else f"--{name.replace('_', '-')}"
            raise InputError(
                f"{flag} does not apply to the {method} score. Drop it, or use --method {takers}."
            )
    settings = {"method": method, **_DEFAULTS[method], **given}
    return settings | _CHECKS[method](**{name: settings[name] for name in _DEFAULTS[method]})


def choice(flag: str, given: object, among: Collection[Any]) -> Any:
    spelled = str(given).strip().lower().replace("_", "-")
    for option in among:
        if str(option) == spelled:
            return option
    raise InputError(f"{flag} cannot be {given!r}. Choose from: {', '.join(map(str, among))}.")


def count(flag: str, given: Any, least: int, most: int | None = None) -> int:
    if not isinstance(given, Integral) or given < least or (most and int(given) > most):
        allowed = f"from {least} to {most:,}" if most else f"of {least} or more"
        raise InputError(f"{flag} cannot be {given!r}. Give a whole number {allowed}.")
    return int(given)


def _probe(net: str, epochs: int, flip: bool) -> dict[str, Any]:
    return {"net": listed_name(net, PROBES), "epochs": count("--epochs", epochs, 1, MOST_EPOCHS)}


def _silhouette(input: str, distance: str | None, samples: int) -> dict[str, Any]:
    input = choice("--input", input, SILHOUETTE_INPUTS)
    distances = SILHOUETTE_INPUTS[input]
    distance = choice(f"With --input {input}, --distance", distance or distances[0], distances)
    most = _MOST_DSSIM_SAMPLES if distance == "dssim" else None
    return {"input": input, "distance": distance, "samples": count("--samples", samples, 3, most)}


def _kmeans(input: str, metric: str) -> dict[str, Any]:
    metric = "accuracy" if str(metric).lower() == "aecm" else metric  # the paper's name for it
    return {
        "input": choice("--input", input, KMEANS_INPUTS),
        "metric": choice("--metric", metric, KMEANS_METRICS),
    }


def _frechet(dimensions: int, per_class: int | None, samples: int | None) -> dict[str, Any]:
    if (
        per_class is None and samples is None
    ):  # a limit that the user sets is not undercut by the other's default
        per_class, samples = 100, 2000
    return {
        "dimensions": choice("--dimensions", dimensions, INCEPTION_LAYERS),
        "per_class": None if per_class is None else count("--per-class", per_class, 2),
        "samples": None if samples is None else count("--samples", samples, 4),
    }


_CHECKS: dict[str, Any] = {"probe": _probe, "silhouette": _silhouette, "kmeans": _kmeans, "frechet": _frechet}
