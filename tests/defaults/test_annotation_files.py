"""Which annotations are read, which picture each is about, and what must not be lost."""

import csv
from pathlib import Path

import numpy as np
import pytest
from annotated.projects import coco, encoded, labelme, photo, table, voc, yolo
from defaults.boxes import BUILD, COLUMNS, numbered, objects, pictures, rows, source
from defaults.cases import builds, stops
from PIL import Image

NAMES = {"classes.txt": "cat\ndog\n"}
SKIP = f"{BUILD} --on-error skip"
YAML = "names: [cat, dog]\ntrain: images/train\nval: images/val\n"
SHAPE = "cat", "rectangle", [[10, 5], [40, 30]]


def skipped():
    with Path("out/skipped.csv").open(encoding="utf-8-sig") as file:
        return [cell for row in list(csv.reader(file))[1:] for cell in row]


def boxed(*paths):
    return rows(COLUMNS, *(f"{path},cat,10,5,40,30" for path in paths))


# A missing picture's namesake


@pytest.mark.parametrize(
    "files",
    [
        {"all.json": coco({"a/1.jpg": [1], "a/2.jpg": [1]})},
        {"boxes.csv": boxed("a/1.jpg", "a/2.jpg")},
        {"boxes.csv": boxed("C:\\old\\a\\1.jpg", "C:\\old\\a\\2.jpg")},
        {"a/all.json": coco({"1.jpg": [1], "2.jpg": [1]})},
        {"a/1.xml": voc("cat", filename="1.jpg"), "a/2.xml": voc("cat", filename="2.jpg")},
        {"a/1.json": labelme(SHAPE, imagePath="1.jpg"), "a/2.json": labelme(SHAPE)},
        {"a/1.txt": yolo(0), "a/2.txt": yolo(0), **NAMES},
    ],
    ids=["COCO", "CSV", "another machine", "COCO in a", "VOC", "LabelMe", "YOLO"],
)
def test_the_boxes_of_a_missing_picture_never_land_on_its_namesake(files):
    source("a/2.jpg", "b/1.jpg", files)
    stops(f"{BUILD} --drop-unannotated", "1.", "no such picture")
    builds(f"{SKIP} --drop-unannotated")
    assert objects() == {"train": {"a/2.jpg": ["cat"]}}


@pytest.mark.parametrize(
    "files",
    [numbered("labels/a/{}.txt", (1, 2), yolo(0)), {"a.json": coco({"1.jpg": [1], "2.jpg": [1]})}],
)
def test_annotations_that_are_named_after_a_folder_are_about_that_folder(files):
    source("images/a/2.jpg", "images/b/1.jpg", files)
    builds(f"{SKIP} --drop-unannotated")
    assert pictures() == {"train": ["images/a/2.jpg"]}


def test_a_folder_that_is_missing_whole_takes_nothing_from_another():
    lines = "a/1.jpg,dog,10,5,40,30", "b/1.jpg,cat,10,5,40,30", "b/2.jpg,dog,10,5,40,30"
    source("b/1.jpg", "b/2.jpg", {"boxes.csv": rows(COLUMNS, *lines)})
    builds(SKIP)
    assert objects() == {"train": {"b/1.jpg": ["cat"], "b/2.jpg": ["dog"]}}
    assert "a/1.jpg" in skipped()


def test_two_paths_that_fit_one_picture_equally_are_both_bad():
    source("all/1.jpg", "all/2.jpg", {"boxes.csv": boxed("a/1.jpg", "b/1.jpg", "b/2.jpg")})
    stops(f"{BUILD} --drop-unannotated", "a/1.jpg", "b/1.jpg", "could both mean all/1.jpg")


def test_a_namesake_at_the_top_has_its_own_annotation():
    source("1.jpg", "a/1.jpg", {"1.xml": voc("cat"), "a/1.xml": voc("dog")})
    builds(BUILD)
    assert objects() == {"train": {"1.jpg": ["cat"], "a/1.jpg": ["dog"]}}


