import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import foretrain
from foretrain.data.dataset import Split
from foretrain.difficulty import reference
from foretrain.engine import checkpoints
from foretrain.runs import timing
from foretrain.runs.fit import finished
from foretrain.runs.run import Timing

QUICK = {"nets": "lenet,narrow", "epochs": 6, "recipe": "paper", "device": "cpu"}


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    monkeypatch.setattr(timing, "_LEAST_SECONDS", 0)


@pytest.fixture
def jobs(monkeypatch):
    """Records each job in place of training it. The nth net reaches n hundredths."""
    seen = []

    def run(fitter, data, plan):
        seen.append(plan)
        return replace(finished(data, plan, "reference", 60, len(seen) / 100), timing=Timing(1, 1, "", 1, 1))

    monkeypatch.setattr(reference, "_train", run)
    return seen


def test_the_dcn_is_the_mean_of_the_best_five(patterns, jobs):
    result = foretrain.reference(patterns(), nets="all")
    assert len(result.nets) == 36 and result.dcn == pytest.approx(0.34)
    assert result.best == "shufflenet-g3" and result.nets[0].loss_to_best == pytest.approx(0.35)
    assert foretrain.reference(patterns(), nets="all", best=2).dcn == pytest.approx(0.355)
    assert foretrain.reference(patterns()).dcn == pytest.approx(0.025)
    assert len(jobs) == 36


def test_each_recipe_has_its_own_length(patterns, jobs):
    for options in ({}, {"recipe": "paper", "device": "cpu"}, {"epochs": 3}, {"flip": False}):
        foretrain.reference(patterns(), nets=["VGG_11"], **options)
    assert [(job.recipe, job.steps, job.flip) for job in jobs] == [
        ("standard", 800, True),
        ("paper", 200, True),
        ("standard", 3, True),
        ("standard", 800, False),
    ]


def test_no_flip_lets_a_net_tell_mirror_images_apart(patterns):
    data = patterns(classes=2, each=32)

    def mirrored(split):
        images = split.images[split.labels == 0]
        return Split(np.concatenate([images, images[:, :, ::-1]]), np.arange(2).repeat(len(images)))

    data = replace(data, train=mirrored(data.train), test=mirrored(data.test))
    options = {"nets": "lenet", "recipe": "paper", "epochs": 20, "device": "cpu"}
    assert (
        foretrain.reference(data, flip=False, **options).dcn > 0.95 > foretrain.reference(data, **options).dcn
    )


def test_a_stopped_run_resumes_with_nothing_lost(patterns, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    steps, plans = [], []

    def stop_late(stage, done, total):
        if (stage, done) == ("Training narrow", 11):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        foretrain.reference(patterns(), progress=stop_late, **QUICK)
    resumed = foretrain.reference(
        patterns(), progress=lambda *call: steps.append(call[:2]), announce=plans.append, **QUICK
    )
    assert plans[0].saved == ("lenet",) and list(plans[0].seconds) == ["narrow"]
    assert [step for step in steps if "Training" in step[0]] == [
        ("Training narrow", 11),
        ("Training narrow", 12),
    ]
    whole = foretrain.reference(patterns(), cache=False, **QUICK)
    assert [run.test_accuracy for run in resumed.nets] == [run.test_accuracy for run in whole.nets]


def test_a_run_stopped_while_it_is_tested_is_not_trained_again(patterns, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    options, steps = QUICK | {"nets": "lenet"}, []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("foretrain.engine.loop.Training.curve", interrupt)
        foretrain.reference(patterns(), **options)
    foretrain.reference(patterns(), progress=lambda stage, *_: steps.append(stage), **options)
    assert "Training lenet" not in steps


def test_finished_runs_outlast_an_upgrade_and_the_cache(patterns, private_home, monkeypatch):
    first, plans = foretrain.reference(patterns(), **QUICK), []
    shutil.rmtree(private_home / "cache", ignore_errors=True)
    monkeypatch.setattr("foretrain.core.cache.package_digest", lambda: "a later release")
    assert foretrain.reference(patterns(), announce=plans.append, **QUICK) == first
    assert plans[0].saved == ("lenet", "narrow")


@pytest.mark.parametrize(
    "measure",
    [
        lambda data: foretrain.reference(data, **QUICK | {"nets": "lenet"}).dcn,
        lambda data: foretrain.score(data, net="narrow", epochs=2, device="cpu").score,
    ],
)
def test_test_images_with_a_copy_in_train_are_not_scored(patterns, measure):
    data = patterns()
    images = np.concatenate([data.test.images, data.train.images[:31]])
    test = Split(images, np.concatenate([data.test.labels, (data.train.labels[:31] + 1) % 3]))
    assert measure(replace(data, test=test)) == measure(data) > 0


@pytest.mark.parametrize("words", ["reference --nets lenet --epochs 1", "score --method kmeans"])
def test_a_flag_picks_the_column_of_labels(command, tmp_path, words):
    for number, image in enumerate(
        np.random.default_rng(0).integers(256, size=(24, 32, 32, 3), dtype=np.uint8)
    ):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    rows = "".join(f"{number}.png,c{number % 2},s{number % 3}\n" for number in range(24))
    (tmp_path / "table.csv").write_text(f"file,colour,shape\n{rows}")
    out = command(*words.split(), tmp_path / "table.csv", "--label-column", "shape", "--json")[1]
    assert json.loads(out)["dataset"]["classes"] == 3


def test_the_command_states_the_time_then_reports_each_net(command, archive, tmp_path):
    words = "reference", archive, "--nets", "lenet,narrow", "--epochs", 2
    code, out, error = command(*words, "--json")
    printed = json.loads(out)
    assert code == 0 and "Expected time" in error
    assert [net["name"] for net in printed["nets"]] == ["lenet", "narrow"]
    assert printed["dcn"] == pytest.approx(np.mean([net["test_accuracy"] for net in printed["nets"]]))
    assert printed["nets"][0]["macs"] == 6 * 75 * 28**2 + 16 * 150 * 10**2 + 400 * 120 + 120 * 84 + 84 * 3
    code, out, error = command(*words, "--report", tmp_path / "nets.html")
    assert code == 0 and "Already trained: lenet, narrow" in error and "Expected" not in error
    assert f"{printed['dcn']:.1%}" in out and "<svg" in (tmp_path / "nets.html").read_text()


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("--nets resnet19", "resnet18"),
        ("--nets ,", "corpus"),
        ("--recipe fast", "standard"),
        ("--best 0", "1 or"),
    ],
)
def test_bad_options_are_refused_with_a_remedy(command, archive, words, remedy):
    code, out, error = command("reference", archive, *words.split())
    assert (code, out) == (2, "") and remedy in error
