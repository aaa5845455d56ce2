"""A source's own file of splits is obeyed or stops the build, in every recipe that has splits."""

import json
import pickle
from pathlib import Path
from shutil import make_archive

import numpy as np
import pytest
from defaults.cases import NAME, TEXT, builds, column, photo, save, save_table, stops
from scipy.io import savemat

RECIPES = ["images", "detection", "segmentation"]
TRAIN, TEST = [1, 2, 3, 4, 5, 6, 7, 8, 9], [10, 11, 12]
ALL, DIVIDED = {"train": TRAIN + TEST}, {"train": TRAIN, "test": TEST}


def source(recipe, name="{:03}_image"):
    for number in TRAIN + TEST:
        stem = name.format(number)
        if recipe == "images":
            save(f"src/{('cat', 'dog')[number % 2]}/{stem}.png", photo(number))
            continue
        save(f"src/images/{stem}.png", photo(number))
        if recipe == "detection":
            save(f"src/labels/{stem}.txt", "0 0.5 0.5 0.4 0.4\n")
            save("src/classes.txt", "weed\n")
        else:
            save(f"src/masks/{stem}.png", np.tri(64, 96, number, np.uint8))


def numbers(out="out"):
    return {
        split: sorted(int(Path(name).stem.removesuffix("_image")) for name in names)
        for split, names in column(NAME, out).items()
    }


def named(numbers, pattern="{:03}_image.png"):
    return list(map(pattern.format, numbers))


def mapping(pattern="{:03}_image.png", **splits):
    return json.dumps({key: named(own, pattern) for key, own in (splits or DIVIDED).items()})


@pytest.mark.parametrize("recipe", RECIPES)
def test_numbers_stop_the_build_until_the_splits_are_given_by_name(recipe):
    source(recipe)
    save("src/train_test_split.yaml", f"train: {TRAIN}\ntest: {TEST}\n")
    line = f"{recipe} src -o out"
    (without,) = stops(line, "train_test_split.yaml", "splits.json", commands=1)
    assert numbers(without) == ALL
    save("src/splits.json", mapping())
    assert "with the splits of splits.json" in builds(line)
    assert numbers() == DIVIDED


ROWS = [(name, split) for split, own in DIVIDED.items() for name in named(own)]
READABLE = {
    "sets.yaml": f"seed: 1\nsplits:\n  train: {named(TRAIN)}\n  test: {named(TEST)}\n",
    "stems.json": mapping("{:03}_image"),
    "stale.json": mapping("C:\\data\\images\\{:03}_image.png"),
    "dataset.json": json.dumps(
        {
            key: [{"image": f"./images/{name}", "size": 3} for name in named(own)]
            for key, own in [("training", TRAIN), ("test", TEST)]
        }
    ),
    "by_name.json": json.dumps(dict(ROWS)),
    "records.json": json.dumps([{"file": name, "set": split} for name, split in ROWS]),
    "meta.csv": "file,subset\n" + "".join(f"{name},{split}\n" for name, split in ROWS),
    "quoted.csv": "".join(f'{name},"wet, test, dry",{split}\n' for name, split in ROWS),
    "stray.csv": "".join(f'{name},"big" one,{split}\n' for name, split in ROWS),
    "bars.txt": "".join(f"{name}|{split}\n" for name, split in ROWS),
    "holdout.json": mapping(test=TEST),
}


@pytest.mark.parametrize("name", READABLE)
def test_a_file_that_names_the_pictures_is_read(name):
    source("segmentation")
    save(f"src/{name}", READABLE[name])
    builds("segmentation src -o out")
    assert numbers() == DIVIDED


UNREADABLE = {
    "setid.mat": b"MATLAB 5.0",
    "split.pkl": pickle.dumps(DIVIDED),
    "splits/a.pkl": pickle.dumps(DIVIDED),
    "data.pkl": pickle.dumps({key: named(own) for key, own in DIVIDED.items()}),
    "test_idx.npy": b"\x93NUMPY",
    "lists/val_ids.txt": "10\n11\n12\n",
    "test.json": json.dumps(named(TEST)),
    "info.json": json.dumps(DIVIDED),
    "patients.json": json.dumps({"train": named(TRAIN, "{:03}"), "val": named(TEST, "{:03}")}),
    "splits_final.json": f"[{mapping()}, {mapping(train=TEST, test=TRAIN)}]",
    "partition.csv": "id,part\n" + "".join(f"{n},{n // 10}\n" for n in TRAIN + TEST),
}


