import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from foretrain import InputError, load
from tests.data.made import assert_same, encoded, pictures, said, write

X, Y = pictures(24), np.arange(24) % 3
CLEAN = load((X[:18], Y[:18], X[18:], Y[18:]))


def parquet(path, images, labels, names=None, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table({"img": [{"bytes": encoded(image), "path": None} for image in images], **more})
    if labels is not None:
        table = table.append_column("label", pa.array(labels))
    if names:
        features = {"img": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": names}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, path, row_group_size=5)
    return path


def test_parquet_shards_keep_their_order_and_their_label_numbers(tmp_path):
    names = ["zebra", "crane", "crane", "unused"]
    parquet(tmp_path / "data/train-00000-of-00002.parquet", X[:9], Y[:9], names)
    parquet(tmp_path / "data/train-00001-of-00002.parquet", X[9:18], Y[9:18], names)
    parquet(tmp_path / "data/test-00000-of-00001.parquet", X[18:], Y[18:], names)
    data = load(write(tmp_path, ["figure.png"]))
    assert data.classes == ("zebra", "crane (1)", "crane (2)", "unused")
    np.testing.assert_array_equal(data.train.images, X[:18])
    np.testing.assert_array_equal(data.train.labels, Y[:18])
    assert data.train.names[10] == "data/train-00001-of-00002.parquet[1]"
    sample = load(tmp_path, max_train=4)
    for name, image in zip(sample.train.names, sample.train.images, strict=True):
        np.testing.assert_array_equal(image, X[data.train.names.index(name)])


@pytest.mark.parametrize("hidden", [[-1] * 6, [None] * 6, None])
def test_hidden_test_labels_are_no_test_split(tmp_path, hidden):
    parquet(tmp_path / "train.parquet", X[:18], Y[:18], list("abc"))
    parquet(tmp_path / "test.parquet", X[18:], hidden, list("abc"), idx=list(range(6)))
    data = load(tmp_path)
    assert data.summary.n_train + data.summary.n_test == 18
    assert "they have no labels" in said(data)


@pytest.mark.parametrize("cells", [[encoded(image) for image in X], X.tolist()], ids=["bytes", "lists"])
def test_one_parquet_file_with_a_split_column(tmp_path, cells):
    pq.write_table(
        pa.table({"image": cells, "kind": Y, "split": ["train"] * 18 + ["test"] * 6}), tmp_path / "a.parquet"
    )
    assert_same(load(tmp_path / "a.parquet"), CLEAN)


def test_parquet_refusals(tmp_path):
    path = parquet(tmp_path / "a.parquet", X, None, fine_label=Y, coarse_label=Y // 2)
    with pytest.raises(InputError, match="'fine_label', 'coarse_label'"):
        load(path)
    assert len(load(path, label_column="coarse_label").classes) == 2
    with pytest.raises(InputError, match="no column of labels"):
        load(parquet(path, X, None))
    with pytest.raises(InputError, match="label 2 but only 2 class names"):
        load(parquet(path, X, Y, ["a", "b"]))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"Cannot read .*a\.parquet"):
        load(path)


def test_a_broken_shard_is_a_refusal(tmp_path):
    parquet(tmp_path / "train-0.parquet", X, Y)
    write(tmp_path, {"train-1.parquet": "version https://git-lfs.github.com/spec/v1\n"})
    with pytest.raises(InputError, match=r"train-1\.parquet"):
        load(tmp_path)


def test_two_configurations_are_not_mixed(tmp_path):
    for folder in ("full", "cropped"):
        parquet(tmp_path / folder / "train-0.parquet", X, Y)
    with pytest.raises(InputError, match="several datasets: 'cropped', 'full'"):
        load(tmp_path)


def test_the_larger_of_two_formats_is_read_and_that_is_said(tmp_path):
    parquet(write(tmp_path, [f"samples/{'ab'[n % 2]}/{n}.png" for n in range(22)]) / "train.parquet", X, Y)
    data = load(tmp_path)
    assert data.summary.n_train + data.summary.n_test == 24
    assert "ignored this: 22 images in class folders" in said(data)


@pytest.mark.parametrize("writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_files_as_hugging_face_saves_them(tmp_path, writer):
    for split, rows in (("train", slice(18)), ("test", slice(18, None))):
        table = pq.read_table(parquet(tmp_path / "whole", X[rows], Y[rows], list("012")))
        (tmp_path / "saved" / split).mkdir(parents=True)
        for name in ("data-00000-of-00001.arrow", "cache-0a1b.arrow"):
            with writer(str(tmp_path / "saved" / split / name), table.schema) as file:
                file.write_table(table, max_chunksize=4)
    assert_same(load(tmp_path / "saved"), CLEAN)


def test_parquet_partitioned_by_label(tmp_path):
    for label, name in enumerate(["bus", "train", "a%2Fb"]):
        parquet(tmp_path / f"label={name}/part-0.parquet", X[label == Y], None)
    data = load(tmp_path)
    assert data.classes == ("a/b", "bus", "train")
    assert (data.train.class_counts + data.test.class_counts).tolist() == [8, 8, 8]


def test_parquet_with_views_and_groups(tmp_path):
    images = pa.array([encoded(image) for image in X], pa.binary_view())
    columns = {"image": images, "label": Y, "patient": np.arange(24) // 2, "is_test": np.arange(24) >= 18}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    data = load(tmp_path)
    assert_same(data, CLEAN)
    assert len(data.group_names) == 12


def test_variants_of_a_split_are_not_merged(tmp_path):
    for name, rows in {
        "train": slice(18),
        "train_noisy": slice(9),
        "test": slice(18, None),
        "test_ood": slice(5),
    }.items():
        parquet(tmp_path / f"data/{name}-00000-of-00001-a1b2c3.parquet", X[rows], Y[rows])
    data = load(tmp_path)
    assert_same(data, CLEAN)
    assert "'train_noisy'" in said(data)
