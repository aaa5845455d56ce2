"""What a build says about transparent pictures, and `--background`."""

import json
import shutil

import numpy as np
import pytest
from imaging.samples import saved, scene, seen
from imaging.test_alpha import ALPHA, OPAQUE, composite, rgba
from PIL import Image
from servers import dask_scheduler, dask_worker
from sources.folders import Built, folder
from support import contents

import recordsmith as rs

BLENDED = "Transparent pictures blended onto a background"
CLEAR = {
    "cat/clear.png": saved(rgba(ALPHA), "PNG"),
    "dog/clear.webp": saved(rgba(ALPHA), "WEBP", lossless=True),
}
SOLID = {"cat/opaque.png": saved(rgba(OPAQUE), "PNG"), "dog/plain.jpg": saved(scene(), "JPEG")}


@pytest.fixture
def source(tmp_path):
    return folder(tmp_path / "home/in", CLEAR | SOLID)


def noted(report):
    return {what: (each.count, sorted(each.inputs)) for what, each in report.repairs.items()}


def pictures(out, key="image/encoded"):
    return {each["image/filename"].decode(): each[key] for each in rs.open(out, decode=False)}


@pytest.mark.parametrize("check", ["full", "header"])
def test_a_background_blends_the_transparent_pictures_and_keeps_the_others(source, check):
    built = Built(rs.recipes.Images(source, background="teal", check=check))
    stored = pictures(built.out)
    assert noted(built.report) == {BLENDED: (2, sorted(CLEAR))}
    assert {name: stored[name] for name in SOLID} == SOLID
    for name, data in CLEAR.items():
        assert np.array_equal(seen(stored[name]), composite(data, "teal"))


def test_the_colour_and_not_its_spelling_identifies_the_data_set(source):
    out = Built(rs.recipes.Images(source, background="white")).out
    assert Built(rs.recipes.Images(source, background="#FFF"), out).report.reused == 4
    for other in "black", "auto":
        with pytest.raises(rs.Error, match="--background"):
            Built(rs.recipes.Images(source, background=other), out)
    with pytest.raises(rs.Error, match="--background: expected an opaque colour"):
        rs.recipes.Images(source, background="clear")


def test_the_count_is_whole_when_files_of_an_earlier_run_are_kept(source):
    first = Built(rs.recipes.Images(source), shards=4)
    (first.out / first.report.files[0]).unlink()
    for reused in 3, 4:
        again = Built(rs.recipes.Images(source), first.out, shards=4).report
        assert (again.reused, noted(again)) == (reused, {BLENDED: (2, sorted(CLEAR))})


def test_a_cluster_counts_and_blends_alike(source):
    distributed = pytest.importorskip("distributed")
    recipe = rs.recipes.Images(source, background="white")
    with (
        dask_scheduler() as address,
        dask_worker(address),
        distributed.Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(1)
        built = Built(recipe, shards=2, scheduler=client)
    assert noted(built.report) == {BLENDED: (2, sorted(CLEAR))}
    assert contents(built.out) == contents(Built(recipe, shards=2).out)


def test_the_second_picture_of_a_pair_is_counted_and_blended(source):
    listed = folder(source, {"pairs.csv": b"a,b\ndog/plain.jpg,cat/clear.png\n"}) / "pairs.csv"
    built = Built(rs.recipes.Images(listed, picture_column="b", background="teal"))
    assert noted(built.report) == {BLENDED: (1, ["cat/clear.png"])}
    (second,) = pictures(built.out, "b").values()
    assert np.array_equal(seen(second), composite(CLEAR["cat/clear.png"], "teal"))


def test_an_update_blends_new_pictures_and_knows_a_moved_one(source):
    out = Built(rs.recipes.Images(source, background="teal")).out
    shutil.move(source / "cat/clear.png", source / "cat/moved.png")
    folder(source, {"dog/new.png": saved(rgba(255 - ALPHA), "PNG")})
    report = Built(rs.recipes.Images(source, background="teal", update=True), out).report
    assert (report.changes["added"], report.changes["renamed"]) == (
        ("dog/new.png",),
        ("cat/moved.png",),
    )
    assert pictures(out) == pictures(Built(rs.recipes.Images(source, background="teal")).out)


def test_detection_counts_and_blends_and_an_update_keeps_the_result(tmp_path):
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": 64, "height": 48}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [8, 8, 16, 16]}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    files = {"a.png": CLEAR["cat/clear.png"], "coco.json": json.dumps(coco).encode()}
    source = folder(tmp_path / "home/in", files)
    assert noted(Built(rs.recipes.Detection(source)).report) == {BLENDED: (1, ["a.png"])}
    out = Built(rs.recipes.Detection(source, background="teal")).out
    coco["annotations"][0]["bbox"][0] = 16
    folder(source, {"coco.json": json.dumps(coco).encode()})
    Built(rs.recipes.Detection(source, background="teal", update=True), out)
    assert rs.open(out, decode=False)[0]["image/object/bbox/xmin"].tolist() == [0.25]
    assert np.array_equal(seen(pictures(out)["a.png"]), composite(files["a.png"], "teal"))


def test_a_mask_is_neither_counted_nor_blended(tmp_path):
    classes = (ALPHA > 128).astype(np.uint8)
    mask = Image.fromarray(classes)
    mask.putpalette([0, 0, 0, 128, 0, 0])
    files = {
        "images/a.png": CLEAR["cat/clear.png"],
        "masks/a.png": saved(mask, "PNG", transparency=0),
    }
    built = Built(rs.recipes.Segmentation(folder(tmp_path / "home/in", files), background="white"))
    assert noted(built.report)[BLENDED] == (1, ["images/a.png"])
    (stored,) = pictures(built.out, "image/segmentation/class/encoded").values()
    assert np.array_equal(seen(stored)[..., 0], classes)
