"""Albumentations as a step, for colours as in the manual, and for places."""

import sys
import threading

import albumentations as A
import numpy as np
import pytest
from dataset.painted import (
    COUNT,
    MASK,
    NAMES,
    NUM,
    PICTURE,
    VISIBILITY,
    X,
    Y,
)
from dataset.samples import plain
from transforms.shapes import TO_SOURCE, assert_on_the_paint, one_by_one, shapes

import recordsmith as rs
from recordsmith import transforms as T

own = threading.local()  # A Compose holds its generator, so each thread needs its own.


def colours(sample, rng):
    if not hasattr(own, "colours"):
        own.colours = A.Compose([A.CLAHE(), A.GaussNoise(), A.RandomGamma(p=1)])
    own.colours.set_random_seed(int(rng.integers(2**32)))
    sample.image = own.colours(image=sample.image)["image"]
    return sample


def places(sample, rng):
    if not hasattr(own, "places"):
        steps = [A.RandomCrop(48, 56), A.D4()]
        own.places = A.Compose(steps, A.BboxParams("pascal_voc", label_fields=["rows"]))
    own.places.set_random_seed(int(rng.integers(2**32)))
    objects = sample.objects
    masks = [sample.class_map, *objects.masks]
    out = own.places(
        image=sample.image, masks=masks, bboxes=objects.boxes, rows=np.arange(len(objects))
    )
    rows = np.array(out["rows"], int)
    sample.image, sample.class_map, sample.objects = out["image"], out["masks"][0], objects[rows]
    sample.objects.boxes, sample.objects.masks = out["bboxes"], np.array(out["masks"])[1 + rows]
    return sample


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    return shapes(folder, 48, without=[X, Y, VISIBILITY, NAMES, NUM])


def batches(data, function, **options):
    return list(rs.Loader(data, 16, transform=[function, T.PadToSize(110)], **options))


@pytest.mark.parametrize("function", [colours, places])
def test_the_draws_repeat_on_any_threads(painted, function):
    def pictures(**options):
        return [
            plain({key: one[key] for key in (PICTURE, MASK)})
            for one in batches(painted, function, **options)
        ]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        assert pictures(workers=1) == pictures(workers=4) != pictures(workers=4, seed=1)
    finally:
        sys.setswitchinterval(interval)


def test_colours_leave_the_annotations_and_the_way_back(painted):
    changed, kept = (batches(painted, step)[0] for step in (colours, lambda sample, rng: sample))
    assert not np.array_equal(changed.pop(PICTURE), kept.pop(PICTURE))
    assert plain(changed) == plain(kept)


def test_boxes_and_masks_stay_on_the_paint(painted):
    records = one_by_one(batches(painted, places))
    for each in records:
        assert_on_the_paint(each)
        assert np.isnan(each[TO_SOURCE]).all()
    assert 20 < sum(each[COUNT] for each in records) < sum(each["id"] % 4 for each in records)
