"""Boxes and masks together with what every build has: archives, holdouts, reruns and kills."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from annotated.projects import (
    BOX,
    OTHER_BOX,
    Detected,
    Segmented,
    coco,
    detect,
    photo,
    project,
    read,
    refusal,
    table,
    voc,
    yolo,
)
from scenes import make_labelimg_folder, make_masks_folder
from sources.folders import pack
from support import KILLED, contents, run

import recordsmith as rs

DYING = [sys.executable, Path(__file__).parents[1] / "engine/dying.py"]
BOTH = pytest.mark.parametrize(
    ("kind", "make"),
    [(Detected, make_labelimg_folder), (Segmented, make_masks_folder)],
    ids=["detection", "segmentation"],
)


@pytest.mark.parametrize("name", ["in.zip", "in.tar", "in.tar.gz"])
@pytest.mark.parametrize(
    ("kind", "source", "options"),
    [
        (Detected, "coco", {"masks": True}),
        (Detected, "bccd", {}),
        (Detected, "yolo-seg", {}),
        (Detected, "labelme/embedded", {}),
        (Segmented, "labelme-voc", {}),
        (Segmented, "rgb-masks", {}),
    ],
)
def test_an_archive_gives_the_records_of_its_folder(data, tmp_path, name, kind, source, options):
    folder = data / "annotated" / source
    plain = kind(folder, tmp_path / "plain", workers=1, **options)
    packed = kind(pack(folder, tmp_path / name, "top"), tmp_path / "packed", workers=3, **options)
    assert packed.report.records == plain.report.records
    assert all(packed.records(split) == plain.records(split) for split in plain.report.records)


@BOTH
def test_a_killed_build_resumes_to_the_same_bytes(tmp_path, kind, make):
    make(tmp_path / "in", 24)
    build = ["build", kind.recipe.__name__.lower(), "in", "--shards", "6", "--resize", "64", "-o"]
    changes = int(subprocess.check_output([*DYING, "0", *build, "calm", "--quiet"], cwd=tmp_path))
    for moment in changes // 3, changes // 2, changes - 5:
        out = f"out{moment}"
        killed = subprocess.run([*DYING, str(moment), *build, out, "--quiet"], cwd=tmp_path)
        assert killed.returncode == KILLED
        run(*build, out, "--workers", 3, cwd=tmp_path)
        assert contents(tmp_path / out) == contents(tmp_path / "calm")


@BOTH
def test_a_rerun_keeps_the_files_and_says_the_same(tmp_path, kind, make):
    make(tmp_path / "in")
    first = kind(tmp_path / "in", tmp_path / "out", resize=(30, 90))
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").glob("train*")}
    again = kind(tmp_path / "in", tmp_path / "out", resize=(30, 90))
    assert before == {path: path.stat().st_mtime_ns for path in before}
    assert (again.repairs, again.report.remarks) == (first.repairs, first.report.remarks)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"a.xml": voc("cat")}, {"a.xml": voc("dog")}),
        ({"a.xml": voc("cat")}, {"a.xml": voc(("cat", OTHER_BOX))}),
        ({"a.txt": yolo(0), "classes.txt": "cat\ndog"}, {"classes.txt": "dog\ncat"}),
        ({"a.txt": yolo(0), "classes.txt": "cat\ndog"}, {"classes.txt": "cat\neel"}),
        ({"x.json": coco({"a.jpg": [1]})}, {"x.json": coco({"a.jpg": [7]}, {7: "cat", 2: "dog"})}),
    ],
    ids=["a name", "a box", "the order of names", "an unused name", "an id"],
)
def test_changed_annotations_never_leave_stale_records(tmp_path, before, after):
    source = project(tmp_path / "in", "a.jpg", before)
    Detected(source, tmp_path / "out")
    project(source, after)
    with pytest.raises(rs.Error, match="--overwrite"):
        Detected(source, tmp_path / "out")
    Detected(source, tmp_path / "out", overwrite=True)
    Detected(source, tmp_path / "fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_a_changed_mask_never_leaves_stale_records(tmp_path):
    make_masks_folder(source := tmp_path / "in")
    Segmented(source, tmp_path / "out")
    (source / "masks/000.png").write_bytes((source / "masks/001.png").read_bytes())
    with pytest.raises(rs.Error, match="--overwrite"):
        Segmented(source, tmp_path / "out")
    maps = Segmented(source, tmp_path / "out", overwrite=True).records()
    assert (maps["images/000.jpg"].class_map == maps["images/001.jpg"].class_map).all()


@BOTH
def test_splits_built_one_by_one_are_those_of_one_build(tmp_path, kind, make):
    make(tmp_path / "in", 20)
    options = {"holdout": {"test": 0.2}, "folds": 2}
    whole = kind(tmp_path / "in", tmp_path / "whole", **options)
    assert whole.report.records == {"fold0": 8, "fold1": 8, "test": 4}
    assert len({name for split in whole.report.records for name in whole.records(split)}) == 20
    for split in whole.report.records:
        kind(tmp_path / "in", tmp_path / "parts", splits=[split], **options)
    assert contents(tmp_path / "parts") == contents(tmp_path / "whole")


def test_a_holdout_takes_its_share_of_a_rare_class(tmp_path):
    files = {f"{n}.xml": voc("cat", *["owl"] * (n < 4)) for n in range(40)}
    built = detect(tmp_path, *(f"{n}.jpg" for n in range(40)), files, holdout={"val": 0.25})
    held = Counter(name for names in built.classes["val"].values() for name in names)
    assert held == {"cat": 10, "owl": 1}


def test_roboflows_copies_of_one_photograph_stay_in_one_fold(tmp_path):
    names = [f"p{n}_jpg.rf.{copy:032x}" for n in range(8) for copy in range(3)]
    files = {f"{name}.xml": voc("cat") for name in names}
    built = detect(tmp_path, *(f"{name}.jpg" for name in names), files, folds=2)
    first, second = ({name[:2] for name in fold} for fold in built.classes.values())
    assert len(first) == len(second) == 4 and first.isdisjoint(second)


def test_a_picture_in_two_splits_stays_only_in_the_held_out_one(tmp_path):
    files = {"train.csv": table(a="cat", b="cat"), "test.csv": table(b="cat", c="cat")}
    built = detect(tmp_path, "a.jpg", "b.jpg", "c.jpg", files)
    assert {s: list(each) for s, each in built.classes.items()} == {
        "train": ["a.jpg"],
        "test": ["b.jpg", "c.jpg"],
    }
    assert built.skipped == {"b.jpg": "test has the same picture, as b.jpg"}


def test_a_source_for_each_split_has_one_numbering_whatever_its_format(tmp_path):
    sources = {
        "train": project(tmp_path / "a", "a.jpg", {"x.json": coco({"a.jpg": [5]}, {5: "dog"})}),
        "test": project(tmp_path / "b", "b.jpg", {"b.xml": voc("cat", "dog")}),
    }
    built = Detected(sources, tmp_path / "out")
    assert built.classes == {"train": {"a.jpg": ["dog"]}, "test": {"b.jpg": ["cat", "dog"]}}
    assert built.label_map == {"dog": 5, "cat": 6}
    assert "Set num_classes to 6" in built.remarks


def test_the_numbering_can_be_given_or_closed_up(tmp_path):
    files = "a.jpg", {"x.json": coco({"a.jpg": [9, 4]}, {4: "cat", 9: "dog"})}
    assert detect(tmp_path, *files, renumber=True).label_map == {"cat": 1, "dog": 2}
    built = detect(tmp_path, *files, class_names=["dog", "eel", "cat"])
    assert built.only.of_objects("class/label") == [1, 3]
    again = detect(tmp_path, *files, class_names=built.out / "label_map.pbtxt")
    assert again.label_map == built.label_map == {"dog": 1, "eel": 2, "cat": 3}
    assert "lacks the source's dog" in refusal(tmp_path, *files, class_names=["cat"])


def test_a_damaged_picture_is_bad_and_its_neighbours_keep_their_boxes(tmp_path):
    files = {"a.xml": voc("a"), "b.xml": voc("a", "c"), "c.xml": voc("c"), "b.jpg": photo()[:-200]}
    assert "b.jpg" in refusal(tmp_path, "a.jpg", "c.jpg", files)
    built = detect(tmp_path, "a.jpg", "c.jpg", files, on_error="skip")
    assert built.classes == {"train": {"a.jpg": ["a"], "c.jpg": ["c"]}}


def test_renamed_keys_still_serve_the_loader_and_the_tools(tmp_path):
    names = {"image/encoded": "image", "image/object/bbox/xmin": "left"}
    source = project(tmp_path / "in", "a.jpg", {"a.xml": voc("cat")})
    (record,) = read(*Detected(source, tmp_path / "out", rename=names).files("train"))
    assert record["left"] == pytest.approx([BOX[0] / 100]) and not names.keys() & record.keys()
    (batch,) = rs.Loader(rs.open(tmp_path / "out"), 1, size=50, fit="crop")
    assert batch["left"][0, 0] == 0 and batch["image/object/bbox/xmax"][0, 0] == pytest.approx(0.3)
    assert not rs.verify(tmp_path / "out", deep=True).problems


@pytest.mark.parametrize(
    ("files", "other"),
    [
        ({"train.json": coco({"a.jpg": [1]}), "minival2014.json": coco({"b.jpg": [1]})}, "minival"),
        ({"trainset.json": coco({"a.jpg": [1]}), "testset.json": coco({"b.jpg": [1]})}, "test"),
        ({"train.json": coco({"a.jpg": [1]}), "rest.json": coco({"b.jpg": [1]})}, "unlisted"),
        ({"x.csv": "set,file,x1,y1,x2,y2\ntrain,a,1,1,9,9\nHoldout,b,1,1,9,9"}, "holdout"),
        ({"a.xml": voc("x"), "b.xml": voc("x"), "ImageSets/Main/train.txt": "a"}, "unlisted"),
        ({"a.xml": voc("x"), "b.xml": voc("x"), "train_list.txt": "a", "val_list.txt": "b"}, "val"),
    ],
)
def test_what_a_source_keeps_out_of_train_stays_out(tmp_path, files, other):
    built = detect(tmp_path, "a.jpg", "b.jpg", files)
    assert {s: list(each) for s, each in built.classes.items()} == {
        "train": ["a.jpg"],
        other: ["b.jpg"],
    }


def test_a_picture_of_two_named_sources_stays_only_in_the_held_out_one(tmp_path):
    files = {"one.csv": table(a="cat", b="cat"), "two.csv": table(b="cat")}
    source = project(tmp_path / "in", "a.jpg", "b.jpg", files)
    sources = {"train": source / "one.csv", "val": source / "two.csv"}
    built = Detected(sources, tmp_path / "out")
    assert built.classes == {"train": {"a.jpg": ["cat"]}, "val": {"b.jpg": ["cat"]}}
    with pytest.raises(rs.Error, match="--keep-unannotated would store"):
        Detected(sources, tmp_path / "all", keep_unannotated=True)


@pytest.mark.parametrize(
    ("folder", "layout"), [("", "Pascal VOC XML"), ("xml/", "Pascal VOC XML (xml/)")]
)
def test_the_report_names_the_folder_of_annotations_unless_it_is_the_top(tmp_path, folder, layout):
    labels = {f"{folder}a.xml": voc("cat"), f"{folder}b.xml": voc("dog")}
    assert detect(tmp_path, "a.jpg", "b.jpg", labels).report.layout == layout