@pytest.mark.parametrize("recipe", ["images", "detection"])
@pytest.mark.parametrize("name", UNREADABLE)
def test_a_file_that_cannot_be_followed_stops_the_build(recipe, name):
    source(recipe)
    save(f"src/{name}", UNREADABLE[name])
    assert numbers(stops(f"{recipe} src -o out", name)[-1]) == ALL


HARMLESS = {
    "train.yaml": "train: {batch: 16, size: [512, 512], aug: [flip]}\nval: {size: [512, 512]}\n",
    "args.yaml": "task: detect\ndata: data.yaml\nval: true\nsplit: val\n",
    "split.yaml": "train: 0.8\nval: 0.1\ntest: 0.1\nseed: 42\n",
    "split.py": "train, test = split(names)\n",
    "split_log.txt": "".join(f"{n} moved {n:03}_image.png\n" for n in TEST),
    "curves.json": json.dumps({"train": [1 / n for n in TRAIN], "val": [n / 7 for n in TRAIN]}),
    "epochs.csv": "".join(f"{n},{s},0.{n}{len(s)}\n" for n in range(30) for s in ("train", "val")),
    "val_loss.npy": b"\x93NUMPY",
    "model.pkl": b"\x80",
    "features.pkl": pickle.dumps({"names": named(TRAIN, "/home/test/{:03}_image.png")}),
    "losses.pkl": pickle.dumps({"train": [0.5], "test": [0.7]}),
    "checked.json": json.dumps({"valid": named(TRAIN), "invalid": named(TEST)}),
    "others.json": mapping("other_{}.png"),
    "broken.json": '{"train": [], "test": [',
    "loop.yaml": "a: &a [[], []]\ntrain: [*a, *a]\ntest: [*a]\n",
}


def test_settings_scripts_and_logs_do_not_stop_the_build():
    source("segmentation")
    for name, content in HARMLESS.items():
        save(f"src/{name}", content)
    builds("segmentation src -o out")
    assert numbers() == ALL


@pytest.mark.parametrize("given", ["src", "train=src/train", "src/train"])
def test_splits_that_are_known_need_no_file(given):
    for split, own in DIVIDED.items():
        for number in own:
            save(f"src/{split}/{'ab'[number % 2]}/{number}.png", photo(number))
    save("src/split.pkl", b"\x80")
    builds(f"images {given} -o out")
    assert numbers()["train"] == TRAIN


@pytest.mark.parametrize("given", ["src/images", "src/rows.csv", "src.zip", "src.zip/rows.csv"])
def test_a_file_beside_the_source_or_in_an_archive_is_read(given):
    for number in TRAIN + TEST:
        save(f"src/images/{number:03}_image.png", photo(number))
    if given.endswith(".csv"):
        rows = [(f"images/{name}", "ab"[n % 2]) for n, name in enumerate(named(TRAIN + TEST))]
        save_table("src/rows.csv", "file,label", rows)
    save("src/splits.json", mapping())
    make_archive("src", "zip", ".", "src")
    builds(f"images {given} -o out")
    assert numbers() == DIVIDED


def test_train_gets_no_picture_that_is_held_out_too_or_in_no_split():
    source("images")
    save("src/splits.json", mapping(train=[*TRAIN[1:], 10], test=TEST))
    builds("images src -o out")
    assert numbers() == {"train": TRAIN[1:], "test": TEST, "unlisted": [1]}


def test_bare_numbers_are_names_only_if_they_are_those_of_all_pictures():
    source("images", "{}")
    save("src/splits.json", json.dumps({key: [n - 1 for n in DIVIDED[key]] for key in DIVIDED}))
    stops("images src -o out", "splits.json", commands=1)
    save("src/splits.json", json.dumps(DIVIDED))
    builds("images src -o out")
    assert numbers() == DIVIDED


def test_a_name_that_fits_two_pictures_stops_the_build():
    source("images")
    save("src/dog/010_image.png", photo(20))
    save("src/splits.json", mapping())
    stops("images src -o out", "splits.json", commands=1)


def test_the_message_of_another_doubt_says_how_to_keep_the_splits():
    source("segmentation")
    save("src/images/013_image.png", photo(13))
    save("src/split.pkl", b"\x80")
    subjects = "no mask", "to put all pictures in train", "split.pkl", "splits.json"
    stops("segmentation src -o out", *subjects, commands=2)


