"""What the numbers and flags of an object mean, and where a build stops because they cannot."""

import json
from pathlib import Path

import numpy as np
import pytest
from annotated.projects import BOX, coco, encoded, labelme, photo, voc, yolo
from defaults.boxes import BUILD, COLUMNS, numbered, objects, only, points, records, rows, source
from defaults.cases import builds, stops
from PIL import Image

import recordsmith as rs

SIX = numbered("{}.jpg", range(6))
NAMES = {"classes.txt": "cat\ndog\n"}
FACE = "0 .5 .4 .2 .3 .45 .35 .55 .35 .5 .4 .46 .48 .54 .48\n"


def six_of(kind, box):
    """Six pictures with that box each, in the numbers of the format."""
    if kind == "COCO":
        return {"a.json": coco({name: [{"bbox": box}] for name in SIX})}
    if kind == "CSV":
        return {"a.csv": rows(COLUMNS, *(f"{n},cat,{','.join(map(str, box))}" for n in SIX))}
    text = voc(("cat", box)) if kind == "VOC" else "0 " + " ".join(map(str, box))
    return numbered("{}.xml" if kind == "VOC" else "{}.txt", range(6), text)


@pytest.mark.parametrize(
    ("kind", "box", "cause"),
    [
        ("COCO", (0.1, 0.1, 0.3, 0.5), "fractions"),
        ("VOC", (0.1, 0.1, 0.4, 0.6), "fractions"),
        ("COCO", (40, 10, 80, 30), "far corner"),
        ("YOLO", (0.2, 0.3, 0.7, 0.6), "far corner"),
        ("VOC", (50, 20, 30, 10), "width and height"),
        ("CSV", (50, 20, 30, 10), "width and height"),
        ("CSV", (200, 150, 400, 300), "larger pictures"),
        ("VOC", (40, 10, 130, 40), "larger pictures"),
        ("CSV", (10, 5, '"1,250"', 30), "could be 1250 or 1.250"),
        ("VOC", (10, 5, "1,250", 30), "could be 1250 or 1.250"),
        ("VOC", (10, 5, 10, 5), "no area"),
    ],
)
def test_boxes_whose_numbers_mean_something_else_stop(kind, box, cause):
    source(*SIX, six_of(kind, box))
    stops(BUILD, cause, commands=0)


def test_corners_that_stay_within_the_picture_show_by_their_area():
    found = {"bbox": [10, 5, 40, 30], "area": 30 * 25}
    source(*SIX, {"a.json": coco({name: [found] for name in SIX})})
    stops(BUILD, "another area", "far corner")


@pytest.mark.parametrize(
    ("kind", "box", "stored"),
    [
        ("CSV", (0.1, 0.1, 0.4, 0.6), BOX),
        ("CSV", ('"10,5"', 5, '"40,250"', 30), (10.5, 5, 40.25, 30)),
        ("COCO", (10, 5, 30, 25), BOX),
        ("COCO", (50, 20, 54, 32), (50, 20, 100, 50)),
        ("VOC", (50, 20, 104, 52), (50, 20, 100, 50)),
    ],
)
def test_ordinary_boxes_and_small_repairs_stay(kind, box, stored):
    source(*SIX, six_of(kind, box))
    builds(BUILD)
    assert [each.boxes for each in records()["train"].values()] == [[stored]] * 6


@pytest.mark.parametrize(
    ("xml", "stored"),
    [
        (voc(("cat", (98, 10, 101, 13))), (98, 10, 100, 13)),
        (voc(("cat", (0, 0, 1, 1))), (0, 0, 1, 1)),
        (
            voc(("cat", (40, 10, 130, 40))).replace("</name>", "</name><truncated>1</truncated>"),
            (40, 10, 100, 40),
        ),
    ],
)
def test_tiny_and_truncated_objects_at_the_edge_are_ordinary(xml, stored):
    source(*SIX, numbered("{}.xml", range(6), xml))
    builds(BUILD)
    assert [each.boxes for each in records()["train"].values()] == [[stored]] * 6


