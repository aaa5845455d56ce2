"""Real projects, against figures that other libraries took from them."""

import hashlib
import io
import json
from collections import Counter

import numpy as np
import pytest
from annotated.projects import Detected, read
from PIL import Image

import recordsmith as rs

CLIPPED, NO_AREA = "Boxes clipped to the picture", "Boxes with no area left out"
MASKS = {"masks": True}
POINTS = {"masks": True, "keypoints": True}
# Each key of expected.json, with the source and options that read it, and its splits.
CASES = {
    "coco/annotations/instances_train2017.json": ("coco", MASKS, "train"),
    "coco/annotations/instances_val2017.json": ("coco", MASKS, "val"),
    "coco/annotations/person_keypoints_train2017.json": (None, POINTS, "train"),
    "coco/annotations/person_keypoints_val2017.json": (None, POINTS, "val"),
    "coco/annotations/captions_train2017.json": ("coco", {}, "train"),
    "coco/annotations/captions_val2017.json": ("coco", {}, "val"),
    "roboflow-coco/train/_annotations.coco.json": ("roboflow-coco", {}, "train"),
    "roboflow-coco/valid/_annotations.coco.json": ("roboflow-coco", {}, "valid"),
    "roboflow-coco/test/_annotations.coco.json": ("roboflow-coco", {}, "test"),
    "labelme-coco/annotations.json": ("labelme-coco", MASKS, "train"),
    "raccoon/annotations": ("raccoon", {}, "train test"),
    "raccoon/data/train_labels.csv": ("raccoon", {"annotations": "data"}, "train"),
    "raccoon/data/test_labels.csv": ("raccoon", {"annotations": "data"}, "test"),
    "bccd/Annotations": ("bccd", {}, "train val test"),
    "bccd/ImageSets/Main/train.txt": ("bccd", {}, "train"),
    "bccd/ImageSets/Main/val.txt": ("bccd", {}, "val"),
    "bccd/ImageSets/Main/trainval.txt": ("bccd", {}, "train val"),
    "bccd/ImageSets/Main/test.txt": ("bccd", {}, "test"),
    "voc2012/Annotations": ("voc2012", {}, "train"),
    "labelme-voc/Annotations": ("labelme-voc", {}, "train"),
    "pets/annotations/xmls": ("pets", {}, "train"),
    "yolo-seg/images/train2017": ("yolo-seg", MASKS, "train"),
    "yolo-seg/images/val2017": ("yolo-seg", MASKS, "val"),
    "roboflow-yolo/train/images": ("roboflow-yolo", {}, "train"),
    "roboflow-yolo/valid/images": ("roboflow-yolo", {}, "val"),
    "roboflow-yolo/test/images": ("roboflow-yolo", {}, "test"),
    "labelme/polygons": (None, MASKS, "train"),
    "labelme/embedded": (None, MASKS, "train"),
}


@pytest.fixture(scope="module")
def sets(data):
    return data / "annotated"


@pytest.fixture(scope="module")
def expected(sets):
    return json.loads((sets / "expected.json").read_text())


@pytest.mark.parametrize("key", CASES)
def test_the_records_have_the_figures_of_their_source(sets, expected, tmp_path, key):
    source, options, splits = CASES[key]
    built = Detected(sets / (source or key), tmp_path, splits=splits.split(), **options)
    records = [record for split in splits.split() for record in built.records(split).values()]

    def every(key):
        return [value for record in records for value in record.get(key, [])]

    names, pixels = [name for record in records for name in record.names], Counter()
    for name, png in zip(names, every("image/object/mask"), strict=False):
        pixels[name] += int(np.asarray(Image.open(io.BytesIO(png))).sum())
    dropped = built.repairs.get(NO_AREA, 0)
    found = {
        "pictures": len(records),
        "pictures_without_objects": sum(not record.names for record in records),
        "objects": len(names) + dropped,
        # The only boxes without area in these sets are red blood cells.
        "objects_per_class": Counter(names) + Counter(RBC=dropped),
        "boxes_without_area": dropped,
        "boxes_past_edge": built.repairs.get(CLIPPED, 0),
        "box_sum_xmin_ymin_xmax_ymax": pytest.approx(
            sum(record.fractions.sum(axis=0) for record in records).tolist(), abs=0.001
        ),
        "crowds": sum(every("image/object/is_crowd")),
        "difficult": sum(every("image/object/difficult")),
        "truncated": sum(every("image/object/truncated")),
        "captions": len(every("image/caption")),
        "instance_mask_pixels_per_class": pixels,
        "keypoints_by_visibility": Counter(map(str, every("image/object/keypoint/visibility"))),
    }
    wanted = {figure: value for figure, value in expected[key].items() if figure in found}
    assert {figure: found[figure] for figure in wanted} == wanted
    if "categories" in expected[key]:
        lowest, highest = expected[key]["lowest_and_highest_id"]
        ids = sorted(built.label_map.values())  # An unused class 0 is left out.
        assert (len(ids), ids[0], ids[-1]) == (expected[key]["categories"] - 1 + lowest, 1, highest)
    assert every("image/object/class/label") == [built.label_map[name] for name in names]
    for record in records:
        (picture,), (digest,) = record["image/encoded"], record["image/key/sha256"]
        assert Image.open(io.BytesIO(picture)).size == record.size
        assert hashlib.sha256(picture).hexdigest() == digest.decode()