def test_two_files_that_differ_give_a_command_each():
    source("detection")
    save("src/split_a.json", mapping())
    save("src/split_b.json", mapping(train=TRAIN[1:] + TEST, test=[1]))
    first, second = stops("detection src -o out", "split_a.json", "split_b.json", commands=2)
    assert (numbers(first), numbers(second)["test"]) == (DIVIDED, [1])


@pytest.mark.parametrize("given", ["src/jpg", "src/flowers.tar.gz"])
def test_a_file_beside_a_folder_that_is_named_after_a_format_stops_the_build(given):
    for number in TRAIN + TEST:
        save(f"src/jpg/{number:03}_image.jpg", photo(number))
    make_archive("src/flowers", "gztar", "src", "jpg")
    save("src/setid.mat", b"MATLAB 5.0")
    assert numbers(stops(f"images {given} -o out", "setid.mat")[-1]) == ALL


def training_list():
    for number in TRAIN + TEST:
        save(f"src/{number:03}_image.png", photo(number))
    rows = [(name, "ab"[at % 2]) for at, name in enumerate(named(TRAIN + TEST))]
    save_table("src/train.csv", "file,label", rows)


def test_a_file_beside_a_list_for_training_counts():
    training_list()
    save("src/split.pkl", b"\x80")
    stops("images src/train.csv -o out", "split.pkl", commands=1)
    save("src/splits.json", mapping())
    builds("images src/train.csv -o out")
    assert numbers() == DIVIDED


def test_namesakes_in_other_splits_take_nothing_from_a_list_for_training():
    training_list()
    save_table("src/test.csv", "file", [[name] for name in named(TEST)])
    save("src/split.pkl", b"\x80")
    both = {"train": named(TRAIN + TEST), "test": named(TEST, "test/{:03}_image.png")}
    save("src/splits.json", json.dumps(both))
    builds("images src/train.csv -o out")
    assert numbers() == ALL


@pytest.mark.parametrize(
    ("readable", "unreadable"), [("splits.json", "test_ids.npy"), ("sets.json", "setid.mat")]
)
def test_a_readable_file_does_not_hide_an_unreadable_one(readable, unreadable):
    source("detection")
    save(f"src/{readable}", mapping(train=TRAIN[1:] + TEST, val=[1]))
    save(f"src/{unreadable}", b"\x80")
    (out,) = stops("detection src -o out", readable, unreadable, commands=1)
    assert numbers(out)["val"] == [1]


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("pattern", ["{:03}_image.png", "{:03}_image"])
def test_a_listed_picture_that_is_missing_is_a_bad_input(recipe, pattern):
    source(recipe)
    save("src/splits.json", mapping(pattern, train=TRAIN, test=[*TEST, 13]))
    stops(f"{recipe} src -o out", "013_image", "splits.json lists it")


def test_labels_and_pictures_that_are_left_out_are_not_missing():
    source("images")
    records = {key: [[name, "pet"] for name in named(own)] for key, own in DIVIDED.items()}
    save("src/splits.json", json.dumps(records))
    builds("images src --exclude cat/012* -o out")
    assert numbers() == {"train": TRAIN, "test": [10, 11]}


def test_a_file_in_each_of_many_folders_is_not_one_of_splits():
    source("detection")
    for number in range(50):
        save(f"src/meshes/{number}/partition.pkl", b"\x80")
    builds("detection src -o out")
    assert numbers() == ALL


def test_a_list_takes_no_splits_from_another_list_with_labels():
    training_list()
    Path("src/train.csv").rename("src/rows.csv")
    save_table("src/colours.csv", "file,label,split", [(n, "red", split) for n, split in ROWS])
    builds("images src/rows.csv -o out")
    assert numbers() == ALL


def test_a_list_takes_the_splits_of_another_with_its_labels():
    training_list()
    rows = [(name, "ab"[at % 2], split) for at, (name, split) in enumerate(ROWS)]
    save_table("src/meta.csv", "file,label,split", rows)
    builds("images src/train.csv -o out")
    assert numbers() == DIVIDED


def test_ids_for_validation_among_those_of_a_list_for_training_stop_the_build():
    training_list()
    save_table("src/test.csv", "file", [["other.png"]])
    save("src/val_ids.txt", "\n".join(named(TEST, "{:03}_image")))
    assert numbers(stops("images src/train.csv -o out", "val_ids.txt")[-1]) == ALL
    save("src/val_ids.txt", "\n".join(named([21, 22, 23], "{:03}_image")))
    builds("images src/train.csv -o out")
    save("src/val_idx.npy", b"\x93NUMPY")
    stops("images src/train.csv -o again", "val_idx.npy")
    save_table("src/val.csv", "file,label", [["other.png", "a"]])
    builds("images src/train.csv -o again")


