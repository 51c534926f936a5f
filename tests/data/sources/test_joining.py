"""Tables and lists beside folders, laid out as public datasets are."""

import gzip
import json
import shutil

import numpy as np
import pytest

from foretrain import InputError
from tests.data.made import encoded, paths, write
from tests.data.sources.listed import PETS, lines, read, touch

FILES = paths(*(f"images/{pet}" for pet in PETS), count=12)
SHORT = {name: name.removeprefix("images/") for name in FILES}


def number(name):
    return int(name.rpartition("/")[2].split(".")[0].rpartition("_")[2])


def pet(name):
    return next(pet for pet in PETS if pet in name)


def expected(split_of, files=FILES, label_of=pet):
    return {name: (label_of(name), split_of(name)) for name in files}


def halves(name):
    return "train" if number(name) < 8 else "test"


def thirds(name, fold=0):
    return ("train", "val", "test")[(number(name) + fold) % 3]


def split_lists(pattern, line, split_of=halves):
    splits = set(map(split_of, FILES))
    return {
        pattern.format(split): lines(line(name) for name in FILES if split_of(name) == split)
        for split in splits
    }


@pytest.mark.parametrize(
    "place",
    [
        "{}.txt",
        "meta/{}.txt",
        "labels/{}1.txt",
        "splits/{}list01.txt",
        "{}_files.csv",
        "{}.list",
        "splits/{}",
        "splits/{}/list.txt",
    ],
)
@pytest.mark.parametrize(
    "line",
    [
        str,
        SHORT.get,
        lambda name: SHORT[name][:-4],
        lambda name: f"{SHORT[name]} {PETS.index(pet(name))}",
        lambda name: f"/old/home/{name}\t{pet(name)}",
    ],
    ids=["path", "ending", "stem", "numbered", "moved"],
)
def test_split_lists_give_the_authors_split(tmp_path, place, line):
    found = read(touch(tmp_path, FILES, split_lists(place, line) | {"meta/classes.txt": lines(PETS)}))
    assert found.rows == expected(halves)
    assert place.format("train") in found.origin
    assert not found.warnings


def test_of_several_folds_the_first_is_used(tmp_path):
    lists = {
        "labels/labels_joint_anno.txt": lines(
            f"{SHORT[name]} {pet(name)}{' dog' * (number(name) == 1)}" for name in FILES
        )
    }
    for fold in (1, 2, 10):
        lists |= split_lists(
            f"labels/{{}}{fold}.txt", SHORT.get, lambda name, fold=fold: thirds(name, fold - 1)
        )
    found = read(touch(tmp_path, FILES, lists))
    assert found.rows == expected(thirds)
    assert "'labels/train2.txt'" in found.said
    assert not found.warnings


def test_trainval_is_not_added_to_train(tmp_path):
    lists = split_lists("{}.txt", SHORT.get, thirds)
    found = read(touch(tmp_path, FILES, lists | {"trainval.txt": lists["train.txt"] + lists["val.txt"]}))
    assert found.rows == expected(thirds)
    assert found.count == len(FILES)


def test_shards_of_a_list_are_all_used_and_a_leak_stays(tmp_path):
    lists = {
        "train_0.txt": lines(FILES[:16]),
        "train_1.txt": lines(FILES[16:30]),
        "test.txt": lines(FILES[29:]),
    }
    assert read(touch(tmp_path, FILES, lists)).count == len(FILES) + 1


def test_a_lone_test_list_leaves_the_rest_for_training(tmp_path):
    found = read(touch(tmp_path, FILES, {"test.txt": split_lists("{}", str)["test"]}))
    assert found.rows == expected(lambda name: halves(name).replace("train", ""))


@pytest.mark.parametrize("name", ["test_errors.txt", "train_small.txt", "favourites.txt"])
def test_a_short_list_is_named_and_not_used(tmp_path, name):
    found = read(touch(tmp_path, FILES, {name: lines(FILES[::7])}))
    assert found.rows == expected(lambda _: "")
    assert name in found.warnings


def test_a_list_given_by_its_path_takes_labels_from_the_folders(tmp_path):
    found = read(
        touch(tmp_path, FILES, split_lists("{}.txt", lambda name: str(tmp_path / name))) / "train.txt"
    )
    assert found.rows == {
        str(tmp_path / name): (pet(name), "train") for name in FILES if halves(name) == "train"
    }
    assert "'test.txt'" in found.said