@pytest.mark.parametrize(
    ("kind", "box", "stored"),
    [
        ("COCO", (-30, 5, 40, 30), (0, 5, 10, 35)),
        ("COCO", (40, 10, 80, 30), (40, 10, 100, 40)),
        ("VOC", (40, 10, 130, 40), (40, 10, 100, 40)),
        ("VOC", (50, 20, 30, 10), (30, 10, 50, 20)),
    ],
)
def test_trusted_boxes_are_taken_as_written(kind, box, stored):
    source(*SIX, six_of(kind, box))
    stops(BUILD, "--trust-shapes")
    builds(f"{BUILD} --trust-shapes")
    assert [each.boxes for each in records()["train"].values()] == [[stored]] * 6


@pytest.mark.parametrize("box", [[0, 0, 0, 0], [40, 10, 80, 30]])
def test_class_maps_do_not_depend_on_the_boxes(box):
    found = {"bbox": box, "segmentation": [[40, 10, 80, 10, 80, 30, 40, 30]]}
    source(*SIX, {"a.json": coco({name: [found] for name in SIX})})
    builds("segmentation src -o out")
    assert Image.fromarray(records()["train"]["0.jpg"].class_map).getbbox() == (40, 10, 80, 30)


@pytest.mark.parametrize("box", [(80, 5, 125, 30), (-30, 5, 20, 30), (110, 5, 120, 9)])
def test_a_box_that_loses_over_half_its_area_is_a_bad_input(box):
    source(
        "1.jpg",
        "2.jpg",
        {"1.xml": voc("cat", ("cat", box)), "2.xml": voc(("cat", (80, 5, 119, 30)))},
    )
    stops(BUILD, "1.jpg", "over half")
    builds(f"{BUILD} --on-error skip")
    assert {n: each.boxes for n, each in records()["train"].items()} == {
        "2.jpg": [(80, 5, 100, 30)]
    }


@pytest.mark.parametrize(
    "files",
    [{"1.xml": voc()}, {"1.txt": ""}, {"a.json": coco({"1.jpg": []})}, {"1.json": labelme()}],
)
def test_a_source_with_no_object_stops(files):
    source("1.jpg", files)
    stops(BUILD, "no picture has an object")


# YOLO's lines


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        (FACE, "[5, 2]"),
        ("0 .5 .4 .2 .3" + " -1" * 10, "[5, 2]"),
        ("0 .5 .5 .8 .8 .3 .5 .7 .5", "[2, 2]"),
        ("0 .5 .5 .5 .6 .4 .3 .6 .3 .5 .7", "[3, 2]"),
    ],
)
def test_landmarks_are_not_taken_for_polygons(line, shape):
    source("1.jpg", {"1.txt": line})
    for start in "detection src --masks", "segmentation src":
        stops(f"{start} -o out", "landmark", commands=int("-1" not in line))
    marked, *_ = stops(BUILD, f"kpt_shape: {shape}", commands=1 + ("-1" not in line))
    record = only({"data.yaml": f"names: [face]\nkpt_shape: {shape}"})
    x, y, width, height = np.array(line.split()[1:5], float) * (100, 50, 100, 50)
    box = pytest.approx((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    assert record.boxes == records(marked)["train"]["1.jpg"].boxes == [box]


def test_landmarks_with_no_yaml_can_be_stored():
    source("1.jpg", {"1.txt": FACE})
    (marked,) = stops(f"{BUILD} --keypoints", "--landmarks 5", commands=1)
    assert points(records(marked)["train"]["1.jpg"], "x") == [0.45, 0.55, 0.5, 0.46, 0.54]


def test_landmarks_must_agree_with_the_yaml():
    source("1.jpg", {"1.txt": FACE, "data.yaml": "names: [face]\nkpt_shape: [5, 2]"})
    stops(f"{BUILD} --landmarks 4", "data.yaml has another kpt_shape")
    builds(f"{BUILD} --landmarks 5")


def test_trusted_lines_are_polygons():
    source("1.jpg", {"1.txt": FACE})
    _, polygons = stops(BUILD, "If they are polygons")
    assert records(polygons)["train"]["1.jpg"].boxes == [(20, 15, 55, 24)]
    assert "1 line as polygons" in builds(f"{BUILD} --trust-shapes")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("0 .1 .1 .4 .1 .1 .6", "polygons"),
        ("0 .1 .1 .4 .1 .4 .3 .2 .3 .2 .6 .1 .6", "polygons"),
        ("0 .1 .3 .2 .1 .4 .4 .3 .6", "oriented boxes"),
    ],
)
def test_the_summary_says_when_lines_were_polygons_or_oriented_boxes(line, said):
    source("1.jpg", {"1.txt": line})
    assert f"1 line as {said}" in builds(BUILD)
    assert records()["train"]["1.jpg"].boxes == [BOX]