def test_raccoons_table_gives_the_boxes_and_labels_of_its_authors_own_records(sets, tmp_path):
    raccoon = sets / "raccoon"
    ours = Detected(raccoon / "data/test_labels.csv", tmp_path, root=raccoon / "images")
    ours, theirs = ours.records("test"), read(raccoon / "data/test.record")
    assert len(ours) == len(theirs) == 40
    for record in theirs:
        own = ours[record["image/filename"][0].decode()]
        keys = [key for key in record if key.startswith("image/object/")]
        assert len(keys) == 6 and own.size == record.size
        assert {key: own[key] for key in keys} == {key: record[key] for key in keys}


@pytest.mark.parametrize("split", ["train", "val"])
def test_each_coco_object_is_what_pycocotools_reads(sets, tmp_path, split):
    from pycocotools.coco import COCO

    built = Detected(sets / "coco", tmp_path, splits=[split], **POINTS)
    instances, people = (
        COCO(sets / f"coco/annotations/{kind}_{split}2017.json")
        for kind in ("instances", "person_keypoints")
    )
    captions = json.loads((sets / f"coco/annotations/captions_{split}2017.json").read_text())
    records = built.records(split)
    assert len(records) == len(instances.imgs)
    for number, picture in instances.imgs.items():
        record = records[f"{split}2017/{picture['file_name']}"]
        objects = instances.imgToAnns[number]
        assert record["image/source_id"] == [b"%d" % number]
        own = [each["caption"] for each in captions["annotations"] if each["image_id"] == number]
        assert record["image/caption"] == [caption.encode() for caption in own]
        assert record.of_objects("class/label") == [each["category_id"] for each in objects]
        assert record.of_objects("area") == pytest.approx([each["area"] for each in objects])
        for mask, each in zip(record.masks, objects, strict=True):
            assert mask.dtype == np.uint8 and np.array_equal(mask, instances.annToMask(each))
        twins = [people.anns.get(each["id"], {"keypoints": [0] * 51}) for each in objects]
        points = np.array([twin["keypoints"] for twin in twins]).reshape(-1, 3)
        ours = np.array([record.of_objects(f"keypoint/{key}") for key in ("x", "y", "visibility")])
        np.testing.assert_allclose(ours.T * (*record.size, 1), points, atol=0.001)
        assert record.of_objects("keypoint/num") == [t.get("num_keypoints", 0) for t in twins]
        names = [name.encode() for name in people.cats[1]["keypoints"]]
        assert record.of_objects("keypoint/text") == names * len(objects)
    assert not rs.verify(tmp_path, deep=True).problems


def test_every_kind_of_labelme_shape_is_an_object_within_its_box(sets, expected, tmp_path):
    record = Detected(sets / "labelme/primitives", tmp_path, masks=True).only
    assert Counter(record.names) == expected["labelme/primitives"]["shapes_per_label"]
    for box, mask in zip(record.boxes, record.masks, strict=True):
        assert Image.fromarray(mask).getbbox() == pytest.approx(box, abs=1.5)


def test_yolo_names_that_start_at_1_keep_their_numbers_and_others_get_1_added(sets, tmp_path):
    import yaml

    names = yaml.safe_load((sets / "yolo-seg/config.yaml").read_text())["names"]
    built = Detected(sets / "yolo-seg", tmp_path / "seg", splits=["val"])
    assert built.label_map == {name: number for number, name in names.items()}
    names = yaml.safe_load((sets / "roboflow-yolo/data.yaml").read_text())["names"]
    built = Detected(sets / "roboflow-yolo/data.yaml", tmp_path / "boxes")
    assert built.label_map == {name: number for number, name in enumerate(names, 1)}
    assert built.report.records == {"train": 42, "val": 14, "test": 7}
