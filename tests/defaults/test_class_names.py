"""Which names are one class, and which numbers the classes of a held-out split get."""

import json
import shutil

import pytest
from defaults.cases import LABEL, TEXT, builds, column, save, save_photos, save_table, stops
from support import needs_posix

import recordsmith as rs


def numbers(out="out"):
    labels = column(LABEL, out)
    return {s: dict(zip(own, labels[s], strict=True)) for s, own in column(TEXT, out).items()}


def save_list(labels, split=lambda _: "train"):
    save_photos("src", range(len(labels)), ())
    rows = [(f"{n:03}.jpg", label, split(n)) for n, label in enumerate(labels)]
    save_table("src/list.csv", "path,label,split", rows)


def save_boxes(names):
    save_photos("src", range(len(names)), ())
    box = "<bndbox><xmin>9</xmin><ymin>9</ymin><xmax>40</xmax><ymax>40</ymax></bndbox>"
    for n, name in enumerate(names):
        save(
            f"src/{n:03}.xml", f"<annotation><object><name>{name}</name>{box}</object></annotation>"
        )


def object_labels():
    return sorted(label for own in column("image/object/class/label")["train"] for label in own)


def test_folders_of_two_splits_that_differ_in_case_are_one_class():
    save_photos("src/train", range(4), ("Cat", "Dog"))
    save_photos("src/test", range(4, 6), ("cat", "DOG"))
    assert "cat as Cat" in builds("images src -o out")
    assert numbers() == {split: {"Cat": 0, "Dog": 1} for split in ("train", "test")}


def test_a_list_is_spelled_as_most_of_its_rows_are():
    save_list(["cat", "dog", "cat", "dog", "Dog"])
    builds("images src/list.csv -o out")
    assert numbers() == {"train": {"cat": 0, "dog": 1}}


@needs_posix("folders that differ only in case")
def test_two_folders_of_one_split_stay_apart():
    save_photos("src/train", range(4), ("Co", "CO"))
    save_photos("src/test", range(4, 5), ("Co",))
    builds("images src -o out")
    assert numbers() == {"train": {"CO": 0, "Co": 1}, "test": {"Co": 1}}


def test_single_letters_stay_apart():
    save_list(["A", "a", "b"] * 2)
    builds("images src/list.csv -o out")
    assert numbers() == {"train": {"A": 0, "a": 1, "b": 2}}


def test_the_users_names_say_how_a_class_is_spelled_and_which_stay_apart():
    save_list(["Co", "CO", "fe"] * 2)
    save("names.txt", "Fe\nCo\nCO\n")
    builds("images src/list.csv -o out --class-names names.txt")
    assert numbers() == {"train": {"Fe": 0, "Co": 1, "CO": 2}}


def test_labels_with_a_negative_number_are_classes_in_their_order():
    save_list(["-1.0", "0.0", "1.0"] * 3)
    save_photos("more", range(9, 11), ())
    save_table("more/list.csv", "path,label", [("009.jpg", 0), ("010.jpg", 1)])
    assert "-1.0 is 0" in builds("images train=src/list.csv valid=more/list.csv -o out")
    assert numbers() == {"train": {"-1.0": 0, "0.0": 1, "1.0": 2}, "valid": {"0.0": 1, "1.0": 2}}


def test_an_update_keeps_the_number_of_a_class_that_is_spelled_anew():
    save_photos("src", range(4), ("ant", "bee"))
    builds("images src -o out")
    shutil.rmtree("src")
    save_photos("src", range(6), ("ant", "Bee"))
    builds("images src -o out --update")
    assert rs.open("out").class_names == ["ant", "bee"]
    assert sorted(column(LABEL)["train"]) == [0, 0, 0, 1, 1, 1]


def test_objects_that_differ_in_case_are_one_class_also_in_an_update():
    save_boxes(["car", "Car", "bus"])
    builds("detection src -o out")
    assert (rs.open("out").class_names[1:], object_labels()) == (["bus", "car"], [1, 2, 2])
    save_boxes(["CAR", "CAR", "bus", "CAR"])
    builds("detection src -o out --update")
    assert (rs.open("out").class_names[1:], object_labels()) == (["bus", "car"], [1, 2, 2, 2])