@pytest.mark.parametrize("end", ["0.9 2", "0.9"])
def test_a_confidence_among_true_lines_is_named(end):
    source("1.jpg", {"1.txt": f"{yolo(0)}0 .5 .5 .2 .2 {end}"})
    stops(BUILD, "line 2", "confidence")


@pytest.mark.parametrize(
    ("shape", "point", "count", "causes"),
    [
        ("[17, 2]", ".3 .35 2", 17, ["56 numbers", "[17, 2] needs 39", "fit [17, 3]"]),
        ("[17, 3]", ".3 .35", 17, ["39 numbers", "[17, 3] needs 56", "fit [17, 2]"]),
        ("[3, 2]", ".3 .35 2", 2, ["fit [2, 3]"]),
    ],
)
def test_a_kpt_shape_that_does_not_fit_is_named(shape, point, count, causes):
    yaml = f"names: [dancer]\nkpt_shape: {shape}"
    source("1.jpg", {"1.txt": "0 .5 .5 .5 .6" + f" {point}" * count, "data.yaml": yaml})
    stops(f"{BUILD} --keypoints", *causes)


@pytest.mark.parametrize(
    "files",
    [
        {"1.txt": yolo(0, 1) + yolo(0).replace("0.25", "0.250"), **NAMES},
        {"a.csv": rows(COLUMNS, *(f"1.jpg,{name},10,5,40,30" for name in ("cat", "dog", "cat")))},
    ],
)
def test_a_line_that_comes_twice_is_stored_once(files):
    assert only("1.jpg", files).names == ["cat", "dog"]


def test_a_yaml_file_with_cr_line_ends_is_read():
    assert only(
        "1.jpg", {"1.txt": yolo(1), "data.yaml": "train: .\rnames:\r  0: a\r  1: b\r"}
    ).names == ["b"]


# Classes


def test_a_category_id_for_two_names_stops():
    document = coco({"1.jpg": [1]})
    document["categories"].append({"id": "1", "name": "cat"})
    assert only("1.jpg", {"a.json": document}).names == ["cat"]
    document["categories"].append({"id": 1, "name": "owl"})
    source({"a.json": document})
    stops(BUILD, "category id 1 is listed twice, for cat and owl")


def test_one_name_under_two_parents_is_two_classes():
    kinds = {n: {"name": "mouse", "supercategory": s} for n, s in ((1, "animal"), (2, "device"))}
    source("1.jpg", "2.jpg", {"train.json": coco({"1.jpg": [1, 2]}, kinds)})
    source({"val.json": coco({"2.jpg": [2]}, {2: kinds[2]})})
    stops(BUILD, "mouse", "same categories")
    source({"val.json": coco({"2.jpg": [2]}, kinds)})
    assert "each id is a class" in builds(BUILD)
    labels = [r.of_objects("class/label") for own in records().values() for r in own.values()]
    assert labels == [[1, 2], [2]]


@pytest.mark.parametrize(
    "files",
    [
        {"1.xml": voc("car", "Car", "A", "a")},
        {"a.json": coco({"1.jpg": [1, 2, 3, 4]}, {1: "car", 2: "Car", 3: "A", 4: "a"})},
    ],
)
def test_names_that_differ_in_case_are_one_class_but_for_letters(files):
    record = only("1.jpg", files)
    labels, names = record.of_objects("class/label"), rs.open("out").class_names
    assert labels[0] == labels[1] and len(set(labels)) == 3 == len([*filter(None, names[1:])])
    assert record.names == [names[label] for label in labels]


def test_a_held_out_split_with_other_names_for_its_classes_stops():
    source("train/1.jpg", "val/2.jpg", {"train/1.xml": voc("cat"), "val/2.xml": voc("Katze")})
    stops(BUILD, "Katze", commands=1)


# Keypoints


def posed(yaml, at="src", name="1"):
    line = "{} .5 .5 .8 .8 .3 .5 2 .7 .5 2 .5 .2 2\n"
    files = {f"{name}.txt": line.format(0) + line.format(1)}
    source(
        f"{name}.jpg", files, {"data.yaml": f"names: [cat, dog]\nkpt_shape: [3, 3]\n{yaml}"}, at=at
    )


