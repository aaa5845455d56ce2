"""Every recipe's records out in every format, read by other programs, and built again."""

import csv
import json
import tarfile
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pytest
from matrix.built import assert_same
from matrix.cases import CLASS_MAP, FILENAME, HEIGHT, MASK, OBJECT, PICTURE, TEXT, WIDTH, decoded
from PIL import Image
from pycocotools import mask as rle
from support import payloads

import recordsmith as rs


class Row(NamedTuple):
    """One record, as another program finds it in an export."""

    files: list
    """The pictures' bytes, with the main one first."""
    classes: list


def _from_folder(out, split):
    with (out / split / "metadata.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            cells = (json.loads(cell) if cell[:2] == '["' else [cell] for cell in row.values())
            names = dict.fromkeys(name for cell in cells for name in cell)
            paths = [out / split / name for name in names if len(name) < 100]
            files = [path.read_bytes() for path in paths if path.is_file()]
            yield Row(files, row["label"].split("|") if "label" in row else [])


def _from_parquet(out, split):
    parquet = pytest.importorskip("pyarrow.parquet", reason="needs pyarrow")
    for path in out.glob(f"data/{split}-*.parquet"):
        table = parquet.ParquetFile(path).read()
        label = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"].get("label")
        for row in table.to_pylist():
            cells = (cell if isinstance(cell, list) else [cell] for cell in row.values())
            files = [each["bytes"] for cell in cells for each in cell if isinstance(each, dict)]
            labels = np.ravel(row.get("label", [])).tolist()
            yield Row(files, [label.get("feature", label)["names"][each] for each in labels])


def _from_webdataset(out, split):
    samples = defaultdict(dict)
    for path in out.glob(f"{split}/*.tar"):
        with tarfile.open(path) as tar:
            # As WebDataset's readers do, pass over names such as `__NAME__`.
            for member in (each for each in tar if not each.name.startswith("__")):
                key, _, suffix = member.name.partition(".")
                samples[key][suffix] = tar.extractfile(member).read()
    for sample in samples.values():
        files = [data for suffix, data in sample.items() if suffix.endswith(("png", "jpg"))]
        yield Row(files, np.ravel(json.loads(sample.get("json", "{}")).get("label", [])).tolist())


_READERS = {"folder": _from_folder, "parquet": _from_parquet, "webdataset": _from_webdataset}


def _assert_built_again(built, format, out, again):
    recipe = built.case.rebuilt_by[format](out, **built.options)
    rs.build(recipe, again, quiet=True)
    new_values = [FILENAME] if built.name == "segmentation" else []
    built.with_class_names().assert_holds_source(again, but=new_values)


@pytest.mark.parametrize("format", _READERS)
def test_pictures_and_classes_go_out_and_come_back(built, format, tmp_path):
    if format == "parquet":
        pytest.importorskip("pyarrow", reason="needs pyarrow")
    out, again = tmp_path / "export", tmp_path / "again"
    rs.export(built.folder, out, format=format, quiet=True)
    for split in built.records:
        rows = _READERS[format](out, split)
        for row, record in built.pair_off(split, rows, lambda row: decoded(row.files[0])):
            assert row.classes == built.classes(record)
            pictures = list(map(decoded, row.files))
            # A video's first frame is also the record's main picture.
            assert len(pictures) == len(built.all_pictures(record)) + (built.name == "nosaic")
            for right in built.all_pictures(record):
                assert any(built.same_pixels(found, right) for found in pictures)

    if format in built.case.rebuilt_by:
        _assert_built_again(built, format, out, again)
        return
    # Of other recipes' exports, `images` gives the main pictures with their classes.
    rs.build(rs.recipes.Images(out), again, quiet=True)
    for split in built.records:
        data = rs.open(again, split)
        for found, record in built.pair_off(split, data, lambda found: found[PICTURE]):
            names = [each.decode() for each in np.ravel(found.get(TEXT, [])).tolist()]
            assert sorted(names) == sorted(built.classes(record))


def test_objects_go_out_as_coco_and_come_back(built, tmp_path):
    out = tmp_path / "export"
    if not built.has(MASK):
        with pytest.raises(rs.Error, match="boxes"):
            rs.export(built.folder, out, format="coco", quiet=True)
        return
    rs.export(built.folder, out, format="coco", quiet=True)
    for split in built.records:
        document = json.loads((out / f"annotations/instances_{split}.json").read_text())
        names = {each["id"]: each["name"] for each in document["categories"]}
        assert names == dict(enumerate(built.case.class_names[1:], 1))
        for picture, record in built.pair_off(
            split, document["images"], lambda each: decoded((out / each["file_name"]).read_bytes())
        ):
            objects = [one for one in document["annotations"] if one["image_id"] == picture["id"]]
            assert [one["category_id"] for one in objects] == record[f"{OBJECT}class/label"]
            boxes = np.reshape([one["bbox"] for one in objects], (-1, 4)) / (2 * [WIDTH, HEIGHT])
            boxes[:, 2:] += boxes[:, :2]
            for edge, found in zip(("xmin", "ymin", "xmax", "ymax"), boxes.T, strict=True):
                assert_same(found, record[f"{OBJECT}bbox/{edge}"], edge, 1e-3)
            points = np.reshape([one["keypoints"] for one in objects], (-1, 3)) / [WIDTH, HEIGHT, 1]
            for name, found in zip(("x", "y", "visibility"), points.T, strict=True):
                assert_same(found, record[f"{OBJECT}keypoint/{name}"], name, 1e-3)
            assert_same([rle.decode(one["segmentation"]) for one in objects], record[MASK], MASK)
    _assert_built_again(built, "coco", out, tmp_path / "again")


def test_class_maps_go_out_as_yolo_and_others_are_told_what_fits(built, tmp_path):
    out = tmp_path / "export"
    if not built.has(CLASS_MAP):
        with pytest.raises(
            rs.Error, match="--format coco" if built.has(MASK) else "--format folder"
        ):
            rs.export(built.folder, out, format="yolo", quiet=True)
        assert not out.exists()
        return
    rs.export(built.folder, out, format="yolo", quiet=True)
    for split in built.records:
        paths = sorted((out / "images" / split).iterdir())
        for path, record in built.pair_off(split, paths, lambda path: decoded(path.read_bytes())):
            found = Image.open(out / "masks" / split / f"{path.stem}.png")
            assert np.array_equal(found, np.squeeze(record[CLASS_MAP]))
    again = rs.recipes.Segmentation(out, **built.options)
    rs.build(again, tmp_path / "again", quiet=True)
    built.with_class_names().assert_holds_source(tmp_path / "again", but=[FILENAME])


def test_array_records_have_the_payloads_in_their_order(built, tmp_path):
    library = pytest.importorskip("array_record.python.array_record_module")
    out = tmp_path / "export"
    rs.export(built.folder, out, format="arrayrecord", quiet=True)
    manifest = json.loads((built.folder / "recordsmith.json").read_text())
    for split in built.records:
        (path,) = out.glob(f"{split}-*.array_record")
        files = [built.folder / each["name"] for each in manifest["splits"][split]["files"]]
        assert library.ArrayRecordReader(str(path)).read_all() == payloads(*files)
