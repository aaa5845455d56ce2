"""Given the same uniform numbers, each step makes nearly what torchvision's own class makes."""

import inspect
import itertools
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch
from dataset import painted
from dataset.samples import decoded, encoded
from torchvision import tv_tensors
from torchvision.transforms import v2
from transforms.pictures import PICTURE, records_of

import recordsmith as rs
from recordsmith import transforms as T
from recordsmith._transforms.steps import Draws

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTOS = "10437754174_22ec990b77_m.jpg", "100080576_f52e8ee070_n.jpg"
COLOUR = (10, 200, 90)
IGNORE = 255


class Pictures(NamedTuple):
    records: rs.Dataset
    tensors: list


def pictures_of(folder, files, mode):
    arrays = [decoded(each)[..., : len(mode)].copy() for each in files]
    records = records_of(folder, files, len(mode))
    return Pictures(records, [torch.from_numpy(each).permute(2, 0, 1) for each in arrays])


@pytest.fixture(scope="module", params=["RGB", "L"])
def pictures(request, data, tmp_path_factory):
    """Photographs, noise of odd and tiny sizes, a dull picture and a plain one."""
    mode, random = request.param, np.random.default_rng(0)
    files = [(data / "photos/flowers/daisy" / name).read_bytes() for name in PHOTOS]
    if mode == "L":
        files = [encoded(decoded(files[0]), mode=mode)]
    channels = (3,) * (mode == "RGB")
    for shape in (61, 47), (32, 32), (9, 50), (3, 2), (1, 1):
        files.append(encoded(random.integers(0, 256, shape + channels, np.uint8)))
    files.append(encoded(random.integers(90, 141, (37, 40, *channels), np.uint8)))
    files.append(encoded(np.full((20, 25, *channels), 77, np.uint8)))
    return pictures_of(tmp_path_factory.mktemp(mode), files, mode)


def in_their_order(step, numbers):
    """Sort our numbers into those for torchvision's floats, its integers, and its permutation."""
    match step:
        case T.RandomResizedCrop():
            return numbers[2:], numbers[1::-1], None
        case T.RandomErasing():  # Its ratio is the height over the width.
            tries = np.c_[numbers[4:24:2], 1 - numbers[5:24:2]]
            return [numbers[0], *tries.ravel()], numbers[3:1:-1], None
        case T.RandomAffine():
            used = [0, *[4, 5] * bool(step.translate), *[3] * bool(step.scale), 1, 2]
            return numbers[used], [], None
        case T.ColorJitter():
            names = "brightness", "contrast", "saturation", "hue"
            used = [at for at, name in enumerate(names) if getattr(step, name)]
            order = numbers[: len(used)].argsort()
            return numbers[len(used) :][order.argsort()], [], [used[at] for at in order]
        case T.RandAugment():
            return itertools.repeat(numbers[1]), numbers[::3], None
        case T.TrivialAugmentWide():
            return numbers[1:], numbers[::2], None
    return numbers, numbers[1::-1], None


@contextmanager
def drawing(step, numbers):
    """Make both libraries take these numbers."""
    floats, integers, order = in_their_order(step, numbers)
    floats, integers = iter(floats), iter(integers)

    def uniform(_, low, high):
        return torch.tensor([low + (high - low) * next(floats)], dtype=torch.float64)

    def randint(*bounds, size=()):
        return torch.tensor(int(next(integers) * max(n for n in bounds if isinstance(n, int))))

    def ours(draws, name, count):
        return numbers[:count, None].repeat(len(draws.rows), axis=1)

    theirs = {"rand": lambda _: uniform(None, 0, 1), "randperm": lambda _: order}
    with (
        mock.patch.object(Draws, "uniform", ours),
        mock.patch.object(torch.Tensor, "uniform_", uniform),
        mock.patch.multiple(torch, randint=randint, **theirs),
    ):
        yield


def some_numbers(count):
    return np.random.default_rng(count).random((count, 24))


