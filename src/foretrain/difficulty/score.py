"""The paper's four difficulty scores of a dataset. A method imports torch only if it runs a net."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foretrain.core.arguments import bare, checked_seed, choice, described, from_torch, whole_number
from foretrain.core.cache import cached
from foretrain.core.errors import InputError
from foretrain.core.progress import Progress, silent
from foretrain.core.result import Finding, Result
from foretrain.core.text import counted
from foretrain.data.dataset import Dataset, DatasetSummary, Reading
from foretrain.data.identity import identity
from foretrain.data.leaks import without_leaks
from foretrain.data.load import load
from foretrain.data.sampling import shuffled_by_class, spread_rows
from foretrain.difficulty.features import principal_components, thumbnails
from foretrain.difficulty.frechet import class_distances, class_scores
from foretrain.difficulty.silhouette import silhouettes
from foretrain.engine.recipes import MOST_EPOCHS
from foretrain.nets.catalogue import PROBES
from foretrain.nets.cost import cost

if TYPE_CHECKING:
    from foretrain.difficulty.embeddings import Embedder

SILHOUETTE_INPUTS = {
    "raw": ("dssim", "mse"),
    "resized": ("dssim", "mse"),
    "pca": ("mse",),
    "resnet50": ("mse",),
}
KMEANS_INPUTS = ("raw", "resized", "pca", "autoencoder")
KMEANS_METRICS = ("accuracy", "ami", "ari", "v-measure", "homogeneity", "completeness")
INCEPTION_LAYERS = {64: "Pool1", 192: "Pool2", 768: "Mixed_6e", 2048: "Mixed_7c"}

_MOST_DSSIM_SAMPLES = 20_000  # their matrix takes 1.6 GB
_MOST_RAW_KMEANS_IMAGES = 100_000  # scikit-learn holds their pixels twice as floats: 2.5 GB
_FEWEST_IN_A_CLASS = 10  # that a limit on the Fréchet score's samples may leave
# The configurations that the paper found best.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "probe": {"net": "deep-normalized", "epochs": 10, "flip": True},
    "silhouette": {"input": "raw", "distance": None, "samples": 1000},
    "kmeans": {"input": "pca", "metric": "accuracy"},
    "frechet": {"dimensions": 192, "per_class": None, "samples": None},
}


@dataclass(frozen=True, kw_only=True)
class Score(Result):
    """A higher score means an easier dataset."""

    name: str
    method: str
    score: float
    dataset: DatasetSummary
    samples: int  # the training images that the score rests on
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ProbeScore(Score):
    by_epoch: tuple[float, ...]
    params: int
    macs: int


@dataclass(frozen=True, kw_only=True)
class SilhouetteScore(Score):
    by_class: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class KMeansScore(Score):
    metrics: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class FrechetScore(Score):
    by_class: dict[str, float]
    distances: tuple[tuple[float, ...], ...]  # in the order of `by_class`; the diagonal is half against half


def score(
    data: Any,
    *,
    method: str = "probe",
    net: str | None = None,
    epochs: int | None = None,
    flip: bool | None = None,
    input: str | None = None,
    distance: str | None = None,
    metric: str | None = None,
    dimensions: int | None = None,
    per_class: int | None = None,
    samples: int | None = None,
    seed: int = 0,
    device: str | None = None,
    cache: bool = True,
    progress: Progress = silent,
    **reading: Unpack[Reading],
) -> Score:
    """How easy a dataset is, by one of four methods. `data` is anything that `load` takes.

    `probe` takes `net`, `epochs` and `flip`; `silhouette` takes `input`, `distance` and `samples`; `kmeans`
    takes `input` and `metric`; `frechet` takes `dimensions`, `per_class` and `samples`. Each defaults to the
    configuration that the paper found best.
    """
    seed = checked_seed(seed)
    settings = _settings(
        method,
        net=net,
        epochs=epochs,
        flip=flip,
        input=input,
        distance=distance,
        metric=metric,
        dimensions=dimensions,
        per_class=per_class,
        samples=samples,
    )
    device = None if device is None else str(device)
    kind, compute = _METHODS[settings["method"]]
    if not isinstance(data, str | os.PathLike):
        data, reading = load(data, seed=seed, progress=progress, **reading), {}

    def measure() -> Score:
        dataset = load(data, seed=seed, progress=progress, **reading)
        result = compute(_Job(dataset, settings, seed, device, progress))
        return replace(result, findings=(*result.findings, *dataset.findings))

    key = cache and identity(data, **reading)
    return cached("scores", [key, settings, seed, device], kind, measure, enabled=cache)


def frechet_score(
    embeddings: ArrayLike, labels: ArrayLike, *, seed: int = 0, progress: Progress = silent
) -> FrechetScore:
    """The Fréchet score from embeddings (N, D) of your own, all of which are used, and their labels (N,)."""
    seed = checked_seed(seed)
    try:
        points = np.asarray(from_torch(embeddings))
        classes, marks = np.unique(np.asarray(from_torch(labels)), return_inverse=True)
    except (TypeError, ValueError, RuntimeError) as error:  # PyTorch raises the last
        raise InputError(
            f"Cannot read the embeddings and labels as arrays: {str(error).rstrip('.')}. "
            "Give rows of numbers of one length, and labels of one type."
        ) from error
    if points.ndim != 2 or marks.shape != points.shape[:1] or not points.size:
        raise InputError(
            f"The embeddings have shape {points.shape} and the labels {marks.shape}. "
            "Give one row for each image, and one label for each row."
        )
    if points.dtype.kind not in "fiub" or not np.isfinite(points).all():
        raise InputError("The embeddings are not all finite numbers. Leave out the rows that are not.")
    points = points.astype(np.result_type(points, np.float32), copy=False)
    groups = _class_samples("The embeddings", marks, [*map(str, classes.tolist())], None, seed)
    return FrechetScore(
        name="embeddings",
        method="frechet",
        dataset=DatasetSummary(len(classes), len(points), 0),
        seed=seed,
        settings={"method": "frechet", "dimensions": points.shape[1]},
        **_frechet_fields(points, groups, len(classes), progress),
    )


def _settings(method: str, **given: Any) -> dict[str, Any]:
    """The method and all its options, checked. An option that is None takes its default."""
    method = choice("--method", method, _DEFAULTS)
    given = {name: value for name, value in given.items() if value is not None}
    for name in given:
        if name not in _DEFAULTS[method]:
            methods = " or ".join(other for other, options in _DEFAULTS.items() if name in options)
            flag = "--no-flip" if name == "flip" else f"--{name.replace('_', '-')}"
            raise InputError(
                f"{flag} does not apply to the {method} score. Leave it out, or set --method to {methods}."
            )
    return {"method": method, **_checked(method, _DEFAULTS[method] | given)}


def _checked(method: str, options: dict[str, Any]) -> dict[str, Any]:
    if method == "probe":
        if not isinstance(flip := options["flip"], bool | np.bool_):
            raise InputError(f"`flip` cannot be {described(flip)}. Give True or False.")
        return {
            "net": choice("--net", options["net"], PROBES),
            "epochs": whole_number("--epochs", options["epochs"], 1, MOST_EPOCHS),
            "flip": bool(flip),
        }
    if method == "silhouette":
        input = choice("--input", options["input"], SILHOUETTE_INPUTS)
        distances = SILHOUETTE_INPUTS[input]
        distance = distances[0] if options["distance"] is None else options["distance"]
        distance = choice(f"For {input} input, --distance", distance, distances)
        most = _MOST_DSSIM_SAMPLES if distance == "dssim" else None
        samples = whole_number("--samples", options["samples"], 3, most)
        return {"input": input, "distance": distance, "samples": samples}
    if method == "kmeans":
        metric = "accuracy" if bare(options["metric"]) == "aecm" else options["metric"]  # the paper's name
        return {
            "input": choice("--input", options["input"], KMEANS_INPUTS),
            "metric": choice("--metric", metric, KMEANS_METRICS),
        }
    per_class, samples = options["per_class"], options["samples"]
    if per_class is None and samples is None:  # one's default must not undercut a limit set on the other
        per_class, samples = 100, 2000
    return {
        "dimensions": choice("--dimensions", options["dimensions"], INCEPTION_LAYERS),
        "per_class": None if per_class is None else whole_number("--per-class", per_class, 2),
        "samples": None if samples is None else whole_number("--samples", samples, 4),
    }


@dataclass(frozen=True)
class _Job:
    data: Dataset
    settings: dict[str, Any]
    seed: int
    device: str | None
    progress: Progress

    @property
    def shared_fields(self) -> dict[str, Any]:
        about = {"name": self.data.name, "dataset": self.data.summary, "method": self.settings["method"]}
        return {**about, "seed": self.seed, "settings": self.settings}

    def inputs(self, images: NDArray[np.uint8]) -> NDArray[Any]:
        """The images as the `input` option wants them."""
        match self.settings["input"]:
            case "resized":
                return thumbnails(images)
            case "pca":
                return principal_components(images.reshape(len(images), -1), self.seed)
            case "resnet50":
                return _embedder("resnet50.a1_in1k", 224, "fc", self.device)(images, self.progress)
            case "autoencoder":
                from foretrain.difficulty.small_nets import autoencoder_codes

                return autoencoder_codes(images, seed=self.seed, device=self.device, progress=self.progress)
        return images


def _probe(job: _Job) -> ProbeScore:
    from foretrain.difficulty.small_nets import accuracies_by_epoch

    net, epochs, flip = (job.settings[key] for key in ("net", "epochs", "flip"))
    data, _, leaks = without_leaks(job.data, keep=False, seed=job.seed, progress=job.progress)
    curve = accuracies_by_epoch(
        data, [net], epochs=epochs, flip=flip, seed=job.seed, device=job.device, progress=job.progress
    )
    by_epoch = tuple(accuracy for [accuracy] in curve)
    size = cost(PROBES[net](len(job.data.classes)), len(job.data.classes))
    return ProbeScore(
        score=by_epoch[-1],
        by_epoch=by_epoch,
        params=size.params,
        macs=size.macs,
        samples=len(data.train.labels),
        findings=tuple(leaks),
        **job.shared_fields,
    )


def _silhouette(job: _Job) -> SilhouetteScore:
    train = job.data.train
    rows = spread_rows(len(train.labels), job.settings["samples"], job.seed)
    labels = train.labels[rows]
    _need_two_classes(job.data.name, labels, "Raise --samples, or add images.")
    values = silhouettes(job.inputs(train.images[rows]), labels, job.settings["distance"], job.progress)
    sizes, sums = np.bincount(labels), np.bincount(labels, values)
    findings = []
    if (alone := int(np.sum(sizes == 1))) > len(rows) / 20:
        message = f"{alone:,} of the {len(rows):,} images are alone in their class, and score 0."
        findings.append(Finding(message, "Raise --samples, or add images.", warning=True))
    return SilhouetteScore(
        score=float(values.mean()),
        by_class={
            job.data.classes[label]: float(sums[label] / sizes[label]) for label in np.flatnonzero(sizes)
        },
        samples=len(rows),
        findings=tuple(findings),
        **job.shared_fields,
    )


def _kmeans(job: _Job) -> KMeansScore:
    from foretrain.difficulty.kmeans import cluster, cluster_metrics

    train = job.data.train
    _need_two_classes(job.data.name, train.labels, "Add images.")
    if job.settings["input"] == "raw" and len(train.labels) > _MOST_RAW_KMEANS_IMAGES:
        raise InputError(
            f"{job.data.name} has {len(train.labels):,} training images, and k-means on raw pixels takes at "
            f"most {_MOST_RAW_KMEANS_IMAGES:,}. Set --input to pca or resized."
        )
    points = job.inputs(train.images).reshape(len(train.labels), -1)
    job.progress("Clustering", 0, 1)
    metrics = cluster_metrics(train.labels, cluster(points, train.labels))
    chosen = metrics[job.settings["metric"]]
    inflated = Finding(
        "The classes have fewer images than the input has dimensions. K-means starts from the class means, "
        "so even noise can then get a high score.",
        "Use `--method probe`, or compare only datasets of this size.",
        warning=True,
    )
    few = len(points) < points.shape[1] * len(np.unique(train.labels))
    return KMeansScore(
        score=chosen,
        metrics=metrics,
        samples=len(points),
        findings=(inflated,) if few else (),
        **job.shared_fields,
    )


def _frechet(job: _Job) -> FrechetScore:
    train, classes = job.data.train, job.data.classes
    per_class, samples = job.settings["per_class"], job.settings["samples"]
    limits = per_class, samples and max(_FEWEST_IN_A_CLASS, samples // len(classes))
    groups = _class_samples(job.data.name, train.labels, classes, min(filter(None, limits)), job.seed)
    rows = np.sort(np.concatenate(list(groups.values())))
    embed = _embedder("inception_v3.tv_in1k", 299, INCEPTION_LAYERS[job.settings["dimensions"]], job.device)
    embeddings = embed(train.images[rows], job.progress)
    groups = {name: np.searchsorted(rows, group) for name, group in groups.items()}
    return FrechetScore(
        **_frechet_fields(embeddings, groups, len(classes), job.progress), **job.shared_fields
    )


def _frechet_fields(
    embeddings: NDArray[Any], groups: dict[str, NDArray[np.intp]], classes: int, progress: Progress
) -> dict[str, Any]:
    distances = class_distances(embeddings, list(groups.values()), progress)
    scores = class_scores(distances)
    left_out = counted(classes - len(groups), "class", "classes")
    small = Finding(f"The score leaves out {left_out} with fewer than two images.")
    return {
        "score": float(scores.mean()),
        "by_class": dict(zip(groups, scores.tolist(), strict=True)),
        "distances": tuple(map(tuple, distances.tolist())),
        "samples": sum(map(len, groups.values())),
        "findings": (small,) if len(groups) < classes else (),
    }


def _class_samples(
    source: str, labels: NDArray[np.int64], classes: Sequence[str], most: int | None, seed: int
) -> dict[str, NDArray[np.intp]]:
    """Up to `most` rows of each class that has two or more, in random order."""
    by_class = shuffled_by_class(labels, np.random.default_rng(seed))
    groups = np.split(by_class, np.bincount(labels, minlength=len(classes)).cumsum()[:-1])
    kept = {name: rows[:most] for name, rows in zip(classes, groups, strict=True) if len(rows) > 1}
    if len(kept) < 2:
        raise InputError(f"{source}: the Fréchet score needs two classes of two images or more. Add images.")
    return kept


def _need_two_classes(source: str, labels: NDArray[np.int64], remedy: str) -> None:
    if labels.min() == labels.max():
        raise InputError(f"{source}: the images to score are all of one class. {remedy}")


@lru_cache(maxsize=4)
def _embedder(backbone: str, side: int, until: str, device: str | None) -> "Embedder":
    from foretrain.difficulty.embeddings import Embedder

    shallow = until in (INCEPTION_LAYERS[64], INCEPTION_LAYERS[192])
    return Embedder(backbone, side=side, until=until, precise=not shallow, device=device)


_METHODS: dict[str, Any] = {
    "probe": (ProbeScore, _probe),
    "silhouette": (SilhouetteScore, _silhouette),
    "kmeans": (KMeansScore, _kmeans),
    "frechet": (FrechetScore, _frechet),
}
