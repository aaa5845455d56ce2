"""A user's own function as a step."""

import threading
from functools import partial

import numpy as np
import pytest
from dataset.painted import (
    AREA,
    BOX,
    CLASS_MAP,
    COUNT,
    LABEL,
    MASK,
    NAMES,
    NUM,
    PICTURE,
    TEXT,
    VISIBILITY,
    X,
    Y,
    foreign,
)
from dataset.samples import encoded, noise, plain
from PIL import Image
from scipy import ndimage
from support import assert_uniform
from transforms.shapes import (
    DEPTH,
    SECOND,
    TO_SOURCE,
    TWINS,
    assert_on_the_paint,
    boxes_of,
    one_by_one,
    shapes,
)

import recordsmith as rs
from recordsmith import transforms as T

FIRST = T.Resize((64, 80))
BOTH = {"picture": [PICTURE, SECOND]}


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return shapes(tmp_path_factory.mktemp("shapes"), extras=True)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    common = {"tags": [b"a", b"b"], "scores": [0.5, 1.5], "name": b"x"}
    records = [{PICTURE: encoded(noise(n, 16, 16)), "id": n, **common} for n in range(40)]
    return foreign(tmp_path_factory.mktemp("photos"), records)


def editing(edit):
    def mine(sample, rng):
        edit(sample)
        return sample

    return mine


def batch_of(data, *steps, **options):
    (batch,) = rs.Loader(data, len(data), transform=steps, **options)
    return batch


def assert_same(batch, expected, but=()):
    assert batch.keys() == expected.keys()
    for key in batch.keys() - set(but):
        if isinstance(batch[key], np.ndarray) and batch[key].dtype.kind == "f":
            np.testing.assert_allclose(batch[key], expected[key], atol=1e-5, err_msg=key)
        else:
            assert plain({key: batch[key]}) == plain({key: expected[key]}), key


def mirror(sample, rng, forget=None):
    objects, width = sample.objects, sample.image.shape[1]
    sample.image = sample.image[:, ::-1]
    if forget != "class_map":
        sample.class_map = sample.class_map[:, ::-1]
    for key in {DEPTH, SECOND} - {forget}:
        if key in sample:
            sample[key][:] = sample[key][:, ::-1]
    if forget != "boxes":
        objects.boxes[:, [0, 2]] = width - objects.boxes[:, [2, 0]]
    if forget != "masks":
        objects.masks = objects.masks[..., ::-1]
    if forget != "points":
        objects.points = objects.points[:, TWINS] * (-1, 1) + (width, 0)
    if forget not in ("points", "visibility"):
        objects.visibility = objects.visibility[:, TWINS]
    return sample


def crop(sample, rng, forget=None):
    """Take 20 by 14 pixels from the middle of 80 by 64."""
    objects, part = sample.objects, np.s_[25:39, 30:50]
    sample.image = sample.image[part]
    if forget != "class_map":
        sample.class_map = sample.class_map[part]
    for key in {DEPTH, SECOND} - {forget}:
        sample[key] = sample[key][part]
    if forget != "boxes":
        objects.boxes -= 30, 25, 30, 25
    if forget != "masks":
        objects.masks = objects.masks[:, *part]
    if forget != "points":
        objects.points -= 30, 25
    return sample


def test_a_function_that_changes_nothing_leaves_the_batch_as_it_is(painted):
    def look(sample):
        objects = sample.objects
        assert objects.boxes.shape == (len(objects), 4) and len(objects) == sample["id"] % 4
        assert objects.labels.tolist() == [1, 2, 3][: len(objects)]
        assert objects.masks.shape == (len(objects), 64, 80)
        assert objects.points.shape == (len(objects), 5, 2)
        assert np.array_equal(np.isnan(objects.points[..., 0]), objects.visibility == 0)
        assert sample[DEPTH].shape == (64, 80, 1) and sample[SECOND].shape == (64, 80, 3)

    plainly = batch_of(painted, FIRST, **BOTH)
    assert_same(batch_of(painted, FIRST, editing(look), **BOTH), plainly)


@pytest.mark.parametrize("without", [(), (VISIBILITY,)])
def test_a_flip_by_hand_gives_what_the_step_gives(without, tmp_path):
    data = shapes(tmp_path, extras=True, without=without)
    batch = batch_of(data, FIRST, mirror, **BOTH)
    assert_same(batch, batch_of(data, FIRST, T.RandomHorizontalFlip(1), **BOTH), [TO_SOURCE, AREA])
    assert np.array_equal(batch[AREA], batch[MASK].sum(axis=(2, 3)))
    assert np.isnan(batch[TO_SOURCE][batch[COUNT] > 0]).all()


