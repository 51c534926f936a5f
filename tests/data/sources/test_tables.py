import json
import os
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from foretrain import InputError, load
from tests.core.workbooks import workbook
from tests.data.made import labelled, paths, pictures, said, write
from tests.data.sources.listed import lines, read, touch

NAMES = [f"{number:03}" for number in range(20)]
TRUTH = {f"images/{name}.png": ("cat", "dog")[number % 2] for number, name in enumerate(NAMES)}


def both(data):
    return labelled(data, "train") | labelled(data, "test")


def table(header, line, separator=","):
    rows = [
        line.format(name=name, label=label, n=n)
        for n, (name, label) in enumerate(zip(NAMES, TRUTH.values(), strict=True))
    ]
    return "\n".join([header, *rows] if header else rows).replace(",", separator) + "\n"


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path, list(TRUTH))


@pytest.mark.parametrize(
    "text",
    [
        table("file,label", "images/{name}.png,{label}"),
        table("id,breed", "{name},{label}"),
        table("Class,Image", "{label},{name}.PNG", "\t"),
        table("file,label", "images\\{name}.png, {label} ", ";"),
        table("path,label", "/home/someone/old/{name}.png,{label}"),
        table("path,label", "./data/images/{name}.png,{label}"),
        table(",file,width,label", "{n},{name}.png,32,{label}"),
        table("file,kind,note", "{name}.png,{label},photo {n}"),
        table("", "images/{name}.png,{label}"),
        "\ufeffMy labels\r\n\r\n" + table("file,label", "{name}.png,{label}").replace("\n", "\r\n\r\n"),
    ],
)
@pytest.mark.parametrize("given", ["", "labels.csv"])
def test_a_table_as_people_write_it(folder, text, given):
    data = load(write(folder, {"labels.csv": text}) / given)
    assert both(data) == TRUTH
    assert data.skipped == ()


def test_a_table_in_a_zip(folder, tmp_path_factory):
    write(folder, {"labels.csv": table("id,label", "{name},{label}")})
    path = tmp_path_factory.mktemp("zip") / "a.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for file in folder.rglob("*.*"):
            archive.write(file, file.relative_to(folder))
    assert both(load(path)) == TRUTH


def test_a_parquet_table_of_paths(folder):
    pq.write_table(pa.table({"path": list(TRUTH), "label": list(TRUTH.values())}), folder / "labels.parquet")
    assert both(load(folder)) == both(load(folder / "labels.parquet")) == TRUTH


def test_a_split_column(folder):
    splits = ["Train"] * 12 + ["valid"] * 4 + ["TEST"] * 4
    rows = [f"{name},{label},{split}" for (name, label), split in zip(TRUTH.items(), splits, strict=True)]
    data = load(write(folder, {"labels.csv": "\n".join(["file,label,data set", *rows])}))
    np.testing.assert_array_equal(data.train.images, pictures(12))
    assert list(data.test.names) == list(TRUTH)[16:]


def test_ambiguous_columns_are_named_and_a_flag_chooses(folder):
    rows = [f"{name},{label},{'old' if n < 10 else 'young'}" for n, (name, label) in enumerate(TRUTH.items())]
    write(folder, {"labels.csv": "\n".join(["file,species,age", *rows])})
    with pytest.raises(InputError, match=r"'species', 'age'. Choose one with `label_column`"):
        load(folder)
    assert both(load(folder, label_column="Species")) == TRUTH
    with pytest.raises(InputError, match="no column 'colour'"):
        load(folder, label_column="colour")
    with pytest.raises(InputError, match="name no splits"):
        load(folder, label_column="species", split_column="age")


def test_one_hot_columns(folder):
    rows = [f"{name},{float(label == 'cat')},{float(label == 'dog')}" for name, label in TRUTH.items()]
    assert both(load(write(folder, {"truth.csv": "\n".join(["image,cat,dog", *rows])}))) == TRUTH


def test_hugging_face_metadata_in_each_split(tmp_path):
    write(tmp_path, paths("train", "test", count=4))
    lines = "file_name,label\n0.png,{0}\n1.png,{1}\n2.png,{0}\n3.png,{1}\n"
    data = load(
        write(
            tmp_path,
            {"train/metadata.csv": lines.format(1, 2), "test/metadata.csv": lines.format("2.0", "1.0")},
        )
    )
    assert labelled(data, "train") == dict(zip(paths("train", count=4), "1212", strict=True))
    assert labelled(data, "test") == dict(zip(paths("test", count=4), "2121", strict=True))


