"""What lies beside a source or an output is read rightly or stops the build, and never noted."""

import json
from pathlib import Path
from shutil import make_archive

import pytest
from defaults.cases import (
    NAME,
    builds,
    column,
    command,
    photo,
    save,
    save_photos,
    save_table,
    stops,
)


def birds(flags):
    save_photos("cub/birds/images", range(9))
    paths = [f"{('cat', 'dog')[n % 2]}/{n:03}.jpg" for n in range(8)]
    save("cub/birds/images.txt", "".join(f"{n + 1} {path}\n" for n, path in enumerate(paths)))
    lines = [f"{n + 1} {flag}\r\n" for n, flag in enumerate(flags)]
    save("cub/birds/train_test_split.txt", "".join(reversed(lines)))


def numbers(out="out"):
    names = column(NAME, out)
    return {split: sorted(int(Path(name).stem) for name in own) for split, own in names.items()}


@pytest.mark.parametrize("source", ["cub", "cub/birds", "cub.tar"])
def test_cubs_flags_give_the_splits(source):
    birds("11100101")
    make_archive("cub", "tar", "cub")
    assert "train_test_split.txt" in builds(f"images {source} -o out")
    assert numbers() == {"train": [0, 1, 2, 5, 7], "test": [3, 4, 6], "unlisted": [8]}


@pytest.mark.parametrize("source", ["cub/birds/images", "cub.tar/birds/images", "birds.zip/images"])
def test_cubs_flags_beside_the_source_stop_the_build(source):
    birds("11100101")
    make_archive("birds", "zip", "cub/birds")
    save_photos("cub/birds/crops", range(20, 24))
    make_archive("cub", "tar", "cub")
    flagged, plain = stops(f"images {source} -o out", "train_test_split.txt", commands=2)
    assert numbers(flagged) == {"train": [0, 1, 2, 5, 7], "test": [3, 4, 6], "unlisted": [8]}
    assert numbers(plain) == {"train": list(range(9))}


@pytest.mark.parametrize("source", ["train=cub/birds/images", "cub/birds/crops"])
def test_cubs_flags_do_not_stop_a_named_split_or_other_pictures(source):
    birds("11100101")
    save_photos("cub/birds/crops", range(9))
    builds(f"images {source} -o out")
    assert numbers() == {"train": list(range(9))}


@pytest.mark.parametrize("flags", ["11100", "11100102"])
def test_flags_that_do_not_fit_stop_the_build(flags):
    birds(flags)
    stops("images cub/birds -o out", "splits in train_test_split.txt", commands=1)


@pytest.mark.parametrize(
    ("flag", "path", "cause"),
    [
        ("1 0", "", "gives 1 two flags"),
        ("", "1 cat/008.jpg", "gives 1 two paths"),
        ("9 0", "9 cat/000.jpg", "gives cat/000.jpg two flags"),
    ],
)
def test_cubs_lines_that_disagree_stop_the_build(flag, path, cause):
    birds("11100101")
    for name, line in ("train_test_split.txt", flag), ("images.txt", path):
        file = Path("cub/birds", name)
        save(file, file.read_bytes() + line.encode())
    stops("images cub -o out", cause)


def test_a_line_that_cubs_lists_only_repeat_does_no_harm():
    birds("11100101")
    for file in Path("cub/birds").glob("*.txt"):
        save(file, file.read_bytes() + file.read_bytes().splitlines()[0])
    builds("images cub -o out")
    assert numbers() == {"train": [0, 1, 2, 5, 7], "test": [3, 4, 6], "unlisted": [8]}


def test_a_test_list_that_cannot_be_read_stops_the_build():
    save_photos("dogs/Images", range(8))
    save("dogs/lists/test_list.mat", b"MATLAB 5.0")
    stops("images dogs -o out", "test_list.mat", commands=1)


def coco(**more):
    images = [{"id": n, "file_name": f"{n:03}.jpg"} for n in range(4)]
    annotations = [{"image_id": n, "category_id": n % 2, **more} for n in range(4)]
    return json.dumps({"images": images, "annotations": annotations})


@pytest.mark.parametrize(
    ("name", "content"),
    [("devkit/cars_train_annos.mat", "MATLAB"), ("y_train.npy", "NUMPY"), ("train.json", coco())],
    ids=["mat", "npy", "json"],
)
def test_labels_that_no_recipe_reads_stop_an_unlabelled_build(name, content):
    save_photos("src/cars_train", range(4), classes=())
    save_photos("src/cars_test", range(4, 8), classes=())
    save(f"src/{name}", content)
    stops("images src -o out", name, commands=1)
    assert command("build images src -o out --label-column none")[0] == 0