def test_pictures_are_still_found_in_renamed_and_in_several_folders():
    source("a/1.jpg", "b/2.jpg", "c/3.jpg", {"labels.csv": boxed("old/1.jpg", "2.jpg", "3.jpg")})
    builds(BUILD)
    assert pictures() == {"train": ["a/1.jpg", "b/2.jpg", "c/3.jpg"]}


# Folders that only sound like masks


@pytest.mark.parametrize("folder", ["with_mask", "price_label", "unlabeled"])
@pytest.mark.parametrize("ending", ["jpg", "png"])
def test_photographs_are_read_whatever_their_folder_is_called(folder, ending):
    names = f"images/{folder}/1.{ending}", "images/plain/1.jpg"
    source(*names, {"labels/plain/1.txt": yolo(0), **NAMES})
    _, kept = stops(BUILD, names[0], commands=2)
    assert objects(kept) == {"train": {names[0]: [], names[1]: ["cat"]}}
    source({f"labels/{folder}/1.txt": yolo(1)})
    builds(BUILD)
    assert objects() == {"train": {names[0]: ["dog"], names[1]: ["cat"]}}


def test_photographs_of_masks_are_no_masks():
    source("mask/1.jpg", "bare/1.jpg", {"bare/1.xml": voc("cat")})
    stops(BUILD, "mask/1.jpg", commands=2)


@pytest.mark.parametrize("name", ["masks/1.png", "binary_masks/1.png", "1_mask.png", "vis/1.png"])
def test_masks_are_not_asked_about(name):
    mask = encoded(Image.fromarray(np.eye(50, 100, dtype=np.uint8)), "PNG")
    source("1.jpg", {"1.xml": voc("cat"), name: mask})
    builds(BUILD)
    assert pictures() == {"train": ["1.jpg"]}


# Predictions


def scored_voc():
    return voc("dog", "dog").replace("</name>", "</name><score>0.8</score>")


def scored_labelme(name, score):
    document = labelme((name, "rectangle", [[10, 5], [40, 30]]))
    document["shapes"][0]["score"] = score
    return document


GUESS = {"category_id": 2, "score": 0.7}
PREDICTIONS = {
    "found.json": {"found.json": coco({"1.jpg": [GUESS] * 2, "2.jpg": [GUESS]})},
    "a.csv": {"a.csv": rows(f"{COLUMNS},conf", "1.jpg,dog,1,1,9,9,0.4", "2.jpg,dog,1,1,9,9,1")},
    "runs/": numbered("runs/{}.txt", (1, 2), "1 .5 .5 .2 .2 0.93\n") | NAMES,
    "tracks/": numbered("tracks/{}.txt", (1, 2), "1 .5 .5 .2 .2 0.93 1\n") | NAMES,
    "found/": numbered("found/{}.xml", (1, 2), scored_voc()),
    "auto/": numbered("auto/{}.json", (1, 2), scored_labelme("dog", 0.8)),
}
TRUTHS = {
    "COCO": {"truth.json": coco({"1.jpg": [1], "2.jpg": []})},
    "YOLO": {"labels/1.txt": yolo(0), **NAMES},
    "VOC": {"xml/1.xml": voc("cat"), "xml/2.xml": voc()},
    "LabelMe": {"1.json": scored_labelme("cat", None), "2.json": labelme()},
}


@pytest.mark.parametrize("truth", TRUTHS)
@pytest.mark.parametrize("name", PREDICTIONS)
def test_predictions_beside_the_truth_are_never_read(name, truth):
    source("1.jpg", "2.jpg", PREDICTIONS[name], TRUTHS[truth])
    assert f"predictions in {name}" in builds(BUILD)
    assert objects() == {"train": {"1.jpg": ["cat"], "2.jpg": []}}


@pytest.mark.parametrize("name", PREDICTIONS)
def test_predictions_alone_are_read_only_when_they_are_named(name):
    source("1.jpg", "2.jpg", PREDICTIONS[name])
    (named,) = stops(BUILD, name, "predictions", "confidence", commands=1)
    assert {n for own in objects(named)["train"].values() for n in own} == {"dog"}


