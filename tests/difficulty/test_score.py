import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import silhouette_score

import foretrain
from foretrain.data.dataset import Split
from foretrain.difficulty import score as scoring
from foretrain.difficulty import small_nets


@pytest.fixture
def pixel_embedder(monkeypatch):
    """Stands in for the backbones, and records what was asked of them."""
    asked = []

    def embedder(backbone, side, until, device):
        def embed(images, progress):
            asked.append((backbone, side, until, len(images)))
            return images[:, ::16, ::16].reshape(len(images), -1).astype(np.float32)

        return embed

    monkeypatch.setattr(scoring, "_embedder", embedder)
    return asked


@pytest.mark.parametrize(
    "options",
    [
        {"net": "wide", "epochs": 4},
        {"method": "silhouette"},
        {"method": "silhouette", "distance": "mse"},
        {"method": "silhouette", "input": "resized"},
        {"method": "silhouette", "input": "resized", "distance": "mse"},
        {"method": "silhouette", "input": "pca"},
        {"method": "silhouette", "input": "resnet50"},
        {"method": "kmeans"},
        {"method": "kmeans", "input": "raw", "metric": "ami"},
        {"method": "kmeans", "input": "resized", "metric": "V_measure"},
        {"method": "kmeans", "input": "autoencoder", "metric": "ari"},
        {"method": "frechet"},
    ],
    ids=str,
)
def test_an_easier_dataset_scores_higher(patterns, pixel_embedder, monkeypatch, options):
    monkeypatch.setattr(small_nets, "_AUTOENCODER_STEPS", 10)
    easy, hard = (foretrain.score(patterns(each=50, strength=strength), **options) for strength in (50, 0))
    assert easy.score > hard.score + 0.1


def test_defaults_are_the_papers_best(patterns, pixel_embedder):
    data = patterns(each=4)
    found = [foretrain.score(data, method=method).settings for method in ("silhouette", "kmeans", "frechet")]
    assert [list(settings.values()) for settings in found] == [
        ["silhouette", "raw", "dssim", 1000],
        ["kmeans", "pca", "accuracy"],
        ["frechet", 192, 100, 2000],
    ]
    assert pixel_embedder == [("inception_v3.tv_in1k", 299, "Pool2", 12)]
    probe = foretrain.score(data)
    assert (probe.settings["net"], len(probe.by_epoch)) == ("deep-normalized", 10)


def test_kmeans_warns_where_noise_would_score_high(patterns):
    noise = patterns(classes=2, strength=0)
    raw, reduced = (foretrain.score(noise, method="kmeans", input=kind) for kind in ("raw", "pca"))
    assert raw.score > 0.9 and [finding.warning for finding in raw.findings] == [True]
    assert not reduced.findings


def test_fewer_epochs_are_an_early_stop(patterns):
    data = patterns(each=40)
    short, long = (foretrain.score(data, net="regular", epochs=epochs, device="cpu") for epochs in (2, 4))
    assert short.by_epoch == long.by_epoch[:2]
    assert long.score == long.by_epoch[3] > long.by_epoch[0]


def test_the_silhouette_of_a_whole_dataset_is_scikit_learns(patterns):
    data = patterns()
    expected = silhouette_score(
        data.train.images.reshape(60, -1) / 1, data.train.labels, metric="sqeuclidean"
    )
    assert foretrain.score(data, method="silhouette", distance="mse").score == pytest.approx(
        expected, abs=1e-5
    )


def test_a_sample_too_thin_for_its_classes_is_flagged(patterns):
    result = foretrain.score(patterns(classes=30, each=4), method="silhouette", distance="mse", samples=30)
    assert result.samples == 30 and "alone in their class" in result.findings[0].message


@pytest.mark.parametrize(
    ("classes", "each", "options", "embedded"),
    [
        (2, 120, {}, 200),
        (40, 55, {}, 2000),
        (210, 11, {}, 2100),
        (40, 55, {"per_class": 54}, 2160),
        (2, 120, {"samples": 220}, 220),
        (2, 120, {"samples": 220, "per_class": 6}, 12),
    ],
)
def test_how_many_images_frechet_embeds(patterns, pixel_embedder, classes, each, options, embedded):
    assert foretrain.score(patterns(classes, each), method="frechet", **options).samples == embedded
    assert pixel_embedder[0][-1] == embedded


@pytest.mark.parametrize("method", ["silhouette", "kmeans", "frechet"])
def test_a_class_that_is_absent_from_train_changes_nothing(patterns, pixel_embedder, method):
    data = patterns()
    shifted = Split(data.train.images, data.train.labels + 1)
    gapped = replace(data, classes=("absent", *data.classes), train=shifted)
    assert foretrain.score(gapped, method=method).score == foretrain.score(data, method=method).score


