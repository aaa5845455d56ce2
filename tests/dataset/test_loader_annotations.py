"""Boxes, points and masks follow the loader's crops and flips."""

import io
import threading

import numpy as np
import pytest
from dataset.painted import (
    AREA,
    BOX,
    CLASS_MAP,
    COLOURS,
    COUNT,
    GROUND,
    LABEL,
    MASK,
    NAMES,
    NUM,
    PICTURE,
    TEXT,
    VISIBILITY,
    Painted,
    X,
    Y,
    foreign,
    masks_of,
    record,
    rectangles,
)
from dataset.samples import encoded, noise, plain
from PIL import Image
from support import examples

import recordsmith as rs

FITS = ["crop", "pad", "squash", "random"]
SIZE = 56, 40
AUGMENTED = {"size": SIZE, "fit": "random", "flip": True, "shuffle": True}


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    out = tmp_path_factory.mktemp("painted")
    rs.build(Painted("60"), out)
    return rs.open(out)


def one_by_one(loader):
    return [
        {key: column[row] for key, column in batch.items()}
        for batch in loader
        for row in range(len(batch[PICTURE]))
    ]


def extent(inside):
    rows, columns = np.nonzero(inside)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def boxes_of(each):
    return np.stack([each[key] for key in BOX], axis=-1)[: each[COUNT]] * (*SIZE, *SIZE)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("fit", FITS)
def test_boxes_masks_and_areas_are_where_the_paint_is(painted, fit, flip):
    found = dropped = 0
    for each in one_by_one(rs.Loader(painted, 7, size=SIZE, fit=fit, flip=flip)):
        labels = each[LABEL][: each[COUNT]].tolist()
        assert each[TEXT][: each[COUNT]].tolist() == [COLOURS[label - 1] for label in labels]
        for label in range(1, each["id"] % 4 + 1):
            paint = each[PICTURE][..., label - 1] > 147
            if label not in labels:
                dropped += 1
                assert not paint.any()
                continue
            at = labels.index(label)
            box, mask = boxes_of(each)[at], each[MASK][at]
            width, height = box[2:] - box[:2]
            assert abs(each[AREA][at] - width * height) <= width + height + 1
            if min(width, height) > 2:
                found += 1
                assert np.abs(box - extent(paint)).max() <= 1
                assert np.abs(box - extent(mask)).max() <= 0.501
                assert np.unique(mask).tolist() in ([0, 1], [1])
    assert found > 40
    assert bool(dropped) == (fit in ("crop", "random"))


@pytest.mark.parametrize("fit", FITS)
def test_the_class_map_follows_the_picture_and_keeps_its_numbers(painted, fit):
    for each in one_by_one(rs.Loader(painted, 7, size=SIZE, fit=fit, flip=True)):
        pixels, classes = each[PICTURE], each[CLASS_MAP][..., 0]
        padding = ~pixels.any(axis=-1)
        assert np.array_equal(classes == 255, padding)
        assert set(np.unique(classes[~padding])) <= set(range(0, 80, 10))
        sharp = ((pixels == GROUND) | (pixels == 255)).all(axis=-1)
        assert sharp.mean() > 0.3
        assert np.array_equal(classes[sharp], ((pixels == 255) @ [10, 20, 40])[sharp])


def test_a_class_map_is_not_normalised(painted):
    options = {"size": SIZE, "fit": "pad"}
    (usual,) = rs.Loader(painted, 60, **options)
    (batch,) = rs.Loader(painted, 60, mean=0.5, std=0.2, channels_first=True, **options)
    assert plain(batch[CLASS_MAP]) == plain(usual[CLASS_MAP].transpose(0, 3, 1, 2))
    assert plain(batch[MASK]) == plain(usual[MASK])
    with pytest.raises(rs.Error, match="follows the picture by itself"):
        rs.Loader(painted, 60, picture=[PICTURE, CLASS_MAP], **options)


