"""The tools on what the recipes `Detection` and `Segmentation` write, with other keys too."""

import json

import pytest
from tools.annotated import CLASS_MAP, LABEL, MASK, XMIN

import recordsmith as rs


@pytest.fixture
def expected(data):
    return json.loads((data / "annotated/expected.json").read_text())


def checked_pair(recipe, source, folder, renamed, **options):
    """Build with the usual keys and with others, and return the second once both look alike."""
    usual, other = (
        rs.build(recipe(source, rename=rename, **options), folder / name, quiet=True).out
        for name, rename in (("usual", {}), ("other", {"image/encoded": "z", **renamed}))
    )
    assert rs.verify([usual, other], deep=True).problems == ()
    assert rs.preview(usual, count=3)._repr_png_() == rs.preview(other, count=3)._repr_png_()
    assert rs.diff(other, other).same and not rs.diff(usual, other).same
    return other


def test_detection(data, expected, tmp_path):
    renamed = {LABEL: "y", MASK: "a", XMIN: "left"}
    source, options = data / "annotated/coco", {"masks": True, "keypoints": True}
    out = checked_pair(rs.recipes.Detection, source, tmp_path, renamed, **options)
    objects = rs.inspect(out).splits["train"].objects
    counts = expected["coco/annotations/instances_train2017.json"]["objects_per_class"]
    assert {each.name: each.count for each in objects.classes} == counts


def test_segmentation(data, expected, tmp_path):
    source = data / "annotated/labelme-voc"
    out = checked_pair(rs.recipes.Segmentation, source, tmp_path, {CLASS_MAP: "a"})
    maps = rs.inspect(out).splits["train"].class_maps
    counts = expected["labelme-voc/SegmentationClass"]["pixels_per_value"]
    assert {str(each.label): each.count for each in maps.classes} == counts
