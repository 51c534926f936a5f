import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.accuracy.ensemble.pools import simulated
from foretrain import InputError, rank_ensembles
from foretrain.core.tables import read_table, write_csv

CLASSES = np.array(["=1+1", "b", "c", "d", "e"])


@pytest.fixture
def table(independent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    columns = {f"<b>{name}": CLASSES[votes] for name, votes in independent.predictions.items()}
    write_csv("votes.csv", {"id": [f"{row:05}" for row in range(5000)]} | columns)
    return "votes.csv"


def test_json_lists_every_member_and_ensembles_of_the_size(command, table):
    code, out, _ = command("ensemble", table, "--size", 5, "--json")
    result = json.loads(out)
    assert code == 0
    assert [member["name"] for member in result["members"]] == [f"<b>{n}" for n in reversed(range(8))]
    assert {len(set(ensemble["members"])) for ensemble in result["ensembles"]} == {5}
    assert set(result["ensembles"][0]["accuracy"]) == {"value", "low", "high"}


def test_the_combined_predictions_beat_the_best_member(command, table, independent):
    assert command("ensemble", table, "--out", "best.csv")[0] == 0
    written = read_table("best.csv").to_pydict()
    assert written["id"][7] == "00007"
    assert np.mean(written["prediction"] == CLASSES[independent.truth]) > independent.accuracies.max() + 0.03


def fill_in(path, truth):
    ids = read_table(path)["id"].to_pylist()
    write_csv(path, {"id": ids, "label": CLASSES[truth[list(map(int, ids))]]})


def test_rounds_of_labelling_lose_no_file(command, table, independent):
    flags = []
    for path in ("to-label.csv", "to-label-2.csv", "to-label-3.csv"):
        _, _, said = command("ensemble", table, *flags, "--to-label", 20, "--force")
        flags += ["--labels", path]
        assert " ".join(flags) in said
        fill_in(path, independent.truth)
    result = json.loads(command("ensemble", table, *flags, "--json")[1])
    assert result["labelled"] == 60
    assert result["recommended"]["members"] == ["<b>7", "<b>6", "<b>5"]
    assert result["recommended"]["accuracy"] == result["ensembles"][0]["accuracy"]
    assert "no other choice is better" in command("ensemble", table, *flags)[1]


def test_a_single_model_that_is_enough_is_shown_first_and_written(command, tmp_path):
    pool = simulated("", np.array([0.8, 0.99, 0.8, 0.8, 0.8]), classes=5, correlation=0, seed=0)
    write_csv(tmp_path / "votes.csv", dict(zip("abcde", pool.votes, strict=True)))
    _, out, _ = command("ensemble", tmp_path / "votes.csv", "--out", tmp_path / "best.csv")
    assert out.splitlines()[2].startswith("Recommended, b: 9")
    assert read_table(tmp_path / "best.csv")["prediction"].to_pylist() == pool.votes[1].astype(str).tolist()


def test_a_forgotten_name_after_out_costs_no_file(command, tmp_path, independent, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, votes in zip("abcd", independent.votes, strict=False):
        write_csv(f"{name}.csv", {"id": range(5000), "prediction": votes})
    write_csv("labels.csv", {"id": [1, 2], "label": [0, 1]})
    before, files = {path: path.read_bytes() for path in Path().iterdir()}, ["b.csv", "c.csv", "d.csv"]
    ranking = rank_ensembles(dict(zip("bcd", files, strict=True)), labels=["labels.csv"])
    monkeypatch.setattr("foretrain.ensemble.rank.rank_ensembles", None)  # the refusal comes before the work
    assert command("ensemble", "--out", "a.csv", *files)[0] == 2
    assert command("ensemble", *files, "--out", "labels.csv")[0] == 2
    assert command("ensemble", *files, "--labels", "labels.csv", "--out", "labels.csv", "--force")[0] == 2
    for path in ("b.csv", "labels.csv"):
        with pytest.raises(InputError, match="would change"):
            ranking.write_combined(path, force=True)
        with pytest.raises(InputError, match="would change"):
            ranking.write_to_label(5, path, force=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_names_that_are_not_utf_8_and_link_loops(command, tmp_path, independent, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [os.fsdecode(b"caf\xe9%d.csv" % number) for number in range(3)]
    for path, votes in zip(files, independent.votes, strict=False):
        Path(path).write_text("\n".join(["prediction", *map(str, votes)]))
    code, out, _ = command("ensemble", *files, "--report", "r.html", "--out", "o.csv", "--json")
    assert (code, json.loads(out)["best_single"]) == (0, "caf\\xe92")
    Path("loop.csv").symlink_to("loop.csv")
    assert command("ensemble", *files, "loop.csv")[0] == 2


def test_no_input_or_labels_are_overwritten(command, table):
    Path("to-label.csv").write_text("id,label\n00001,b\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert command("ensemble", table, "--to-label", 10, "--force")[0] == 2
    assert command("ensemble", table, "--out", table)[0] == 2
    assert command("ensemble", table, "--report", table)[0] == 2
    assert command("bound", table, "--max-class-size", 9, "--report", table)[0] == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_report_holds_the_ranking_the_map_and_the_bound(command, table, independent):
    sizes = ",".join(map(str, np.bincount(independent.truth)))
    _, out, _ = command("ensemble", table, "--class-sizes", sizes, "--report", "r.html")
    page = Path("r.html").read_text()
    assert "<b>7 + <b>6 + <b>5" in out
    assert "<b>" not in page
    assert page.count("<svg") == 2
    assert "same-class pairs" in page


def test_no_best_model_is_named_where_the_votes_cannot_show_one(command, tmp_path, independent):
    weak, strong = independent.votes[[0, 7]]
    write_csv(tmp_path / "two.csv", {"weak": weak, "strong": strong})
    write_csv(tmp_path / "same.csv", dict.fromkeys("abc", strong))
    write_csv(tmp_path / "labels.csv", {"label": independent.truth})
    two, same = ("".join(command("ensemble", tmp_path / name)[1:]) for name in ("two.csv", "same.csv"))
    assert "cannot show which" in two
    assert "best single" not in two
    assert "A guess, a: unknown" in same
    assert (
        "Recommended, strong"
        in command("ensemble", tmp_path / "two.csv", "--labels", tmp_path / "labels.csv")[1]
    )


def test_the_bound_command(command, tmp_path):
    write_csv(tmp_path / "one.csv", {"prediction": np.repeat(list("abcde"), [3, 3, 2, 2, 2])})
    (tmp_path / "sizes.txt").write_text("6\n6\n")
    code, out, _ = command("bound", tmp_path / "one.csv", "--class-sizes", tmp_path / "sizes.txt", "--exact")
    assert code == 0
    assert "Combinatorial bound: 30  of 72" in out


def test_it_imports_nothing_slow(table):
    script = "import sys, foretrain; foretrain.rank_ensembles('votes.csv'); print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert not {"torch", "pandas", "scipy", "sklearn"} & set(imported.split())