@pytest.mark.parametrize("fit", FITS)
def test_points_stay_on_their_corners_and_change_sides_in_a_flip(painted, fit):
    seen = {"upright": 0, "mirrored": 0, "lost": 0}
    for each in one_by_one(rs.Loader(painted, 7, size=SIZE, fit=fit, flip=True)):
        for at, (left, top, right, bottom) in enumerate(boxes_of(each)):
            points = np.stack([each[X][at], each[Y][at]], axis=-1) * SIZE
            visibility = each[VISIBILITY][at]
            assert each[NAMES][at].tolist() == [b"nose", b"left_tip", b"right_tip"]
            assert each[NUM][at] == np.count_nonzero(visibility)
            assert not visibility[0] and not points[visibility == 0].any()
            if min(left, top, SIZE[0] - right, SIZE[1] - bottom) > 0:
                assert each[NUM][at] == 2
            seen["lost"] += each[NUM][at] < 2
            for place, x in (1, left), (2, right):
                if visibility[place]:  # The upper point is the one that was stored as seen.
                    y = top if visibility[place] == 2 else bottom
                    assert np.allclose(points[place], (x, y), atol=1e-3)
                    seen["upright" if visibility[place] == 3 - place else "mirrored"] += 1
    assert min(seen["upright"], seen["mirrored"]) > 10
    assert bool(seen["lost"]) == (fit in ("crop", "random"))


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (["Right Eye", "nose", "Left Eye"], [2, 1, 0]),
        (["LShoulder", "RShoulder", "Root"], [1, 0, 2]),
        (["ear_l", "tail", "ear_r"], [2, 1, 0]),
        (["left_ear", "right_eye", "top"], [0, 1, 2]),
    ],
)
def test_only_points_with_a_twin_change_places(names, order, tmp_path):
    points = {X: [0.25] * 3, Y: [0.125, 0.25, 0.5], VISIBILITY: [2] * 3, NAMES: names}
    data = foreign(tmp_path, [record(1) | points] * 8)
    found = {(e[X][0, 0], *e[Y][0]) for e in one_by_one(rs.Loader(data, 8, flip=True))}
    assert found == {(0.25, *points[Y]), (0.75, *(points[Y][place] for place in order))}


def test_the_area_of_an_object_that_is_cut_comes_from_its_mask_or_else_its_box(tmp_path):
    triangle = np.tri(20, 40, dtype=np.uint8)
    whole = {PICTURE: encoded(noise(0, 40, 20)), AREA: [210.0]}
    whole |= dict(zip(BOX, [0.0, 0.0, 0.5, 1.0], strict=True))
    for more, area in ({}, 105), ({MASK: encoded(triangle)}, triangle[:, 10:30].sum()):
        (batch,) = rs.Loader(foreign(tmp_path, [whole | more]), 1, size=20, fit="crop")
        assert batch[AREA].tolist() == [[area]]


def test_a_box_of_no_width_is_kept_where_the_crop_shows_it(tmp_path):
    lines = dict(zip(BOX, [[0.1, 0.5], [0.0, 0.0], [0.1, 0.5], [1.0, 1.0]], strict=True))
    data = foreign(tmp_path, [{PICTURE: encoded(noise(0, 40, 20)), LABEL: [1, 2], **lines}])
    assert next(iter(rs.Loader(data, 1, size=20, fit="crop")))[LABEL].tolist() == [[2]]


