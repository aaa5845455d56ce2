"""ImageNet as it is downloaded."""

import hashlib
import shutil

import pytest
from sources.folders import Built, folder, name_in, pack, picture, refusal, tar_bytes
from support import contents

import recordsmith as rs

A, B, C = "n01440764", "n01443537", "n01484850"
TRAIN = {f"{s}/{s}_{n}.JPEG": picture(f"{s} {n}") for s in (A, B, C) for n in (1, 10, 2)}
SYNSETS = [C, A, B, A]
FLAT = {f"ILSVRC2012_val_{n:08}.JPEG": picture(f"{s} val {n}") for n, s in enumerate(SYNSETS, 1)}
SORTED = {f"{s}/{name}": FLAT[name] for s, name in zip(SYNSETS, FLAT, strict=True)}
LINES = "".join(f"{synset}\r\n" for synset in SYNSETS).encode()
ROWS = [f"{name[:-5]},{s} 1 2 3 4 \n" for name, s in zip(FLAT, SYNSETS, strict=True)]
SOLUTION = "".join(["ImageId,PredictionString\n", *reversed(ROWS)]).encode()
TRUTH = "ILSVRC2012_validation_ground_truth.txt"


def under(top, files):
    return {f"{top}/{name}": content for name, content in files.items()}


def synset_tars():
    members = {s: {n[10:]: c for n, c in TRAIN.items() if n.startswith(s)} for s in (B, C, A)}
    return {f"{synset}.tar": tar_bytes(files) for synset, files in members.items()}


def build(source, splits=None, **options):
    return Built(rs.recipes.ImageNet(source, extra_keys=True, **options), splits=splits, shards=2)


def shards(built):
    return {name: content for name, content in contents(built.out).items() if "/" in name}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    source = tmp_path_factory.mktemp("clean") / "source"
    built = build(folder(source, under("train", TRAIN) | under("validation", SORTED)))
    for record in built.records() + built.records("validation"):
        synset = name_in(record["image/encoded"]).split()[0]
        assert record["image/class/label"] == {A: 1, B: 2, C: 3}[synset]
    assert built.report.records == {"train": 9, "validation": 4}
    return shards(built)


KAGGLE = under("ILSVRC/Data/CLS-LOC", under("train", TRAIN) | under("val", FLAT)) | {
    "LOC_val_solution.csv": SOLUTION,
    "ILSVRC/Annotations/CLS-LOC/val/1.xml": b"",
    "ILSVRC/Data/CLS-LOC/test/1.JPEG": picture("test"),
}
FORMS = {
    "val": under("train", TRAIN) | under("val", SORTED),
    "lines": under("train", TRAIN) | under("validation", FLAT) | {"synset_labels.txt": LINES},
    "kaggle": KAGGLE,
    "kaggle, saved by Excel": KAGGLE
    | {"LOC_val_solution.csv": b"sep=;\n" + SOLUTION.replace(b",", b";")},
    "kaggle, saved by pandas": KAGGLE
    | {"LOC_val_solution.csv": b"," + SOLUTION.replace(b"\nI", b"\n7,I")},
    "tars": {
        "ILSVRC2012_img_train.tar": tar_bytes(synset_tars()),
        "ILSVRC2012_img_val.tar": tar_bytes(FLAT),
        "imagenet_2012_validation_synset_labels.txt": LINES,
    },
    "half unpacked": under(
        "train", synset_tars() | {f"{A}/{n[10:]}": TRAIN[n] for n in TRAIN if A in n}
    )
    | under("ILSVRC2012_img_val", FLAT | {"synset_labels.txt": LINES}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_records_of_synset_folders(tmp_path, expected, form):
    assert shards(build(folder(tmp_path / "source", FORMS[form]))) == expected


@pytest.mark.parametrize("part", ["ILSVRC", "ILSVRC/Data/CLS-LOC", "../kaggle.zip"])
def test_kaggles_labels_are_found_from_any_level(tmp_path, expected, part):
    source = folder(tmp_path / "source", KAGGLE)
    pack(source, tmp_path / "kaggle.zip")
    built = build(source / part)
    assert shards(built) == expected
    assert "Left out 1 picture" in built.remarks


def test_each_tar_can_be_the_source(tmp_path, expected):
    source = folder(tmp_path / "source", FORMS["tars"])
    train, val = (shards(build(source / f"ILSVRC2012_img_{n}.tar")) for n in ("train", "val"))
    assert train | val == expected


def test_flat_validation_needs_labels(tmp_path, expected):
    source = folder(tmp_path / "source", under("train", TRAIN) | under("validation", FLAT))
    message = refusal(source, "ImageNet")
    assert all(name in message for name in ("synset_labels.txt", "LOC_val_solution.csv", "devkit"))
    assert build(source, ["train"]).report.records == {"train": 9}
    labels = folder(tmp_path / "elsewhere", {"any name": SOLUTION}) / "any name"
    assert shards(build(source, validation_labels=labels)) == expected


def test_a_missing_picture_shifts_no_label(tmp_path):
    source = folder(tmp_path / "source", FORMS["lines"])
    (source / "validation/ILSVRC2012_val_00000001.JPEG").unlink()
    records = build(source).records("validation")
    found = {record["image/filename"][-6:]: record["image/class/label"] for record in records}
    assert found == {b"2.JPEG": 1, b"3.JPEG": 2, b"4.JPEG": 1}


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (LINES[:22], "no label for 2 pictures"),
        (SOLUTION.replace(b"00000002", b"00000009"), "no label for 1 picture"),
        (LINES.replace(b"\r\n", b"\n\n"), "line 2"),
        (b"n01440764 tench, Tinca tinca\n" * 4, "line 1"),
        (b"490\n361\n171\n822\n", "meta.mat"),
    ],
)
def test_wrong_labels_are_refused(tmp_path, labels, said):
    source = folder(tmp_path / "source", FORMS["lines"] | {"synset_labels.txt": labels})
    assert said in refusal(source, "ImageNet")