def pairs(pictures, name, arguments, trials, *, theirs=()):
    """Yield our picture and torchvision's, for each picture and each row of numbers."""
    arguments = dict(arguments)
    for key in "fill", "value":
        if len(pictures.tensors[0]) == 1 and isinstance(arguments.get(key), tuple):
            arguments[key] = arguments[key][1]
    step, judge = getattr(T, name)(**arguments), getattr(v2, name)(**arguments | dict(theirs))
    loader = rs.Loader(pictures.records, 1, transform=[step], channels_first=True, workers=1)
    for numbers in trials:
        with drawing(step, numbers):
            ours = [batch[PICTURE][0] for batch in loader]
        for own, picture in zip(ours, pictures.tensors, strict=True):
            try:
                with drawing(step, numbers):
                    wanted = judge(picture).numpy()
            except (RuntimeError, IndexError):
                # It neither reflects beyond a picture's length, nor scales a side to nothing.
                assert min(picture.shape[1:]) < 70
                continue
            assert own.shape == wanted.shape
            yield own, wanted


def distances(found):
    """Give the largest difference, and the share of samples that differ in the worst picture."""
    each = [abs(own.astype(int) - wanted) for own, wanted in found]
    large = [one for one in each if one.size > 500]
    return max(one.max() for one in each), max(((one > 0).mean() for one in large), default=0)


def assert_near(found, levels=0, share=1):
    most, differing = distances(found)
    assert most <= levels and differing <= share


def cases(*rows):
    ids = [f"{row[0]}({','.join(f'{k}={v}' for k, v in row[1].items())})" for row in rows]
    return pytest.mark.parametrize("name, arguments", rows, ids=ids)


SHARED = sorted(set(T.__all__) - {"InterpolationMode", "PadToSize", "RandomQuarterTurn", "Sample"})


@pytest.mark.parametrize("name", SHARED)
def test_names_arguments_and_defaults_are_equal(name):
    ours, theirs = (
        [
            (each.name, each.kind, each.default)
            for each in inspect.signature(own).parameters.values()
        ]
        for own in (getattr(T, name), getattr(v2, name))
    )
    assert ours == theirs


@pytest.mark.parametrize("mode", T.InterpolationMode)
def test_torchvisions_filters_are_taken(pictures, mode):
    def resized(interpolation):
        loader = rs.Loader(pictures.records, 20, transform=T.Resize((9, 9), interpolation))
        return next(iter(loader))[PICTURE]

    assert np.array_equal(resized(v2.InterpolationMode[mode.name]), resized(mode))


PADDED = {"size": (30, 44), "pad_if_needed": True}


@cases(
    ("CenterCrop", {"size": 24}),
    ("CenterCrop", {"size": (33, 50)}),
    ("CenterCrop", {"size": [7]}),
    ("RandomHorizontalFlip", {}),
    ("RandomVerticalFlip", {"p": 0.7}),
    ("RandomCrop", {"size": 8, "padding": 4}),
    ("RandomCrop", {"size": (4, 9), "padding": (5, 2), "fill": COLOUR}),
    ("RandomCrop", {"size": (6, 4), "padding": (1, 2, 3, 4), "fill": 128}),
    ("RandomCrop", PADDED),
    *(
        ("RandomCrop", PADDED | {"padding": 4, "padding_mode": mode})
        for mode in ("constant", "edge", "reflect", "symmetric")
    ),
    ("RandomErasing", {}),
    ("RandomErasing", {"p": 1, "scale": (0.5, 0.9), "ratio": (1, 4), "value": COLOUR}),
    ("RandomErasing", {"p": 1, "value": 200}),
    ("ColorJitter", {}),
)
def test_steps_that_only_copy_are_exact(pictures, name, arguments):
    assert_near(pairs(pictures, name, arguments, some_numbers(6)))