@pytest.mark.parametrize(("most", "rooms"), [(None, [1, 1, 2, 3]), (5, [5] * 4)])
def test_lists_are_padded_with_zeros(most, rooms):
    data = Painted("4", size=(64, 48)).open()
    for number, batch in enumerate(rs.Loader(data, 1, max_objects=most)):
        room, stored = rooms[number], record(number, (64, 48))
        assert plain(batch[COUNT]) == plain(np.array([number]))
        for key in *BOX, AREA, LABEL, NUM, X, Y, VISIBILITY:
            each = (3,) if key in (X, Y, VISIBILITY) else ()
            dtype = np.int64 if key in (LABEL, NUM, VISIBILITY) else np.float32
            expected = np.zeros((1, room, *each), dtype)
            expected[0, :number] = stored[key].reshape(number, *each)
            assert plain(batch[key]) == plain(expected), key
        assert batch[TEXT].tolist() == [COLOURS[:number] + [b""] * (room - number)]
        masks = np.pad(masks_of(number, (64, 48)), [(0, room - number), (0, 0), (0, 0)])
        assert plain(batch[MASK]) == plain(masks[None])


def test_too_many_objects_are_an_error(painted):
    with pytest.raises(rs.Error, match=r"tfrecord: record 3 has 3 objects, and max_objects is 2"):
        list(rs.Loader(painted, 4, size=SIZE, max_objects=2))
    with pytest.raises(rs.Error, match="max_objects"):
        rs.Loader(painted, 4, max_objects=0)


def test_batches_are_the_same_for_any_workers_source_or_resume(painted, tmp_path):
    def batches(data, first=0, **options):
        loader = rs.Loader(data, 8, **{**AUGMENTED, "shuffle": False}, **options)
        loader.load_state_dict(loader.state_dict() | {"epoch": 2, "batch": first})
        return plain(list(loader))

    expected = batches(painted, workers=1)
    assert batches(painted, workers=5) == expected
    assert batches(painted, first=3) == expected[3:]
    assert batches(Painted("60").open()) == expected
    assert batches(foreign(tmp_path, map(record, range(60)))) == expected
    renamed = batches(Painted("60", prefix="my/").open())
    assert [{k.removeprefix("my/"): v for k, v in each.items()} for each in renamed] == expected


def test_a_shuffle_keeps_each_record_with_its_objects(painted):
    def by_id(shuffle):
        loader = rs.Loader(painted, 8, max_objects=3, **{**AUGMENTED, "shuffle": shuffle})
        return {each["id"]: plain(each) for each in one_by_one(loader)}

    assert by_id(True) == by_id(False)


def test_masks_are_decoded_by_the_workers(painted, monkeypatch):
    from recordsmith._imaging import masks

    threads, decode = set(), masks.read_mask

    def watched(*arguments):
        threads.add(threading.current_thread().name)
        return decode(*arguments)

    monkeypatch.setattr(masks, "read_mask", watched)
    list(rs.Loader(painted, 8, **AUGMENTED))
    assert threads == {"recordsmith-decode"}


@pytest.mark.parametrize("resize", [None, "48x48"])
def test_a_second_picture_gets_the_same_crop_and_flip(resize, tmp_path):
    for name in "ab":
        for number in range(9):
            Image.fromarray(noise(number, 40 + number)).save(tmp_path / f"{name}{number}.png")
    rows = "".join(f"a{number}.png,b{number}.png\n" for number in range(9))
    (tmp_path / "list.csv").write_text(f"path,after\n{rows}")
    data = rs.recipes.Images(tmp_path / "list.csv", picture_column="after", resize=resize).open()
    (batch,) = rs.Loader(data, 9, **AUGMENTED)
    assert batch["after"].shape == (9, 40, 56, 3)
    assert np.array_equal(batch["after"], batch[PICTURE])


def test_arrays_of_a_custom_recipe_follow_too(painted):
    def arrays(number):
        own = record(number, (64, 48))
        classes = np.array(Image.open(io.BytesIO(own[CLASS_MAP])))
        return own | {MASK: masks_of(number, (64, 48)), CLASS_MAP: classes}

    custom = rs.recipes.Custom(range(12), arrays, pictures=[PICTURE]).open()
    (batch,), (expected,) = (
        rs.Loader(data, 12, size=SIZE, flip=True)
        for data in (custom, Painted(size=(64, 48)).open())
    )
    for key in MASK, CLASS_MAP, LABEL, *BOX:
        np.testing.assert_allclose(batch[key], expected[key], atol=1e-6)