def test_a_competition_download(tmp_path):
    write(tmp_path, paths("train_images", "test_images", count=10))
    ids = range(10)
    files = {
        "train.csv": "id,label\n" + "".join(f"{n},{n % 2}\n" for n in ids),
        "test.csv": "id\n" + "".join(f"{n}\n" for n in ids),
        "sample_submission.csv": "id,label\n" + "".join(f"{n},0\n" for n in ids),
    }
    data = load(write(tmp_path, files))
    assert both(data) == {f"train_images/{n}.png": str(n % 2) for n in ids}
    assert "10 images in the split 'test': they have no labels" in said(data)


def test_missing_files_and_empty_labels_are_said(folder):
    text = (
        table("file,label", "images/{name}.png,{label}").replace("000.png,cat", "000.png,")
        + "images/gone.png,cat\n"
    )
    data = load(write(folder, {"labels.csv": text}))
    assert [(each.path, each.reason) for each in data.skipped] == [
        ("images/gone.png", "named in labels.csv, but not found")
    ]
    assert "1 image whose label is missing" in said(data)
    assert len(both(data)) == 19


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path):
    names = paths("cat", "dog")
    write(tmp_path, names[:-1])
    text = "file,label\n" + "".join(f"{name},{name[:3]}\n" for name in names)
    assert [each.path for each in load(write(tmp_path, {"labels.csv": text})).skipped] == ["dog/4.png"]


def test_a_table_of_other_things_leaves_class_folders_alone(tmp_path):
    names = paths("cat", "dog")
    captions = "file_name,text\n" + "".join(f"{name},photo {n}\n" for n, name in enumerate(names))
    write(
        write(tmp_path, names), {"metadata.csv": captions, "results.csv": "epoch,loss\n1,0.5\n2,0.4\n3,0.3\n"}
    )
    assert both(load(tmp_path)) == {name: name[:3] for name in names}


def test_folders_and_a_table_that_disagree_need_a_choice(tmp_path):
    names = paths("part1", "part2", count=6)
    text = "file,dx\n" + "".join(f"{name},{'ab'[n % 2]}\n" for n, name in enumerate(names))
    write(write(tmp_path, names), {"metadata.csv": text})
    with pytest.raises(InputError, match="'folder', 'dx'"):
        load(tmp_path)
    assert load(tmp_path, label_column="dx").classes == ("a", "b")
    assert load(tmp_path, label_column="folder").classes == ("part1", "part2")


def test_two_tables_for_the_same_images_must_agree(folder):
    text = table("file,label", "{name}.png,{label}")
    data = load(write(folder, {"labels.csv": text, "labels_old.csv": text}))
    assert both(data) == TRUTH
    assert "labels_old.csv" in said(data)
    with pytest.raises(InputError, match="Several tables"):
        load(write(folder, {"labels_old.csv": text.replace("cat", "dog", 1)}))


def test_an_image_with_several_labels_is_refused(folder):
    text = table("file,label", "{name}.png,{label}") + "".join(f"{name}.png,pet\n" for name in NAMES[:12])
    with pytest.raises(InputError, match="several labels"):
        load(write(folder, {"labels.csv": text}))


def test_a_table_whose_images_are_elsewhere(tmp_path):
    with pytest.raises(InputError, match="names image files that exist"):
        load(write(tmp_path, {"labels.csv": table("file,label", "{name}.png,{label}")}) / "labels.csv")


