import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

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


def test_labelling_what_it_asks_for(command, table, independent):
    command("ensemble", table, "--to-label", 100)
    ids = read_table("to-label.csv")["id"].to_pylist()
    write_csv("to-label.csv", {"id": ids, "label": CLASSES[independent.truth[list(map(int, ids))]]})
    result = json.loads(command("ensemble", table, "--labels", "to-label.csv", "--json")[1])
    assert result["labelled"] == len(set(ids)) == 100
    assert result["members"][0]["accuracy"]["value"] == pytest.approx(independent.accuracies.max(), abs=0.02)


def test_no_input_or_labels_are_overwritten(command, table):
    Path("to-label.csv").write_text("id,label\n00001,b\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert command("ensemble", table, "--to-label", 10)[0] == 2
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
    assert "a + b + c: unknown" in same
    assert (
        "single model, strong"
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
