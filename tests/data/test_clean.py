import csv
import json
import os
import shutil

import numpy as np
import pytest

from foretrain import InputError, check, load
from foretrain.data.clean import CleanTable
from tests.data.made import assert_same, encoded, paths, picture, pictures, write

FOLDERS = ("train/cat", "train/dog", "test/cat", "test/dog")


def rows_of(table):
    with table.open(newline="", encoding="utf-8") as file:
        return {row["path"]: row for row in csv.DictReader(file)}


def test_each_fault_is_mended_and_the_table_reads_back_clean(tmp_path, command):
    root = write(tmp_path / "pets", paths(*FOLDERS, count=10))
    extras = {
        "train/cat/again.png": encoded(picture(0)),
        "train/dog/a_cat.jpg": encoded(picture(1), "JPEG", quality=95),
        "test/cat/exact.bmp": encoded(picture(2), "BMP"),
        "test/dog/near.jpg": encoded(picture(10, (300, 300)), "JPEG"),
        "test/dog/empty.png": b"",
    }
    before = {file: file.read_bytes() for file in write(root, extras).rglob("*.*")}
    out = tmp_path / "clean.csv"
    code, shown, _ = command("check", root, "--out", out, "--json")
    assert code == 0
    assert CleanTable(**json.loads(shown)["clean"]) == CleanTable(str(out), 20, 20, 1, False, 2, 2)
    rows = rows_of(out)
    expected = {*paths(*FOLDERS, count=10), "test/dog/near.jpg"} - {"train/cat/1.png"}
    assert set(rows) == {f"pets/{name}" for name in expected}
    near = rows["pets/test/dog/near.jpg"]
    assert (near["label"], near["split"]) == ("dog", "train")
    assert [path for path, row in rows.items() if row["copies"]] == ["pets/train/dog/0.png", near["path"]]
    again = check(out)
    assert (again.leaked, again.skipped, again.dataset.n_train, again.dataset.n_test) == (0, [], 20, 20)
    assert not any(each.warning for each in again.findings)
    assert before == {file: file.read_bytes() for file in root.rglob("*.*")}
    assert "Clean table" in command("check", root, "--out", out)[1]


@pytest.mark.parametrize("out", ["clean.csv", "elsewhere/deeper/test.csv"])
def test_a_sound_dataset_reads_back_the_same(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / " data", paths("=1+1", "고양이", 'a, "b"', "007", "None", "-1x", count=6))
    check(" data", out=out, seed=3)
    assert_same(load(out), load(" data", seed=3))


def test_a_test_source_is_listed_too(tmp_path):
    write(tmp_path, paths(*FOLDERS))
    check(tmp_path / "train", test=tmp_path / "test", out=tmp_path / "out/clean.csv")
    assert_same(load(tmp_path / "out/clean.csv"), load(tmp_path / "train", test=tmp_path / "test"))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_test_split_that_mostly_leaks_is_held_out_anew(tmp_path, kind):
    root = write(tmp_path / "data", paths("train/cat", "train/dog", count=20))
    copies = {f"test/{('cat', 'dog')[n // 20]}/{n}.jpg": encoded(picture(n), kind) for n in range(0, 40, 2)}
    write(root, {**copies, "test/cat/new.png": encoded(picture(99))})
    clean = check(root, out=tmp_path / "clean.csv").clean
    assert clean.new_split and 0.15 < clean.n_test / (clean.n_train + clean.n_test) < 0.25
    assert check(tmp_path / "clean.csv").leaked == 0


def test_a_group_that_straddles_the_split_moves_to_train(tmp_path):
    lines = [f"{n}.png,{n % 2},p{n // 4},{'train' if n < 26 else 'test'}" for n in range(40)]
    write(tmp_path / "data", {f"{n}.png": encoded(picture(n)) for n in range(40)})
    write(tmp_path / "data", {"labels.csv": "\n".join(["file,label,who,split", *lines])})
    assert check(tmp_path / "data", group_column="who", out=tmp_path / "clean.csv").clean.moved == 2
    data = load(tmp_path / "clean.csv")
    assert {data.group_names[group] for group in data.test.groups} == {"p7", "p8", "p9"}


def test_any_file_name_reads_back_and_a_class_that_may_not_is_said(tmp_path):
    write(tmp_path / "data", [*paths("a", "b", "null"), os.fsdecode(b"a/caf\xe9.png")])
    result = check(tmp_path / "data", out=tmp_path / "clean.csv")
    assert len(rows_of(tmp_path / "clean.csv")) == 16
    data = load(tmp_path / "clean.csv")
    assert any("caf" in name for split in (data.train, data.test) for name in split.names)
    assert any("'null'" in each.message for each in result.findings)


def test_refusals_write_nothing(tmp_path):
    root, out = write(tmp_path / "data", paths("a", "b")), tmp_path / "clean.csv"
    same = write(tmp_path / "same", {name: encoded(picture(0)) for name in paths("a", "b")})
    cases = [
        (shutil.make_archive(tmp_path / "data", "zip", root), out, "Unpack"),
        ((pictures(10), np.arange(10) % 2), out, "Unpack"),
        (load(root, max_train=4), out, "sample"),
        (same, out, "too few"),
        (root, root / "clean.csv", "would change"),
        (root, tmp_path / "clean.xlsx", "CSV"),
        (root, 3, "Give a path"),
    ]
    for source, path, words in cases:
        with pytest.raises(InputError, match=words):
            check(source, out=path)
    assert not list(tmp_path.rglob("clean.*"))
    out.write_text("mine")
    with pytest.raises(InputError, match="force"):
        check(root, out=out)
    check(root, out=out, force=True)
    assert len(rows_of(out)) == 10
