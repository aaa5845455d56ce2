"""An export builds into the records that it was made of, or not at all."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from defaults.cases import (
    LABEL,
    PICTURE,
    builds,
    command,
    photo,
    save,
    save_photos,
    save_table,
    splits,
    stops,
)
from defaults.test_colours import ADOBE, rgb_profile

import recordsmith as rs
from recordsmith._formats.export.output import Output


def export_until(word, format):
    """Export `first` to `ex`, and interrupt that at the first file with the word in its name."""
    publish = Output._publish

    def interrupted(output, draft, name):
        if word in name:
            raise KeyboardInterrupt
        publish(output, draft, name)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Output, "_publish", interrupted)
        rs.export("first", "ex", format=format, quiet=True)


@pytest.mark.parametrize(
    ("format", "sources"),
    [
        ("folder", ["ex", ".", "ex/train", "train=ex/train", '"ex/train/*/*.jpg"']),
        ("parquet", ["ex", ".", "ex/data", '"ex/data/*.parquet"']),
        ("webdataset", ["ex", '"ex/*/*.tar"']),
    ],
)
def test_an_export_that_was_stopped_is_no_source_until_it_is_finished(format, sources):
    save_photos("src", range(16))
    builds("images src -o first --holdout val=0.25")
    export_until("val", format)
    for source in sources:
        stops(f"images {source} -o out", "not finished")
    stops("detection ex -o out", "not finished")
    shutil.copytree("ex", "copy", ignore=shutil.ignore_patterns(".*"))
    stops("images copy -o out", "not finished")
    shutil.copytree(f"copy/{'data' if format == 'parquet' else 'train'}", "alone")
    stops("images alone -o out", "not finished")
    if format == "folder":
        packed = Path(shutil.make_archive("packed", "zip", "copy")).name
        stops(f"images {packed} -o out --path-column file_name", "not finished")
    shutil.rmtree("copy")
    rs.export("first", "ex", format=format, quiet=True)
    assert bool(list(Path("ex").glob("*/export.recordsmith"))) == (format == "folder")
    builds("images ex -o out")
    assert {name: len(each) for name, each in splits().items()} == {"train": 12, "val": 4}


@pytest.mark.parametrize("format", ["folder", "parquet", "webdataset"])
def test_what_the_first_build_chose_to_keep_is_kept_again(format):
    save_photos("src", range(8), classes=())
    save("src/008.jpg", photo(0))
    save("src/009.png", np.dstack([photo(9), np.tri(64, 96, dtype=np.uint8) * 255]))
    names = [*(f"{n:03}.jpg" for n in range(9)), "009.png"]
    rows = [(name, n % 2, "test" if n < 2 else "train", n % 3 == 0) for n, name in enumerate(names)]
    save_table("src/list.csv", "image,label,split,is_valid", rows)
    options = "--split-column split --keep-columns is_valid --background none --no-group-copies"
    builds(f"images src/list.csv -o first --label-column label {options}")
    rs.export("first", "ex", format=format, quiet=True)
    builds("images ex -o out")
    assert rs.diff("first", "out", unordered=True).same


@pytest.mark.parametrize("format", ["folder", "parquet", "webdataset"])
def test_splits_keep_their_names(format):
    save_photos("src", range(24))
    builds("images src -o first --folds 2 --holdout test_a=0.25 --holdout test_b=0.25")
    rs.export("first", "ex [1]", format=format, quiet=True)
    builds('images "ex [1]" -o out')
    assert rs.diff("first", "out", unordered=True).same


def export_visible_files(format):
    rs.export("first", "all/ex", format=format, quiet=True)
    shutil.rmtree("all/ex/.recordsmith-export")
    shutil.make_archive("ex", "zip", "all/ex")


@pytest.mark.parametrize("format", ["folder", "parquet", "webdataset"])
def test_the_visible_files_of_an_export_give_the_same_records(format):
    save_photos("src", range(8), classes=())
    rows = [(f"{n:03}.jpg", ["-a", "b/c"][n % 2], f"={n}", n // 4) for n in range(8)]
    save_table("src/list.csv", "image,label,sum,is_valid", rows)
    options = "--split-column none --keep-columns sum,is_valid --holdout query=0.5"
    builds(f"images src/list.csv -o first --label-column label {options}")
    export_visible_files(format)
    assert "gnored" not in builds("images all/ex -o out")
    assert rs.diff("first", "out", unordered=True).same


@pytest.mark.parametrize("source", ["all", "all/ex/train", "ex.zip"])
def test_a_class_of_an_export_is_never_called_after_its_safe_folder(source):
    save_photos("src", range(4), classes=("-a", "b"))
    builds("images src -o first")
    export_visible_files("folder")
    stops(f"images {source} -o out --path-column file_name", "class -a would be called")


def test_tars_alone_do_not_call_a_class_by_the_number_that_names_another():
    save_photos("src", range(4), classes=("1", "0"))
    save("names.txt", "1\n0\n")
    builds("images src -o first --class-names names.txt")
    rs.export("first", "ex", format="webdataset", quiet=True)
    shutil.copytree("ex/train", "alone")
    stops("images alone -o out", "class 0 would be called 1")
    builds("images alone -o out --label-column label")
    assert texts_by_picture("out") == texts_by_picture("first")


def labels_by_picture(out):
    return {each[PICTURE]: each[LABEL] for split in splits(out).values() for each in split}


BY_TABLE = "--path-column file_name"


@pytest.mark.parametrize("classes", [("dog", "cat", "ant"), ("7", "3", "5")])
@pytest.mark.parametrize(
    ("format", "source"),
    [
        ("folder", f"alone {BY_TABLE}"),
        ("folder", 'alone --exclude "*.csv"'),
        ("folder", f"alone/metadata.csv {BY_TABLE}"),
        ("folder", 'all/ex/test --exclude "*.csv"'),
        ("folder", f"train=all/ex/train test=alone {BY_TABLE}"),
        ("folder", f"ex.zip {BY_TABLE}"),
        ("webdataset", "alone --label-column label"),
    ],
)
def test_a_part_of_an_export_keeps_the_numbers_of_its_classes(format, source, classes):
    save_photos("src/train", range(6), classes)
    save_photos("src/test", range(6, 10), classes[1:])
    save("names.txt", "\n".join(classes))
    builds("images src -o first --class-names names.txt")
    export_visible_files(format)
    shutil.copytree("all/ex/test", "alone")
    builds(f"images {source} -o out")
    assert labels_by_picture("out").items() <= labels_by_picture("first").items()
    assert rs.open("out", next(iter(splits()))).class_names == list(classes)


def test_a_part_of_an_export_gets_new_classes_after_its_own_and_other_labels_as_they_are():
    save_photos("src", range(4))
    builds("images src -o first")
    rs.export("first", "ex", quiet=True)
    save_photos("ex/train", [4], ["ant"])
    builds('images ex/train -o out --exclude "*.csv"')
    assert rs.open("out").class_names == ["cat", "dog", "ant"]
    save_table("ex/train/mine.csv", "image,label", [("cat/000.jpg", "y"), ("dog/001.jpg", "x")])
    builds("images ex/train/mine.csv -o mine")
    assert rs.open("mine").class_names == ["x", "y"]


@pytest.mark.parametrize(
    ("format", "source"),
    [("folder", f"train {BY_TABLE}"), ("parquet", "data"), ("webdataset", "train")],
)
def test_a_part_of_an_export_keeps_the_colours_that_the_first_build_kept(format, source):
    save("src/a.png", np.dstack([photo(0), np.tri(64, 96, dtype=np.uint8) * 255]))
    save("src/b.png", photo(1), icc_profile=rgb_profile(ADOBE))
    builds("images src -o first --background none --keep-profile")
    rs.export("first", "ex", format=format, quiet=True)
    shutil.copytree("ex", "alone", ignore=shutil.ignore_patterns(".*"))
    Path("alone/export.recordsmith").unlink()
    builds(f"images alone/{source} -o out")
    files = {path.read_bytes() for path in Path("src").iterdir()}
    assert {each[PICTURE] for each in splits()["train"]} == files
    # Other pictures that merely lie in the export's folder are converted as usual.
    shutil.copytree("src", "ex/mine")
    builds("images ex/mine -o mine")
    assert files.isdisjoint(each[PICTURE] for each in splits("mine")["train"])


@pytest.mark.parametrize("source", ["ex", "ex/train"])
def test_colours_that_are_inherited_last_through_an_update_and_a_second_export(source):
    save("src/a.png", np.dstack([photo(0), np.tri(64, 96, dtype=np.uint8) * 255]))
    save("src/b.png", photo(1), icc_profile=rgb_profile(ADOBE))
    builds("images src -o first --background none --keep-profile")
    rs.export("first", "ex", quiet=True)
    line = f'images {source} --exclude "*.csv" -o second'
    builds(line)
    builds(line)
    builds(f"{line} --background none --keep-profile")
    for folder in "src", "ex/train":
        save(f"{folder}/c.png", photo(2), icc_profile=rgb_profile(ADOBE))
    stops(line, "Add --update")
    builds(f"{line} --update")
    stops('images src --exclude "*.csv" -o second --update', "--background is none there")
    rs.export("second", "again", quiet=True)
    builds("images again -o out")
    files = {path.read_bytes() for path in Path("src").iterdir()}
    assert {each[PICTURE] for each in splits()["train"]} == files


def test_tars_of_two_exports_do_not_share_a_number_between_two_classes():
    save_photos("a", range(6), ("ant", "cat", "dog"))
    save_photos("b", range(6, 10), ("cat", "dog"))
    for name in "ab":
        builds(f"images {name} -o {name}-set")
        rs.export(f"{name}-set", f"{name}-tars", format="webdataset", quiet=True)
    line = "images train=a-tars/train test=b-tars/train -o out"
    stops(line, "label 0", "ant", "cat", "--label-column label")
    builds(f"{line} --label-column label")
    assert sorted(each[LABEL] for each in splits()["test"]) == [1, 1, 2, 2]


def test_the_pictures_of_a_stopped_yolo_export_are_no_source():
    save_photos("src", range(4), classes=())
    rows = [(f"{n:03}.jpg", "a", 2, 2, 30, 30) for n in range(4)]
    save_table("src/list.csv", "filename,class,xmin,ymin,xmax,ymax", rows)
    builds("detection src/list.csv -o first")
    export_until("002", "yolo")
    for folder in "images", "labels":
        shutil.copytree(f"ex/{folder}", f"alone/{folder}")
    stops("images alone/images/train -o out", "not finished")
    stops("detection alone -o out", "not finished")
    rs.export("first", "ex", format="yolo", quiet=True)
    assert {path.suffix for path in Path("ex/images/train").iterdir()} == {".jpg"}


@pytest.mark.parametrize("source", ["ex", f"ex/train {BY_TABLE}"])
def test_a_file_of_splits_divides_an_export_that_has_further_columns(source):
    save_photos("src", range(4), classes=())
    rows = [(f"{n:03}.jpg", "ab"[n % 2], 30 + n) for n in range(4)]
    save_table("src/list.csv", "image,label,age", rows)
    builds("images src/list.csv -o first --label-column label --keep-columns age")
    rs.export("first", "ex", quiet=True)
    division = {"train": ["a/000.jpg", "b/001.jpg", "a/002.jpg"], "test": ["b/003.jpg"]}
    save(f"{source.split()[0]}/splits.json", json.dumps(division))
    builds(f"images {source} -o out")
    assert {name: len(each) for name, each in splits().items()} == {"train": 3, "test": 1}


@pytest.mark.parametrize("format", ["folder", "parquet", "webdataset"])
def test_an_exported_column_does_not_divide_an_export_of_one_split(format):
    save_photos("src", range(8), classes=())
    rows = [(f"{n:03}.jpg", "ab"[n % 2], n // 6) for n in range(8)]
    save_table("src/list.csv", "image,label,is_valid", rows)
    options = "--label-column label --split-column none --keep-columns is_valid"
    builds(f"images src/list.csv -o first {options}")
    rs.export("first", "ex", format=format, quiet=True)
    builds("images ex -o out")
    assert rs.diff("first", "out", unordered=True).same


def test_a_split_alone_does_not_cut_a_class_at_its_bar():
    save_photos("src", range(4), classes=())
    save_table("src/list.csv", "image,label", [(f"{n:03}.jpg", "z|y;a") for n in range(4)])
    builds('images src/list.csv -o first --label-separator ";"')
    rs.export("first", "ex", quiet=True)
    shutil.copytree("ex/train", "alone")
    stops(line := "images alone -o out --path-column file_name", '--label-separator ";"')
    builds(f'{line} --label-separator ";"')
    assert texts_by_picture("out") == texts_by_picture("first")


def texts_by_picture(out):
    return {each["image/encoded"]: each["image/class/text"] for each in splits(out)["train"]}


@pytest.mark.parametrize("format", ["folder", "webdataset"])
def test_a_folder_around_an_export_does_not_merge_its_splits(format):
    save_photos("src", range(8), classes=())
    save_table("src/list.csv", "image,label", [(f"{n:03}.jpg", "ab"[n % 2]) for n in range(8)])
    builds("images src/list.csv -o first --folds 2")
    export_visible_files(format)
    stops("images all -o out", "fold0", "fold1", "merged")


@pytest.mark.parametrize(("format", "source"), [("folder", "ex.zip"), ("parquet", "all/ex/data")])
def test_a_column_of_an_export_does_not_divide_it_unasked(format, source):
    save_photos("src", range(4), classes=())
    rows = [(f"{n:03}.jpg", "ab"[n % 2], n // 2) for n in range(4)]
    save_table("src/list.csv", "image,label,is_valid", rows)
    builds("images src/list.csv -o first --split-column none --keep-columns is_valid")
    export_visible_files(format)
    stops(f"images {source} -o out", "--split-column")
    builds(f"images {source} -o out --split-column none")
    assert {name: len(each) for name, each in splits().items()} == {"train": 4}


def test_inspect_leaves_out_a_default_that_the_recipe_works_out():
    builds("multimnist sample --per-digit 1 --split test -o out")
    assert command("inspect out")[1].startswith("out: recipe multimnist --per-digit 1\n")


@pytest.mark.parametrize(
    "options",
    ["", "--no-group-copies --holdout val=0.5", "--resize 8x8 --fit pad", "--resize 8x8 --seed 3"],
)
def test_inspect_shows_the_options_that_were_typed(options):
    save_photos("src", range(4))
    builds(f"images src -o out {options}")
    line = command("inspect out")[1].splitlines()[0]
    assert sorted(line.split()) == sorted(f"out: recipe images {options}".split())
