"""What a loader does to a picture."""

import math
import random

import numpy as np
import pytest
from dataset.samples import KEY, column, encoded, noise, opened, pillow, scene, write
from PIL import Image, ImageOps

import recordsmith as rs

DRAWS = 3000


def ramp(width, height):
    """Red tells a pixel's column, and green its row."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x, y, 0 * x]).astype(np.uint8)


def crops(folder, width, height, **options):
    """Read the left, top, width, height and flip of many crops from the pictures themselves."""
    pictures = opened(folder, [encoded(ramp(width, height))])[[0] * DRAWS]
    loader = rs.Loader(pictures, 500, size=32, fit="random", flip=True, **options)
    pixels = column(loader, KEY)[:, 4:28, 4:28].astype(float)  # The filter bends a ramp's ends.
    (across, x), (down, y) = (
        np.polyfit((np.arange(4, 28) - 15.5) / 32, line.T, 1)
        for line in (pixels[..., 0].mean(1), pixels[..., 1].mean(2))
    )
    return x + 0.5 - abs(across) / 2, y + 0.5 - down / 2, abs(across), down, across < 0


def imagenet_crop(generator, width, height):
    for _ in range(10):
        area = width * height * generator.uniform(0.08, 1)
        ratio = math.exp(generator.uniform(math.log(3 / 4), math.log(4 / 3)))
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            return generator.randint(0, width - w), generator.randint(0, height - h), w, h
    w, h = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    return (width - w) // 2, (height - h) // 2, w, h


def distance(some, others):
    """The statistic of Kolmogorov and Smirnov."""
    both = np.concatenate([some, others])
    a, b = (np.searchsorted(np.sort(each), both, "right") / len(each) for each in (some, others))
    return abs(a - b).max()


@pytest.mark.parametrize("size", [(240, 240), (250, 170), (110, 250)], ids=str)
def test_random_crops_follow_the_imagenet_rule(tmp_path, size):
    def measures(left, top, w, h):
        return left, top, w * h, w / h, (left + w / 2) - (top + h / 2), left + w, top + h

    generator = random.Random(0)
    wanted = np.transpose([imagenet_crop(generator, *size) for _ in range(20_000)])
    found = np.rint(crops(tmp_path, *size)[:4])
    for ours, theirs in zip(measures(*found), measures(*wanted), strict=True):
        assert distance(ours, theirs) < 0.04


@pytest.mark.parametrize(
    ("size", "box"), [((250, 12), (117, 0, 16, 12)), ((12, 250), (0, 117, 12, 16))]
)
def test_a_sliver_falls_back_to_its_centre(tmp_path, size, box):
    assert abs(np.transpose(crops(tmp_path, *size)[:4]) - box).max() < 0.6


def test_flips_are_fair_and_independent(tmp_path):
    *boxes, flips = crops(tmp_path, 100, 80)
    bound = 4 / math.sqrt(DRAWS)
    assert abs(flips.mean() - 0.5) < bound / 2
    for other in *boxes, np.roll(flips, 1), np.roll(flips, 500), crops(tmp_path, 9, 9, seed=1)[4]:
        assert abs(np.corrcoef(flips, other)[0, 1]) < bound


@pytest.mark.parametrize("options", [{}, {"size": (21, 10), "fit": "pad"}, {"size": 13}], ids=str)
def test_a_flip_is_the_mirror_image(tmp_path, options):
    pictures = opened(
        tmp_path, [encoded(noise(n), ["JPEG", "PNG", "BMP"][n % 3]) for n in range(30)]
    )
    upright, found = (column(rs.Loader(pictures, 9, flip=on, **options), KEY) for on in (0, 1))
    kept, flipped = ((found == each).all((1, 2, 3)) for each in (upright, upright[:, :, ::-1]))
    assert (kept != flipped).all() and kept.any() and flipped.any()


def fitted_by_pillow(file, size, fit):
    how = {"crop": ImageOps.fit, "pad": ImageOps.pad, "squash": Image.Image.resize}[fit]
    return np.asarray(how(pillow(file), size, Image.BICUBIC), int)


@pytest.fixture(scope="module")
def kinds():
    wide, tall, large = scene(120, 60), scene(48, 96, 1), scene(2400, 1200, 2)
    return [
        encoded(wide, "JPEG"),
        encoded(tall, "JPEG", progressive=True),
        encoded(wide, "JPEG", "L"),
        encoded(tall, "JPEG", "CMYK"),
        encoded(tall),
        encoded(wide, "PNG", "L"),
        encoded(wide, "PNG", "P"),
        encoded(wide, "PNG", "RGBA"),
        encoded(wide, "WEBP"),
        encoded(scene(16, 8)),
        encoded(large, "JPEG"),
        encoded(large, "BMP"),
    ]


@pytest.mark.parametrize("fit", ["crop", "pad", "squash"])
@pytest.mark.parametrize("size", [(32, 32), (48, 40)], ids=str)
def test_any_kind_of_picture_is_fitted_as_pillow_does(tmp_path, kinds, size, fit):
    (batch,) = rs.Loader(opened(tmp_path, kinds), 99, size=size, fit=fit)
    for number, (file, found) in enumerate(zip(kinds, batch[KEY], strict=True)):
        error = abs(found - fitted_by_pillow(file, size, fit))
        assert error.mean() < 1 and error.max() < 12, number


@pytest.mark.parametrize("size", [(12, 8), [12, 8], "12x8", 8, "8", np.int64(8)], ids=repr)
def test_a_size_is_a_side_or_a_width_and_a_height(tmp_path, size):
    (batch,) = rs.Loader(opened(tmp_path, [encoded(noise(0))]), 1, size=size)
    assert batch[KEY].shape == (1, 8, 12 if "12" in str(size) else 8, 3)


@pytest.mark.parametrize("channels_first", [False, True])
def test_grey_pictures_are_normalised_as_numpy_does(channels_first):
    grey = np.stack([noise(n, 19, 7)[..., :1] for n in range(3)])
    data = rs.recipes.Custom(grey, lambda pixels: {"image": pixels}).open()
    (batch,) = rs.Loader(data, 3, channels_first=channels_first, mean=120, std=60)
    wanted = grey.transpose(0, 3, 1, 2) if channels_first else grey
    np.testing.assert_allclose(batch["image"], (wanted - 120.0) / 60, atol=1e-6)


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(
    ("mean", "std", "white"),
    [(None, None, 255), (0, 1, 1), ([0.5, 0.4, 0.3], (0.2, 0.3, 0.1), 1), (127.5, [9, 8, 7], 255)],
)
def test_layout_and_normalization_equal_numpy(tmp_path, channels_first, mean, std, white):
    wanted = np.stack([noise(n, 301, 299) for n in range(5)])
    pictures = opened(tmp_path, [encoded(each, compress_level=0) for each in wanted])
    (batch,) = rs.Loader(pictures, 5, channels_first=channels_first, mean=mean, std=std)
    if mean is not None:
        wanted = ((wanted / 255 * white - mean) / std).astype(np.float32)
    wanted = wanted.transpose(0, 3, 1, 2) if channels_first else wanted
    assert batch[KEY].dtype == wanted.dtype and batch[KEY].flags.c_contiguous
    np.testing.assert_allclose(batch[KEY], wanted, atol=1e-5)


def test_listed_pictures_are_cropped_and_flipped_alike(tmp_path):
    pixels = [noise(n, 30 + n) for n in range(20)]
    files = {"a": map(encoded, pixels), "b": [encoded(each, "BMP") for each in pixels]}
    pairs = rs.open(write(tmp_path / "a", files))
    (batch,) = rs.Loader(pairs, 20, size=16, fit="random", flip=True, picture=["a", "b"])
    assert batch["a"].shape == (20, 16, 16, 3) and np.array_equal(batch["a"], batch["b"])
    (batch,) = rs.Loader(pairs, 20, size=16, picture="b")
    assert batch["a"] == list(map(encoded, pixels))
    with pytest.raises(rs.Error, match="Name one with picture="):
        rs.Loader(pairs, 20, size=16)


def test_pictures_of_several_sizes_need_a_size(tmp_path):
    pictures = opened(tmp_path, [encoded(noise(0)), encoded(noise(1, 41))])
    with pytest.raises(rs.Error, match=r"record 1: .*41×32 .*40×32.*size="):
        list(rs.Loader(pictures, 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be"),
        ({"batch_size": 2.0}, "batch_size must be"),
        ({"size": 0}, "size: expected"),
        ({"size": (8, 8, 3)}, "size: expected"),
        ({"size": 8.5}, "size: expected"),
        ({"fit": "fill"}, "crop, pad, squash, random"),
        ({"seed": None}, "seed must be"),
        ({"workers": 0}, "workers must be"),
        ({"rank": 0}, "Give both"),
        ({"rank": 2, "world_size": 2}, "rank < world_size"),
        ({"rank": 0, "world_size": 2}, "2 ranks cannot share 1 record"),
        ({"mean": 0.5}, "both mean and std"),
        ({"mean": 0.5, "std": 0}, "std above 0"),
        ({"mean": [1, 2], "std": 1}, "a number or three"),
        ({"picture": "photo"}, "no key 'photo'.*image/encoded"),
        ({"picture": []}, "no key"),
        ({"picture": "id"}, "holds no pictures"),
        ({"data": "folder"}, r"recordsmith\.open"),
    ],
    ids=str,
)
def test_a_bad_option_is_refused_at_once(tmp_path, options, message):
    with pytest.raises(rs.Error, match=message):
        rs.Loader(**{"data": opened(tmp_path, [encoded(noise(0))]), "batch_size": 1, **options})
