"""The kernels that find copies, against Pillow and NumPy."""

import io

import numpy as np
import pytest
from PIL import Image

from recordsmith import _native


def scene(width, height):
    patches = np.random.default_rng(width).integers(40, 216, (5, 7, 3), np.uint8)
    return Image.fromarray(patches).resize((width, height), Image.Resampling.BILINEAR)


def encoded(picture, format="JPEG", **options):
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def pillows(picture, size):
    """Pillow's bilinear filter is a tent too."""
    small = picture.resize(size, Image.Resampling.BILINEAR).convert("RGB")
    return np.asarray(small.convert("YCbCr")).astype(int)


def thumbnail(file, portable=False):
    out = np.empty((1, 12, 12, 3), np.uint8)
    return _native.thumbnail_files([file], out, portable)[0], out[0]


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("size", [(12, 12), (33, 7), (1, 1)])
def test_shrinking_is_pillows_in_both_forms(mode, size):
    picture = scene(211, 97).convert(mode)
    best, portable = np.empty((2, size[1], size[0], 3), np.uint8)
    _native.shrink(np.atleast_3d(picture), 211, 97, 1, best)
    _native.shrink(np.atleast_3d(picture), 211, 97, 1, portable, portable=True)
    assert np.array_equal(best, portable)
    assert abs(best - pillows(picture, size)).max() <= 2


@pytest.mark.parametrize("size", [(50, 31), (401, 333)])
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {}),
        *(("RGB", {"subsampling": each}) for each in range(3)),
        ("RGB", {"restart_marker_blocks": 7}),
        *((mode, {"format": "PNG"}) for mode in ("L", "P", "RGB", "RGBA")),
    ],
)
def test_a_file_s_thumbnail_is_that_of_its_pixels(size, mode, options):
    file = encoded(scene(*size).convert(mode), **options)
    colours, small = thumbnail(file)
    decoded = Image.open(io.BytesIO(file)).convert("RGB")
    assert colours == min(len(decoded.getcolors(1 << 24)), 33)
    assert abs(small - pillows(decoded, (12, 12))).max() <= 3
    assert np.array_equal(small, thumbnail(file, portable=True)[1])


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("size", [(50, 31), (401, 333)])
def test_a_file_that_is_cut_anywhere_is_left(format, size):
    file = encoded(scene(*size), format)
    for cut in range(0, len(file) - 3, len(file) // 50):
        assert thumbnail(file[:cut])[0] == thumbnail(file[:cut] + file[-2:])[0] == 0


def test_a_difference_is_the_largest_and_only_a_shared_edge_excuses_it():
    one = np.full((9, 9, 3), 100, np.uint8)
    one[:, 5:, 0] = 180
    other = one.copy()
    other[4, 4, 0], other[0, 0, 2] = 140, 93
    assert _native.difference(one, other, 9, 9, 0) == (40, 7, 80)
    assert _native.difference(one, other, 9, 9, 4) == (20, 7, 80)


@pytest.mark.parametrize("portable", [False, True])
def test_the_nearest_thumbnails_are_found_within_the_limits(portable):
    generator = np.random.default_rng(0)
    first = generator.integers(10, 240, (3000, 176))
    near, far = (first + generator.integers(-most, most + 1, first.shape) for most in (1, 3))
    spot = first + 9 * (np.arange(176) == 5)
    thumbnails = np.concatenate([first, near, far, spot]).astype(np.uint8)
    kinds, out = np.zeros(12_000, np.int64), np.empty((12_000, 3), np.int64)
    kinds[0:12_000:3000] = 1
    _native.nearest(thumbnails, kinds, np.arange(12_000), (8, 1, 500), out, portable)
    assert out[:3000].tolist() == [[3000 + n, 6000 + n if n else -1, -1] for n in range(3000)]