def test_polygons_that_differ_in_case_are_painted_as_one_class_also_in_an_update():
    for names, options in (["car", "Car"], ""), (["CAR"] * 3, "--update"):
        save_photos("src", range(len(names)), ())
        for n, name in enumerate(names):
            shapes = [{"label": name, "points": [[9, 9], [40, 9], [40, 40]]}]
            save(f"src/{n:03}.json", json.dumps({"shapes": shapes, "imagePath": f"{n:03}.jpg"}))
        builds(f"segmentation src -o out {options}")
        maps = [record["image/segmentation/class/encoded"] for record in rs.open("out")]
        assert [each.max() for each in maps] == [1] * len(names)


def test_categories_that_differ_in_case_get_the_first_id():
    save_photos("src", range(3), ())
    document = {
        "images": [{"id": n, "file_name": f"{n:03}.jpg"} for n in range(3)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(["Car", "bus", "car"], 1)],
        "annotations": [
            {"id": n, "image_id": n, "category_id": n + 1, "bbox": [9, 9, 30, 30]} for n in range(3)
        ],
    }
    save("src/annotations.json", json.dumps(document))
    builds("detection src -o out")
    assert (rs.open("out").class_names[1:], object_labels()) == (["Car", "bus"], [1, 1, 2])


@pytest.mark.parametrize("source", ["src", "train=src/train holdout=src/test", "src/list.csv"])
def test_a_held_out_split_with_no_class_of_train_stops(source):
    save_photos("src/train", range(4), ("cats", "dogs"))
    save_photos("src/test", range(4, 6))
    if source.endswith(".csv"):
        save_list(["cats", "dogs"] * 2 + ["cat", "dog"], lambda n: "train" if n < 4 else "test")
    (own,) = stops(f"images {source} -o out", "none of train's classes", commands=1)
    found = numbers(own)
    assert [found.pop("train"), *found.values()] == [{"cats": 1, "dogs": 3}, {"cat": 0, "dog": 2}]


def test_a_held_out_split_may_have_more_classes_or_none():
    save_photos("src/train", range(2), ("good",))
    save_photos("src/val", range(2, 4), ("good", "cracked"))
    save_photos("src/test", range(4, 6), ())
    builds("images src -o out")
    assert numbers()["val"] == {"cracked": 0, "good": 1}


@pytest.mark.parametrize("source", ["src/test", "test=src/test", "src.zip/test"])
def test_a_test_folder_that_lacks_a_class_of_the_train_folder_beside_it_stops(source):
    save_photos("src/train", range(6), ("ant", "bee", "cat"))
    save_photos("src/test", range(6, 8), ("bee", "cat"))
    shutil.make_archive("src", "zip", "src")
    both, alone = stops(f"images {source} -o out", "ant", commands=2)
    assert numbers(both)["test"] == {"bee": 1, "cat": 2}
    assert list(numbers(alone).values()) == [{"bee": 0, "cat": 1}]


@pytest.mark.parametrize("source", ["src/test", "src/train", "src/val --class-names names.txt"])
def test_a_split_builds_alone_if_its_numbers_are_those_of_train(source):
    save_photos("src/train", range(4))
    save_photos("src/test", range(4, 6))
    save_photos("src/val", range(6, 7), ("dog",))
    save("src/train/LICENSE", "free")
    save("names.txt", "cat\ndog\n")
    builds(f"images {source} -o out")
    assert numbers()["train"]["dog"] == 1


def test_signs_between_words_make_no_other_class():
    save_photos("src/train", range(4), ("hot_dog", "pizza"))
    save_photos("src/test", range(4, 6), ("Hot-dog", "pizza"))
    builds("images src -o out")
    assert numbers()["test"] == {"hot_dog": 0, "pizza": 1}


@pytest.mark.parametrize(("ours", "theirs"), [("cat", "cats"), ("01", "1"), ("hot dog", "hotdog")])
def test_a_held_out_class_that_is_nearly_one_of_trains_stops(ours, theirs):
    save_photos("src/train", range(4), (ours, "10"))
    save_photos("src/test", range(4, 6), (theirs, "10"))
    (apart,) = stops("images src -o out", f"{theirs} where train has {ours}", commands=1)
    assert len(rs.open(apart, "test").class_names) == 3


def test_a_folder_that_repeats_its_splits_name_is_no_class():
    save_photos("src/train", range(4))
    save_photos("src/pred/pred", range(4, 6), ())
    builds("images train=src/train pred=src/pred -o out")
    assert column(TEXT)["pred"] == [None, None]
