"""Lists as JSON Lines, Parquet and workbooks, and the types of further columns."""

import math
import os
import sys
from functools import partial

import pytest
from sources.folders import folder
from sources.packed import LABEL, TEXT, Result, json_lines, library, workbook

import recordsmith as rs

NAMES = ["a.jpg", "b.jpg", "c.jpg"]
FORMATS = ["csv", "jsonl", "parquet", "xlsx", "pandas", "polars"]


@pytest.fixture
def root(tmp_path):
    return folder(tmp_path / "in", NAMES)


@pytest.fixture
def build(tmp_path, root):
    return partial(Result, tmp_path, root=root)


def table(root, form, **columns):
    columns = {"path": NAMES, **columns}
    rows, path = list(zip(*columns.values(), strict=True)), root / f"list.{form}"
    if form in ("pandas", "polars"):
        return library(form).DataFrame(columns)
    if form == "xlsx":
        return workbook(path, pictures=[list(columns), *rows])
    if form == "parquet":
        library("pandas").DataFrame(columns, index=[7, 2, 4]).to_parquet(path)
    elif form == "jsonl":
        path.write_bytes(json_lines(dict(zip(columns, row, strict=True)) for row in rows))
    else:
        library("polars").DataFrame(columns).write_csv(path)
    return path


def values(built, key):
    return list(map(built.column(key).get, NAMES))


@pytest.mark.parametrize("form", FORMATS)
def test_names_and_numbers_are_labels(form, root, build):
    assert values(build(table(root, form, breed=["pug", "collie", "pug"])), LABEL) == [1, 0, 1]
    assert values(build(table(root, form, label=[3.0, 0.0, 10.0])), LABEL) == [3, 0, 10]


@pytest.mark.parametrize("form", FORMATS)
def test_an_empty_label_is_a_bad_input_with_its_place(form, root, build):
    built = build(table(root, form, label=[1, None, 0]), on_error="skip")
    place = {"csv": "line 3", "jsonl": "line 2", "xlsx": "row 3"}.get(form, "row 2")
    assert built.skipped == {"b.jpg": f"{place}: the label is empty"}


@pytest.mark.parametrize("form", ["jsonl", "parquet", "pandas", "polars"])
def test_cells_that_are_lists(form, root, build):
    built = build(table(root, form, labels=[["y", "x"], [], ["y"]]))
    assert values(built, TEXT) == [[b"x", b"y"], [], [b"y"]]
    built = build(table(root, form, labels=[[5, 2], None, [0]]), on_error="skip")
    assert built.column(LABEL) == {"a.jpg": [2, 5], "c.jpg": [0]}
    assert "the label is empty" in built.skipped["b.jpg"]


@pytest.mark.parametrize("form", FORMATS)
def test_fixed_types_fill_empty_cells_so_that_batches_stack(form, root, build):
    source = table(root, form, code=["00007", None, "12"], age=[4, None, 6], kg=[1.5, 2.0, None])
    built = build(source, label_column="none", keep_columns="code:text,age:int,kg:float")
    assert values(built, "code") == [b"00007", b"", b"12"]
    assert values(built, "age") == [4, -1, 6]
    assert values(built, "kg") == pytest.approx([1.5, 2, math.nan], nan_ok=True)
    (batch,) = rs.open(built.out).batches(3)
    assert (batch["age"].dtype.name, batch["kg"].dtype.name) == ("int64", "float32")


def test_tensorflow_batches_filled_columns(tf, root, build):
    source = table(root, "csv", code=["07", None, "1"], age=[4, None, 6])
    built = build(source, keep_columns={"code": str, "age": int})
    (batch,) = rs.tensorflow.load(built.out).batch(3).as_numpy_iterator()
    assert sorted(zip(batch["age"], batch["code"], strict=True)) == [
        (-1, b""),
        (4, b"07"),
        (6, b"1"),
    ]


@pytest.mark.parametrize("form", FORMATS)
def test_text_keeps_its_zeros(form, root, build):
    built = build(table(root, form, code=["00007", "00008", "12"]), keep_columns="code")
    assert values(built, "code") == [b"00007", b"00008", b"12"]


def test_a_cell_of_another_type_is_a_bad_input(root, build):
    built = build(table(root, "csv", age=["4", "old", "4.5"]), "skip", keep_columns="age:int")
    assert built.column("age") == {"a.jpg": 4}
    assert built.skipped["b.jpg"] == "line 3: age is 'old', which is not a whole number"


def test_a_split_without_the_column_is_filled(root, tmp_path):
    (root / "train.csv").write_text("path,label,age\na.jpg,0,4\nb.jpg,1,5\n")
    (root / "test.csv").write_text("path\nc.jpg\n")
    lists = {split: root / f"{split}.csv" for split in ("train", "test")}
    assert Result(tmp_path, lists, keep_columns="age:int").column("age", "test") == {"c.jpg": -1}


def test_a_workbook_with_a_title_and_further_sheets(root, build):
    rows = [["My pets"], [], [None, "file", "label"], *([None, name, name[0]] for name in NAMES)]
    built = build(workbook(root / "a.xlsx", empty=[], pets=rows, notes=[["hello"]]))
    assert values(built, LABEL) == [0, 1, 2]
    assert "only pets lists pictures" in str(built.report.remarks)


@pytest.mark.parametrize("form", ["parquet", "xlsx"])
@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_cut_list_is_named(form, kept, root, build):
    path = table(root, form, label=[0, 1, 2])
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(rs.Error, match=f"list.{form} is cut short or damaged"):
        build(path)


def test_damage_anywhere_in_a_workbook_is_an_error_or_harmless(root):
    path = table(root, "xlsx", label=[2, 0, 1])
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 17):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            data = rs.recipes.Images(path).open()
        except rs.Error as error:
            assert "list.xlsx" in str(error)
            refused += 1
        else:
            assert sorted(each[LABEL] for each in data) == [0, 1, 2], at
    assert refused


@pytest.mark.parametrize("line", [b"[1]", b'{"path": "b.j'])
def test_a_bad_line_of_json_is_named(line, root, build):
    (root / "a.jsonl").write_bytes(b'{"path": "a.jpg"}\n\n' + line)
    with pytest.raises(rs.Error, match=r"a\.jsonl, line 3 is not"):
        build(root / "a.jsonl")


def test_a_workbook_without_its_extra(root, build, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(rs.Error, match=r"pip install .*\[tables\]"):
        build(table(root, "xlsx"))
