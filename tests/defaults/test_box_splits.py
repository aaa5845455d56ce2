"""The splits and groups of annotated sources."""

from pathlib import Path

import pytest
from annotated.projects import coco, voc, yolo
from defaults.boxes import BUILD, COLUMNS, numbered, pictures, rows, source
from defaults.cases import builds, stops

BOX = "cat,10,5,40,30"


def as_coco(names):
    return {f"instances_{name}.json": coco({f"{n}.jpg": [1]}) for n, name in enumerate(names)}


def as_tables(names):
    return {f"{name}_labels.csv": rows(COLUMNS, f"{n}.jpg,{BOX}") for n, name in enumerate(names)}


def as_cells(names):
    lines = (f"{n}.jpg,{BOX},{name}" for n, name in enumerate(names))
    return {"boxes.csv": rows(f"{COLUMNS},split", *lines)}


def as_lists(names):
    lists = {f"ImageSets/Main/{name}.txt": str(n) for n, name in enumerate(names)}
    return lists | numbered("{}.xml", range(len(names)), voc("cat"))


def as_yaml(names):
    yaml = "names: [cat]\n" + "".join(f"{name}: list{n}.txt\n" for n, name in enumerate(names))
    lists = {f"list{n}.txt": f"{n}.jpg" for n in range(len(names))}
    return {"data.yaml": yaml, **lists, **numbered("{}.txt", range(len(names)), yolo(0))}


WORDS = ["train", "train_extra", "dev", "evaluation", "holdout", "ood.sketch", "test_a", "test_b"]
WORDS += ["val2014", "val2017"]


@pytest.mark.parametrize("files", [as_coco, as_tables, as_cells, as_lists, as_yaml])
def test_every_name_keeps_a_split_of_its_own(files):
    source(*numbered("{}.jpg", range(len(WORDS))), files(WORDS))
    builds(BUILD)
    assert pictures() == {name.replace(".", "_"): [f"{n}.jpg"] for n, name in enumerate(WORDS)}


def test_every_folder_keeps_a_split_of_its_own():
    source(*(f"{name}/1.jpg" for name in WORDS), {f"{name}/1.xml": voc("cat") for name in WORDS})
    builds(BUILD)
    assert pictures() == {name.replace(".", "_"): [f"{name}/1.jpg"] for name in WORDS}


def test_what_all_names_share_is_no_part_of_a_split():
    source("0.jpg", "1.jpg", as_coco(["train2017_cars_v2", "val2017_cars_v2"]))
    builds(BUILD)
    assert list(pictures()) == ["train", "val"]


def test_a_subfolder_of_a_split_is_no_split():
    names = "train/test_tube/1", "train/beaker/2", "val/beaker/3"
    source(*(f"{name}.jpg" for name in names), {f"{name}.xml": voc("glass") for name in names})
    builds(BUILD)
    assert {split: len(own) for split, own in pictures().items()} == {"train": 2, "val": 1}


def with_lists(**lists):
    files = {f"ImageSets/Main/{name}.txt": "\n".join(own) for name, own in lists.items()}
    source(*numbered("{}.jpg", range(4)), numbered("{}.xml", range(4), voc("cat")), files)


def test_a_picture_of_two_splits_is_listed_as_left_out_of_train():
    with_lists(train="012", test="23")
    builds(BUILD)
    assert pictures() == {"train": ["0.jpg", "1.jpg"], "test": ["2.jpg", "3.jpg"]}
    assert "2.jpg" in Path("out/skipped.csv").read_text()


def test_a_train_that_would_lose_most_of_its_pictures_stops():
    with_lists(train="012", test="123")
    (both,) = stops(BUILD, "2 of the 3 pictures of train", commands=1)
    assert list(map(len, pictures(both).values())) == [3, 3]


def test_vocs_trainval_and_its_lists_for_the_class_train_only_repeat():
    with_lists(train="0", val="1", trainval="012", test="3", train_val="0123", train_train="3")
    builds(BUILD)
    assert pictures() == {"train": ["0.jpg", "2.jpg"], "val": ["1.jpg"], "test": ["3.jpg"]}
    assert not Path("out/skipped.csv").exists()


def test_a_val_that_only_stands_in_for_train_is_left_out():
    source("x/1.jpg", {"x/1.txt": yolo(0), "data.yaml": "names: [cat]\ntrain: x\nval: x"})
    assert "the very pictures of train" in builds(BUILD)
    assert pictures() == {"train": ["x/1.jpg"]}


def with_column(title, cell):
    lines = (f"{n}.jpg,{BOX},{cell(n)}" for n in range(12))
    source(*numbered("{}.jpg", range(12)), {"boxes.csv": rows(f"{COLUMNS},{title}", *lines)})


def sizes():
    return {split: len(own) for split, own in pictures().items()}


@pytest.mark.parametrize(
    ("title", "cells", "option", "wanted"),
    [
        ("is_valid", ("True", "False", "False"), "", {"train": 8, "valid": 4}),
        ("part", ("a", "train", "train"), "--split-column part", {"train": 8, "a": 4}),
        ("split", ("test", "train", "train"), "--split-column none", {"train": 12}),
    ],
)
def test_a_tables_column_gives_the_splits(title, cells, option, wanted):
    with_column(title, lambda n: cells[n % 3])
    builds(f"{BUILD} {option}")
    assert sizes() == wanted


@pytest.mark.parametrize(("title", "option"), [("patient_id", ""), ("farm", "--group-column farm")])
def test_a_tables_column_gives_the_groups(title, option):
    with_column(title, lambda n: f"p{n % 4}")
    builds(f"{BUILD} --folds 4 {option}")
    assert [len({int(name[:-4]) % 4 for name in own}) for own in pictures().values()] == [1] * 4


@pytest.mark.parametrize("flag", ["--split-column", "--group-column", "--label-column"])
def test_a_column_needs_a_table_that_has_it(flag):
    source("1.jpg", {"1.xml": voc("cat")}, at="xml")
    stops(f"detection xml -o out {flag} farm", flag, "table of boxes")
    builds(f"detection xml -o plain {flag} none")
    with_column("site", str)
    stops(f"{BUILD} {flag} farm", "no column farm", "site")
