"""Boxes, masks, points and maps stay on their pixels under any list of steps."""

import numpy as np
import pytest
from dataset.painted import (
    AREA,
    CLASS_MAP,
    COUNT,
    LABEL,
    MASK,
    NUM,
    PICTURE,
    VISIBILITY,
    foreign,
)
from dataset.samples import encoded
from scipy import ndimage
from transforms.shapes import (
    DEPTH,
    SECOND,
    SEEN,
    TO_SOURCE,
    TWINS,
    assert_on_the_paint,
    boxes_of,
    drawn,
    extent,
    one_by_one,
    points_of,
    record,
    shapes,
    size_of,
    stored_points,
)

import recordsmith as rs
from recordsmith import transforms as T


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return shapes(tmp_path_factory.mktemp("shapes"), extras=True)


def look(sample, rng):
    masks, size = sample.objects.masks, sample.image.shape[:2]
    assert sample.class_map.shape == size and (masks is None or masks.shape[1:] == size)
    return sample


def random_step(random, scaling):
    """Choose any step that moves things. Only those of a `scaling` list resample the picture."""
    size = tuple(random.integers(60, 100, 2).tolist())
    mode = str(random.choice(["constant", "edge"]))
    padding, smooth = (
        random.integers(0, 15, 4).tolist(),
        str(random.choice(["nearest", "bilinear"])),
    )
    exact = [
        T.RandomHorizontalFlip(),
        T.RandomVerticalFlip(),
        T.RandomQuarterTurn(),
        T.CenterCrop(size),
        T.PadToSize(size, fill=9),
        T.RandomCrop(size, padding, pad_if_needed=True, padding_mode=mode),
        T.RandomAffine(0, translate=(0.3, 0.3)),
        look,
    ]
    resampling = [
        T.RandomResizedCrop(size, scale=(0.5, 1), interpolation=smooth),
        T.Resize(size, "bicubic"),
        T.Resize(size[0], smooth, max_size=110),
        T.ScaleJitter(size, (0.7, 1.3)),
        T.RandomAffine(180, (0.2, 0.2), (0.8, 1.2), (-15, 15, -15, 15), smooth),
        T.RandomAffine(30, center=(20, 50), interpolation=smooth),
    ]
    steps = resampling if scaling else exact
    return steps[random.integers(len(steps))]


def random_steps(seed, scalings):
    random = np.random.default_rng([seed, scalings])
    kinds = random.permutation([True] * scalings + [False] * int(random.integers(1, 5)))
    steps = [random_step(random, kind) for kind in kinds]
    at = int(random.integers(len(steps)))
    steps[at : at + 2] = [T.RandomApply(steps[at : at + 2], 0.6)]
    return [*steps, T.CenterCrop((72, 88))]


def in_source(each, places):
    return places @ each[TO_SOURCE][:, :2].T + each[TO_SOURCE][:, 2]


def assert_leads_back(each, pixels):
    """The depth map has each stored pixel's own column and row, counted from 1."""
    depth = each[DEPTH][..., 0]
    assert np.array_equal(depth == 0, each[CLASS_MAP][..., 0] == 255)
    rows, columns = np.nonzero(depth)
    centres = np.stack(np.divmod(depth[rows, columns], 256)[::-1], axis=-1) - 0.5
    assert abs(in_source(each, np.c_[columns, rows] + 0.5) - centres).max(initial=0) <= pixels