def mirrored():
    return rs.open("out", "train").schema["image/object/keypoint/x"].mirrored


def test_flip_idx_is_stored():
    posed("flip_idx: [1, 0, 2]\nkpt_names: {0: [a, b, c], 1: [a, b, c]}")
    builds(f"{BUILD} --keypoints")
    assert mirrored() == (1, 0, 2)
    assert records()["train"]["1.jpg"].of_objects("keypoint/text") == [b"a", b"b", b"c"] * 2


def test_each_class_keeps_its_own_kpt_names():
    posed("kpt_names: {0: [left_ear, right_ear, nose], 1: [tail, left_paw, right_paw]}")
    builds(f"{BUILD} --keypoints")
    names = b"left_ear right_ear nose tail left_paw right_paw".split()
    assert records()["train"]["1.jpg"].of_objects("keypoint/text") == names


def test_a_flip_idx_that_is_no_order_of_the_points_stops():
    posed("flip_idx: [1, 1, 2]")
    stops(f"{BUILD} --keypoints", "flip_idx")


JOINED = "detection train=src test=other -o out"


def test_the_points_of_two_sources_are_matched_by_name():
    posed("kpt_names: {0: [a, b, c]}\nflip_idx: [1, 0, 2]")
    posed("kpt_names: {0: [c, a, b]}\nflip_idx: [0, 2, 1]", "other", "2")
    builds(f"{JOINED} --keypoints")
    assert points(records()["test"]["2.jpg"], "x")[:3] == [0.7, 0.5, 0.3]
    assert mirrored() == (1, 0, 2)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("kpt_names: {0: [a, b, c]}", "", "no names by which to match"),
        ("flip_idx: [1, 0, 2]", "flip_idx: [0, 2, 1]", "different twins"),
        (
            "kpt_names: {0: [a, b, c], 1: [d, e, f]}",
            "kpt_names: {0: [b, a, c], 1: [d, e, f]}",
            "cat",
        ),
    ],
)
def test_points_that_cannot_be_matched_stop(first, second, cause):
    posed(first)
    posed(second, "other", "2")
    stops(f"{JOINED} --keypoints", cause)


# Joined sources


def test_the_held_out_source_keeps_its_ids_and_the_other_gets_new_ones():
    source("1.jpg", "2.jpg", {"a.json": coco({"1.jpg": [1], "2.jpg": [1]})})
    source("3.jpg", {"a.json": coco({"3.jpg": [1]})}, at="other")
    assert "The pictures of train have new ids" in builds(JOINED)
    ids = {n: each["image/source_id"][0] for own in records().values() for n, each in own.items()}
    assert ids["3.jpg"] == b"1" and len(set(ids.values())) == 3


def test_masks_in_one_source_only_stop():
    source("1.jpg", {"a.json": coco({"1.jpg": [{"segmentation": [[10, 5, 40, 5, 10, 30]]}]})})
    source("2.jpg", {"2.xml": voc("cat")}, at="other")
    stops(f"{JOINED} --masks", "of test has only boxes")


# CVAT, crowds


def with_attribute(name, value, box=BOX):
    attribute = f"<attributes><attribute><name>{name}</name><value>{value}</value></attribute>"
    return voc(("cat", box)).replace("</object>", f"{attribute}</attributes></object>")


def test_a_rotation_in_voc_turns_the_box():
    xml = with_attribute("rotation", "90.0", (12.5, 2.5, 37.5, 32.5))
    assert only("1.jpg", {"1.xml": xml}).boxes == [BOX]


def test_a_box_that_was_measured_from_its_turned_outline_is_not_turned_again():
    found = {"segmentation": [[10, 15, 20, 5, 40, 20, 30, 30]], "attributes": {"rotation": 40}}
    assert only("1.jpg", {"a.json": coco({"1.jpg": [found]})}).boxes == [BOX]