def test_scores_of_1_and_a_few_scores_are_the_truth():
    document = coco({"1.jpg": [GUESS, 1]})
    sure = rows(f"{COLUMNS},Confidence", "2.jpg,cat,1,1,9,9,1")
    source("1.jpg", {"a.json": document})
    source("2.jpg", {"b.csv": sure}, at="sure")
    builds("detection train=src test=sure -o out")
    assert objects() == {"train": {"1.jpg": ["dog", "cat"]}, "test": {"2.jpg": ["cat"]}}


def test_a_scored_training_split_is_not_lost_in_silence():
    files = {"train.json": coco({"1.jpg": [GUESS]}), "val.json": coco({"2.jpg": [2]})}
    source("1.jpg", "2.jpg", files)
    stops(BUILD, "train.json", "scores", "train=SOURCE")
    builds("detection train=src/train.json val=src/val.json -o out")
    assert pictures() == {"train": ["1.jpg"], "val": ["2.jpg"]}


# A second file or format


@pytest.mark.parametrize("option", ["", "--keep-unannotated"])
def test_a_second_format_with_other_pictures_stops(option):
    files = {"1.xml": voc("cat"), "2.xml": voc("cat"), "3.txt": yolo(1), **NAMES}
    source(*numbered("{}.jpg", (1, 2, 3)), files)
    first, second = stops(f"{BUILD} {option}", "3.txt", "YOLO", "VOC", commands=2)
    assert objects(first) == {"train": {"1.jpg": ["cat"], "2.jpg": ["cat"]}}
    assert objects(second) == {"train": {"3.jpg": ["dog"]}}


@pytest.mark.parametrize(
    "files",
    [
        {"xml/1.xml": voc("cat"), "more.csv": table(**{"1": "dog"})},
        {"cats.json": coco({"1.jpg": [1]}), "dogs.json": coco({"1.jpg": [2]})},
        {"train_cats.csv": table(**{"1": "cat"}), "train_dogs.csv": table(**{"1": "dog"})},
        {"1.txt": yolo(0), "data.yaml": "names: [cat]", "other.yaml": "names: [dog]"},
    ],
    ids=["two formats", "two files", "two files of train", "two YAML files"],
)
def test_other_objects_for_the_same_picture_stop(files):
    source("1.jpg", files)
    first, second = stops(BUILD, commands=2)
    assert (objects(first), objects(second)) == tuple(
        {"train": {"1.jpg": [n]}} for n in ("cat", "dog")
    )


def test_a_second_folder_of_other_yolo_labels_stops():
    source("images/1.jpg", {"images/1.txt": yolo(0), "labels/1.txt": yolo(0, 1), **NAMES})
    stops(BUILD, "labels/1.txt")


def test_the_same_objects_in_other_files_are_read_once():
    files = {"xml/1.xml": voc("cat"), "all.csv": table(**{"1": "Cat"}), "1.txt": yolo(0)}
    files |= {"a.json": coco({"1.jpg": [1]}), "b.json": coco({"1.jpg": [1]}), "x/1.txt": yolo(0)}
    source("1.jpg", files, {"xywh.csv": "file,x,y,w,h\n1.jpg,10,5,30,25"})
    assert "adds no object" in builds(BUILD)
    assert objects() == {"train": {"1.jpg": ["cat"]}}


def test_a_second_table_that_cannot_be_read_stops():
    source(
        "1.jpg", "2.jpg", {"train.csv": boxed("1.jpg"), "val.csv": "file,x,y,w,h\n2.jpg,1,1,9,9"}
    )
    (without,) = stops(BUILD, "val.csv has no column xmin", commands=1)
    assert pictures(without) == {"train": ["1.jpg"]}


# Missing splits and pictures