SCALINGS = [
    ("Resize", {"size": 24}),
    ("Resize", {"size": (75, 41)}),
    ("Resize", {"size": 40, "max_size": 50}),
    ("Resize", {"size": None, "max_size": 90}),
    ("RandomResizedCrop", {"size": 56}),
    ("RandomResizedCrop", {"size": (20, 35), "scale": (0.7, 1), "ratio": (2, 3)}),
    ("ScaleJitter", {"target_size": (90, 50)}),
    ("ScaleJitter", {"target_size": (40, 60), "scale_range": (0.8, 1.2)}),
]


@pytest.mark.parametrize("size", [224, 100])
def test_a_large_jpeg_that_is_decoded_smaller_stays_near(data, tmp_path, size):
    photo = decoded((data / "photos/flowers/daisy" / PHOTOS[1]).read_bytes())
    large = pictures_of(tmp_path, [encoded(np.tile(photo, (5, 5, 1)), "JPEG", quality=90)], "RGB")
    for name in "Resize", "RandomResizedCrop":
        for own, wanted in pairs(large, name, {"size": size}, trials_of(name)):
            assert abs(own.astype(int) - wanted).mean() < 1.5


def trials_of(name):
    return some_numbers(1 if name == "Resize" else 3)


@cases(*SCALINGS)
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_scaling_is_within_a_level_of_that_on_floats(
    pictures, name, arguments, interpolation, antialias
):
    """On 8 bits, torchvision rounds and clips between the two directions."""
    arguments = arguments | {"interpolation": interpolation, "antialias": antialias}
    floats = pictures._replace(tensors=[each.float() for each in pictures.tensors])
    found = pairs(floats, name, arguments, trials_of(name))
    assert_near(((own, wanted.clip(0, 255).round()) for own, wanted in found), 1, 0.07)
    if interpolation == "bilinear":
        assert_near(pairs(pictures, name, arguments, trials_of(name)), 1)


@cases(*SCALINGS)
@pytest.mark.parametrize("interpolation", ["nearest", "nearest-exact"])
def test_nearest_scaling_differs_only_on_pixel_edges(pictures, name, arguments, interpolation):
    arguments, exact = (
        arguments | {"interpolation": interpolation},
        {"interpolation": "nearest-exact"},
    )
    assert_near(pairs(pictures, name, arguments, trials_of(name), theirs=exact), 255, 0.05)


@cases(
    ("ColorJitter", {"brightness": 1.5}),
    ("ColorJitter", {"contrast": (0, 3)}),
    ("ColorJitter", {"saturation": (0, 2)}),
    ("ColorJitter", {"hue": 0.5}),
    ("ColorJitter", {"hue": (-0.5, -0.5)}),
    ("RandomGrayscale", {"p": 0.6}),
    ("GaussianBlur", {"kernel_size": 1}),
    ("GaussianBlur", {"kernel_size": 3}),
    ("GaussianBlur", {"kernel_size": (9, 3), "sigma": 5}),
    ("GaussianBlur", {"kernel_size": 23, "sigma": (0.1, 4)}),
    ("GaussianBlur", {"kernel_size": (1, 121), "sigma": 40}),
)
def test_a_change_of_colour_is_within_a_level(pictures, name, arguments):
    assert_near(pairs(pictures, name, arguments, some_numbers(4)), 1)


def test_differences_add_up_little_in_a_whole_jitter(pictures):
    arguments = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}
    assert_near(pairs(pictures, "ColorJitter", arguments, some_numbers(8)), 4)


AFFINE = [
    ("RandomAffine", {"degrees": 180}),
    ("RandomAffine", {"degrees": 0, "translate": (0.4, 0.1), "fill": COLOUR}),
    ("RandomAffine", {"degrees": (10, 40), "scale": (0.4, 2), "fill": 99}),
    ("RandomAffine", {"degrees": 0, "shear": 30}),
    ("RandomAffine", {"degrees": 20, "shear": (5, 20), "center": [3, 11]}),
    (
        "RandomAffine",
        {"degrees": 50, "translate": (0.1, 0.2), "scale": (0.8, 1.3), "shear": (-20, 0, 5, 30)},
    ),
]


