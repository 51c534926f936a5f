import csv
import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import foretrain
from foretrain.data.digits import digits
from foretrain.data.images.decoder import Decoder
from foretrain.forecast import efforts, scratch

QUICK = {"effort": "quick", "device": "cpu"}


@pytest.fixture(scope="module")
def data():
    return digits()


def shades(size, classes=2, seed=0):
    labels = np.arange(size) % classes
    noise = np.random.default_rng(seed).integers(80, size=(size, 32, 32, 3))
    return (noise + 170 // (classes - 1) * labels[:, None, None, None]).astype("u1"), labels


def messages(forecast):
    return " ".join(finding.message for finding in forecast.findings)


def test_the_demo_prints_the_keys_of_the_design(command):
    code, out, _ = command("demo", "--json")
    result = json.loads(out)
    assert code == 0
    assert {"schema", "version", "seed", "settings"} <= result.keys()
    assert result["dataset"] == {"classes": 10, "n_train": 1438, "n_test": 359}
    # A support vector machine gets 98% to 99% of these digits.
    assert 0.9 < result["accuracy"]["low"] < 0.985 < result["accuracy"]["high"]
    assert [more["factor"] for more in result["more_data"]] == [2, 4, 10]


@pytest.mark.parametrize("effort", ["quick", "default"])
def test_shuffled_labels_forecast_chance_however_much_data_is_added(data, effort):
    labels = np.random.default_rng(0).permutation(data.train.labels)
    forecast = foretrain.estimate((data.train.images, labels), effort=effort)
    assert forecast.accuracy.value == pytest.approx(0.1, abs=0.04)
    assert 0.1 in forecast.accuracy
    assert forecast.more_data[-1].accuracy.value < 0.16
    assert "no better than always predicting the largest class" in messages(forecast)


def test_separable_classes_forecast_about_all():
    assert foretrain.estimate(shades(400)).accuracy.value > 0.99


def test_twenty_images_give_a_wide_interval_and_say_why():
    forecast = foretrain.estimate(shades(20), **QUICK)
    assert forecast.accuracy.width > 0.4
    assert "With 16 training images" in messages(forecast)
    assert "only 4 test images" in messages(forecast)


def test_a_thousand_classes_work_and_are_out_of_range():
    random = np.random.default_rng(0)
    patterns = random.integers(170, size=(1000, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    labels = np.arange(5000) % 1000
    images = (patterns[labels] + random.integers(85, size=(5000, 32, 32, 3))).astype("u1")
    forecast = foretrain.estimate((images, labels), **QUICK)
    assert forecast.accuracy.value > 100 * forecast.majority_rate
    assert "With 1,000 classes" in messages(forecast)
    assert "most confused" in forecast._repr_html_() or not forecast.confused_pairs


def test_a_lopsided_dataset_shows_the_majority_rate_and_balanced_accuracy():
    images, _ = shades(1010, seed=1)
    labels = (np.arange(1010) >= 1000).astype(int)
    forecast = foretrain.estimate((images, labels), **QUICK)
    assert forecast.majority_rate == pytest.approx(200 / 202)
    assert forecast.probe_balanced_accuracy == pytest.approx(0.5, abs=0.02)
    assert "100 times more images" in messages(forecast)


def test_the_majority_rate_does_not_pass_for_balanced_accuracy():
    images = np.random.default_rng(0).integers(256, size=(1500, 32, 32, 3), dtype="u1")
    forecast = foretrain.estimate((images, np.arange(1500) % 12 == 0), balance=True, target=0.8, **QUICK)
    assert all(each.option.balanced_accuracy.value < 0.65 for each in forecast.outlooks)
    assert forecast.verdict.reachable == "no"


def test_rows_sorted_by_class_forecast_like_shuffled_ones(data):
    ordered = replace(data, train=data.train.subset(np.argsort(data.train.labels)))
    first, second = (foretrain.estimate(one, **QUICK).accuracy.value for one in (data, ordered))
    assert first == pytest.approx(second, abs=0.015)


def test_copies_of_training_images_do_not_flatter(data):
    images = data.train.images[:300]
    labels = np.random.default_rng(0).integers(2, size=300)
    leaky = foretrain.load(images[:100], labels[:100], test=(images[:200], labels[:200]))
    fair, kept = (foretrain.estimate(leaky, keep_leaked=keep, **QUICK) for keep in (False, True))
    assert (fair.leaked, fair.scored, kept.scored) == (100, 100, 200)
    assert 0.5 in fair.accuracy
    assert kept.probe_accuracy > fair.probe_accuracy + 0.1
    assert "100 of 200 test images have a copy in train" in messages(fair)


def test_a_test_split_copied_from_train_is_replaced(data):
    images, labels = data.train.images[:100], np.arange(100) % 2
    forecast = foretrain.estimate((images, labels, images, labels), **QUICK)
    assert (forecast.leaked, forecast.scored) == (100, 20)
    assert forecast.probe_accuracy < 0.85


def test_a_class_in_test_only_counts_as_errors_and_not_as_wrong_labels():
    images, labels = shades(300, classes=3)
    known = labels[:150] < 2
    forecast = foretrain.estimate(
        (images[:150][known], labels[:150][known], images[150:], labels[150:]), **QUICK
    )
    assert forecast.probe_accuracy == pytest.approx(2 / 3)
    assert 0.64 < forecast.accuracy.value <= forecast.accuracy.high <= 2 / 3 + 1e-9
    assert forecast.more_data[-1].accuracy.value <= 2 / 3 + 1e-9
    assert (forecast.hardest_classes[0].name, forecast.hardest_classes[0].accuracy) == ("2", 0)
    assert not forecast.suspects


@pytest.mark.whole_probe
def test_changed_labels_head_the_suspects(data):
    random = np.random.default_rng(0)
    changed = random.random(len(data.train.labels)) < 0.1
    labels = np.where(
        changed, (data.train.labels + random.integers(1, 10, len(changed))) % 10, data.train.labels
    )
    forecast = foretrain.estimate(replace(data, train=replace(data.train, labels=labels)))
    paths = {data.train.names[row] for row in np.flatnonzero(changed)}
    assert sum(suspect.path in paths for suspect in forecast.suspects[:50]) >= 45
    listed = [suspect.path in paths for suspect in forecast.suspects[: forecast.wrong_labels.count]]
    assert len(listed) > 100 and np.mean(listed) == pytest.approx(forecast.wrong_labels.precision, abs=0.1)


def test_changed_labels_are_found_before_a_small_dataset_is_known_by_heart(data):
    small = data.train.subset(slice(0, 1400, 10))
    labels = np.where(np.arange(140) < 14, (small.labels + 3) % 10, small.labels)
    noisy = replace(data, train=replace(small, labels=labels), test=data.test.subset(slice(50)))
    listed = [foretrain.estimate(noisy, seed=seed, **QUICK).suspects[:20] for seed in range(3)]
    assert np.mean([len(set(small.names[:14]) & {suspect.path for suspect in some}) for some in listed]) >= 7


@pytest.fixture
def folder(tmp_path):
    """Two classes that cannot be told apart, with names that are markup and a formula, and a plain third."""
    images, labels = shades(90)
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = (
            tmp_path
            / "data"
            / ("plain" if label else ["<b>고양이[red]", "=1+1"][row // 2 % 2])
            / f"{row}.png"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return tmp_path / "data"


def test_the_command_writes_its_files_and_names_stay_text(command, folder, tmp_path):
    report, suspects = tmp_path / "report.html", tmp_path / "suspects.csv"
    code, out, _ = command(
        "estimate", folder, "--effort", "quick", "--report", report, "--suspects", suspects
    )
    assert code == 0
    assert "<b>고양이[red] / =1+1" in out
    assert "trained from scratch" in out and "--pretrained" in out
    page = report.read_text(encoding="utf-8")
    assert "&lt;b&gt;고양이" in page and "<b>" not in page
    with suspects.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert rows and not any(cell.startswith("=") for row in rows for cell in row.values())
    assert command("estimate", folder, "--suspects", folder / "suspects.csv")[0] == 2


def test_a_forecast_is_cached_until_the_data_or_the_settings_change(folder, monkeypatch):
    first = foretrain.estimate(folder, **QUICK)
    calls = []
    study = scratch.study_scratch
    monkeypatch.setattr(scratch, "study_scratch", lambda *arguments: calls.append(1) or study(*arguments))
    assert foretrain.estimate(folder, **QUICK) == first
    assert foretrain.estimate(folder, target=0.5, max_macs="5M", **QUICK).verdict
    assert not calls
    foretrain.estimate(folder, seed=1, **QUICK)
    foretrain.estimate(folder, cache=False, **QUICK)
    (folder / "plain" / "1.png").rename(folder / "plain" / "one.png")
    foretrain.estimate(folder, **QUICK)
    assert len(calls) == 3


def test_several_datasets_are_compared_in_the_order_given(command, folder, tmp_path):
    images, labels = shades(60)
    np.savez(tmp_path / "easy.npz", x_train=images, y_train=labels)
    words = "estimate", tmp_path / "easy.npz", folder, "--effort", "quick"
    easy, hard = json.loads(command(*words, "--json")[1])["forecasts"]
    assert (easy["name"], hard["name"]) == ("easy", "data")
    assert easy["accuracy"]["value"] > 0.98 > hard["accuracy"]["value"]
    assert "Forecasts for 2 datasets" in command(*words, "--report", tmp_path / "both.html")[1]


def test_a_seed_repeats_and_progress_is_reported_to_the_end(capsys):
    steps = []
    first = foretrain.estimate(shades(60, 3), cache=False, progress=lambda *step: steps.append(step), **QUICK)
    assert foretrain.estimate(shades(60, 3), cache=False, **QUICK) == first
    assert steps[-1] == ("Training the probe", 33, 33)
    assert capsys.readouterr() == ("", "")


def test_train_delivers_the_probe_as_measured(command, folder, tmp_path):
    forecast = foretrain.estimate(folder)
    assert (forecast.best.net, forecast.best.measured) == ("probe", True)
    code, out, error = command("train", folder, "--out", tmp_path / "m", "--json")
    trained = json.loads(out)
    assert (code, trained["test_accuracy"], trained["params"]) == (
        0,
        forecast.best.accuracy.value,
        forecast.best.params,
    )
    assert "Training probe" in error
    data = foretrain.load(folder)
    stored = foretrain.load_model(tmp_path / "m").probabilities(data.test.images)
    assert np.mean(stored.argmax(1) == data.test.labels) == trained["test_accuracy"]


def test_a_target_sets_the_exit_code_and_keeps_the_output(command, folder):
    for target, code, answer in ("30%", 0, "yes"), ("0.999", 3, "no"):
        done = command("estimate", folder, "--target", target, "--json")
        assert (done[0], json.loads(done[1])["verdict"]["reachable"]) == (code, answer)
    assert "in reach? No." in command("estimate", folder, "--target", "99.9")[1]
    code, _, error = command("estimate", folder, "--max-macs", "1M")
    assert code == 2 and "No option fits" in error


def test_a_result_prints_briefly_and_gives_its_rows(folder):
    forecast = foretrain.estimate(folder)
    assert forecast.command in str(forecast) and len(str(forecast)) < 4000
    assert forecast.to_frame()["accuracy.value"].tolist() == [
        option.accuracy.value for option in forecast.options
    ]
    assert forecast.to_frame("suspects")["path"].tolist() == [suspect.path for suspect in forecast.suspects]
    assert f"{forecast.accuracy:.3f}" == f"{forecast.accuracy.value:.3f}" == f"{float(forecast.accuracy):.3f}"


def test_bad_requests_are_refused(command, tmp_path):
    code, _, error = command("estimate", tmp_path / "absent")
    assert code == 2 and "absent" in error and "Traceback" not in error
    with pytest.raises(foretrain.InputError, match="quick, default, thorough"):
        foretrain.estimate(shades(20), effort="most")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_and_a_cpu_agree(data):
    on_cpu, on_gpu = (foretrain.estimate(data, device=device).accuracy.value for device in ("cpu", "cuda"))
    assert on_cpu == pytest.approx(on_gpu, abs=0.01)


def test_column_flags_leave_a_dataset_sampled_and_cached(command, folder, monkeypatch):
    files = sorted(folder.rglob("*.png"))
    rows = [f"{path.relative_to(folder)},{row % 2},{row % 3}" for row, path in enumerate(files)]
    (folder / "table.csv").write_text("\n".join(["file,two,three", *rows]), encoding="utf-8")
    monkeypatch.setattr(efforts.Effort, "most_images", 30)
    decoded, gather = [], Decoder.gather

    def counting(decoder, wanted, progress):
        decoded.append(sum(map(len, wanted)))
        return gather(decoder, wanted, progress)

    monkeypatch.setattr(Decoder, "gather", counting)
    words = "estimate", folder, "--effort", "quick", "--json", "--label-column"
    results = [json.loads(command(*words, column)[1]) for column in ("two", "three", "two")]
    assert [result["dataset"]["classes"] for result in results] == [2, 3, 2]
    assert decoded == [30 + 18] * 2


def test_a_numpy_seed_is_a_seed_and_others_are_refused():
    plain = foretrain.estimate(shades(20), seed=3, cache=False, **QUICK)
    assert foretrain.estimate(shades(20), seed=np.int64(3), cache=False, **QUICK) == plain
    for seed in (-1, None, 1.5, 2**70):
        with pytest.raises(foretrain.InputError, match="whole number"):
            foretrain.estimate(shades(20), seed=seed)


@pytest.mark.parametrize("flag", ["--report", "--suspects"])
def test_a_file_that_cannot_be_written_is_refused_before_the_work(command, tmp_path, flag):
    (tmp_path / "file").touch()
    for path in (tmp_path, tmp_path / "file" / "below" / "out"):
        code, _, error = command("estimate", tmp_path / "absent", flag, path)
        assert code == 2 and "Cannot write" in error


def test_a_report_never_replaces_a_dataset(command, folder, tmp_path):
    (tmp_path / "first.zip").write_bytes(b"mine")
    assert command("check", "--report", tmp_path / "first.zip", folder)[0] == 2
    assert (tmp_path / "first.zip").read_bytes() == b"mine"


def test_a_closed_pipe_keeps_the_report_and_a_narrow_encoding_the_names(folder, tmp_path):
    words = [sys.executable, "-m", "foretrain", "check", folder]
    narrow = subprocess.run(words, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert narrow.returncode == 0 and "고양이".encode("cp1252", "backslashreplace") in narrow.stdout
    with subprocess.Popen([*words, "--report", tmp_path / "r.html"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert "</html>" in (tmp_path / "r.html").read_text(encoding="utf-8")