@pytest.mark.parametrize(
    "files",
    [
        {"train.csv": boxed("1.jpg"), "val.csv": boxed("2.jpg")},
        {
            "annotations/instances_train.json": coco({"1.jpg": [1]}),
            "annotations/instances_val.json": coco({"2.jpg": [1]}),
            "annotations/captions_val.json": coco({"2.jpg": []}),
        },
    ],
)
def test_a_file_whose_pictures_are_all_missing_stops(files):
    source("train/1.jpg", files)
    (without,) = stops(BUILD, "val.", "2.jpg", commands=1)
    assert pictures(without) == {"train": ["train/1.jpg"]}


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ({"data.yaml": YAML}, "images/val"),
        ({"labels/val/2.txt": yolo(0)}, "labels/val/2.txt"),
        ({"train.txt": "images/train/1.jpg", "val.txt": "images/val/2.jpg"}, "images/val/2.jpg"),
        ({"data.yaml": "names: [cat]\ntrain: own.txt", "own.txt": "1.jpg\n7.jpg"}, "7.jpg"),
    ],
)
def test_what_a_yolo_project_names_and_lacks_is_a_bad_input(files, missing):
    source("images/train/1.jpg", {"labels/train/1.txt": yolo(0)}, files)
    stops(BUILD, missing)
    builds(SKIP)
    assert pictures() == {"train": ["images/train/1.jpg"]} and missing in skipped()


def test_entries_of_vocs_lists_that_are_missing_are_bad_inputs():
    lists = {"ImageSets/Main/train.txt": "1", "ImageSets/Main/val.txt": "2\n3\n"}
    source("1.jpg", "2.jpg", numbered("{}.xml", (1, 2), voc("cat")), lists)
    stops(BUILD, "ImageSets/Main/val.txt: line 2: no such picture")


def test_annotations_apart_from_their_pictures_get_a_root():
    source("images/1.jpg", {"data/boxes.csv": boxed("1.jpg")})
    (rooted,) = stops("detection src/data/boxes.csv -o out", "--root", commands=1)
    assert pictures(rooted) == {"train": ["images/1.jpg"]}


@pytest.mark.parametrize("more", ["kpt_shape: [1, 3]\n", "test: b\n"])
def test_two_yaml_files_with_other_points_or_splits_stop(more):
    yaml = "names: [cat]\ntrain: a\n"
    labels = {"a/1.txt": yolo(0), "b/2.txt": yolo(0), "data.yaml": yaml, "same.yaml": yaml}
    source("a/1.jpg", "b/2.jpg", labels)
    builds("detection src -o same")
    source({"same.yaml": yaml + more})
    stops(BUILD, "data.yaml and same.yaml", commands=2)


def test_the_test_split_that_roboflow_always_names_may_be_absent():
    yaml = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [cat]"
    labels = {"train/labels/1.txt": yolo(0), "valid/labels/2.txt": yolo(0), "data.yaml": yaml}
    source("train/images/1.jpg", "valid/images/2.jpg", labels)
    builds(BUILD)
    assert list(pictures()) == ["train", "val"]


def test_objects_of_no_picture_stop():
    source("1.jpg", "2.jpg", {"a.json": coco({"1.jpg": [1], "2.jpg": [{"image_id": "002"}]})})
    stops(BUILD, "a.json", "1 annotation with an image_id that it does not list, such as 002")


# The column of classes


@pytest.mark.parametrize("values", [("cat", "dog"), ("3", "7")])
def test_classes_under_another_title_stop(values):
    lines = (f"{n}.jpg,{values[n % 2]},10,5,40,30" for n in range(4))
    source(*numbered("{}.jpg", range(4)), {"a.csv": rows(COLUMNS.replace("class", "kind"), *lines)})
    named, plain = stops(BUILD, "kind", commands=2)
    assert objects(named)["train"] == {f"{n}.jpg": [values[n % 2]] for n in range(4)}
    assert objects(plain)["train"] == {f"{n}.jpg": ["object"] for n in range(4)}


def test_each_column_that_could_have_the_classes_gets_a_command():
    pairs = [("cat", "red"), ("dog", "tan")] * 2
    lines = (f"{n}.jpg,{kind},{coat},10,5,40,30" for n, (kind, coat) in enumerate(pairs))
    header = COLUMNS.replace("class", "kind,coat")
    source(*numbered("{}.jpg", range(4)), {"a.csv": rows(header, *lines)})
    outs = stops(BUILD, "If coat has the classes", commands=3)
    assert [objects(out)["train"]["1.jpg"] for out in outs] == [["dog"], ["tan"], ["object"]]


