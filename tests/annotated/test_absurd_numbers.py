"""Numbers that are not finite, or far too large, cost their own picture or stop with a message."""

import numpy as np
import pytest
from annotated.projects import (
    HEADER,
    Segmented,
    coco,
    detect,
    encoded,
    labelme,
    refusal,
    segment,
    voc,
    yolo,
)
from PIL import Image

import recordsmith as rs

LONG = "9" * 5000
CAT = "cat", "rectangle", [[10, 5], [40, 30]]
POSE = "names: [cat]\nkpt_shape: [1, 3]\n"
BOX_LINE = "0 0.25 0.35 0.3 0.5"


def with_point(x):
    return labelme(CAT, ("nose", "point", [[x, 10]]))


def with_keypoint(x, good):
    objects = {"a.jpg": [{"keypoints": [x, 10, 2]}], "b.jpg": [{"keypoints": [good, 10, 2]}]}
    return coco(objects, {1: {"name": "cat", "keypoints": ["nose"]}})


def rows(width=100, xmax=40):
    return HEADER + f"a.jpg,{width},50,cat,10,5,{xmax},30\nb.jpg,100,50,cat,10,5,40,30\n"


BOXES = {
    "VOC box": lambda n: {"a.xml": voc(("cat", (10, 5, n, n))), "b.xml": voc("cat")},
    "CSV box": lambda n: {"boxes.csv": rows(xmax=n)},
    "CSV size": lambda n: {"boxes.csv": rows(width=n)},
    "YOLO box": lambda n: {"a.txt": f"0 0.5 0.5 {n} {n}", "b.txt": yolo(0)},
    "LabelMe box": lambda n: {
        "a.json": labelme(("cat", "polygon", [[10, 5], [n, 30], [20, 20]])),
        "b.json": labelme(CAT),
    },
}
POINTS = {
    "LabelMe point": lambda n: {"a.json": with_point(n), "b.json": with_point(20)},
    "YOLO point": lambda n: {
        "a.txt": f"{BOX_LINE} {n} 0.2 2",
        "b.txt": f"{BOX_LINE} 0.2 0.2 2",
        "data.yaml": POSE,
    },
    "COCO point": lambda n: {"instances.json": with_keypoint(n, 20)},
}


@pytest.mark.parametrize("number", ["nan", "-inf", "1e308"])
@pytest.mark.parametrize("case", BOXES | POINTS)
def test_a_number_that_fits_no_picture_is_a_bad_input(tmp_path, case, number):
    files = (BOXES | POINTS)[case](number)
    built = detect(tmp_path, "a.jpg", "b.jpg", files, keypoints=case in POINTS, on_error="skip")
    assert list(built.skipped) == ["a.jpg"]
    assert built.only.boxes == [(10, 5, 40, 30)]


def test_a_huge_stated_size_is_a_bad_input(tmp_path):
    files = {"a.xml": voc("cat", size=("1e308", "1e308")), "b.xml": voc("cat")}
    built = detect(tmp_path, "a.jpg", "b.jpg", files, on_error="skip", scale_annotations=True)
    assert (list(built.skipped), list(built.records())) == (["a.jpg"], ["b.jpg"])


def test_a_yolo_class_of_5000_digits_is_a_bad_input(tmp_path):
    files = {"a.txt": yolo(LONG), "b.txt": yolo(0)}
    assert list(detect(tmp_path, "a.jpg", "b.jpg", files, on_error="skip").skipped) == ["a.jpg"]


def test_a_class_of_5000_digits_in_a_table_is_a_name(tmp_path):
    table = HEADER + f"a.jpg,100,50,{LONG},10,5,40,30\nb.jpg,100,50,7,10,5,40,30\n"
    assert detect(tmp_path, "a.jpg", "b.jpg", {"boxes.csv": table}).label_map == {"7": 1, LONG: 2}


def label_map(tmp_path, **ids):
    path = tmp_path / "label_map.pbtxt"
    path.write_text("".join(f"item {{ id: {id} name: '{name}' }}\n" for name, id in ids.items()))
    return path


def grey(*values):
    row = np.array(values, np.uint8).repeat(100 // len(values))
    return encoded(Image.fromarray(np.tile(row, (50, 1))), "PNG")


SOURCES = {
    "VOC": {"a.xml": voc("cat", "dog")},
    "YOLO": {"a.txt": yolo(0, (1, (50, 20, 90, 45)))},
}


@pytest.mark.parametrize("format", SOURCES)
def test_a_label_map_with_one_id_for_two_names_is_refused(tmp_path, format):
    names = label_map(tmp_path, cat=1, dog=1)
    assert "label_map.pbtxt" in refusal(tmp_path, "a.jpg", SOURCES[format], class_names=names)


@pytest.mark.parametrize("format", SOURCES)
def test_a_label_map_with_an_id_of_5000_digits_counts_by_its_order(tmp_path, format):
    built = detect(
        tmp_path, "a.jpg", SOURCES[format], class_names=label_map(tmp_path, cat=1, dog=LONG)
    )
    assert (built.label_map, built.only.names) == ({"cat": 1, "dog": 2}, ["cat", "dog"])


@pytest.mark.parametrize(
    "files",
    [
        {"classes.csv": f"0,sky\n{LONG},car\n"},
        {"label_map.txt": f"item {{ id: 0 name: 'sky' }} item {{ id: {LONG} name: 'car' }}"},
        {"label_colors.txt": f"0 0 0 sky\n{LONG} 1 1 car\n"},
    ],
    ids=["list", "label map", "colours"],
)
def test_a_number_of_5000_digits_beside_masks_changes_no_value(tmp_path, files):
    built = segment(tmp_path, "images/a.jpg", {"masks/a.png": grey(0, 1)}, files)
    assert built.values == {"train": {"images/a.jpg": [0, 1]}}


@pytest.mark.parametrize(
    "line",
    [f"names: {{{LONG[:999]}: car}}", f"label_mapping: {{1: {LONG}}}"],
    ids=["names", "mapping"],
)
def test_a_very_long_number_in_the_yaml_of_masks_is_refused(tmp_path, line):
    files = {"masks/a.png": grey(0, 1), "data.yaml": f"train: images\n{line}\n"}
    assert "data.yaml" in refusal(tmp_path, "images/a.jpg", files, kind=Segmented)


@pytest.mark.parametrize(
    "pair", [f"{LONG}=1", f"1={LONG}", f"1-{LONG}=1", {10**5000: 1}], ids=range(4)
)
def test_a_map_of_5000_digits_is_refused(pair):
    with pytest.raises(rs.Error, match="map"):
        rs.recipes.Segmentation("src", map=pair)


@pytest.mark.parametrize("keypoints", [False, True])
def test_nan_in_an_unlabelled_point_and_infinity_in_an_unused_field_are_no_faults(
    tmp_path, keypoints
):
    cat = {"keypoints": [np.nan, np.nan, 0, 20, 10, 2], "depth": np.inf}
    document = coco({"a.jpg": [cat]}, {1: {"name": "cat", "keypoints": ["nose", "tail"]}})
    record = detect(tmp_path, "a.jpg", {"instances.json": document}, keypoints=keypoints).only
    assert record.boxes == [(10, 5, 40, 30)]
    if keypoints:
        assert record.of_objects("keypoint/visibility") == [0, 2]


def test_a_labelled_point_at_nan_is_a_bad_input(tmp_path):
    files = {"instances.json": with_keypoint(np.nan, 20)}
    built = detect(tmp_path, "a.jpg", "b.jpg", files, keypoints=True, on_error="skip")
    assert list(built.skipped) == ["a.jpg"]