def test_lists_give_the_split_and_a_table_the_labels_and_groups(tmp_path):
    flat = [f"images/{pet}_{n}.png" for pet in PETS for n in range(12)]
    files = {
        f"{split}_list.txt": lines(name[7:] for name in flat if halves(name) == split)
        for split in ("train", "test")
    }
    files["entries.csv"] = lines(
        [
            "Image Index,Finding Labels,Patient ID,Sex",
            *(f"{name[7:]},{pet(name)},{number(name)},{'MF'[number(name) % 2]}" for name in flat),
        ]
    )
    found = read(touch(tmp_path, flat, files))
    assert found.rows == expected(halves, flat)
    assert found.groups == {name: str(number(name)) for name in flat}


def test_numbers_take_their_names_from_the_files_and_masks_are_no_photos(tmp_path):
    photos = [f"images/{pet}_{n}.jpg" for pet in PETS for n in range(12)]
    line = {name: f"{name[7:-4]} {3 - PETS.index(pet(name))} {1 + (pet(name) == 'dog')} 1" for name in photos}
    files = {f"annotations/trimaps/{name[7:-4]}.png": encoded(np.eye(8, dtype=np.uint8)) for name in photos}
    files["annotations/list.txt"] = lines(
        ["#Image CLASS-ID SPECIES BREED ID", "#ID: 1:37 Class ids", *line.values()]
    )
    for name, split in (("trainval", "train"), ("test", "test")):
        files[f"annotations/{name}.txt"] = lines(line[photo] for photo in photos if halves(photo) == split)
    found = read(touch(tmp_path, photos, files))
    assert found.rows == expected(halves, photos)
    assert found.listing.declared == ("fox", "dog", "cat")


@pytest.mark.parametrize("count", [3, 30, 300])
@pytest.mark.parametrize(
    ("table", "header", "line"),
    [
        ("val/val_annotations.txt", [], "val_{n}.JPEG\t{pet}\t{box}\t2\t30\t31"),
        ("val_labels.csv", ["ImageId,Class"], "val_{n},{pet}"),
        ("labels.csv", ["file,synset"], "val_{n}.JPEG,{pet}"),
        ("LOC_val_solution.csv", ["ImageId,PredictionString"], "val_{n},{pet} {box} 2 30 {n}"),
    ],
)
def test_class_folders_for_train_and_a_table_for_validation(tmp_path, count, table, header, line):
    train = [f"train/{pet}/images/{pet}_{n}.JPEG" for pet in PETS for n in range(12)]
    val = {f"val/images/val_{n}.JPEG": PETS[n % 3] for n in range(count)}
    files = {table: lines(header + [line.format(n=n, pet=PETS[n % 3], box=n % 4) for n in range(count)])}
    for each in PETS:
        files[f"train/{each}/{each}_boxes.txt"] = lines(
            f"{each}_{n}.JPEG\t{n % 2}\t{n % 3}\t{60 + n % 4}\t63" for n in range(12)
        )
    found = read(touch(tmp_path, [*train, *val, *paths("test/images")], files))
    rows = expected(lambda _: "train", train) | expected(lambda _: "val", val, val.get)
    assert found.rows == rows | dict.fromkeys(paths("test/images"), ("", "test"))
    assert not found.warnings


def test_a_partition_list_and_one_of_many_attributes(tmp_path):
    names = [f"img/{n:06}.jpg" for n in range(30)]
    flags = [f"{name[4:]}  {1 if n % 2 else -1} {1 if n % 3 else -1}  1" for n, name in enumerate(names)]
    files = {
        "Anno/list_attr.txt": lines(["30", "Smiling Young Male ", *flags]),
        "Eval/list_eval_partition.txt": lines(
            f"{name[4:]} {(n >= 20) + (n >= 25)}" for n, name in enumerate(names)
        ),
    }
    with pytest.raises(InputError, match=r"multi-label.*'Smiling', 'Young'"):
        read(touch(tmp_path, names, files))
    splits = ["train"] * 20 + ["val"] * 5 + ["test"] * 5
    assert read(tmp_path, label="Smiling").rows == {
        name: ("1" if n % 2 else "-1", splits[n]) for n, name in enumerate(names)
    }


def test_a_table_that_repeats_the_folders_beside_noisy_labels(tmp_path):
    names = paths(*(f"{split}/{pet}" for split in ("train", "val") for pet in PETS))
    rows = [f"{name},{pet(name)},{PETS[n % 3]},{name[0] == 'v'}" for n, name in enumerate(names)]
    table = lines(["path,noisy_labels_0,noisy_labels_50,is_valid", *rows])
    found = read(touch(tmp_path, names, {"noisy.csv": table}))
    assert found.rows == expected(lambda name: "train" if name[0] == "t" else "val", names)


