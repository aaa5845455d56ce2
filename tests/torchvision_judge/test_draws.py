"""The steps' random parameters have the distributions of torchvision's own."""

import collections

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import v2
from torchvision.transforms.v2.functional._geometry import _get_inverse_affine_matrix

from recordsmith import transforms as T
from recordsmith._imaging.operations import _ROWS, Code
from recordsmith._transforms.steps import Draws, Stage, flat_steps

OURS, THEIRS = 20_000, 3000
WIDTH, HEIGHT = 90, 60
PICTURE = torch.zeros(3, HEIGHT, WIDTH, dtype=torch.uint8)
UNLIKELY = 1e-4


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def planned(step):
    """Give the operations on many pictures, the ways back, and the results' sizes."""
    sizes = np.array([[WIDTH], [HEIGHT]], float).repeat(OURS, axis=1)
    program = Stage(list(flat_steps(step, "steps"))).plan(sizes, Draws(7, np.arange(OURS)))
    return program.finished(), program.backward, program.sizes


def both(name, arguments):
    judge = getattr(v2, name)(**arguments)
    return planned(getattr(T, name)(**arguments)), [
        judge.make_params([PICTURE]) for _ in range(THEIRS)
    ]


def assert_alike(ours, theirs):
    """Compare each row of ours with that column of theirs, and so each pair's joint spread."""
    ours, theirs = np.round(ours, 4), np.round(np.array(theirs, float).T, 4)
    for own, wanted in zip(ours, theirs, strict=True):
        assert stats.ks_2samp(own, wanted, method="asymp").pvalue > UNLIKELY
    varying = theirs.std(axis=1) > 1e-6
    assert abs(np.corrcoef(ours[varying]) - np.corrcoef(theirs[varying])).max() < 0.08


def assert_as_often(ours, theirs):
    ours, theirs = collections.Counter(ours), collections.Counter(theirs)
    assert ours.keys() == theirs.keys()
    table = [[own[key] for key in ours] for own in (ours, theirs)]
    assert stats.chi2_contingency(table).pvalue > UNLIKELY


@pytest.mark.parametrize("more", [{}, {"scale": (0.8, 1), "ratio": (0.5, 1.4)}])
def test_resized_crops_also_where_many_tries_fail(more):
    (_, back, _), theirs = both("RandomResizedCrop", {"size": 10} | more)
    names = "left", "top", "width", "height"
    assert_alike(
        [*back[:, 2], 10 * back[0, 0], 10 * back[1, 1]], [[own[n] for n in names] for own in theirs]
    )


@pytest.mark.parametrize(
    "arguments", [{"size": (60, 90), "padding": (4, 1)}, {"size": (64, 88), "pad_if_needed": True}]
)
def test_crops_reach_every_place_as_often(arguments):
    (_, back, _), theirs = both("RandomCrop", arguments)
    corners = [(own["left"] - own["padding"][0], own["top"] - own["padding"][1]) for own in theirs]
    assert_as_often(zip(*back[:, 2].tolist(), strict=True), corners)


def test_scale_jitter():
    (_, _, sizes), theirs = both("ScaleJitter", {"target_size": (200, 100)})
    assert_alike(sizes[::-1], [own["size"] for own in theirs])


def test_affine_maps():
    ranges = {"translate": (0.2, 0.1), "scale": (0.5, 1.5), "shear": (-10, 20, 0, 30)}
    (_, back, _), theirs = both("RandomAffine", {"degrees": 40} | ranges)
    centre = [WIDTH / 2, HEIGHT / 2]
    assert_alike(back.reshape(6, -1), [_get_inverse_affine_matrix(centre, **own) for own in theirs])


def test_colour_jitter_and_its_order():
    arguments = {"brightness": 1.4, "contrast": 0.3, "saturation": (0.5, 2), "hue": 0.1}
    (operations, _, _), theirs = both("ColorJitter", arguments)
    orders, amounts = operations[1:, 0] - Code.BRIGHTNESS, operations[1:, 1]
    assert_as_often(
        map(tuple, orders.T.tolist()), (tuple(own["fn_idx"].tolist()) for own in theirs)
    )
    factors = [[own[f"{name}_factor"] for name in arguments] for own in theirs]
    assert_alike(np.take_along_axis(amounts, orders.argsort(axis=0), 0), factors)


def test_blurs():
    (operations, _, _), theirs = both("GaussianBlur", {"kernel_size": 3})
    assert_alike(operations[1, 1:2], [own["sigma"][:1] for own in theirs])


@pytest.mark.parametrize("more", [{}, {"scale": (0.6, 0.9), "ratio": (0.5, 3)}])
def test_erased_rectangles_also_where_many_tries_fail(more):
    ((_, erasing), _, _), theirs = both("RandomErasing", {"p": 1} | more)
    found = erasing[0] != Code.NOTHING
    if more:
        assert_as_often(found.tolist(), (own["v"] is not None for own in theirs))
    ours = np.r_[erasing[_ROWS["corner"]], erasing[_ROWS["size"]]][:, found]
    assert_alike(ours, [[own[n] for n in "jiwh"] for own in theirs if own["v"] is not None])


@pytest.mark.parametrize(
    "name", ["RandomHorizontalFlip", "RandomVerticalFlip", "RandomGrayscale", "RandomErasing"]
)
def test_default_chances(name):
    operations, back, _ = planned(getattr(T, name)())
    changed = operations[1:, 0].any(axis=0) | (back[0, 0] * back[1, 1] < 0)
    assert stats.binomtest(int(changed.sum()), OURS, getattr(v2, name)().p).pvalue > UNLIKELY


def change_of(code, amount, back):
    """Name a change as torchvision does, and give its magnitude."""
    (a, b, x), (c, _, y) = back
    if code in (Code.BRIGHTNESS, Code.SATURATION, Code.CONTRAST, Code.SHARPNESS):
        return Code(code).name.replace("SATURATION", "COLOR"), amount - 1
    if code:
        return Code(code).name, amount / 255 if code == Code.SOLARIZE else amount
    if b and c:
        return "ROTATE", np.degrees(np.arctan2(c, a))
    moves = {"SHEARX": b, "SHEARY": c, "TRANSLATEX": -x, "TRANSLATEY": -y}
    return next(((name, value) for name, value in moves.items() if value), ("IDENTITY", 0))


@pytest.mark.parametrize(
    "name, arguments",
    [("RandAugment", {"num_ops": 1}), ("TrivialAugmentWide", {"num_magnitude_bins": 3})],
)
def test_policies_pick_changes_directions_and_strengths_as_often(name, arguments):
    theirs, judge = [], getattr(v2, name)(**arguments)

    def note(picture, change, magnitude, **_):
        idle = not magnitude and change.startswith(("Shear", "Translate", "Rotate"))
        magnitude = int(magnitude) if change.startswith("Translate") else magnitude
        theirs.append(("IDENTITY" if idle else change.upper(), round(magnitude, 4)))
        return picture

    judge._apply_image_or_video_transform = note
    for _ in range(THEIRS):
        judge(PICTURE)
    operations, back, _ = planned(getattr(T, name)(**arguments))
    ours = map(change_of, *operations[-1, :2].tolist(), back.transpose(2, 0, 1).tolist())
    assert_as_often(((change, round(value, 4)) for change, value in ours), theirs)