def assert_points_follow(each):
    order = TWINS if np.linalg.det(each[TO_SOURCE][:, :2]) < 0 else range(len(TWINS))
    for at, points in enumerate(points_of(each)):
        stored, shown = stored_points(each["id"])[each[LABEL][at] - 1][order], each[VISIBILITY][at]
        assert np.array_equal(shown[shown > 0], SEEN[order][shown > 0])
        assert each[NUM][at] == np.count_nonzero(shown)
        assert not points[shown == 0].any()
        assert np.allclose(in_source(each, points)[shown > 0], stored[shown > 0], atol=1e-3)
        matrix = each[TO_SOURCE]
        for lost in stored[(shown == 0) & (SEEN[order] > 0)]:
            x, y = np.floor(np.linalg.solve(matrix[:, :2], lost - matrix[:, 2])).astype(int) + 2
            shows = ndimage.binary_erosion(np.pad(each[DEPTH][..., 0], 2), np.ones((5, 5)))
            assert not (0 <= y < len(shows) and 0 <= x < shows.shape[1] and shows[y, x])


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("scalings", [0, 1, 2])
def test_a_painted_shape_stays_with_its_annotations_under_random_steps(painted, scalings, seed):
    """Each resampling may round by half a pixel, which a later one may enlarge."""
    steps = random_steps(seed, scalings)
    options = {"transform": steps, "seed": seed, "picture": [PICTURE, SECOND]}
    records = one_by_one(rs.Loader(painted, 5, **options))
    for each in records:
        assert_on_the_paint(each, pixels=max(scalings, 1), slack=max(scalings, 1e-3) + 1e-3)
        assert_leads_back(each, pixels=[1e-9, 0.501, 1.501][scalings])
        assert_points_follow(each)
        assert np.array_equal(each[SECOND], each[PICTURE])
        for mask, area in zip(each[MASK][: each[COUNT]], each[AREA], strict=False):
            assert abs(area - mask.sum()) <= scalings * 0.06 * area + 1e-3
    assert sum(each[COUNT] for each in records) > 5


@pytest.mark.parametrize("policy", [T.RandAugment(1, 20), T.TrivialAugmentWide()], ids=repr)
def test_annotations_follow_the_warps_of_a_policy(painted, policy):
    loader = rs.Loader(painted, 12, transform=[T.CenterCrop(70), policy], unmoved=SECOND)
    plain = one_by_one(rs.Loader(painted, 12, transform=[T.CenterCrop(70)], unmoved=SECOND))
    warped = 0
    for _ in range(6):
        for each, before in zip(one_by_one(loader), plain, strict=True):
            if not np.array_equal(each[TO_SOURCE], before[TO_SOURCE]):
                warped += 1
                assert_on_the_paint(each)
                assert_leads_back(each, 0.501)
                assert_points_follow(each)
    assert warped > 15


@pytest.mark.parametrize("seed", range(10))
def test_without_masks_a_box_holds_all_of_its_shape(seed, tmp_path):
    data = shapes(tmp_path, without=[MASK])
    for each in one_by_one(rs.Loader(data, 6, transform=random_steps(seed, 1), seed=seed)):
        classes, labels = each[CLASS_MAP][..., 0], each[LABEL][: each[COUNT]].tolist()
        for label in 1, 2, 3:
            if (inside := (classes >> (label - 1) & 1 > 0) & (classes != 255)).any():
                margins = (extent(inside) - boxes_of(each)[labels.index(label)]) * (1, 1, -1, -1)
                assert margins.min() >= -0.501


@pytest.mark.parametrize("mode", ["reflect", "symmetric"])
def test_mirrored_padding_is_ignored_in_a_class_map_and_refused_with_objects(
    painted, mode, tmp_path
):
    steps = [T.RandomCrop(100, 20, padding_mode=mode), T.RandomQuarterTurn()]
    with pytest.raises(rs.Error, match="copies of the objects that have no boxes"):
        rs.Loader(painted, 12, transform=steps, unmoved=SECOND)
    data = shapes(tmp_path, extras=True, without=[key for key in record(1) if "/object/" in key])
    for each in one_by_one(rs.Loader(data, 12, transform=steps, unmoved=SECOND)):
        assert_leads_back(each, 0)
        classes, painted_classes = each[CLASS_MAP][..., 0], (each[PICTURE] > 147) @ (1, 2, 4)
        assert np.array_equal(classes[classes != 255], painted_classes[classes != 255])
        assert each[PICTURE].all()


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_a_crop_of_the_padding_alone_has_no_annotations(painted, mode):
    step = T.RandomCrop(8, padding=60, padding_mode=mode)
    records = one_by_one(rs.Loader(painted, 12, transform=[step], unmoved=SECOND))
    outside = [each for each in records if in_source(each, np.array([8, 8])).min() <= 0]
    assert outside
    for each in outside:
        assert not each[COUNT] and not each[DEPTH].any() and (each[CLASS_MAP] == 255).all()