def test_one_hot_tables_in_each_split_folder(tmp_path):
    names = [f"{split}/{pet}_{n}.jpg" for split in ("train", "valid") for pet in PETS for n in range(4)]
    files = {
        f"{split}/_classes.csv": lines(
            [
                "filename, cat, dog, fox",
                *(
                    f"{name[6:]}, " + ", ".join(str(int(each == pet(name))) for each in PETS)
                    for name in names
                    if split in name
                ),
            ]
        )
        for split in ("train", "valid")
    }
    assert read(touch(tmp_path, names, files)).rows == expected(
        lambda name: name[:5].removesuffix("id"), names
    )


def test_a_table_of_subjects_beside_class_folders(tmp_path):
    names = [f"imgs/train/{pet}/{pet}_{n}.jpg" for pet in PETS for n in range(12)]
    table = lines(
        ["subject,classname,img", *(f"p{number(name) % 2},{pet(name)},{name[15:]}" for name in names)]
    )
    found = read(touch(tmp_path, names + paths("imgs/test"), {"driver_imgs_list.csv": table}))
    assert found.groups == {name: f"p{number(name) % 2}" for name in names} | dict.fromkeys(
        paths("imgs/test")
    )
    only_groups = lines(["img,video_id", *(f"{name},{number(name)}" for name in names)])
    found = read(write(tmp_path, {"driver_imgs_list.csv": only_groups}))
    assert found.rows[names[0]] == ("cat", "train")
    assert found.groups[names[5]] == "5"


def test_lists_joined_by_an_id_are_refused(tmp_path):
    files = {
        "images.txt": lines(f"{n} {SHORT[name]}" for n, name in enumerate(FILES, 1)),
        "train_test_split.txt": lines(f"{n} {n % 2}" for n in range(1, len(FILES) + 1)),
    }
    with pytest.raises(InputError, match=r"images\.txt.*'train_test_split\.txt'.*join lists by an id"):
        read(touch(tmp_path, FILES, files))
    assert read(tmp_path, label="folder").rows == expected(lambda _: "")


def test_a_column_that_is_no_label_does_not_replace_the_folders(tmp_path):
    table = lines(["file,category", *(f"{name},{('photo', 'drawing')[number(name) % 2]}" for name in FILES)])
    with pytest.raises(InputError, match=r"credits\.csv.*do not match the class folders"):
        read(touch(tmp_path, FILES, {"credits.csv": table}))
    assert read(tmp_path, label="folder").rows == expected(lambda _: "")
    assert read(tmp_path, label="category").rows[FILES[1]] == ("drawing", "")


def test_a_table_that_corrects_the_folders_is_used_with_a_warning(tmp_path):
    table = lines(["file,label", *(f"{name},{'dog' if name == FILES[0] else pet(name)}" for name in FILES)])
    found = read(touch(tmp_path, FILES, {"fixed.csv": table}))
    assert found.rows[FILES[0]] == ("dog", "")
    assert "do not match the class folders" in found.warnings


def test_names_that_several_folders_share_are_refused(tmp_path):
    table = lines(["image,label", *(f"{n}.png,{PETS[n % 3]}" for n in range(5))])
    with pytest.raises(InputError, match="several files"):
        read(touch(tmp_path, paths("set_1", "set_2"), {"labels.csv": table}))


def test_labels_beside_a_table_of_other_facts(tmp_path):
    names = paths("images", count=12)
    files = {
        "truth.csv": lines(["image,cat,dog", *(f"{n},{n % 2},{1 - n % 2}" for n in range(12))]),
        "metadata.csv": lines(
            ["image,sex,site,lesion_id", *(f"{n},{n % 3},{n // 6},L{n // 2}" for n in range(12))]
        ),
    }
    found = read(touch(tmp_path, names, files))
    assert found.rows == {name: (("dog", "cat")[number(name) % 2], "") for name in names}
    assert found.groups[names[3]] == "L1"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("split.json", json.dumps({"train": [[name, 0] for name in FILES]})),
        ("meta/train.json", json.dumps([name[:-4] for name in FILES])),
        ("annotations.xml", "".join(f'<image name="{name}"/>' for name in FILES)),
        ("train_list.mat", "MATLAB"),
        ("labels.csv.gz", gzip.compress(lines(FILES).encode(), mtime=0)),
        ("test.txt", lines(FILES).encode("utf-16")),
        ("labels.csv", lines(["file,label", *(f"gone{n}.png,cat" for n in range(9))])),
    ],
)
def test_a_file_that_cannot_be_used_is_named(tmp_path, name, content):
    found = read(touch(tmp_path, FILES, {name: content}))
    assert found.rows == expected(lambda _: "")
    assert name in found.warnings


