"""The native resize, held against floating-point arithmetic and against Pillow."""

import itertools

import numpy as np
import pytest
from imaging.kernels import random_window, resized
from PIL import Image

from recordsmith._imaging import MAX_PIXELS, resize
from recordsmith._imaging.geometry import Geometry
from recordsmith._imaging.picture import open_picture
from recordsmith._imaging.pixels import with_channels


def weights(inputs, start, stop, outputs):
    """Keys's cubic, stretched when shrinking, and cut off at the picture's edges."""
    step = (stop - start) / outputs
    centres = start + (np.arange(outputs)[:, None] + 0.5) * step
    x = np.abs(np.arange(inputs) + 0.5 - centres) / max(step, 1)
    near, far = 1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2
    taps = np.select([x < 1, x < 2], [near, far])
    return taps / taps.sum(axis=1, keepdims=True)


def reference(pixels, window, size):
    (left, top, right, bottom), (x, y, width, height), mirrored = window
    down = weights(pixels.shape[0], top, bottom, height)
    across = weights(pixels.shape[1], left, right, width)[:: -1 if mirrored else 1]
    out = np.zeros((*size, pixels.shape[2]))
    inner = np.einsum("yi,ijc,xj->yxc", down, pixels.astype(float), across, optimize=True)
    out[y : y + height, x : x + width] = inner
    return out.clip(0, 255)


def assert_within_a_level(pixels, window, size):
    error = np.abs(resized(pixels, window, size) - reference(pixels, window, size)).max()
    assert error < 1, (pixels.shape, window)


def sides(generator, longest):
    return np.exp(generator.uniform(0, np.log(longest), 2)).astype(int).tolist()


def test_the_reference_is_pillows_filter():
    generator = np.random.default_rng(0)
    for _ in range(50):
        source, (height, width) = sides(generator, 90), sides(generator, 90)
        pixels = generator.uniform(0, 255, source).astype(np.float32)
        box = random_window(generator, source, (1, 1))[0]
        expected = Image.fromarray(pixels).resize((width, height), Image.BICUBIC, box)
        found = reference(pixels[..., None], (box, (0, 0, width, height), False), (height, width))
        assert np.allclose(found[..., 0], np.clip(expected, 0, 255), atol=0.02)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("levels", [range(256), (0, 255)], ids=["noise", "hard edges"])
def test_any_window_is_within_one_level(channels, levels):
    generator = np.random.default_rng([channels, len(levels)])
    for _ in range(150):
        source, size = sides(generator, 600), sides(generator, 300)
        pixels = generator.choice(np.array(levels, np.uint8), (*source, channels))
        assert_within_a_level(pixels, random_window(generator, source, size), size)


@pytest.mark.parametrize("length", [2_047, 2_048, 10_000, 43_690, 65_500, 131_072, 1_000_000])
@pytest.mark.parametrize("period", [2, 3, 7])
def test_stripes_survive_the_largest_reductions(length, period):
    stripes = np.where(np.arange(length) % period, 0, 255).astype(np.uint8)
    for outputs, (across, down) in itertools.product((1, 3), [(1, 0), (0, 1)]):
        pixels = stripes.reshape((1, -1, 1) if across else (-1, 1, 1))
        size = outputs**down, outputs**across
        window = (0, 0, *pixels.shape[1::-1]), (0, 0, *size[::-1]), False
        assert_within_a_level(pixels, window, size)


@pytest.mark.parametrize("step", [1e-9, 0.01, 0.5, 1, 1.01, 1.99, 2, 2.01, 3.99, 4, 4.01, 9])
def test_the_pixels_that_make_the_largest_sums_overflow_nothing(step):
    """The weights gain a bit at steps of 2 and 4, and are largest where an edge cuts them off."""
    shortest = int(np.ceil(step))
    for length in shortest, shortest + 1, 2 * shortest, 5 * shortest + 16:
        for start in np.linspace(0, length - step, 9):
            stop = min(start + step, length)
            taps = weights(length, start, stop, 1)
            positive = (taps.T @ taps > 0)[..., None]
            window = (start, start, stop, stop), (0, 0, 1, 1), False
            # An overshoot of the grey ones is not clipped, and so shows in the result.
            for high, low in (255, 0), (0, 255), (255, 255), (180, 0), (70, 255):
                pixels = np.where(positive, high, low).astype(np.uint8)
                assert_within_a_level(pixels, window, (1, 1))


