import os
import subprocess
import sys
import time

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from foretrain.data import identity as module
from foretrain.data.identity import fingerprint
from tests.data.made import paths, write


def overwrite_in_disguise(path):
    """Other content, with the same size and time."""
    before = path.stat()
    time.sleep(0.02)  # file times tick coarsely
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("most_hashed", [100, 0], ids=["by content", "by size and time"])
def test_every_change_is_noticed(tmp_path, monkeypatch, most_hashed):
    monkeypatch.setattr(module, "MAX_HASHED_FILES", most_hashed)
    seen = [fingerprint(write(tmp_path, paths("a", "b")))]
    assert fingerprint(write(tmp_path, {"report.html": "x", "a/.DS_Store": "x"})) == seen[0]
    for change in (
        lambda: overwrite_in_disguise(tmp_path / "a/0.png"),
        lambda: write(tmp_path, ["b/new.png"]),
        lambda: (tmp_path / "a/1.png").rename(tmp_path / "b/11.png"),
        lambda: (tmp_path / "a").rename(tmp_path / "c"),
        lambda: (tmp_path / "c/2.png").unlink(),
    ):
        change()
        seen.append(fingerprint(tmp_path))
    assert len(set(seen)) == 6


def test_touching_a_file_changes_nothing(tmp_path):
    before = fingerprint(write(tmp_path, paths("a", "b")))
    os.utime(tmp_path / "a/0.png", (1, 1))
    assert fingerprint(tmp_path) == before


@pytest.mark.parametrize("given", ["tables", "tables/labels.csv"])
def test_images_that_a_table_names_count_wherever_they_lie(tmp_path, given):
    write(tmp_path, paths("images"))
    write(
        tmp_path,
        {"tables/labels.csv": "file,label\n" + "".join(f"../{name},a\n" for name in paths("images"))},
    )
    before = fingerprint(tmp_path / given)
    overwrite_in_disguise(tmp_path / "images/3.png")
    assert fingerprint(tmp_path / given) != before


@pytest.mark.parametrize("given", ["tables", "tables/train.{}"])
@pytest.mark.parametrize(
    ("ending", "save"), [("parquet", parquet.write_table), ("arrow", feather.write_feather)]
)
def test_images_that_hugging_face_cells_name_by_path_count(tmp_path, given, ending, save):
    names = paths("images")
    write(tmp_path, names).joinpath("tables").mkdir()
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    cells = pa.array([{"bytes": None, "path": f"../{name}"} for name in names], kind)
    save(pa.table({"image": cells, "label": ["a"] * len(names)}), tmp_path / f"tables/train.{ending}")
    before = fingerprint(source := tmp_path / given.format(ending))
    assert fingerprint(source) == before
    overwrite_in_disguise(tmp_path / "images/3.png")
    assert fingerprint(source) != before


@pytest.mark.parametrize("name", ["train.parquet", "train.arrow"])
def test_a_path_after_many_embedded_images_counts(tmp_path, name):
    write(tmp_path, paths("images"))
    cells = [{"bytes": b"image", "path": None}] * 300 + [{"bytes": None, "path": "images/3.png"}]
    rows, table = pa.table({"image": cells}), tmp_path / name
    if table.suffix == ".parquet":
        parquet.write_table(rows, table, row_group_size=100)
    else:
        feather.write_feather(rows, table, chunksize=100)
    before = fingerprint(table)
    overwrite_in_disguise(tmp_path / "images/3.png")
    assert fingerprint(table) != before


def test_the_labels_beside_an_idx_file_count(tmp_path):
    write(tmp_path, {"train-images-idx3-ubyte": "ab", "train-labels-idx1-ubyte": "cd"})
    before = fingerprint(tmp_path / "train-images-idx3-ubyte")
    overwrite_in_disguise(tmp_path / "train-labels-idx1-ubyte")
    assert fingerprint(tmp_path / "train-images-idx3-ubyte") != before


@pytest.mark.parametrize(
    "name",
    [
        "meta/train.txt",
        "a.jsonl",
        "a.xlsx",
        "train/data.arrow",
        "a.tar",
        "a/0.cls",
        "export.json",
        "batches.meta.txt",
    ],
)
def test_every_kind_of_file_that_is_read_counts(tmp_path, name):
    before = fingerprint(write(write(tmp_path, paths("a")), {name: "one"}))
    assert fingerprint(write(tmp_path, {name: "two"})) != before


@pytest.mark.parametrize(
    ("table", "line"),
    [
        ("list.txt", "{} a"),
        ("list.txt", "../pets/images/{} a"),
        ("labels.csv", "a,.hidden/{}"),
        ("labels.jsonl", '{{"file": "..\\/pets\\/images\\/{}", "label": "a"}}'),
    ],
)
def test_the_images_of_any_table_count(tmp_path, table, line):
    folder = "pets/.hidden" if "hidden" in line else "pets/images"
    home = "out" if ".." in line else "pets"
    write(
        write(tmp_path, paths(folder)),
        {f"{home}/{table}": "".join(line.format(f"{n}.png") + "\n" for n in range(5))},
    )
    sources = [tmp_path / home, tmp_path / home / table]
    before = set(map(fingerprint, sources))
    overwrite_in_disguise(tmp_path / folder / "3.png")
    assert not before & set(map(fingerprint, sources))


def test_usual_tables_need_no_slow_import(tmp_path):
    files = {
        "pets/labels.csv": "id,label\n0,a\n",
        "pets/train.txt": "images/0.png 1\n",
        "out/clean.csv": '"path","label"\n"../pets/images/0.png","a"\n',
    }
    write(write(tmp_path, paths("pets/images")), files)
    script = "import sys, foretrain.data.identity as m; [*map(m.identity, sys.argv[1:])]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, "pets", *files], cwd=tmp_path, text=True)
    assert "pyarrow" not in loaded.split()
