import numpy as np
import pytest
from PIL import Image
from support import run
from tools.annotated import (
    BOXES,
    CLASS_MAP,
    HEIGHT,
    LABEL,
    MASK,
    PICTURE,
    REAL,
    SEEN,
    TEXT,
    WIDTH,
    XMAX,
    XMIN,
    YMAX,
    YMIN,
    X,
    Y,
    foreign,
    patch,
    saved,
    with_class_names,
    with_palette,
)
from tools.framed import encoded, write

import recordsmith as rs

GOOD = encoded(patch())
SMALL = encoded(patch(shape=(16, 32)))
DEEP = saved(Image.fromarray(patch().astype(np.uint16)))
ONE_BIT = saved(Image.fromarray(patch() > 0))
FAULTS = {
    "short edge": ({XMAX: [0.375]}, "'image/object/bbox/xmax': it has 1 value for 2 objects"),
    "absent edge": ({YMIN: None}, "'image/object/bbox/ymin': it has 0 value"),
    "long labels": ({LABEL: [1, 2, 3]}, "'image/object/class/label': it has 3 value"),
    "no classes": ({LABEL: None, TEXT: None}, "'image/object/class/label': it has 0 value"),
    "few masks": ({MASK: [GOOD]}, "'image/object/mask': it has 1 value"),
    "odd points": ({X: [0.5] * 3, Y: [0.5] * 3}, "3 values for 2 objects"),
    "no y": ({X: [0.5] * 4}, "'image/object/keypoint/y': it has 0 value"),
    "swapped": ({XMAX: [0.375, 0.25]}, "box 1 (xmin 0.5, ymin 0.5, xmax 0.25, ymax 1.0) has a min"),
    "flat": ({YMAX: [0.25, 1.0]}, "ymax 0.25) has no area"),
    "past the edge": ({XMAX: [0.375, 1.01]}, "xmax 1.01, ymax 1.0) lies outside 0 to 1"),
    "negative": ({XMIN: [-0.01, 0.5]}, "lies outside 0 to 1"),
    "pixels": ({XMIN: [8.0, 32.0], XMAX: [24.0, 64.0]}, "seems to be in pixels"),
    "nan": ({YMAX: [0.75, float("nan")]}, "ymax nan) has a corner that is not a number"),
    "infinite": ({YMAX: [0.75, float("inf")]}, "ymax inf) lies outside"),
    "label 0": ({LABEL: [1, 0]}, "object 1 has the label 0"),
    "size": ({"image/height": [WIDTH], "image/width": [HEIGHT]}, "32×64, but its picture is 64×32"),
    "integer area": ({"image/object/area": [5, 6]}, "list of int64, but readers parse float"),
    "integer edge": ({XMIN: [8, 32]}, "'image/object/bbox/xmin' is a list of int64"),
    "small mask": ({MASK: [GOOD, SMALL]}, "mask 1 is 32×16, but its picture is 64×32"),
    "mask of 255": ({MASK: [encoded(patch(255))] * 2}, "mask 0 has the value 255; Model Garden"),
    "1-bit mask": ({MASK: [GOOD, ONE_BIT]}, "mask 1 is a 1-bit PNG that decodes to the value 255"),
    "16-bit mask": ({MASK: [GOOD, DEEP]}, "mask 1 is a 16-bit PNG"),
    "cut mask": ({MASK: [GOOD, GOOD[:-20]]}, "cannot decode mask 1: PNG ends early"),
    "small map": ({CLASS_MAP: [SMALL]}, "the class map is 32×16, but"),
    "palette map": ({CLASS_MAP: [with_palette(patch())]}, "the class map is a palette PNG"),
    "RGB map": ({CLASS_MAP: [encoded(np.dstack([patch()] * 3))]}, "the class map is an RGB PNG"),
    "16-bit map": ({CLASS_MAP: [DEEP]}, "the class map is a 16-bit PNG"),
    "JPEG map": ({CLASS_MAP: [encoded(patch(), "jpeg")]}, "the class map is a JPEG"),
    "no map": ({CLASS_MAP: [b"text"]}, "cannot decode the class map"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_record_and_stops_no_other_tool(tmp_path, name):
    change, words = FAULTS[name]
    file = foreign(tmp_path / "a", BOXES, BOXES | change, BOXES)
    assert rs.verify(file).ok
    (problem,) = rs.verify(file, deep=True).problems
    assert (problem.file, problem.record) == (str(file), 1)
    assert words in problem.reason
    assert rs.inspect(file).splits["train"].objects.records_without == 0
    assert rs.preview(file, tmp_path / "page.html").records == {"train": 3}
    assert (tmp_path / "page.html").read_text().count("FAULTY") == 1


def test_what_the_usual_writers_write_passes(tmp_path):
    file = foreign(
        tmp_path / "a",
        PICTURE,
        BOXES | {LABEL: None},
        BOXES | {TEXT: None, MASK: [GOOD, encoded(patch(0))], CLASS_MAP: [encoded(patch(255))]},
        BOXES | {X: [0.5, float("nan")] * 3, Y: [0.5, float("nan")] * 3, SEEN: [2, 0] * 3},
        BOXES | {MASK: [0.0] * (2 * HEIGHT * WIDTH)},
    )
    assert rs.verify(file, deep=True).problems == ()


@pytest.mark.parametrize("name", REAL)
def test_real_files_pass(data, name):
    assert rs.verify(data / "annotated" / name, deep=True).problems == ()


def test_an_empty_list_is_a_fault_only_with_the_wrong_type(tf, tmp_path):
    def record(**kind):
        feature = {"image/encoded": {"bytes_list": {"value": PICTURE["image/encoded"]}}, XMIN: kind}
        return tf.train.Example(features={"feature": feature}).SerializeToString()

    file = write(tmp_path / "a", [record(float_list={}), record(), record(int64_list={})])
    assert [problem.record for problem in rs.verify(file, deep=True).problems] == [2]


def test_labels_and_map_values_must_be_classes_of_the_manifest(tmp_path):
    names = ["background", "cat", "dog"]
    maps = [PICTURE | {CLASS_MAP: [encoded(patch(value))]} for value in (2, 255, 3)]
    (problem,) = rs.verify(with_class_names(tmp_path / "a", names, *maps), deep=True).problems
    assert problem.record == 2 and problem.reason.endswith("nor 255: 3")
    boxes = with_class_names(tmp_path / "b", names, BOXES, BOXES | {LABEL: [1, 3]})
    (problem,) = rs.verify(boxes, deep=True).problems
    assert problem.record == 1 and "object 1 has the label 3, which is no class" in problem.reason


def test_a_fault_of_every_record_is_summed_up_and_hides_no_rare_one(tmp_path):
    for shard in range(5):
        last = BOXES | {XMIN: [0.5, 0.5]} if shard == 4 else BOXES
        foreign(tmp_path / f"train-{shard}.tfrecord", *[BOXES | {LABEL: [0, 1]}] * 30, last)
    lines = run("verify", tmp_path, "--deep", status=1).stdout.splitlines()
    assert len(lines) == 6
    assert lines[4].endswith("in all, 150 records with labels below 1, in 5 files")
    assert "train-4.tfrecord: record 30" in lines[5]


def test_records_without_files_are_checked_too():
    rows = [{LABEL: [0, 1], **{edge: BOXES[edge] for edge in (XMIN, YMIN, XMAX, YMAX)}}]
    (problem,) = rs.verify(rs.recipes.Custom(rows, dict).open(), deep=True).problems
    assert "object 0 has the label 0" in problem.reason
