"""torchvision's detectors take the batches of `recordsmith.torch.Loader` as they are."""

import pytest
import rectangles
import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection import anchor_utils, ssd
from torchvision.ops import MultiScaleRoIAlign, masks_to_boxes

from recordsmith.torch import Loader

PICTURE = "image/encoded"
CLASSES, CHANNELS = max(rectangles.CATEGORIES) + 1, 32


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    return rectangles.build(tmp_path_factory.mktemp("objects"))


def detector(name):
    torch.manual_seed(0)
    backbone = nn.Conv2d(3, CHANNELS, 16, stride=16)
    backbone.out_channels = CHANNELS
    if name == "SSD":
        backbone.out_channels = [CHANNELS]
        return ssd.SSD(backbone, anchor_utils.DefaultBoxGenerator([[2]]), (64, 64), CLASSES)
    anchors = anchor_utils.AnchorGenerator(((24,),), ((1.0,),))
    options = {"min_size": 80, "max_size": 80}
    if name in ("RetinaNet", "FCOS"):
        return getattr(detection, name)(backbone, CLASSES, anchor_generator=anchors, **options)
    pool = MultiScaleRoIAlign(["0"], 2, 1)
    options |= {"rpn_anchor_generator": anchors, "box_roi_pool": pool}
    if name == "MaskRCNN":
        options |= {"mask_roi_pool": pool, "mask_head": nn.Conv2d(CHANNELS, 256, 1)}
    if name == "KeypointRCNN":
        options |= {"keypoint_roi_pool": pool, "keypoint_head": nn.Conv2d(CHANNELS, 512, 1)}
        options["num_keypoints"] = 3
    return getattr(detection, name)(backbone, CLASSES, **options)


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("FasterRCNN", "loss_box_reg"),
        ("MaskRCNN", "loss_mask"),
        ("KeypointRCNN", "loss_keypoint"),
        ("RetinaNet", "bbox_regression"),
        ("FCOS", "bbox_regression"),
        ("SSD", "bbox_regression"),
    ],
)
def test_a_detector_trains_on_crops_crowds_and_empty_pictures(objects, name, loss, batch_size):
    model, from_objects = detector(name), 0
    loader = Loader(objects, batch_size, targets="torchvision", size=64, fit="random", flip=True)
    for _ in range(3):
        for batch in loader:
            losses = model(batch[PICTURE], batch["targets"])
            total = sum(losses.values())
            total.backward()
            assert total.isfinite()
            from_objects += losses[loss].item()
    assert from_objects > 0


def test_boxes_are_those_that_torchvision_fits_to_the_masks(objects):
    (batch,) = Loader(objects, 4, targets="torchvision", size=(96, 160), flip=True)
    masks, boxes = (torch.cat([own[key] for own in batch["targets"]]) for key in ("masks", "boxes"))
    assert len(boxes) == 3
    last_pixels_included = masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])
    torch.testing.assert_close(boxes, last_pixels_included, rtol=0, atol=0.51)