def test_features_beside_unlabelled_pictures_are_no_unread_labels():
    save_photos("src/images", range(4), classes=())
    save("src/train_embeddings.npy", "NUMPY")
    assert command("build images src -o out")[0] == 0


def test_boxes_beside_unlabelled_pictures_are_no_unread_labels():
    save_photos("src/images", range(4), classes=())
    save("src/train.json", coco(bbox=[0, 0, 9, 9]))
    status, _, messages = command("build images src -o out")
    assert status == 0 and "build detection" in messages


def test_no_file_of_labelled_digits_is_left_out():
    for name in "train", "more":
        header = ",".join(["label", *(f"pixel{n}" for n in range(144))])
        save_table(f"digits/{name}.csv", header, [[n, *range(144)] for n in range(4)])
    stops("classwise digits -o out", "more.csv, train.csv")
    builds("classwise digits/train.csv -o out")


def test_a_bad_row_stops_the_build_of_any_one_part():
    save_photos("src", range(8), classes=())
    save_table("src/list.csv", "image,label", [(f"{n:03}.jpg", n % 2) for n in range(9)])
    line = "images src/list.csv -o out --holdout val=0.25 --split val"
    stops(line, "008.jpg")
    assert "1 bad input" in builds(f"{line} --on-error skip")


def test_old_shards_in_the_output_folder_stop_the_build():
    save_photos("src", range(4))
    save(old := Path("out/train-00001-of-00002.tfrecord"), b"old")
    stops("images src -o out", old.name)
    assert old.read_bytes() == b"old"
    old.rename("out/notes.txt")
    builds("images src -o out")


def roboflow(split, stem, number):
    save(f"src/{split}/{'ab'[stem % 2]}/{stem}_jpg.rf.{number:032x}.jpg", photo(number))


@pytest.mark.parametrize("cut", [4, 12])
def test_splits_that_part_roboflows_copies_stop_the_build(cut):
    for number in range(36):
        stem, turn = divmod(number, 3)
        roboflow("test" if stem < cut and not turn else "train", stem, number)
    stops("images src -o out", f"copies of {cut} photographs", commands=1)


@pytest.mark.parametrize("copies", [1, 3])
def test_photographs_that_only_share_a_name_are_all_kept(copies):
    for number in range(12 * copies):
        roboflow("train", number // copies, number)
    for stem in range(4):
        roboflow("test", stem, 100 + stem)
    builds("images src -o out")
    assert {s: len(own) for s, own in column(NAME).items()} == {"train": 12 * copies, "test": 4}


def test_ultralytics_runs_are_not_trained_on():
    save("src/classes.txt", "cat\ndog\n")
    for number in range(4):
        save(f"src/images/{number}.jpg", photo(number))
        save(f"src/labels/{number}.txt", "0 .5 .5 .2 .2\n")
    for number in 3, 4:
        save(f"src/runs/detect/predict2/{number}.jpg", photo(number + 10))
        save(f"src/runs/detect/predict2/labels/{number}.txt", "1 .5 .5 .4 .4\n")
    save("src/runs/detect/train/results.png", photo(20))
    assert "predictions in runs/detect/predict2/labels/" in builds("detection src -o out")
    assert numbers() == {"train": [0, 1, 2, 3]}
    assert column("image/object/class/text") == {"train": [[b"cat"]] * 4}
    builds("detection src --annotations src/runs/detect/predict2/labels -o named")
    assert numbers("named") == {"train": [3, 4]}


@pytest.mark.parametrize(("picture", "left", "hinted"), [("gone", 1, True), ("000", "x", False)])
@pytest.mark.parametrize("kind", ["json", "xml", "csv"])
def test_only_missing_pictures_lead_to_a_hint_at_their_folder(kind, picture, left, hinted):
    save("set/000.jpg", photo(0))
    name = f"{picture}.jpg"
    coco = {
        "images": [{"id": 1, "file_name": name}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    coco["annotations"][0]["bbox"][0] = 1 if hinted else 1e30
    box = f"<xmin>{left}</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
    voc = f"<annotation><object><name>cat</name><bndbox>{box}</bndbox></object></annotation>"
    table = f"filename,xmin,ymin,xmax,ymax,class\n{name},{left},1,9,9,cat\n"
    save(f"set/{picture}.{kind}", {"json": json.dumps(coco), "xml": voc, "csv": table}[kind])
    status, _, message = command("build detection set -o out")
    assert (status, "--root" in message) == (1, hinted), message


def test_measurements_are_named_although_they_leave_no_row():
    for n in range(8):
        save(f"rated/{n}.jpg", photo(n))
    rows = "".join(f"{n % 8}.jpg,{n}.25\n" for n in range(16))
    save("rated/list.csv", "file,label\n" + rows)
    stops("images rated/list.csv -o out", "--target-column")