@pytest.mark.parametrize(
    "name", ["raccoon/data/test.record", "roboflow-tfrecord/test/pieces.tfrecord"]
)
def test_the_boxes_of_real_files_are_those_that_tensorflow_reads(tf, data, name):
    path = data / "annotated" / name
    loader = rs.Loader(rs.open(path), 8, size=SIZE, fit="squash")
    for ours, theirs in zip(one_by_one(loader), examples(tf, path), strict=True):
        for key in LABEL, TEXT:
            assert ours[key][: ours[COUNT]].tolist() == theirs[key]
        for key in BOX:
            np.testing.assert_allclose(ours[key][: ours[COUNT]], np.clip(theirs[key], 0, 1), 1e-6)


@pytest.mark.parametrize("numbers", [[1, 5, 9], [2, 6, 10], [0, 4, 3, 0], [1] * 400 + [3, 0]])
def test_foreign_records_may_have_any_number_of_objects_or_lack_the_keys(numbers, tmp_path):
    def stored(number):
        own = record(number)
        return own if number % 4 else {"id": number, PICTURE: own[PICTURE]}

    data = foreign(tmp_path, map(stored, numbers))
    for each in one_by_one(rs.Loader(data, 2, size=SIZE, fit="squash")):
        size, boxes = rectangles(each["id"])
        assert np.allclose(boxes_of(each), boxes / (*size, *size) * (*SIZE, *SIZE))
        assert each[MASK].any(axis=(1, 2)).sum() == len(boxes)
        assert each[X].shape[1:] == (3,)
        assert (each[CLASS_MAP] == 255).all() == (not len(boxes))


def test_objects_follow_even_if_the_start_of_a_foreign_file_has_none(tmp_path):
    empty = [{PICTURE: encoded(noise(0, 400, 400))}] * 12
    data = foreign(tmp_path, [*empty, record(2)])
    assert LABEL not in data.schema
    (batch,) = rs.Loader(data, 13, size=SIZE, fit="squash")
    assert batch[COUNT].tolist() == [0] * 12 + [2]
    assert batch[MASK].shape == (13, 2, 40, 56)
    assert batch[TEXT][12].tolist() == COLOURS[:2]


def test_further_lists_are_dropped_alike_and_may_be_empty(tmp_path):
    more = {"image/object/difficult": [], "image/object/weight": [0.5, 1.0, 1.5]}
    data = foreign(tmp_path, [record(3) | more] * 20)
    (batch,) = rs.Loader(data, 20, **AUGMENTED)
    assert batch[COUNT].min() < 3
    assert np.array_equal(batch["image/object/weight"], batch[LABEL] / 2)
    assert np.array_equal(batch["image/object/difficult"], batch[LABEL] * 0)


def with_palette(numbers):
    picture, file = Image.fromarray(numbers), io.BytesIO()
    picture.putpalette(noise(0, 16, 16).tobytes())
    picture.save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    "save",
    [
        encoded,
        with_palette,
        lambda numbers: encoded(numbers.astype(np.uint16)),
        lambda numbers: encoded(numbers, mode="RGB"),
    ],
)
def test_foreign_masks_and_class_maps_give_their_numbers(save, tmp_path):
    classes, (mask,) = noise(1)[..., 0], masks_of(1, (40, 32))
    own = record(1, (40, 32)) | {CLASS_MAP: save(classes), MASK: save(255 * mask)}
    (batch,) = rs.Loader(foreign(tmp_path, [own]), 1)
    assert np.array_equal(batch[CLASS_MAP][0, ..., 0], classes)
    assert np.array_equal(batch[MASK][0, 0], mask)


