"""A format needs only its own file, and is read only for sources that may be in it."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from annotated.projects import coco, detect, labelme, table, voc, yolo

from recordsmith._formats import objects
from recordsmith._formats.format import annotation_formats

SOURCES = {
    "COCO JSON": {"instances.json": coco({"a.jpg": [1]})},
    "Pascal VOC XML": {"a.xml": voc("cat")},
    "YOLO text": {"a.txt": yolo(0)},
    "a table of boxes": {"boxes.csv": table(a="cat")},
    "LabelMe JSON": {"a.json": labelme(("cat", "rectangle", [[10, 5], [40, 30]]))},
}


@pytest.mark.parametrize("name", SOURCES)
def test_other_formats_are_not_read(tmp_path, monkeypatch, name):
    read = []

    def noting(format):
        return replace(format, read=lambda tree: read.append(format.name) or format.read(tree))

    formats = list(map(noting, annotation_formats()))
    monkeypatch.setattr(objects, "annotation_formats", lambda: formats)
    files = SOURCES[name] | {"README.txt": "A set of cats."}
    assert detect(tmp_path, "a.jpg", files).only.boxes == [(10, 5, 40, 30)]
    # Any JSON file may be COCO's.
    assert read == ["COCO JSON"] * (name == "LabelMe JSON") + [name]


def format_in_the_manual():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    exec(re.search(r"## Add a format.*?```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    return names["FORMAT"]


def test_a_new_format_gets_pairing_splits_classes_and_bad_inputs(tmp_path, monkeypatch):
    new = format_in_the_manual()
    monkeypatch.setattr(objects, "annotation_formats", lambda: [*annotation_formats(), new])
    files = {
        "train/a.corners": "dog 10 5 40 30\ncat 50 20 90 45",
        "train/b.corners": "dog 10 5 1e30 30",
        "train/gone.corners": "dog 10 5 40 30",
        "val/c.corners": "cat 10 5 40 30",
    }
    built = detect(tmp_path, "train/a.jpg", "train/b.jpg", "val/c.jpg", files, on_error="skip")
    assert built.classes == {
        "train": {"train/a.jpg": ["dog", "cat"]},
        "val": {"val/c.jpg": ["cat"]},
    }
    assert sorted(built.skipped) == ["train/b.jpg", "train/gone.corners"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("padding", [0, 100_000])
def test_labelme_is_detected_in_a_file_that_only_names_its_picture(tmp_path, padding, encoding):
    shapes = labelme(("cat", "rectangle", [[10, 5], [40, 30]]), imagePath="a.jpg")
    text = json.dumps({"description": "x" * padding} | shapes)
    assert detect(tmp_path, "a.jpg", {"1.JSON": text.encode(encoding)}).only.names == ["cat"]


def test_a_labelme_file_with_no_picture_adds_no_keypoint(tmp_path):
    def with_point(name):
        return labelme(("cat", "rectangle", [[10, 5], [40, 30]]), (name, "point", [[20, 10]]))

    files = {"a.json": with_point("nose"), "gone.json": with_point("ear")}
    built = detect(tmp_path, "a.jpg", files, keypoints=True, on_error="skip")
    assert built.only.of_objects("keypoint/text") == [b"nose"]