def test_an_object_goes_if_the_crop_shows_only_an_empty_corner_of_its_box(tmp_path):
    _, masks = drawn(3)
    data, emptied = foreign(tmp_path, [record(3)] * 300), 0
    for each in one_by_one(rs.Loader(data, 100, transform=[T.RandomCrop(10)])):
        x, y = each[TO_SOURCE][:, 2].astype(int)
        shown = masks[:, y : y + 10, x : x + 10].any(axis=(1, 2))
        assert each[LABEL][: each[COUNT]].tolist() == (np.flatnonzero(shown) + 1).tolist()
        left, top, right, bottom = extent(masks[2])
        emptied += left < x + 10 and x < right and top < y + 10 and y < bottom and not shown[2]
    assert emptied


def test_an_object_that_only_shrinks_to_nothing_keeps_a_pixel(painted):
    for each in one_by_one(rs.Loader(painted, 12, transform=[T.Resize((2, 2))], unmoved=SECOND)):
        assert each[COUNT] == each["id"] % 4
        for mask, box in zip(each[MASK], boxes_of(each), strict=False):
            assert (extent(mask)[:2] < box[2:]).all() and (extent(mask)[2:] > box[:2]).all()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("dtype", "shrink"), [("f4", 2), ("f2", 1), ("i8", 3), ("?", 1)])
def test_a_map_of_another_type_and_size_covers_the_same_view(dtype, shrink, seed):
    blocks = np.random.default_rng(0).integers(0, 2, (6, 8))
    picture = np.kron(blocks * 255, np.ones((12, 12))).astype(np.uint8)
    depth = np.kron(blocks, np.ones((12 // shrink,) * 2)).astype(dtype)
    values = {PICTURE: np.dstack([picture] * 3), DEPTH: depth}
    data = rs.recipes.Custom({"train": range(4)}, lambda _: values, version="1").open()
    steps = [T.RandomQuarterTurn(), T.RandomResizedCrop(80, (0.5, 1), interpolation="nearest")]
    steps += [T.RandomAffine(40), T.RandomVerticalFlip()]
    (batch,) = rs.Loader(data, 4, transform=steps, seed=seed, picture=[PICTURE, DEPTH])
    assert batch[DEPTH].dtype == dtype
    assert np.array_equal(batch[DEPTH] > 0, batch[PICTURE][..., 0] > 0)


@pytest.mark.parametrize(
    "step",
    [T.RandomCrop(40, 4), T.CenterCrop(40), T.RandomResizedCrop(40), T.RandomHorizontalFlip()],
    ids=repr,
)
def test_a_second_picture_of_another_size_covers_the_same_view(step, tmp_path):
    def ramps(width, height):
        rows, columns = np.indices((height, width)) + 0.5
        pixels = np.dstack([columns / width, rows / height, 0 * rows]) * 255
        return encoded(pixels.round().astype(np.uint8), "JPEG", quality=100, subsampling=0)

    data = foreign(tmp_path, [{"small": ramps(60, 48), "large": ramps(180, 144)}] * 200)
    (batch,) = rs.Loader(data, 200, transform=[step], picture=["small", "large"])
    large = batch["large"]
    if isinstance(step, T.RandomHorizontalFlip):  # Nothing sets a size, so each keeps its own.
        large = large[:, 1::3, 1::3]
    assert abs(large - batch["small"].astype(int)).mean(axis=(1, 2, 3)).max() < 2


REAL = {
    "crop": [T.RandomResizedCrop(160), T.RandomHorizontalFlip()],
    "jitter": [T.ScaleJitter((160, 160)), T.RandomCrop(160, pad_if_needed=True)],
    "turn": [T.Resize((160, 160)), T.RandomAffine(45, (0.2, 0.2))],
    "shrink": [T.Resize(None, max_size=64), T.PadToSize(64)],
}


@pytest.mark.parametrize("name", REAL)
def test_no_real_object_keeps_an_empty_mask(data, name):
    folder = data / "annotated/coco"
    coco = rs.recipes.Detection({"test": folder / "annotations/instances_val2017.json"}, masks=True)
    records = one_by_one(rs.Loader(coco.open("test"), 8, transform=REAL[name]))
    assert sum(each[COUNT] for each in records) > 50
    for each in records:
        assert each[MASK][: each[COUNT]].any(axis=(1, 2)).all()
        if name == "turn":
            for mask, box in zip(each[MASK], boxes_of(each), strict=False):
                assert abs(box - extent(mask)).max() <= 0.502
        assert (boxes_of(each) <= np.tile(size_of(each), 2)).all()