def test_a_score_is_cached_by_its_data_and_settings(patterns, pixel_embedder):
    first = foretrain.score(patterns(), method="frechet")
    assert foretrain.score(patterns(), method="frechet") == first and len(pixel_embedder) == 1
    foretrain.score(patterns(), method="frechet", cache=False)
    foretrain.score(patterns(), method="frechet", dimensions=64)
    foretrain.score(patterns(seed=1), method="frechet")
    assert len(pixel_embedder) == 4


def test_a_probe_leaves_the_global_seed_alone(patterns):
    before = torch.get_rng_state()
    foretrain.score(patterns(each=4), net="regular", epochs=1)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    "words",
    ["--net regular --epochs 2 --no-flip", "--method silhouette", "--method kmeans", "--method frechet"],
)
def test_the_command_prints_json_words_and_a_report(command, archive, pixel_embedder, tmp_path, words):
    code, out, _ = command("score", archive, *words.split(), "--json")
    printed = json.loads(out)
    assert code == 0 and printed["dataset"] == {"classes": 3, "n_train": 60, "n_test": 60}
    code, out, _ = command("score", archive, *words.split(), "--report", tmp_path / "score.html")
    shown = f"{printed['score']:.1%}" if printed["method"] == "probe" else f"{printed['score']:.3f}"
    assert code == 0 and shown in out and shown in (tmp_path / "score.html").read_text()


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--method fid", "probe, silhouette, kmeans, frechet"),
        ("--net resnet20", "deep-normalized"),
        ("--epochs 0", "from 1"),
        ("--method kmeans --epochs 3", "set --method to probe"),
        ("--method silhouette --input pca --distance dssim", "Choose from: mse"),
        ("--method silhouette --samples 50000", "20,000"),
        ("--method frechet --dimensions 100", "64, 192, 768, 2048"),
    ],
)
def test_bad_options_are_refused_with_a_remedy(command, archive, words, remedy):
    code, out, error = command("score", archive, *words.split())
    assert (code, out) == (2, "") and remedy in error


@pytest.mark.parametrize(
    "options",
    [
        {"method": 3},
        {"net": 5},
        {"net": torch.nn.ReLU()},
        {"epochs": "10"},
        {"epochs": 2.5},
        {"flip": "no"},
        {"seed": None},
        {"method": "silhouette", "distance": np.ones(2)},
        {"method": "silhouette", "samples": [100]},
        {"method": "kmeans", "metric": len},
        {"method": "frechet", "per_class": 0.5},
    ],
    ids=str,
)
def test_wrongly_typed_arguments_are_refused_by_name(options):
    with pytest.raises(foretrain.InputError, match=f"`{list(options)[-1]}` cannot be"):
        foretrain.score("no-such-folder", **options)


def test_raw_kmeans_refuses_more_images_than_fit_in_memory(patterns, monkeypatch):
    monkeypatch.setattr(scoring, "_MOST_RAW_KMEANS_IMAGES", 59)
    with pytest.raises(foretrain.InputError, match="at most 59"):
        foretrain.score(patterns(), method="kmeans", input="raw")
    assert foretrain.score(patterns(), method="kmeans", input="resized").samples == 60


def test_the_probe_is_not_scored_on_duplicates_of_its_training_images(patterns):
    noise = patterns(classes=2, each=50, strength=0)
    result = foretrain.score(replace(noise, test=noise.train), net="mlp", epochs=8, flip=False)
    assert result.samples == 80 and result.findings[0].warning


def test_a_cached_score_decodes_nothing_until_the_file_changes(archive, patterns, monkeypatch):
    first = foretrain.score(archive, method="kmeans")
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "load", None)
        assert foretrain.score(archive, method="kmeans") == first
    other = patterns(each=10).train
    np.savez(archive, x_train=other.images, y_train=other.labels, x_test=other.images, y_test=other.labels)
    assert foretrain.score(archive, method="kmeans").samples == 30


def test_silhouettes_and_cached_scores_import_neither_torch_nor_scikit_learn(archive):
    foretrain.score(archive, net="narrow", epochs=1)
    foretrain.score(archive, method="kmeans")
    script = (
        "import sys, foretrain, foretrain.report.views.difficulty;"
        "foretrain.score(sys.argv[1], method='silhouette', input='pca');"
        "foretrain.score(sys.argv[1], net='narrow', epochs=1);"
        "foretrain.score(sys.argv[1], method='kmeans');"
        "assert not {'torch', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, archive], check=True)