def test_a_class_map_of_one_bit_gives_0_and_1(tmp_path):
    (mask,) = masks_of(1)
    (batch,) = rs.Loader(foreign(tmp_path, [record(1) | {CLASS_MAP: encoded(mask > 0)}]), 1)
    assert np.array_equal(batch[CLASS_MAP][0, ..., 0], mask)


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        (LABEL, [1], "it has 1 value for 2 objects"),
        (BOX[3], None, "it has 0 values for 2 objects"),
        (MASK, [], "it has 0 values for 2 objects"),
        (AREA, [1.0] * 3, "it has 3 values for 2 objects"),
        (Y, [0.5] * 4, "it has 4 values for 2 objects of 3 points"),
        (BOX[0], [b"a", b"b"], "expected numbers"),
        (BOX[0], [0.0, np.nan], "box 1 .* has a corner that is not a number"),
        (NUM, [1], "it has 1 value"),
        (TEXT, [1, 2], "it is of another kind"),
        (
            MASK,
            [encoded(np.zeros((3, 4), np.uint8))] * 2,
            "it has 4×3 pixels, and its picture 40×32",
        ),
        (CLASS_MAP, encoded(np.zeros((3, 4), np.uint8)), "it has 4×3 pixels"),
        (CLASS_MAP, encoded(noise(0)), "it holds colours"),
        (CLASS_MAP, encoded(noise(0), "JPEG"), "a JPEG that is not plain black and white"),
        (CLASS_MAP, encoded(np.full((32, 40), 300, np.uint16)), "its numbers, 300 to 300,"),
        (CLASS_MAP, with_palette(noise(0)[..., 0])[:-40], "PNG"),
        (PICTURE, b"no picture", ""),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_fault_names_its_file_and_record_after_the_batches_before_it(
    key, value, reason, tmp_path
):
    good = record(2, (40, 32))
    data = foreign(tmp_path, [good] * 800 + [good, good | {key: value}])[798:]
    batches = iter(rs.Loader(data, 2, size=SIZE, fit="squash"))
    assert next(batches)[COUNT].tolist() == [2, 2]
    with pytest.raises(rs.Error, match=f"foreign.tfrecord: record 801: .*{key}': {reason}"):
        next(batches)


def test_boxes_in_pixels_are_an_error_and_not_cropped_away(tmp_path):
    pixels = dict(zip(BOX, [5.0, 6.0, 20.0, 30.0], strict=True))
    with pytest.raises(
        rs.Error, match=r"record 0: .*\(xmin 5.0, ymin 6.0, .* corners are fractions"
    ):
        list(rs.Loader(foreign(tmp_path, [record(1) | pixels]), 1))


def test_the_masks_of_coco_are_those_of_pycocotools_padded_and_perhaps_mirrored(data):
    from pycocotools.coco import COCO

    source = data / "annotated/coco"
    coco = COCO(source / "annotations/instances_val2017.json")
    records = rs.recipes.Detection(source, masks=True, keypoints=True).open("val")
    wide = records[[each["image/width"] == 640 >= each["image/height"] for each in records]]
    mirrored = set()
    for each in one_by_one(rs.Loader(wide, 2, size=640, fit="pad", flip=True)):
        theirs = coco.imgToAnns[int(each["image/source_id"])]
        assert each[LABEL][: each[COUNT]].tolist() == [one["category_id"] for one in theirs]
        assert each[X].shape[1:] == (17,)
        top, height = (640 - each["image/height"]) // 2, each["image/height"]
        for mask, xmin, one in zip(each[MASK], each[BOX[0]], theirs, strict=False):
            step = 1 if abs(xmin * 640 - one["bbox"][0]) < 0.001 else -1
            if abs(one["bbox"][0] + one["bbox"][2] / 2 - 320) > 0.01:
                assert np.array_equal(mask[top : top + height, ::step], coco.annToMask(one))
                mirrored.add(step)
    assert mirrored == {1, -1}
