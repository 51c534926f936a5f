"""Timings of the difficulty scores and the reference nets."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score

import foretrain
from benchmarks.papers import baselines
from benchmarks.speed.cases import Case, command, timed
from foretrain.data.dataset import Dataset

_SSIM_PAIRS = 5000


def cases(shared: Path, scratch: Path) -> Iterator[Case]:
    datasets = shared / "corpus" / "datasets"
    small, large = foretrain.load(datasets / "clothing"), foretrain.load(datasets / "cifar10")
    yield _frechet_from_embeddings()
    yield from _silhouettes(large)
    yield from _kmeans(small, "clothing, 3,068 images")
    yield from _kmeans(large, "cifar10, 50,000 images")
    yield from _probes(foretrain.load(large, max_train=10_000, max_test=100))
    for name in ("clothing", "cifar10"):
        for method in ("silhouette", "kmeans", "frechet"):
            words = "score", datasets / name, "--method", method, "--no-cache"
            yield Case(f"`score --method {method}`", name, command(*words))
    yield Case("`score`", "clothing", command("score", datasets / "clothing", "--no-cache"))
    words = "reference", datasets / "clothing", "--nets", "resnet20", "--epochs", 5, "--no-cache"
    yield Case("`reference --nets resnet20 --epochs 5`", "clothing", command(*words))


def _score(data: Dataset, repeats: int = 1, **options: object):
    return timed(partial(foretrain.score, data, cache=False, device="cpu", **options), repeats=repeats)


def _frechet_from_embeddings() -> Case:
    classes, each, dimensions = 100, 500, 2048
    random = np.random.default_rng(0)
    labels = np.arange(classes).repeat(each)
    embeddings = random.standard_normal((len(labels), dimensions), np.float32)
    embeddings *= random.uniform(0.5, 1.5, (classes, dimensions)).astype(np.float32)[labels]
    covariances = [np.cov(embeddings[labels == label], rowvar=False) for label in range(3)]

    def two_pairs() -> None:
        with warnings.catch_warnings(action="ignore"):  # sqrtm finds these products singular, as they are
            for other in covariances[1:]:
                baselines.frechet_by_sqrtm(covariances[0], other)

    return Case(
        "`frechet_score()`",
        "100 classes of 500 random embeddings, 2,048 dimensions",
        timed(lambda: foretrain.frechet_score(embeddings, labels)),
        "SciPy's `sqrtm`, timed on 2 of the 5,050 pairs",
        timed(two_pairs, scale=classes * (classes + 1) / 2 / 2),
    )


def _silhouettes(data: Dataset) -> Iterator[Case]:
    images, labels = data.train.images, data.train.labels
    yield Case(
        "`score()`, DSSIM silhouette",
        "1,000 images of cifar10",
        _score(data, method="silhouette"),
        f"scikit-image, timed on {_SSIM_PAIRS:,} of the 499,500 pairs",
        timed(partial(baselines.pairwise_ssim, images[:1000], _SSIM_PAIRS), scale=499_500 / _SSIM_PAIRS),
    )

    def scikit_learn(count: int) -> float:
        points = images[:count].reshape(count, -1).astype(np.float32)
        return silhouette_score(points, labels[:count])  # Euclidean: its squared metric is far slower

    for count in (1000, 10_000):
        ours = _score(data, 2, method="silhouette", distance="mse", samples=count)
        peer = timed(partial(scikit_learn, count), repeats=2)
        yield Case("`score()`, MSE silhouette", f"{count:,} images of cifar10", ours, "scikit-learn", peer)


def _kmeans(data: Dataset, about: str) -> Iterator[Case]:
    def scikit_learn(input: str) -> np.ndarray:
        points = data.train.images.reshape(len(data.train.images), -1).astype(np.float32)
        points = PCA(10, svd_solver="randomized").fit_transform(points) if input == "pca" else points
        return baselines.scikit_learn_clusters(points, data.train.labels)

    for input in ("pca", "raw"):
        ours, peer = _score(data, 2, method="kmeans", input=input), timed(partial(scikit_learn, input))
        yield Case(f"`score()`, k-means on {input}", about, ours, "scikit-learn", peer)


def _probes(data: Dataset) -> Iterator[Case]:
    for net, count in (("regular", 10_000), ("deep-normalized", 3000)):
        part = foretrain.load(data, max_train=count)
        yield Case(
            f"`score()`, an epoch of the {net} probe",
            f"{count:,} images of cifar10",
            _score(part, 2, net=net, epochs=1),
            "a stock PyTorch loop with a DataLoader",
            partial(baselines.stock_epoch_seconds, net, part.train),
        )