def test_a_test_table_without_the_labels_has_none(tmp_path):
    write(tmp_path, paths("a", "b", count=10))
    train = "file,sex,label\n" + "".join(f"a/{n}.png,{n % 2},{n // 5}\n" for n in range(10))
    test = "file,sex\n" + "".join(f"b/{n}.png,{n % 2}\n" for n in range(10))
    assert both(load(write(tmp_path, {"train.csv": train, "test.csv": test}))) == {
        f"a/{n}.png": str(n // 5) for n in range(10)
    }


def test_a_short_list_saved_beside_class_folders_is_not_the_dataset(tmp_path):
    names = paths("cat", "dog")
    data = load(write(write(tmp_path, names), {"suspects.csv": "path,label\ncat/1.png,dog\ndog/1.png,cat\n"}))
    assert both(data) == {name: name[:3] for name in names}
    assert "Ignored 'suspects.csv'" in said(data)


def test_a_class_called_train_in_a_table(tmp_path):
    names = paths("bus", "train")
    write(write(tmp_path, names), {"labels.csv": "file,label\n" + "".join(f"{n},{n[:-6]}\n" for n in names)})
    assert both(load(tmp_path)) == {name: name[:-6] for name in names}


def test_numbers_as_spreadsheets_write_them(folder):
    cells = ["1", "2.0", "1.00E+00", "\uff12", "NaN", "#N/A", *["1", "2"] * 7]
    rows = [f"{name},{cell}" for name, cell in zip(TRUTH, cells, strict=True)]
    data = load(write(folder, {"labels.csv": "\n".join(["file,label", *rows])}))
    assert [both(data).get(name) for name in TRUTH] == [*"1212", None, None, *"12" * 7]


def test_a_split_column_with_its_own_word_for_training(folder):
    rows = [
        f"{name},{label},{'learn' if n < 14 else 'test'}" for n, (name, label) in enumerate(TRUTH.items())
    ]
    data = load(write(folder, {"labels.csv": "\n".join(["file,label,split", *rows])}))
    assert list(data.test.names) == list(TRUTH)[14:]
    assert "'learn' is used for training" in said(data)


def test_a_list_of_suspects_beside_the_table_is_not_taken_for_labels(tmp_path):
    rows = "".join(f"{path},{label}\n" for path, label in TRUTH.items())
    suspects = "path,split,label,suggested,margin\nimages/000.png,train,cat,dog,1.5\n"
    write(write(tmp_path, list(TRUTH)), {"labels.csv": "file,label\n" + rows, "doubts.csv": suspects})
    data = load(tmp_path)
    assert labelled(data, "train") | labelled(data, "test") == TRUTH


def labels(source, **options):
    return {name: label for name, (label, _) in read(source, **options).rows.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "metadata.jsonl",
            lines(json.dumps({"file_name": path, "label": pet}) for path, pet in TRUTH.items()),
        ),
        ("labels.xlsx", workbook({"Labels": [["Pets"], [], ["file", "label"], *TRUTH.items()]})),
        ("list.txt", table("", "images/{name}.png,{label}", " ")),
        ("list.txt", table("", "{label},images/{name}.png", "   ")),
        ("list.txt", table("", "{name},{label}", "\t")),
        ("list.txt", table("# pets", "{name},{label}", " ")),
        ("list.txt", table("file,label", "{name}.png,{label}", " ")),
        ("list.lst", table("", "{n},{label},{name}.png", "\t")),
        ("export.csv", table("id,image,choice", "{n},/data/upload/3/0a1b2c3d-{name}.png,{label}")),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("by_path", [False, True])
def test_every_format_gives_the_same_labels(tmp_path, name, content, by_path):
    touch(tmp_path, TRUTH, {name: content})
    assert labels(tmp_path / name if by_path else tmp_path) == TRUTH


def test_paths_and_labels_with_spaces_in_a_list(tmp_path):
    truth = {f"my photos/IMG ({n}).jpg": ("pug", "great dane")[n % 2] for n in range(8)}
    assert labels(touch(tmp_path, truth, {"list.txt": lines(map(" ".join, truth.items()))})) == truth


def test_a_sheet_for_each_split(tmp_path):
    rows = list(TRUTH.items())
    sheets = {"Train": [["file", "label"], *rows[:15]], "Test": [["file", "label"], *rows[15:]]}
    found = read(touch(tmp_path, TRUTH, {"pets.xlsx": workbook(sheets)}))
    assert found.rows == {name: (pet, "train" if n < 15 else "test") for n, (name, pet) in enumerate(rows)}


def test_an_unused_column_of_far_times(tmp_path):
    times = pa.array([2**62] * 20, pa.timestamp("us"))
    pq.write_table(
        pa.table({"at": times, "file": list(TRUTH), "pet": list(TRUTH.values())}), tmp_path / "a.parquet"
    )
    assert labels(touch(tmp_path, TRUTH)) == TRUTH


@pytest.mark.parametrize("absolute", [False, True])
def test_a_table_outside_the_dataset(tmp_path, absolute):
    names = [f"{folder}/{n}.png" for folder in ("cat", os.fsdecode(b"caf\xe9")) for n in range(4)]
    start = f"{touch(tmp_path / 'pets', names)}/" if absolute else "../pets/"
    cells = [start + name.replace("\udce9", "\\xe9") for name in names]
    rows = [
        f"{cell},{n // 4},{('train', 'test')[n % 2]},,{cells[0] * (n == 1)}" for n, cell in enumerate(cells)
    ]
    touch(tmp_path / "pets", names)
    found = read(
        write(tmp_path, {"out/clean.csv": lines(["path,label,split,group,copy_of", *rows])}) / "out/clean.csv"
    )
    assert found.rows == {cell: (str(n // 4), ("train", "test")[n % 2]) for n, cell in enumerate(cells)}
    assert not found.said
