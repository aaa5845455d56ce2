"""Sources for each split whose masks number their classes differently are joined by name."""

import numpy as np
import pytest
from annotated.projects import Segmented, encoded, photo, project, segment
from PIL import Image

import recordsmith as rs

BLACK, RED, GREEN, BLUE = (0, 0, 0), (200, 0, 0), (0, 128, 0), (0, 0, 90)


def mask(*values):
    """Four upright stripes, 25 pixels wide."""
    row = np.array(values, np.uint8).repeat(25, axis=0)
    return encoded(Image.fromarray(np.repeat(row[None], 50, axis=0)), "PNG")


def build(tmp_path, train, val, **options):
    sources = {
        split: project(
            tmp_path / split, {"images/a.jpg": photo(name=split), "masks/a.png": png}, files
        )
        for split, (png, files) in {"train": train, "val": val}.items()
    }
    return Segmented(sources, tmp_path / "out", **options)


def stripes(built, split):
    """The name of each stripe's class, by the manifest."""
    (record,) = built.records(split).values()
    names = dict(enumerate(built.class_names)) | {255: "ignored"}
    return [names[value] for value in record.class_map[0, ::25].tolist()]


def listed(*names):
    return {"classes.txt": "\n".join(names)}


def yaml(*names):
    return {"data.yaml": f"train: images\nnames: [{', '.join(names)}]\n"}


TRAIN, VAL = mask(0, 1, 2, 2), mask(0, 1, 2, 2)
FIRST, SECOND = ("background", "cat", "dog"), ("_background_", "Dog", "bird")
PAIRS = {
    "lists": ((TRAIN, listed(*FIRST)), (VAL, listed(*SECOND))),
    "YAML and a list": ((TRAIN, yaml(*FIRST)), (VAL, listed(*SECOND))),
    "YAML files": (
        (TRAIN, yaml(*FIRST)),
        (VAL, {"data.yaml": f"val: images\nnames: [{', '.join(SECOND)}]\n"}),
    ),
    "colours": (
        (
            mask(BLACK, RED, GREEN, GREEN),
            {"labelmap.txt": "background:0,0,0\ncat:200,0,0\ndog:0,128,0"},
        ),
        (
            mask(BLACK, RED, BLUE, BLUE),
            {"labelmap.txt": "background:0,0,0\nbird:0,0,90\ndog:200,0,0"},
        ),
    ),
}


@pytest.mark.parametrize("case", PAIRS)
def test_each_pixel_keeps_the_name_of_its_class(tmp_path, case):
    built = build(tmp_path, *PAIRS[case])
    assert built.class_names == ["background", "cat", "dog", "bird"]
    assert stripes(built, "train") == ["background", "cat", "dog", "dog"]
    assert stripes(built, "val") == ["background", "dog", "bird", "bird"]
    assert "matched by name" in built.remarks


def test_ignored_pixels_stay_ignored(tmp_path):
    built = build(tmp_path, PAIRS["lists"][0], (mask(0, 1, 2, 255), listed(*SECOND)))
    assert stripes(built, "val") == ["background", "dog", "bird", "ignored"]


def test_class_names_give_the_joined_numbers(tmp_path):
    order = ["background", "bird", "dog", "cat"]
    built = build(tmp_path, *PAIRS["lists"], class_names=order)
    assert built.class_names == order
    assert stripes(built, "train") == ["background", "cat", "dog", "dog"]
    assert stripes(built, "val") == ["background", "dog", "bird", "bird"]


def test_class_names_that_lack_a_class_are_refused(tmp_path):
    with pytest.raises(rs.Error, match="bird"):
        build(tmp_path, *PAIRS["lists"], class_names=FIRST)


def test_a_map_of_values_that_mean_two_things_is_refused(tmp_path):
    with pytest.raises(rs.Error, match="disagree"):
        build(tmp_path, *PAIRS["lists"], map={2: 1})


def test_colours_with_no_names_are_not_joined(tmp_path):
    train = mask(BLACK, RED, RED, RED), {"colors.txt": "0 0 0\n200 0 0"}
    val = mask(BLACK, BLUE, BLUE, BLUE), {"colors.txt": "0 0 0\n0 0 90"}
    with pytest.raises(rs.Error, match="disagree"):
        build(tmp_path, train, val)


def test_a_yaml_file_with_no_names_still_gives_the_splits(tmp_path):
    files = {f"masks/{name}/{name}.png": mask(0, 1, 2, 2) for name in ("day", "night")}
    files["data.yaml"] = "masks_dir: masks\ntrain: images/day\nval: images/night\n"
    built = segment(tmp_path, "images/day/day.jpg", "images/night/night.jpg", files)
    assert built.report.records == {"train": 1, "val": 1}


def colours(*names):
    """A table that names the values of grey masks by its lines."""
    known = {"background": "0,0,0", "cat": "200,0,0", "dog": "0,128,0", "bird": "0,0,90"}
    return {"labelmap.txt": "\n".join(f"{name}:{known[name]}" for name in names)}


@pytest.mark.parametrize("own", [listed, colours])
@pytest.mark.parametrize("first", [listed, yaml, colours])
@pytest.mark.parametrize("classes", [["cat"], ["cat", "dog"]], ids=["fewer", "as many"])
def test_one_value_with_two_names_is_noticed_in_any_files(tmp_path, classes, first, own):
    train = mask(0, 1, 1, len(classes)), first("background", *classes)
    built = build(tmp_path, train, (VAL, own("background", "dog", "cat")))
    assert stripes(built, "train") == ["background", "cat", "cat", classes[-1]]
    assert stripes(built, "val") == ["background", "dog", "cat", "cat"]


def test_tables_in_two_orders_agree_for_coloured_masks_and_allow_a_map(tmp_path):
    png = mask(BLACK, RED, GREEN, GREEN)
    train, val = (png, colours(*FIRST)), (png, colours("background", "dog", "cat"))
    built = build(tmp_path, train, val, map={2: 255})
    assert stripes(built, "val") == ["background", "cat", "ignored", "ignored"]


@pytest.mark.parametrize(
    "val",
    [(VAL, yaml("background", "''", "cat")), (mask(0, 0, 0, 255), listed(*SECOND))],
    ids=["a value with no name", "255 as a class or as ignored"],
)
def test_values_of_unclear_class_are_not_joined(tmp_path, val):
    with pytest.raises(rs.Error, match="disagree"):
        build(tmp_path, (TRAIN, listed(*FIRST)), val)