def test_each_list_that_could_name_the_classes_gets_a_command():
    source("1.jpg", {"1.txt": yolo(1), "obj.names": "cat\ndog", "voc.names": "bus\ncar"})
    outs = stops(BUILD, "To read obj.names", commands=2)
    assert [objects(out)["train"]["1.jpg"] for out in outs] == [["dog"], ["car"]]


def test_a_table_of_one_class_needs_no_column():
    lines = (f"{n},{n}.jpg,10,5,40,30,{n}.5,{n % 2}" for n in range(4))
    header = "row,file,xmin,ymin,xmax,ymax,distance,occluded"
    source(*numbered("{}.jpg", range(4)), {"a.csv": rows(header, *lines)})
    builds(BUILD)
    assert objects()["train"]["0.jpg"] == ["object"]


# Pictures that no annotation covers


@pytest.mark.parametrize(
    "files", [{"1.xml": voc("cat")}, {"a.csv": boxed("1.jpg")}, {"1.json": labelme(SHAPE)}]
)
@pytest.mark.parametrize("other", ["2.jpg", "more/2.jpg"])
def test_pictures_with_no_annotation_stop(files, other):
    source("1.jpg", other, files)
    dropped, kept = stops(BUILD, f"1 picture with no annotation, such as {other}", commands=2)
    assert objects(dropped) == {"train": {"1.jpg": ["cat"]}}
    assert objects(kept) == {"train": {"1.jpg": ["cat"], other: []}}


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": coco({"1.jpg": [1]})},
        {"1.xml": voc("cat"), "ImageSets/Main/train.txt": "1"},
        {"1.txt": yolo(0), "data.yaml": "names: [cat]\ntrain: own.txt", "own.txt": "1.jpg"},
    ],
)
def test_a_list_or_coco_file_says_which_pictures_belong(files):
    source("1.jpg", "2.jpg", files)
    assert "Left out 1 picture" in builds(BUILD)
    assert objects() == {"train": {"1.jpg": ["cat"]}}


def test_a_listed_picture_with_no_annotation_stops():
    lists = {"ImageSets/Main/train.txt": "1", "ImageSets/Main/test.txt": "2"}
    source("1.jpg", "2.jpg", {"1.xml": voc("cat")}, lists)
    dropped, kept = stops(BUILD, "2.jpg", commands=2)
    assert list(objects(dropped)) == ["train"] and objects(kept)["test"] == {"2.jpg": []}


@pytest.mark.parametrize("labelled", [0, 2])
@pytest.mark.parametrize("given", ["src", "src/data.yaml"])
def test_a_yolo_split_with_few_label_files_stops(labelled, given):
    labels = numbered("labels/val/{}.txt", range(labelled), yolo(0))
    labels |= {"labels/train/9.txt": yolo(0), "data.yaml": YAML}
    source("images/train/9.jpg", *numbered("images/val/{}.jpg", range(6)), labels)
    dropped, kept = stops(f"detection {given} -o out", "with no label file", commands=2)
    assert len(pictures(dropped).get("val", ())) == labelled and len(pictures(kept)["val"]) == 6


def test_a_few_pictures_with_no_yolo_file_are_background():
    source(
        *numbered("images/{}.jpg", range(9)), numbered("labels/{}.txt", range(7), yolo(0)), NAMES
    )
    assert "no label file has no objects" in builds(BUILD)
    assert [objects()["train"][f"images/{n}.jpg"] for n in (6, 7, 8)] == [["cat"], [], []]


def test_sources_of_one_folder_of_pictures_cannot_keep_the_unannotated():
    source({"1.jpg": photo(name="1"), "a.csv": boxed("1.jpg"), "b.csv": boxed("2.jpg")}, "2.jpg")
    line = "detection train=src/a.csv test=src/b.csv -o out"
    (without,) = stops(f"{line} --keep-unannotated", "share their pictures", commands=1)
    assert pictures(without) == {"train": ["1.jpg"], "test": ["2.jpg"]}