def test_a_crop_by_hand_drops_and_refits_objects_and_unlabels_points(painted):
    batch = batch_of(painted, FIRST, crop, **BOTH)
    stage = editing(lambda _: None)
    expected = batch_of(painted, FIRST, stage, T.CenterCrop((14, 20)), **BOTH)
    assert_same(batch, expected, [TO_SOURCE, AREA])
    assert (batch[COUNT] < batch["id"] % 4).any() and np.isnan(batch[TO_SOURCE]).all()
    for each in one_by_one([batch]):
        assert_on_the_paint(each)


@pytest.mark.parametrize("function", [mirror, crop])
@pytest.mark.parametrize("part", ["class_map", DEPTH, SECOND, "boxes", "masks", "points"])
def test_what_is_left_behind_is_named(painted, function, part):
    with pytest.raises(rs.Error, match=rf"record \d+: the step {function.__name__} .*{part}"):
        batch_of(painted, FIRST, partial(function, forget=part), **BOTH)


@pytest.mark.parametrize("recolours", [False, True])
def test_a_crop_that_happens_to_begin_at_the_corner_is_no_error(recolours, tmp_path):
    def corner(sample):
        sample.image, sample.class_map = sample.image[:50, :50], sample.class_map[:50, :50]
        if recolours:
            sample.image //= 2

    data = shapes(tmp_path, without=[MASK])
    batch, before = batch_of(data, FIRST, editing(corner)), batch_of(data, FIRST)
    for each, old in zip(one_by_one([batch]), one_by_one([before]), strict=True):
        shown = boxes_of(old)[(boxes_of(old)[:, :2] < 50).all(axis=1)]
        assert np.allclose(boxes_of(each), shown.clip(0, 50), atol=1e-4)


@pytest.mark.parametrize("axes", [0, 1, (0, 1)])
def test_a_flip_of_the_picture_alone_is_refused(axes, tmp_path):
    flip = setting("image", lambda sample: np.flip(sample.image, axes))
    with pytest.raises(rs.Error, match=r"moved the picture, but not class_map or objects\.boxes"):
        batch_of(shapes(tmp_path), FIRST, flip)


def test_selecting_objects_does_not_hide_that_their_boxes_stay_behind(tmp_path):
    def forgetful(sample):
        sample.image, sample.class_map = sample.image[9:, 9:], sample.class_map[9:, 9:]
        sample.objects = sample.objects[:1]

    with pytest.raises(rs.Error, match=r"moved the picture, but not objects\.boxes"):
        batch_of(shapes(tmp_path, without=[MASK]), FIRST, editing(forgetful))


@pytest.mark.parametrize(
    "recolour",
    [
        np.invert,
        lambda pixels: pixels // 2,
        lambda pixels: ndimage.gaussian_filter(pixels, (2, 2, 0)),
    ],
)
def test_one_function_may_recolour_the_picture_and_jitter_the_boxes(painted, recolour):
    def jitter(sample):
        sample.image = recolour(sample.image)
        sample.objects.boxes += 3

    batch, before = (batch_of(painted, FIRST, *more, **BOTH) for more in ([editing(jitter)], []))
    assert np.array_equal(batch[MASK], before[MASK])
    assert np.array_equal(batch[PICTURE], list(map(recolour, before[PICTURE])))


def test_a_lopsided_blur_with_boxes_that_shrink_is_no_move(painted):
    def cover(sample):
        sample.image = ndimage.uniform_filter1d(sample.image, 5, axis=1, origin=2)
        sample.objects.boxes[:, 2:] -= 4

    batch, before = (batch_of(painted, FIRST, *more, **BOTH) for more in ([editing(cover)], []))
    assert np.array_equal(batch[MASK], before[MASK])


def test_points_are_not_exchanged_without_their_visibility(painted):
    with pytest.raises(rs.Error, match=r"not objects\.visibility"):
        batch_of(painted, FIRST, partial(mirror, forget="visibility"), **BOTH)


