"""What a table's columns mean. An Arrow table in memory stands for every kind of table."""

import pyarrow as pa
import pytest

from foretrain import InputError
from tests.data.sources.listed import read

FILES = [f"{n}.png" for n in range(12)]
LABELS = ["cat", "dog"] * 6


def listing(columns, **options):
    return read(pa.table({"file": FILES, "label": LABELS} | columns), **options)


def splits(found):
    return "".join(split[:2] or "--" for _, split in found.rows.values())


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("is_valid", [False] * 9 + [True] * 3, "tr" * 9 + "va" * 3),
        ("is_training_img", [1] * 5 + [0] * 7, "tr" * 5 + "te" * 7),
        ("isTest", ["No"] * 9 + ["Yes"] * 3, "tr" * 9 + "te" * 3),
        ("train", [1.0] * 9 + [0.0] * 3, "tr" * 9 + "te" * 3),
        ("partition", [0] * 8 + [1, 1, 2, 2], "tr" * 8 + "vavatete"),
    ],
)
def test_a_split_column_whose_meaning_is_plain(name, cells, expected):
    found = listing({name: cells})
    assert splits(found) == expected
    assert name in found.origin


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("split", [1] * 9 + [0] * 3, "tr" * 9 + "te" * 3),
        ("set", [1, 2, 3] * 4, "trvate" * 4),
        ("fold", [0, 1, 2, 3] * 3, "trtrtrte" * 3),
        ("is_valid", [True] * 11 + [False], "va" * 11 + "tr"),
    ],
)
def test_a_split_column_that_is_not_plain_is_named_and_can_be_chosen(name, cells, expected):
    found = listing({name: cells})
    assert splits(found) == "--" * 12
    assert name in found.warnings
    assert splits(listing({name: cells}, split=name)) == expected


def test_a_one_hot_column_called_train_is_a_class():
    found = read(pa.table({"file": FILES, "bus": [1, 0] * 6, "train": [0, 1] * 6}))
    assert list(found.rows.values()) == [("bus", ""), ("train", "")] * 6


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "subject", "Video", "slide_id", "group"])
def test_groups_are_found_by_a_plain_name(name):
    groups = listing({name: [None, *(n // 2 for n in range(1, 12))]}).listing.groups
    assert (groups.column, groups.names) == (name, [None, *"01122334455"])


@pytest.mark.parametrize(
    "columns", [{"subject": LABELS}, {"group": list("aabb") * 3}, {"site": list("aabbccddeeff")}]
)
def test_other_columns_give_groups_only_when_chosen(columns):
    ((name, cells),) = columns.items()
    assert listing(columns).groups is None
    assert listing(columns, group=name.upper()).listing.groups.names == cells


@pytest.mark.parametrize(
    "labels",
    [
        ["rust", "scab", "rust scab"],
        ["rust", "scab", "rust|scab"],
        ["['a']", "['b']", "['a', 'b']"],
        ["a b", "a c", "a b c", "a b c d", "a d", "b c"],
        [[0], [1], [0, 2]],
    ],
)
def test_several_labels_in_a_cell_are_refused(labels):
    with pytest.raises(InputError, match="multi-label"):
        listing({"label": (labels * 4)[:12]})


@pytest.mark.parametrize(
    "labels", [["dog", "hot dog", "sea lion"], ["tench, Tinca tinca", "maillot", "maillot, tank suit"]]
)
def test_a_name_of_several_words_is_one_label(labels):
    assert listing({"label": labels * 4}).listing.labels == labels * 4


@pytest.mark.parametrize(("others", "read_as"), [(["EU", "AS"], "NA"), (["cat", "dog"], "")])
def test_na_is_a_class_only_among_codes(others, read_as):
    found = listing({"label": [*others, "NA"] * 4})
    assert found.listing.labels == [*others, read_as] * 4
    assert "'NA'" in found.said


def test_patients_are_not_taken_for_the_labels():
    with pytest.raises(InputError, match="no column of labels"):
        read(pa.table({"file": FILES, "patient_id": [1, 2] * 6}))
    assert read(pa.table({"file": FILES, "subject": LABELS})).listing.labels == LABELS
