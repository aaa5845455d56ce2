import json
import re

import pytest
from support import run
from tools.annotated import (
    BOXES,
    CLASS_MAP,
    LABEL,
    PICTURE,
    REAL,
    TEXT,
    XMAX,
    XMIN,
    YMAX,
    YMIN,
    foreign,
    patch,
    with_class_names,
)
from tools.framed import encoded

import recordsmith as rs


@pytest.mark.parametrize("name", REAL)
def test_the_objects_of_real_files(data, name):
    expected = json.loads((data / "annotated/expected.json").read_text())[name]
    (split,) = json.loads(run("inspect", data / "annotated" / name, "--json").stdout)[
        "splits"
    ].values()
    objects = split["objects"]
    assert objects["count"] == sum(objects["sizes"].values()) == expected["objects"]
    assert objects["records_without"] == expected["pictures_without_objects"]
    counts = {each["name"]: each["count"] for each in objects["classes"]}
    assert counts == expected["objects_per_class"]


def test_box_sizes_are_in_the_pixels_of_the_stored_picture(tmp_path):
    sides = [(10, 20), (32, 32), (90, 100), (96, 96)]
    record = {
        **PICTURE,  # Its height and width are not those of the picture below.
        "image/encoded": [encoded(patch(shape=(100, 300)))],
        XMIN: [7 / 300] * 4,
        YMIN: [0.0] * 4,
        XMAX: [(7 + width) / 300 for width, _ in sides],
        YMAX: [height / 100 for _, height in sides],
        TEXT: [b"cat"] * 4,
    }
    summary = rs.inspect(foreign(tmp_path / "a", record))
    objects = summary.splits["train"].objects
    assert objects.sizes == {"small": 1, "medium": 2, "large": 1}
    assert (objects.width, objects.height) == ((10, 61, 96), (20, 64, 100))
    assert "10 to 96 wide (median 61), 20 to 100 high (median 64)" in str(summary)
    assert re.search(r"cat +4 +100.0%", str(summary))


def test_empty_and_crowded_pictures_are_counted(tmp_path):
    def with_objects(count):
        return {key: value if key in PICTURE else value[:1] * count for key, value in BOXES.items()}

    summary = rs.inspect(foreign(tmp_path / "a", PICTURE, with_objects(100), with_objects(101)))
    assert summary.splits["train"].objects.per_record == (0, 100, 101)
    assert summary.splits["train"].classes == {1: 2}
    for text in str(summary), summary._repr_html_():
        assert "1 picture without any" in text and "More than 100 objects in 1 picture:" in text


def test_pixels_are_counted_by_class(tmp_path):
    maps = [PICTURE | {CLASS_MAP: [encoded(patch(value))]} for value in (2, 2, 255)]
    summary = rs.inspect(with_class_names(tmp_path / "out", ["sky", "cat", "dog"], *maps))
    split = summary.splits["train"]
    assert split.objects is None
    assert [(each.label, each.name, each.count) for each in split.class_maps.classes] == [
        (0, "sky", 3 * (2048 - 256)),
        (2, "dog", 512),
        (255, "ignored", 256),
    ]
    assert re.search(r"2: dog +512 +8.3%", str(summary))


def test_of_many_class_maps_some_from_all_over_the_split_are_decoded(tmp_path):
    first, last = ({CLASS_MAP: [encoded([[value]])]} for value in (1, 2))
    maps = (
        rs.inspect(foreign(tmp_path / "a", *[first] * 500, *[last] * 500))
        .splits["train"]
        .class_maps
    )
    assert (maps.examined, [each.count for each in maps.classes]) == (500, [250, 250])


def test_class_names_stay_text(tmp_path):
    file = foreign(tmp_path / "a", BOXES | {TEXT: [b"<script>", b"\x1b[2J\xff"], LABEL: None})
    summary = rs.inspect(file)
    assert "\x1b" not in str(summary) and r"\x1b[2J\xff" in str(summary)
    assert "<script>" not in summary._repr_html_() and "&lt;script&gt;" in summary._repr_html_()


def test_lists_of_unequal_length_are_counted_as_far_as_they_go(tmp_path):
    file = foreign(tmp_path / "a", BOXES | {LABEL: [1], TEXT: None, XMAX: [0.375]})
    objects = rs.inspect(file).splits["train"].objects
    assert {each.label: each.count for each in objects.classes} == {None: 1, 1: 1}
    assert objects.width == (16, 16, 16)