@cases(*AFFINE)
def test_an_affine_map_takes_the_same_pixels(pictures, name, arguments):
    assert_near(pairs(pictures, name, arguments, some_numbers(3)), 255, 0.001)


@cases(*AFFINE)
def test_a_bilinear_affine_map_is_within_a_level(pictures, name, arguments):
    """With any `fill` but None, torchvision darkens the picture's rim a second time."""
    arguments = arguments | {"interpolation": "bilinear"}
    found = pairs(pictures, name, arguments | {"fill": 0}, some_numbers(3), theirs={"fill": None})
    assert_near(found, 1)
    if "fill" in arguments:
        found = pairs(pictures, name, arguments, some_numbers(3))
        rims = [
            (abs(own.astype(int) - wanted) > 1).mean() for own, wanted in found if own.size > 4e4
        ]
        assert max(rims) < 0.02


CHANGES = list(v2.RandAugment._AUGMENTATION_SPACE)


@pytest.mark.parametrize("change", CHANGES)
@cases(
    ("RandAugment", {"num_ops": 1}),
    ("RandAugment", {"num_ops": 1, "magnitude": 10, "num_magnitude_bins": 11, "fill": COLOUR}),
    ("RandAugment", {"num_ops": 1, "magnitude": 17, "interpolation": "bilinear"}),
    ("TrivialAugmentWide", {"fill": 128}),
    ("TrivialAugmentWide", {"num_magnitude_bins": 8, "interpolation": "bilinear"}),
)
def test_each_change_of_a_policy_in_both_directions(pictures, name, arguments, change):
    strengths = [0] if name == "RandAugment" else [0.45, 0.99]
    pick = (CHANGES.index(change) + 0.5) / len(CHANGES)
    trials = np.array(list(itertools.product([pick], [0.25, 0.75], strengths)))
    found = pairs(pictures, name, arguments, trials)
    if change in ("Identity", "TranslateX", "TranslateY", "Posterize", "Solarize", "Equalize"):
        assert_near(found)
    elif change in ("ShearX", "ShearY", "Rotate") and "interpolation" not in arguments:
        assert_near(found, 255, 0.03)
    else:
        assert_near(found, 1)


@pytest.mark.parametrize("bins", [2, 9, 13, 31])
@pytest.mark.parametrize("change", ["TranslateX", "Posterize", "Solarize"])
def test_every_strength_is_rounded_alike(tmp_path, change, bins):
    ramp = pictures_of(tmp_path, [encoded(np.resize(np.arange(256, dtype="u1"), (4, 640)))], "L")
    pick = (CHANGES.index(change) + 0.5) / len(CHANGES)
    for magnitude in range(bins):
        trials, own = (
            np.array([[pick, 0.75, (magnitude + 0.5) / bins]]),
            {"num_magnitude_bins": bins},
        )
        # Where the threshold is a whole level, float32 decides on which side that one falls.
        tied = change == "Solarize" and 255 * magnitude % (bins - 1) == 0
        limits = (255, 1 / 256) if tied else ()
        if (change, bins, magnitude) == ("TranslateX", 31, 15):  # We shift by 16 pixels.
            assert 15.9999 < torch.linspace(0, 32, bins)[magnitude] < 16
        else:
            assert_near(pairs(ramp, "TrivialAugmentWide", own, trials), *limits)
        own |= {"num_ops": 1, "magnitude": magnitude}
        assert_near(pairs(ramp, "RandAugment", own, trials), *limits)


@pytest.mark.parametrize("count", [0, 2, 3])
def test_several_changes_come_in_order(pictures, count):
    trials = some_numbers(4)
    order = ["TranslateX", "Solarize", "Equalize", "Posterize", "TranslateY", "Solarize"]
    for at, numbers in enumerate(trials):
        numbers[:9:3] = [(CHANGES.index(each) + 0.5) / len(CHANGES) for each in order[at : at + 3]]
        numbers[1::3] = numbers[1]
    assert_near(pairs(pictures, "RandAugment", {"num_ops": count}, trials))