def test_files_about_other_things_raise_no_alarm(tmp_path):
    files = {
        "README.txt": "See images/cat/0.png, which is a cat.\n",
        "LICENSE.txt": lines(f"{name} CC-BY by someone" for name in FILES),
        "train_log.txt": lines(f"epoch {n}, loss 0.{n}" for n in range(10)),
        "results.csv": lines(["epoch,stage", *(f"{n},{n // 6}" for n in range(12))]),
        "config.json": json.dumps({"sizes": list(range(30))}),
        **{f"{name[:-4]}.txt": "0 0.5 0.5 0.2 0.2\n" for name in FILES},
    }
    found = read(touch(tmp_path, FILES, files))
    assert found.rows == expected(lambda _: "")
    assert not found.said


def test_a_table_of_icons_adds_no_classes(tmp_path):
    files = split_lists("{}.txt", lambda name: f"{name}, {PETS.index(pet(name))}, 0")
    files["classes.csv"] = lines(["class name,icon", *(f"A {pet},icons/{pet}.png" for pet in PETS)])
    found = read(touch(tmp_path, FILES + [f"icons/{pet}.png" for pet in PETS], files))
    assert found.rows == expected(halves, label_of=lambda name: str(PETS.index(pet(name))))


def test_tables_of_two_datasets_are_not_mixed(tmp_path):
    table = lines(["file,label", *(f"{n}.png,{n % 2}" for n in range(5))])
    with pytest.raises(InputError, match="several datasets"):
        read(touch(tmp_path, paths("a/train", "b/train"), {"a/train.csv": table, "b/train.csv": table}))


def test_paths_from_a_root_that_the_list_leaves_out(tmp_path):
    found = read(touch(tmp_path, FILES, split_lists("{}.txt", lambda name: f"/{SHORT[name]}")))
    assert found.rows == expected(halves)


@pytest.mark.parametrize("header", [[], ["file,label,mode"]])
def test_a_column_of_split_names_needs_no_usual_name(tmp_path, header):
    table = lines(header + [f"{name},{pet(name)},{halves(name)}" for name in FILES])
    assert read(touch(tmp_path, FILES, {"all.csv": table})).rows == expected(halves)


def test_a_broken_training_list_is_refused(tmp_path):
    lists = split_lists("{}.txt", lambda name: f"{name},{pet(name)}")
    with pytest.raises(InputError, match=r"train\.txt.*Expected 2 columns"):
        read(touch(tmp_path, FILES, lists | {"train.txt": lists["train.txt"] + "a,b,c\n"}))


def test_a_test_table_of_placeholders_has_no_labels(tmp_path):
    names = paths("train", "test", count=12)
    files = {
        "train.csv": lines(["id,label", *(f"{n},{n % 2}" for n in range(12))]),
        "test.csv": lines(["id,label", *(f"{n},0" for n in range(12))]),
    }
    assert read(touch(tmp_path, names, files)).listing.labels == ["0", "1"] * 6 + [""] * 12


def test_labels_in_the_order_of_the_images_are_named(tmp_path):
    names = paths("train/cat", "train/dog", "val")
    assert (
        "val_ground_truth.txt"
        in read(touch(tmp_path, names, {"val_ground_truth.txt": lines("01101")})).warnings
    )


def test_batch_folders_are_no_classes_beside_labels_that_are_not_read(tmp_path):
    names = paths("batch_1", "batch_2")
    with pytest.raises(InputError, match=r"labels\.json"):
        read(touch(tmp_path, names, {"labels.json": json.dumps(dict.fromkeys(names, "cat"))}))


@pytest.mark.parametrize("seed", range(25))
def test_any_way_to_write_a_division_gives_it_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    separator, header, packed = rng.choice(list(" ,;\t")), rng.random() < 0.5, rng.random() < 0.3
    home, ending = rng.choice(["", "meta/"]), rng.choice([".txt", ".csv"])
    spelling = [str, lambda name: name[7:], lambda name: name[7:-4]][rng.integers(3)]
    truth = {
        f"images/p{n}.png": (PETS[n % 3], ("train", "val", "test")[n // 12]) for n in rng.permutation(36)
    }
    files = dict.fromkeys(truth, "")
    for split in ("train", "val", "test"):
        rows = [(spelling(name), label) for name, (label, own) in truth.items() if own == split]
        files[f"{home}{split}{ending}"] = lines(map(separator.join, [("image", "label")] * header + rows))
    source = write(tmp_path / "pets", files)
    assert read(shutil.make_archive(source, "zip", source) if packed else source).rows == truth