def test_edits_in_place_count_and_leave_the_way_back(painted):
    def edit(sample):
        sample.image[..., 2] = 7
        sample[DEPTH][0] = 9
        sample.objects.labels[:] += 10
        sample.objects.masks[:, ::2] = 0
        sample.objects.visibility[:, 0] = 0

    batch, before = (
        batch_of(painted, FIRST, editing(edit), **BOTH),
        batch_of(painted, FIRST, **BOTH),
    )
    assert (batch[PICTURE][..., 2] == 7).all() and (batch[DEPTH][:, 0] == 9).all()
    assert np.array_equal(batch[LABEL], np.where(before[LABEL], before[LABEL] + 10, 0))
    assert np.array_equal(batch[MASK], before[MASK] * (np.arange(64) % 2)[:, None])
    assert np.array_equal(batch[AREA], batch[MASK].sum(axis=(2, 3)))
    assert not batch[X][..., 0].any() and np.array_equal(batch[NUM], before[NUM] * 3 // 4)
    assert np.array_equal(batch[TO_SOURCE], before[TO_SOURCE])


def test_boxes_may_be_jittered_on_a_picture_that_stays(painted):
    def jitter(sample):
        sample.objects.boxes[:, :2] += 3

    batch, before = (batch_of(painted, FIRST, *more, **BOTH) for more in ([editing(jitter)], []))
    assert np.array_equal(batch[TO_SOURCE], before[TO_SOURCE])
    for each, old in zip(one_by_one([batch]), one_by_one([before]), strict=True):
        assert np.allclose(boxes_of(each), boxes_of(old) + np.array([3, 3, 0, 0]), atol=1e-4)


@pytest.mark.parametrize(
    ("select", "labels"),
    [
        (lambda objects: objects[objects.labels != 2], [1, 3]),
        (lambda objects: objects[::-1], [3, 2, 1]),
        (lambda objects: objects[[2, 2] if len(objects) == 3 else np.array([])], [3, 3]),
        (lambda objects: objects[:0], []),
    ],
)
def test_all_lists_follow_a_selection(painted, select, labels):
    function = editing(lambda sample: setattr(sample, "objects", select(sample.objects)))
    batch, before = batch_of(painted, FIRST, function, **BOTH), batch_of(painted, FIRST, **BOTH)
    assert batch[COUNT][2] == len(labels)
    for key in *BOX, LABEL, TEXT, MASK, AREA, X, Y, VISIBILITY, NAMES:
        expected = before[key][2, np.array(labels, int) - 1]
        assert batch[key][2, : len(labels)].tolist() == expected.tolist(), key
    assert np.array_equal(batch[CLASS_MAP], before[CLASS_MAP])


def test_a_function_may_fill_one_array_again_and_again(photos):
    buffer = np.empty((16, 16, 3), np.uint8)

    def invert(sample):
        sample.image = np.invert(sample.image, out=buffer)

    batch = batch_of(photos, editing(invert), workers=1)
    assert np.array_equal(batch[PICTURE], 255 - batch_of(photos)[PICTURE])


def draws(data, epoch=0, steps=1, **options):
    """Give each record's numbers, which a function has painted into its first rows."""

    def paint(row, sample, rng):
        threads.add(threading.current_thread())
        sample.image[row] = rng.integers(0, 256, (16, 3))
        return sample

    threads, functions = set(), [partial(paint, row) for row in range(steps)]
    loader = rs.Loader(data, options.pop("batch_size", 7), transform=functions, **options)
    loader.set_epoch(epoch)
    found = {each["id"]: each[PICTURE][:steps].tobytes() for each in one_by_one(loader)}
    assert threading.current_thread() not in threads
    return found


def test_the_generator_follows_from_the_seed_the_epoch_and_the_record(photos):
    first = draws(photos, workers=1)
    assert first == draws(photos, workers=3, batch_size=16, shuffle=True)
    assert first == draws(photos, rank=0, world_size=2) | draws(photos, rank=1, world_size=2)
    others = [first, draws(photos, epoch=1), draws(photos, seed=1)]
    numbers = [own for each in others for own in each.values()]
    assert len(set(numbers)) == 120
    assert_uniform(np.frombuffer(b"".join(numbers), np.uint8), 256)
    assert all(own[:48] != own[48:] for own in draws(photos, steps=2).values())


def test_functions_run_on_several_threads_at_once(photos):
    barrier, seen = threading.Barrier(2, timeout=30), threading.local()

    def meet(sample):
        if not vars(seen):
            seen.met = barrier.wait()

    assert len(batch_of(photos, editing(meet), workers=2)[PICTURE]) == 40


def test_random_apply_calls_a_function_for_some_records(photos):
    blacken = editing(lambda sample: sample.image.fill(0))
    black = ~batch_of(photos, T.RandomApply([blacken]))[PICTURE].any(axis=(1, 2, 3))
    assert 10 < black.sum() < 30


def test_an_exception_names_the_record_and_keeps_its_cause(photos):
    def picky(sample, rng):
        return sample if 1 / (sample["id"] - 25) else None

    batches = iter(rs.Loader(photos, 10, transform=[picky], workers=3))
    assert [next(batches)["id"][0] for _ in range(2)] == [0, 10]
    message = r"foreign\.tfrecord: record 25: the step picky raised ZeroDivisionError"
    with pytest.raises(rs.Error, match=message) as raised:
        next(batches)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def setting(name, make):
    """Make a function that sets an attribute of the sample or, after "objects.", of its objects."""
    *path, last = name.split(".")
    return editing(lambda sample: setattr(sample.objects if path else sample, last, make(sample)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda sample, rng: None, "returned None. It must return the sample"),
        (lambda sample, rng: sample.image, "returned an array of uint8"),
        (setting("image", lambda s: s.image / 255), "float64 as a picture.*mean="),
        (setting("image", lambda s: Image.fromarray(s.image)), "type Image as a picture"),
        (setting("image", lambda s: s.image[..., 0]), r"\(16, 16\), but its batch has .*3\)"),
        (setting("image", lambda s: s.image.transpose(2, 0, 1)), r"\(3, 16, 16\)"),
        (setting("image", lambda s: s.image[: 9 + s["id"] // 30]), "record 30.*16×10.*16×9"),
        (setting("label", lambda s: 3), r"set sample\.label, which is no part"),
        (setting("labels", lambda s: [3]), "AttributeError"),
        (setting("class_map", lambda s: s.image[..., 0]), "the records have none"),
        (setting("objects", lambda s: []), "the records have none"),
        (editing(lambda s: s.__setitem__("id", 1)), "only pictures and maps can be replaced"),
        (editing(lambda s: s.record.update(id=1)), "AttributeError"),
        (editing(lambda s: s["scores"].fill(0)), "read-only"),
        (editing(lambda s: s["tags"].append(b"c")), "AttributeError"),
        (editing(lambda s: s["lost"]), "KeyError: 'lost'"),
    ],
)
def test_no_change_of_a_picture_or_a_value_is_lost_in_silence(photos, function, message):
    with pytest.raises(rs.Error, match=message):
        batch_of(photos, function)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (setting("boxes", lambda s: s.objects.boxes), r"set sample\.boxes"),
        (setting("objects.bboxes", lambda s: s.objects.boxes), "AttributeError.*bboxes"),
        (setting("objects", lambda s: None), r"For none, set objects\[:0\]"),
        (setting("objects", lambda s: s.objects[0]), "selected by a slice"),
        (setting("objects.boxes", lambda s: s.objects.boxes[:1]), "record 1: .*2 objects.*To drop"),
        (setting("objects.boxes", lambda s: [[1, 1, 70, 60]] * (len(s.objects) or 1)), "record 3"),
        (setting("objects.boxes", lambda s: s.objects.boxes[:, ::-1]), "left, top, right"),
        (setting("objects.boxes", lambda s: s.objects.boxes * np.nan), "left, top, right"),
        (setting("objects.boxes", lambda s: s.objects.boxes / 80), "mask outside its box"),
        (setting("objects.labels", lambda s: s.objects.labels / 2), "0.5 in objects.labels"),
        (setting("objects.labels", lambda s: ["cat"] * len(s.objects)), "no array of numbers"),
        (setting("objects.masks", lambda s: s.objects.masks / 2), "other values than 0 and 1"),
        (setting("objects.masks", lambda s: s.objects.masks.T), r"shape \(1, 64, 80\)"),
        (setting("class_map", lambda s: s.class_map / 2), "unsound class_map"),
        (setting("class_map", lambda s: None), "gave None as class_map"),
        (editing(lambda s: s[LABEL]), r"Use sample\.objects"),
    ],
)
def test_no_change_of_an_annotation_is_lost_in_silence(painted, function, message):
    with pytest.raises(rs.Error, match=message):
        batch_of(painted, FIRST, function, **BOTH)


def test_masks_cannot_be_added_and_objects_stay_within_max_objects(tmp_path):
    data = shapes(tmp_path, without=[MASK])
    with pytest.raises(rs.Error, match=r"set objects\.masks, but the record has none"):
        batch_of(data, FIRST, setting("objects.masks", lambda s: np.ones((1, 64, 80))))
    twice = setting("objects", lambda s: s.objects[np.arange(len(s.objects)).repeat(2)])
    with pytest.raises(rs.Error, match="record 1: the step mine made 4 objects, and max_objects"):
        batch_of(data, FIRST, twice, max_objects=3)