def test_a_source_of_nearly_only_crowds_stops():
    source(*SIX, {"a.json": coco({name: [{"iscrowd": 1}] * 2 for name in SIX})})
    for out, flag in zip(stops(BUILD, "12 of the 12 objects", commands=2), (0, 1), strict=True):
        assert [r.of_objects("is_crowd") for r in records(out)["train"].values()] == [
            [flag] * 2
        ] * 6


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": coco({"1.jpg": [{"iscrowd": 1.0}, {"iscrowd": 0.0}]})},
        {"a.json": coco({"1.jpg": [{"iscrowd": "1"}, {"iscrowd": "0"}]})},
        {"a.json": coco({"1.jpg": [{"iscrowd": 0, "ignore": 1}, {"ignore": False}]})},
        {"a.csv": rows(f"{COLUMNS},IsGroupOf", "1.jpg,cat,1,1,9,9,1", "1.jpg,cat,1,1,9,9,-1")},
        {"a.csv": rows(f"{COLUMNS},ignore", "1.jpg,cat,1,1,9,9,True", "1.jpg,cat,1,1,9,9,")},
        {"1.xml": voc("cat", "cat").replace("</name>", "</name><iscrowd>1</iscrowd>", 1)},
    ],
)
def test_every_spelling_of_the_crowd_flag_is_read(files):
    assert only("1.jpg", files).of_objects("is_crowd") == [1, 0]


# Sizes and turns


def test_a_fixed_size_pads_unless_a_fit_is_given():
    source("1.jpg", {"1.xml": voc(("cat", (0, 0, 10, 50)), ("dog", (40, 0, 60, 50)))})
    builds(f"{BUILD} --resize 50x50")
    boxes = records()["train"]["1.jpg"].boxes
    assert boxes == [
        pytest.approx(each, abs=0.5) for each in ((0, 12.5, 5, 37.5), (20, 12.5, 30, 37.5))
    ]
    builds("detection src -o cropped --resize 50x50 --fit crop")
    assert objects("cropped") == {"train": {"1.jpg": ["dog"]}}


def test_a_fixed_size_keeps_all_of_cocos_objects(data):
    sets = data / "annotated"
    rs.build(rs.recipes.Detection(sets / "coco", resize=(128, 128)), "out", quiet=True)
    figures = json.loads(Path(sets, "expected.json").read_text())
    for split, own in objects().items():
        wanted = figures[f"coco/annotations/instances_{split}2017.json"]["objects"]
        assert sum(map(len, own.values())) == wanted


def turned(name, size, stated, orientation=6):
    return {
        f"{name}.jpg": photo(size, "JPEG", orientation, name),
        f"{name}.xml": voc("cat", size=stated),
    }


SQUARE, WIDE, TALL = (50, 50), (100, 50), (50, 100)
ON_STORED = (20, 10, 45, 40)
"""`BOX` after a quarter turn to the right of a picture that is 50 pixels high."""


@pytest.mark.parametrize(("stated", "box"), [(WIDE, ON_STORED), (TALL, BOX)])
@pytest.mark.parametrize("plain", [0, 70])
def test_the_other_turned_photographs_decide_for_a_square_one(stated, box, plain):
    others = *numbered("{}.jpg", range(plain)), numbered("{}.xml", range(plain), voc("cat"))
    source(turned("0a", WIDE, stated), turned("square", SQUARE, SQUARE), *others)
    builds(BUILD)
    assert records()["train"]["square.jpg"].boxes == [box]


def test_they_decide_for_one_that_is_upside_down_too():
    source(turned("a", WIDE, WIDE), turned("b", WIDE, WIDE, 3))
    builds(BUILD)
    assert records()["train"]["b.jpg"].boxes == [(60, 20, 90, 45)]


def test_they_decide_for_a_square_ones_mask():
    masks = {}
    for name, size in ("a", WIDE), ("b", SQUARE):
        (mask := Image.new("L", size)).paste(1, BOX)
        masks |= {
            f"images/{name}.jpg": photo(size, "JPEG", 6, name),
            f"masks/{name}.png": encoded(mask, "PNG"),
        }
    source(masks)
    builds("segmentation src -o out")
    assert Image.fromarray(records()["train"]["images/b.jpg"].class_map).getbbox() == ON_STORED


def test_a_square_photograph_is_bad_if_the_others_disagree():
    source(turned("a", WIDE, WIDE), turned("b", WIDE, TALL), turned("square", SQUARE, SQUARE))
    stops(BUILD, "square.jpg", "both views")


def test_an_update_follows_when_new_photographs_decide_otherwise():
    source(turned("square", SQUARE, SQUARE))
    builds(BUILD)
    source(turned("a", WIDE, WIDE))
    builds(f"{BUILD} --update")
    assert records()["train"]["square.jpg"].boxes == [ON_STORED]
