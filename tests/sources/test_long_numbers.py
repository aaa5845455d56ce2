"""Numbers of more digits than Python's `int` takes, wherever a source of pictures can hold one."""

import json
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from defaults.cases import (
    LABEL,
    TEXT,
    builds,
    column,
    save,
    save_photos,
    save_table,
    stops,
)

import recordsmith as rs

LONG = "9" * 5000
NAMES = [f"{number:03}.jpg" for number in range(4)]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_photos("src", range(4), ())


def save_list(labels, header="path,label"):
    save_table("src/list.csv", header, zip(NAMES, labels, strict=True))


def by_name(key):
    return dict(zip(column("image/filename")["train"], column(key)["train"], strict=True))


@pytest.mark.parametrize("form", ["list", "sidecars"])
def test_such_a_label_is_a_name(form):
    labels = ["0", LONG, "0", LONG]
    if form == "list":
        save_list(labels)
    for name, label in zip(NAMES, labels, strict=True) if form == "sidecars" else ():
        save(f"src/{name[:3]}.cls", label)
    builds(f"images {'src/list.csv' if form == 'list' else 'src'} -o out")
    assert by_name(TEXT) == dict(zip(NAMES, labels, strict=True))
    assert by_name(LABEL) == dict(zip(NAMES, [0, 1, 0, 1], strict=True))


def test_such_a_label_in_a_frame_is_a_name():
    labels = pd.Series([0, 10**5000 - 1] * 2, dtype=object)
    frame = pd.DataFrame({"path": NAMES, "label": labels})
    rs.build(rs.recipes.Images(frame, root="src"), "out", quiet=True)
    assert by_name(TEXT) == dict(zip(NAMES, ["0", LONG] * 2, strict=True))


def test_class_names_have_no_line_for_such_a_label():
    save_list(["0", "1", "0", LONG])
    save("names.txt", "cat\ndog\n")
    stops("images src/list.csv --class-names names.txt -o out", "names.txt")


def test_class_names_can_name_such_a_label():
    save_list(["0", LONG, "0", LONG])
    save("names.json", json.dumps({"0": "cat", LONG: "dog"}))
    builds("images src/list.csv --class-names names.json -o out")
    assert by_name(TEXT) == dict(zip(NAMES, ["cat", "dog"] * 2, strict=True))


def test_such_a_label_is_none_of_the_classes_that_parquet_declares():
    features = {"label": {"_type": "ClassLabel", "names": ["cat", "dog"]}}
    table = pa.table({"path": NAMES, "label": ["0", "1", "0", LONG]})
    noted = table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    pq.write_table(noted, "src/list.parquet")
    stops("images src/list.parquet -o out", NAMES[3])


@pytest.mark.parametrize("flag", ["--path-column", "--label-column", "--keep-columns"])
def test_no_column_has_such_a_number(flag):
    save_list(["cat", "dog"] * 2)
    stops(f"images src/list.csv {flag} {LONG} -o out", flag)


def test_such_a_kept_value_is_text_unless_it_must_be_whole():
    save_list([f"cat,{LONG}", "dog,1", "cat,2", "dog,3"], "path,label,serial")
    stops("images src/list.csv --keep-columns serial:int -o whole", NAMES[0])
    builds("images src/list.csv --keep-columns serial -o out")
    assert by_name("serial") == dict(zip(NAMES, [LONG, "1", "2", "3"], strict=True))


def test_such_a_label_in_a_dataset_json_is_a_name():
    pairs = ", ".join(f'["{n}", {label}]' for n, label in zip(NAMES, [0, 1, 0, LONG], strict=True))
    save("src/dataset.json", f'{{"labels": [{pairs}]}}')
    builds("images src -o out")
    assert by_name(TEXT) == dict(zip(NAMES, ["0", "1", "0", LONG], strict=True))


def test_a_dataset_json_that_cannot_be_parsed_is_not_passed_over():
    save("src/dataset.json", json.dumps({"labels": [[name, 0] for name in NAMES]})[:-9])
    stops("images src -o out", "dataset.json")


def test_one_number_cannot_stand_for_two_names():
    save_list(["0", "1", "0", "1"])
    save("names.json", json.dumps({"cat": 0, "dog": 1, "fox": 1}))
    stops("images src/list.csv --class-names names.json -o out", "names.json")


@pytest.mark.parametrize("names", ["", "--class-names names.txt"])
def test_a_folder_of_such_a_name_in_an_archive_is_no_number(names):
    with zipfile.ZipFile("photos.zip", "w") as archive:
        for name, folder in zip(NAMES, ["1000", LONG] * 2, strict=True):
            archive.write(f"src/{name}", f"{folder}/{name}")
    save("names.txt", "cat\ndog\n")
    if names:
        stops(f"images photos.zip {names} -o out", "names.txt")
    else:
        builds("images photos.zip -o out")
        assert set(column(TEXT)["train"]) == {"1000", LONG}


def test_a_dataset_json_with_lists_thousands_deep_is_passed_over():
    save("src/dataset.json", '{"labels": [["000.jpg", ' + "[" * 5000 + "]" * 5000 + "]]}")
    report = rs.build(rs.recipes.Images("src"), "out", quiet=True)
    assert report.records == {"train": 4}
