import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretrain.core.errors import InputError
from foretrain.core.tables import read_sheets, read_table, write_csv
from tests.core.workbooks import workbook

CLEAN = "id,label,note\n007,cat,\n008,고양이,NA\n009,dog,x\n"
EXPECTED = {"id": ["007", "008", "009"], "label": ["cat", "고양이", "dog"], "note": [None, "NA", "x"]}


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **limit):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **limit).to_pydict()

    return read


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", " , "),
        CLEAN.rstrip(),
        "\n\n" + CLEAN,
        "My labels\n" + CLEAN,
        "My labels,,\n,,\n" + CLEAN,
        "Labels, second batch\n\n" + CLEAN,
        '"A title of\ntwo lines"\n' + CLEAN,
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, text, separator):
    assert read(text.replace(",", separator)) == EXPECTED


def test_commas_inside_cells_do_not_decide_the_separator(read):
    assert read("a;b\n0,5;0,25\n1,5;2,5\n") == {"a": ["0,5", "1,5"], "b": ["0,25", "2,5"]}
    assert read('a,b\n"x;y;z",1\n"u;v;w",2\n') == {"a": ["x;y;z", "u;v;w"], "b": ["1", "2"]}


def test_an_unnamed_index_is_named_by_position(read):
    assert read(",a\n0,x\n1,y\n") == {"column 1": ["0", "1"], "a": ["x", "y"]}


def test_a_lone_column_keeps_its_missing_values(read):
    assert read('a\nx\n""\n\ny\n') == {"a": ["x", None, "y"]}


def test_a_header_alone_is_an_empty_table(read):
    assert read("a,b\n") == {"a": [], "b": []}


def save_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def save_lines(table, path):
    path.write_text("\ufeff" + "".join(json.dumps(row) + "\r\n\r\n" for row in table.to_pylist()), "utf-8")


TYPED = {
    "t.parquet": pyarrow.parquet.write_table,
    "t.feather": pyarrow.feather.write_feather,
    "t.arrow": save_stream,
    "t.jsonl": save_lines,
}


@pytest.mark.parametrize("name", TYPED)
def test_typed_formats_keep_their_types(tmp_path, read, name):
    columns = {"id": [7, 8, 9], "label": ["007", None, "고양이"]}
    TYPED[name](pa.table(columns), tmp_path / name)
    assert read(None, name) == columns
    with pytest.raises(InputError, match="limit of 1 rows"):
        read(None, name, most_rows=1)


def test_a_workbook_reads_as_its_csv(read):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    assert read(workbook({"Notes": [["Read me"]], "Data": [["My labels"], [], *rows]}), "t.xlsx") == EXPECTED
    assert read(workbook({"Data": [["a", "b"], [1, 0.5]]}), "t.xlsx") == {"a": ["1"], "b": ["0.5"]}
    with pytest.raises(InputError, match="the sheets 'One', 'Two'"):
        read(workbook({"One": rows, "Two": rows}), "t.xlsx")


def test_rows_past_the_limit_are_refused_unread(tmp_path, read):
    assert len(read("a\n" + "1\n" * 10, most_rows=10)["a"]) == 10
    file = io.BytesIO(b"a\n" + b"1\n" * 5_000_000)
    with pytest.raises(InputError, match="limit of 10 rows"):
        read_sheets("t.csv", file, 10)
    assert file.tell() <= 1 << 20


def test_names_that_are_not_utf8_are_written_apart(tmp_path, read):
    write_csv(tmp_path / "t.csv", {"path": ["caf\udce9", "caf\udce8"]})
    assert read(None) == {"path": ["caf\\xe9", "caf\\xe8"]}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", "a,b\né,1\n".encode("latin-1"), "not UTF-8"),
        ("t.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("t.csv", b"a,a\n1,2\n", "two columns named 'a'"),
        ("t.csv", b"a,b\n1,2\n3,4,5\n6,7\n", "Expected 2 columns, got 3"),
        ("t.csv", b"a,b\n1,2,3\n4,5,6\n", "Line 1 .* does not name each"),
        ("t.csv", b"a,,c\n1,2,3\n4,5,6\n", "Line 1 .* does not name each"),
        ("t.parquet", b"version https://git-lfs", "as a table"),
        ("t.xlsx", b"version https://git-lfs", "as a workbook"),
        ("t.arrow", b"version https://git-lfs", "Cannot read"),
        ("t.jsonl", b'{"a": 1}\n{"a": "x"}\n', "changed from number to string"),
        ("missing.csv", None, "No such file"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(read, name, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(content, name)
    assert name in str(refusal.value)


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    columns = {"=name": ["=1+1", "@x", "-1", "'=kept", "+a"], "p": np.array([-0.5, 1, 2, 3, 4])}
    write_csv(tmp_path / "t.csv", columns)
    with (tmp_path / "t.csv").open() as file:
        names, numbers = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", "'=1+1", "'@x", "-1", "''=kept", "'+a")
    assert numbers[1] == "-0.5"
    assert read_table(tmp_path / "t.csv")["=name"].to_pylist() == columns["=name"]


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text("a1=+-@'\",;|\t\n é", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5)
)
def test_any_text_comes_back_the_same(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_csv(path, {"id": texts, "prediction": texts[::-1]})
    assert read_table(path).to_pydict() == {"id": texts, "prediction": texts[::-1]}