def test_training_pictures_need_synset_folders(tmp_path):
    assert "train/SYNSET" in refusal(folder(tmp_path / "source", ["train/1.JPEG"]), "ImageNet")


def test_a_folder_above_the_splits_is_not_taken_for_a_synset(tmp_path):
    source = folder(tmp_path / "source", under("imagenet", FORMS["val"]))
    assert "found imagenet/train/" in refusal(source, "ImageNet")


def test_a_list_is_a_source_too(tmp_path, expected):
    source = folder(tmp_path / "source", FORMS["val"])
    rows = [f"{name},{name.split('/')[1]},{name.split('/')[0]}\n" for name in FORMS["val"]]
    (source / "list.csv").write_text("".join(rows))
    assert shards(build(source / "list.csv")) == expected


def test_the_real_label_files_agree_on_all_50000_pictures(tmp_path, data):
    pytest.importorskip("scipy", reason="needs SciPy")
    labels = data / "imagenet-labels"
    lines = (labels / "synset_labels.txt").read_text().split()
    places = {synset: place for place, synset in enumerate(sorted(set(lines)), 1)}
    names = [f"ILSVRC2012_val_{n:08}.JPEG" for n in range(1, 50_001)]
    source = folder(tmp_path / "source", {"ILSVRC2012_img_val.tar": tar_bytes(names)})
    devkit = folder(tmp_path / "ILSVRC2012_devkit_t12", ["data/"])
    for name in (TRUTH, "meta.mat"):
        shutil.copy(labels / name, devkit / "data")
    pack(devkit, source / "ILSVRC2012_devkit_t12.tar.gz", devkit.name)

    digests = set()
    for given in (None, labels / "synset_labels.txt", labels / "LOC_val_solution.csv"):
        built = build(source, validation_labels=given, check="header")
        digests.add(hashlib.sha256(b"".join(sorted(shards(built).values()))).digest())
        if given is None:
            records = built.records("validation")
        shutil.rmtree(built.out)
    shutil.rmtree(source)
    assert len(digests) == 1
    found = {name_in(record["image/encoded"]): record["image/class/label"] for record in records}
    assert found == {name: places[synset] for name, synset in zip(names, lines, strict=True)}


@pytest.mark.parametrize("given", [None, "devkit", f"devkit/data/{TRUTH}", "devkit/data/meta.mat"])
def test_the_devkits_ids_go_through_meta_mat(tmp_path, data, given):
    pytest.importorskip("scipy", reason="needs SciPy")
    labels = data / "imagenet-labels"
    files = {name: (labels / name).read_bytes() for name in (TRUTH, "meta.mat")}
    source = folder(tmp_path / "source", under("val", FLAT) | under("devkit/data", files))
    records = build(source, validation_labels=given and source / given).records("validation")
    records.sort(key=lambda record: record["image/filename"])
    expected = (labels / "synset_labels.txt").read_bytes().split()[:4]
    assert [record["image/class/synset"] for record in records] == expected
