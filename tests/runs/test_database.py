import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

import foretrain
from foretrain.nets.spec import Named
from foretrain.runs.database import (
    SHIPPED,
    add_runs,
    database_path,
    own_runs,
    shipped_runs,
)
from foretrain.runs.experiments import read_runs_file

WRITER = """
import sys
from dataclasses import replace
from foretrain.runs.database import add_runs, shipped_runs
first, last = map(int, sys.argv[1:])
for seed in range(first, last):
    add_runs([replace(shipped_runs()[0], seed=seed, source="train")])
    print(seed, flush=True)
"""

VERSION_1 = (
    '{"version":1,"dataset":"pets","family":"pets","digest":"ab12","classes":2,"n_train":900,"n_test":300,'
    '"forecast":0.8,"probe_accuracy":0.7,"recipe":"standard","steps":400,"flip":true,"seed":0,"accuracy":0.75,'
    '"source":"train","net":null,"layers":[{"op":"conv","width":8},{"op":"global_pool"}]}'
)


def own(seed=0, **changes):
    return replace(shipped_runs()[0], **{"seed": seed, "source": "train", "dataset": "pets", **changes})


def comparable_runs():
    return [run for run in (*shipped_runs(), *own_runs()) if run.comparable]


def test_the_shipped_runs_are_all_sound_and_comparable():
    assert read_runs_file(SHIPPED) == comparable_runs()
    assert len(shipped_runs()) == 1196


def test_reading_needs_no_torch_and_creates_nothing(private_home, monkeypatch):
    monkeypatch.setenv("FORETRAIN_HOME", str(private_home / "absent"))
    code = (
        "import sys, foretrain.runs.database as d; d.shipped_runs(); d.own_runs();"
        "exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not list(private_home.iterdir())


def test_only_runs_made_like_the_shipped_ones_are_comparable():
    others = [own(recipe="paper"), own(steps=10), own(network=Named("googlenet"))]
    add_runs([own(), *others])
    assert own_runs() == [own(), *others]
    assert comparable_runs()[1196:] == [own()]


def test_a_repeated_experiment_counts_once():
    assert add_runs([own(), own(), shipped_runs()[5]]) == [own()]
    assert add_runs([own(accuracy=0.1), own(1)]) == [own(1)]


def test_concurrent_writers_and_a_kill_lose_no_finished_run():
    spans = [(0, 15), (100, 115), (1000, 10**6)]
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, *map(str, span)], stdout=subprocess.PIPE)
        for span in spans
    ]
    finished = {int(writers[-1].stdout.readline()) for _ in range(10)}
    writers[-1].kill()
    for writer in writers:
        with writer:
            finished.update(map(int, writer.stdout))
    assert finished >= {*range(15), *range(100, 115)}
    assert {run.seed for run in own_runs()} >= finished


def test_a_damaged_or_later_database_is_named_and_left_alone():
    add_runs([own()])
    with closing(sqlite3.connect(database_path())) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(foretrain.InputError, match="later foretrain"):
        add_runs([own(1)])
    database_path().write_text("not a database " * 20)
    with pytest.raises(foretrain.InputError, match=r"experiments\.sqlite.*move it away"):
        own_runs()
    assert database_path().read_text().startswith("not a database")


def test_runs_move_between_homes(command, tmp_path, monkeypatch):
    runs = [own(), own(recipe="paper")]
    add_runs(runs)
    assert command("experiments", "export", tmp_path / "runs.jsonl")[0] == 0
    monkeypatch.setenv("FORETRAIN_HOME", str(tmp_path / "elsewhere"))
    summary = json.loads(command("experiments", "import", tmp_path / "runs.jsonl", "--json")[1])
    assert (summary["count"], summary["already_known"], summary["other_recipe"]) == (2, 1196, 1)
    assert own_runs() == runs


def test_the_list_marks_other_recipes_and_its_ids_remove_runs(command):
    add_runs([own(), own(recipe="paper")])
    marked = [line for line in command("experiments", "list", "--own")[1].splitlines() if " *" in line]
    assert ["paper" in line for line in marked] == [True]
    listed = json.loads(command("experiments", "list", "--dataset", "PETS", "--json")[1])["runs"]
    assert [run["comparable"] for run in listed] == [True, False]
    assert command("experiments", "remove", listed[0]["id"], shipped_runs()[0].id)[0] == 2
    assert command("experiments", "remove", listed[1]["id"])[0] == 0
    assert own_runs() == [own()]


def test_a_version_1_run_opens_as_saved_on_windows(tmp_path):
    (tmp_path / "runs.jsonl").write_bytes(f"\ufeff{VERSION_1}\r\n\r\n".encode())
    [run] = read_runs_file(tmp_path / "runs.jsonl")
    assert (run.accuracy, run.comparable, run.id) == (0.75, True, "f89b610d2f6d3d38")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"accuracy":0.75', '"accuracy":75', "accuracy"),
        ('"width":8', '"width":0', "layer 1"),
        ('"version":1', '"version":3', "Upgrade"),
        ('"version":1', '"version":2,"mixup":1', "mixup"),
        ("]}", "", "not a run"),
    ],
)
def test_one_faulty_line_imports_nothing(tmp_path, old, new, cause):
    (tmp_path / "runs.jsonl").write_text(f"{VERSION_1}\n{VERSION_1.replace(old, new)}\n")
    with pytest.raises(foretrain.InputError, match=f"line 2.*{cause}"):
        foretrain.import_experiments(tmp_path / "runs.jsonl")
    assert own_runs() == []


def test_an_export_never_loses_the_runs_of_an_earlier_one(tmp_path):
    path = tmp_path / "runs.jsonl"
    assert foretrain.export_experiments(path, dataset="cifar10").count == 26
    assert foretrain.export_experiments(path).count == 1196
    with pytest.raises(foretrain.InputError, match="1,196 runs that this export would drop"):
        foretrain.export_experiments(path, own=True)
    assert len(read_runs_file(path)) == 1196
    assert foretrain.export_experiments(path, own=True, force=True).count == 0