@pytest.mark.parametrize("value", [0, -1.5])
def test_erasing_comes_after_normalising(pictures, value):
    channels = len(pictures.tensors[0])
    mean, std, step = MEAN[:channels], STD[:channels], T.RandomErasing(1, value=value)
    loader = rs.Loader(pictures.records, 1, transform=step, mean=mean, std=std)
    judge = [
        v2.ToDtype(torch.float32, True),
        v2.Normalize(mean, std),
        v2.RandomErasing(1, value=value),
    ]
    for numbers in some_numbers(2):
        with drawing(step, numbers):
            ours = [batch[PICTURE][0].transpose(2, 0, 1) for batch in loader]
        for own, picture in zip(ours, pictures.tensors, strict=True):
            with drawing(step, numbers):
                np.testing.assert_allclose(own, v2.Compose(judge)(picture), atol=1e-6)


EXACT = {"interpolation": "nearest-exact"}


@cases(
    ("CenterCrop", {"size": (51, 130)}),
    ("RandomHorizontalFlip", {"p": 1}),
    ("RandomVerticalFlip", {"p": 1}),
    ("RandomCrop", {"size": 50, "padding": (9, 3)}),
    *((name, arguments | EXACT) for name, arguments in SCALINGS),
    *AFFINE,
)
def test_boxes_points_and_masks_follow_alike(tmp_path, name, arguments):
    """torchvision puts a point at a pixel's centre in a flip alone, so points go as small boxes."""
    stored = [painted.record(number) for number in (3, 7, 11)]
    for record in stored:
        del record[painted.MASK], record[painted.AREA]
        record[painted.NAMES] = [b"nose", b"head", b"tail"] * 3
    step = getattr(T, name)(**arguments)
    ignored = {"fill": IGNORE} if "fill" in vars(step) else {}
    judge = getattr(v2, name)(**arguments | ignored)
    loader, compared = rs.Loader(painted.foreign(tmp_path, stored), 1, transform=step), 0
    for numbers in some_numbers(3):
        with drawing(step, numbers):
            batches = list(loader)
        for batch, record in zip(batches, stored, strict=True):
            size, boxes = painted.rectangles(record["id"])
            places = np.r_[boxes, np.tile(boxes.reshape(-1, 2), 2)].astype("f4")
            places = tv_tensors.BoundingBoxes(
                places, format="XYXY", canvas_size=size[::-1], clamping_mode=None
            )
            classes = tv_tensors.Image(decoded(record[painted.CLASS_MAP])[..., 0])
            with drawing(step, numbers):
                places, classes = judge(places, classes)
            size, places, own = (
                classes.shape[:0:-1],
                places.numpy(),
                batch[painted.CLASS_MAP][0, ..., 0],
            )
            if name == "CenterCrop":  # It has no fill.
                own = own * (own != IGNORE)
            assert (own != classes.numpy()).mean() < 0.001
            wanted, kept = (
                places[:3].clip(0, size * 2),
                batch[painted.LABEL][0, : batch[painted.COUNT][0]] - 1,
            )
            whole = (places[:3] == wanted).all(axis=1)
            assert set(np.flatnonzero(whole)) <= set(kept)
            for at, number in enumerate(kept):
                box = [batch[key][0, at] for key in painted.BOX] * np.array(size * 2)
                np.testing.assert_allclose(box, wanted[number], atol=1e-3)
                points = np.c_[batch[painted.X][0, at], batch[painted.Y][0, at]][1:] * size
                seen = batch[painted.VISIBILITY][0, at, 1:] > 0
                theirs = places[3:, :2].reshape(3, 2, 2)[number]
                np.testing.assert_allclose(points[seen], theirs[seen], atol=1e-3)
                assert seen[
                    ((theirs > 0.01) & (theirs < np.subtract(size, 0.01))).all(axis=1)
                ].all()
                compared += 1
    assert compared > 5