@pytest.mark.parametrize("step", [2_047, 2_048, 30_000])
def test_the_longest_sums_overflow_nothing(step):
    for start, high in itertools.product((0, step, 2 * step), (180, 255)):
        row = np.where(weights(5 * step, start, start + step, 1) > 0, high, 0).astype(np.uint8)
        wide = np.stack([row[0] // 9, row[0], row[0], row[0] // 9] * 4)[..., None]
        box = start, 1, start + step, 3
        assert_within_a_level(wide, (box, (0, 0, 1, 2), False), (2, 1))
        box = 1, start, 15, start + step
        assert_within_a_level(wide.swapaxes(0, 1).copy(), (box, (0, 0, 14, 1), False), (1, 14))


def test_whole_pixels_at_their_own_size_are_copied():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    window = (3, 5, 40, 25), (0, 0, 37, 20), True
    assert np.array_equal(resized(pixels, window, (20, 37)), pixels[5:25, :2:-1])


@pytest.mark.parametrize(
    "box", [(-1, 0, 4, 4), (0, 0, 4, 4.01), (2, 0, 2, 4), (0, 3, 4, 1), (0, 0, np.nan, 4)]
)
def test_a_box_must_lie_within_the_picture(box):
    with pytest.raises(ValueError, match="leaves its picture"):
        resized(np.zeros((4, 4, 1), np.uint8), (box, (0, 0, 2, 2), False), (2, 2))


@pytest.mark.parametrize("channels", [1, 3])
def test_an_image_of_pillows_is_resized_by_strips_as_if_whole(channels, monkeypatch):
    monkeypatch.setattr(resize, "STRIP_PIXELS", 16)
    generator = np.random.default_rng(channels)
    for _ in range(200):
        source, size = sides(generator, 400), sides(generator, 200)
        pixels = generator.integers(0, 256, (*source, channels), np.uint8)
        window = random_window(generator, source, size)
        out = np.full((*size, channels), 0x55, np.uint8)
        resize.resize_pixels(
            Image.fromarray(pixels if channels == 3 else pixels[..., 0]), window, out
        )
        # A strip's edges are rounded anew, which may move a weight by its last bit.
        assert np.abs(out.astype(int) - resized(pixels, window, size)).max() <= 1
        assert np.abs(out - reference(pixels, window, size)).max() < 1


@pytest.mark.parametrize("folder", ["flowers", "large"])
def test_photographs_come_within_40_decibels_of_pillow(data, folder):
    generator, size = np.random.default_rng(0), (224, 224)
    decibels = {"centre": [], "random": []}
    for path in sorted((data / "photos" / folder).rglob("*.jpg")):
        content, image = path.read_bytes(), Image.open(path).convert("RGB")
        sides = np.rint(generator.uniform(0.28, 1, 2) * image.size)
        corner = np.floor(generator.random(2) * (image.size - sides + 1))
        for crop, geometry in {
            "centre": Geometry.fitting(image.size, size, "crop"),
            "random": Geometry((*corner, *(corner + sides)), size, size),
        }.items():
            ours = resize.resized(content, open_picture(content, MAX_PIXELS), geometry)
            pillows = np.asarray(image.resize(size, Image.BICUBIC, geometry.box), float)
            noise = np.mean((with_channels(ours, 3) - pillows) ** 2)
            decibels[crop].append(10 * np.log10(255**2 / noise))
    for crop, each in decibels.items():
        assert np.median(each) >= 40, crop