@pytest.mark.parametrize("folder", ["images", "train"])
def test_ids_for_testing_stop_the_build_unless_they_may_be_another_folders(folder):
    training_list()
    Path("src", folder).mkdir()
    for name in named(TRAIN + TEST):
        Path("src", name).rename(Path("src", folder, name))
    save("src/test_ids.txt", "\n".join(named(TEST, "{:03}_image")))
    line = "images src/train.csv -o out"
    if folder == "train":
        builds(line)
    else:
        assert numbers(stops(line, "test_ids.txt")[-1]) == ALL


@pytest.mark.parametrize(
    ("file", "compressed"), [("src/cars.mat", False), ("cars_annos.mat", True)]
)
def test_a_matlab_file_that_flags_test_pictures_stops_the_build(file, compressed):
    source("images")
    rows = [(name, split == "test") for name, split in ROWS]
    cars = np.array(rows, [("relative_im_path", object), ("test", object)])
    savemat(file, {"names": ["cat"], "annotations": cars}, do_compression=compressed)
    assert numbers(stops("images src -o out", Path(file).name)[-1]) == ALL


def test_lists_in_a_folder_beside_the_source_are_offered():
    source("images")
    for split, own in DIVIDED.items():
        save(f"meta/{split}.txt", "".join(f"{('cat', 'dog')[n % 2]}/{n:03}_image\n" for n in own))
    listed, whole = stops("images src -o out", "meta/test.txt", commands=2)
    assert (numbers(listed), numbers(whole)) == (DIVIDED, ALL)
    assert sorted(column(TEXT, listed)["test"]) == ["cat", "cat", "dog"]


@pytest.mark.parametrize("given", ["src", "src.zip"])
def test_a_file_beside_a_source_of_any_name_counts_if_it_lists_its_pictures(given):
    source("images")
    make_archive("src", "zip", ".", "src")
    flags = "".join(f"{name} {2 * (split == 'test')}\n" for name, split in ROWS)
    save("list_eval_partition.txt", flags)
    stops(f"images {given} -o out", "list_eval_partition.txt", commands=1)
    save("splits.json", mapping())
    builds(f"images {given} -o out")
    assert numbers() == DIVIDED


def test_the_files_of_other_data_sets_beside_the_source_do_not_count():
    for number in TRAIN + TEST:
        save(f"src/{number:03}_image.png", photo(number))
    save("splits.json", mapping("other/{:03}_image.png"))
    save("notes.json", mapping())
    save("setid.mat", b"MATLAB 5.0")
    save("lists/val_ids.txt", "10\n11\n12\n")
    save("other/splits.json", mapping())
    builds("images src -o out")
    assert numbers() == ALL


@pytest.mark.parametrize("splits", [{"train": [1, 2, 3], "test": [4]}, {"test": [4]}])
def test_a_file_beside_the_source_that_lists_few_of_its_pictures_is_not_obeyed(splits):
    source("images")
    save("splits.json", mapping(**splits))
    assert numbers(stops("images src -o out", "splits.json", commands=1)[0]) == ALL


@pytest.mark.parametrize(
    "line",
    [
        "images voc/JPEGImages",
        "detection voc/JPEGImages --annotations voc/Annotations",
        "detection voc/Annotations --root voc/JPEGImages",
    ],
)
def test_the_lists_of_pascal_voc_beside_its_pictures_are_offered(line):
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
    xml = f"<annotation><object><name>cat</name>{box}</object></annotation>"
    for number in TRAIN + TEST:
        save(f"voc/JPEGImages/{number:06}.jpg", photo(number))
        save(f"voc/Annotations/{number:06}.xml", xml)
    for split, own in DIVIDED.items():
        save(f"voc/ImageSets/Main/{split}.txt", "".join(named(own, "{:06}\n")))
        for letter in "abcdefghijklmnopqrstu":
            save(f"voc/ImageSets/Main/{letter}_{split}.txt", "".join(named(own, "{:06} -1\n")))
    listed, whole = stops(f"{line} -o out", "ImageSets/Main/test.txt", commands=2)
    assert (numbers(listed), numbers(whole)) == (DIVIDED, ALL)
