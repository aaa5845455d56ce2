"""TensorFlow Model Garden's own decoders read the records."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from annotated.projects import Detected, Segmented
from PIL import Image
from pycocotools.coco import COCO
from support import payloads


@pytest.fixture
def loaders(tf, monkeypatch):
    official = pytest.importorskip("official", reason="needs tf-models-official")
    vision = ModuleType("official.vision")  # The real package imports all of its models.
    vision.__path__ = [str(Path(official.__file__).parent / "vision")]
    monkeypatch.setitem(sys.modules, "official.vision", vision)
    return lambda name: import_module(f"official.vision.dataloaders.{name}")


def test_its_decoder_reads_boxes_and_masks(loaders, data, tmp_path):
    built = Detected(data / "annotated/coco", tmp_path, masks=True, keypoints=True)
    coco = COCO(data / "annotated/coco/annotations/instances_val2017.json")
    decoder = loaders("tf_example_decoder").TfExampleDecoder(include_mask=True)
    decoded = list(map(decoder.decode, payloads(*built.files("val"))))
    assert sorted(int(each["source_id"].numpy()) for each in decoded) == sorted(coco.imgs)
    for record in decoded:
        number = int(record["source_id"].numpy())
        objects, size = coco.imgToAnns[number], [coco.imgs[number][k] for k in ("height", "width")]
        assert record["image"].shape == (*size, 3)
        boxes = [[y, x, y + h, x + w] for x, y, w, h in (each["bbox"] for each in objects)]
        np.testing.assert_allclose(
            record["groundtruth_boxes"] * (size * 2), np.reshape(boxes, (-1, 4)), atol=0.001
        )
        for ours, theirs in ("classes", "category_id"), ("is_crowd", "iscrowd"):
            assert record[f"groundtruth_{ours}"].numpy().tolist() == [o[theirs] for o in objects]
        masks = np.reshape([coco.annToMask(each) for each in objects], (-1, *size))
        assert np.array_equal(record["groundtruth_instance_masks"], masks)


@pytest.mark.parametrize("source", ["bccd", "roboflow-yolo", "labelme/polygons"])
def test_its_decoder_reads_sources_that_have_no_ids(loaders, data, tmp_path, source):
    built = Detected(data / "annotated" / source, tmp_path)
    decoder = loaders("tf_example_decoder").TfExampleDecoder()
    decoded = list(map(decoder.decode, payloads(*built.files("train"))))
    assert len({int(each["source_id"].numpy()) for each in decoded}) == len(decoded) > 2
    for record, plain in zip(decoded, built.records().values(), strict=True):
        assert record["groundtruth_classes"].numpy().tolist() == plain.of_objects("class/label")


def test_its_parser_reads_class_maps(loaders, data, tmp_path):
    source = data / "annotated/labelme-voc"
    built, module = Segmented(source, tmp_path), loaders("segmentation_input")
    parser = module.Parser(
        [512, 512], resize_eval_groundtruth=False, groundtruth_padded_size=[512, 512]
    )
    for payload, name in zip(payloads(*built.files("train")), built.records(), strict=True):
        _, labels = parser.parse_fn(is_training=False)(module.Decoder().decode(payload))
        wanted = np.asarray(Image.open(source / f"SegmentationClass/{Path(name).stem}.png"))
        height, width = wanted.shape
        assert np.array_equal(labels["masks"][:height, :width, 0], wanted)
        assert np.array_equal(labels["valid_masks"][:height, :width, 0], wanted != 255)
