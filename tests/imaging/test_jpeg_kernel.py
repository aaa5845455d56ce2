"""Our JPEG decoder, held against libjpeg-turbo bit for bit.

Where a file's numbers overflow the transform, libjpeg-turbo's pixels depend on the processor. Ours
are always those of x86-64.
"""

import itertools
import struct
import zlib

import numpy as np
import pytest
import simplejpeg
from imaging.kernels import ROUNDS, assert_windows_match_the_whole, decoded
from imaging.samples import saved, scene
from support import X86

from recordsmith._native import is_flawless_jpeg

SAMPLINGS = ["Gray", "444", "422", "420", "440"]
JFIF_END = 20


def by_libjpeg(data, channels):
    return simplejpeg.decode_jpeg(data, "RGB" if channels == 3 else "GRAY", True, strict=True)


def noise(generator, height, width):
    return generator.integers(0, 256, (height, width, 3), np.uint8)


def encoded(pixels, sampling, quality=90, **options):
    """Only Pillow has the options, and only simplejpeg has 4:4:0."""
    if not options:
        return simplejpeg.encode_jpeg(pixels, quality, colorsubsampling=sampling)
    if sampling == "Gray":
        return saved(pixels[..., 0], "JPEG", quality=quality, **options)
    if sampling != "440":
        return saved(pixels, "JPEG", quality=quality, subsampling=":".join(sampling), **options)
    # The transposed size with transposed sampling has as many units, and so is a valid file.
    data = encoded(pixels.swapaxes(0, 1), "422", quality, **options)
    at = data.index(b"\xff\xc0\x00\x11") + 5
    return data[:at] + struct.pack(">HH", *pixels.shape[:2]) + b"\3\1\x12" + data[at + 7 :]


def assert_decoded_as_by_libjpeg(*files):
    for channels in 1, 3:
        expected = [by_libjpeg(data, channels) for data in files]
        for ours, theirs in zip(decoded(files, expected[0].shape), expected, strict=True):
            assert np.array_equal(ours, theirs)


def our_pixels(data, channels):
    """None where the kernel leaves the file to libjpeg."""
    try:
        height, width, *_ = simplejpeg.decode_jpeg_header(data, strict=False)
    except (ValueError, KeyError):
        assert not is_flawless_jpeg(data)
        return None
    return decoded([data], (height, width, channels))[0] if height * width <= 1 << 22 else None


def is_taken_and_right(data, channels):
    ours = our_pixels(data, channels)
    assert ours is None or np.array_equal(ours, by_libjpeg(data, channels))
    return ours is not None


def assorted(generator, height, width):
    choices = itertools.product(SAMPLINGS, (10, 75, 100), (False, True), (0, 1, 5))
    return [
        encoded(pixels, sampling, quality, optimize=optimize, restart_marker_blocks=restart)
        for sampling, quality, optimize, restart in choices
        for pixels in (noise(generator, height, width), scene(height, width))
    ]


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_every_small_size(sampling):
    generator = np.random.default_rng(0)
    widths = [*range(1, 36), 127, 128, 129, 255, 256, 257, 258]  # 16 blocks are done at a time
    for height, width in itertools.product(range(1, 35), widths):
        data = encoded(noise(generator, height, width), sampling)
        if width > 4:
            assert_decoded_as_by_libjpeg(data)
        else:
            assert is_taken_and_right(data, 3) == (sampling not in ("422", "420"))


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_every_quality(sampling):
    grain = noise(np.random.default_rng(0), 37, 43)
    for pixels in scene(37, 43), grain, grain // 128 * 255:
        assert_decoded_as_by_libjpeg(*(encoded(pixels, sampling, q) for q in range(1, 101)))


def test_files_with_other_tables_and_restart_intervals_follow_each_other():
    generator = np.random.default_rng(0)
    files = assorted(generator, 41, 53)
    assert_decoded_as_by_libjpeg(*(files[i] for i in generator.integers(len(files), size=500)))


def test_a_file_borrows_no_table_from_the_one_before():
    data = encoded(scene(), "420")
    for marker in b"\xff\xc4", b"\xff\xdb":
        lacking = data.replace(marker, b"\xff\xfe", 1)  # The table becomes a comment.
        first, second, third = decoded([data, lacking, data], (48, 64, 3))
        assert second is None and np.array_equal(third, first)


@pytest.mark.parametrize(
    ("largest", "crc"),
    [(255, 0xBF4A192A), (1000, 0xE7A8AC28), (32767, 0x9AC2BF9B), (65535, 0x8D1A3454)],
)
def test_quantizers_of_16_bits(largest, crc):
    """Each CRC is that of the pixels which libjpeg-turbo gives on x86-64."""
    generator, files = np.random.default_rng(largest), []
    for sampling in SAMPLINGS * 10:
        data = encoded(noise(generator, 24, 24), sampling, 30)
        tables = [
            bytes([0x10 + i]) + generator.integers(0, largest + 1, 64).astype(">u2").tobytes()
            for i in (0, 1)
        ]
        at = data.index(b"\xff\xda")
        segment = struct.pack(">HH", 0xFFDB, 2 + 2 * 129) + b"".join(tables)
        files.append(data[:at] + segment + data[at:])
    if X86:
        assert_decoded_as_by_libjpeg(*files)
    ours = [*decoded(files, (24, 24, 1)), *decoded(files, (24, 24, 3))]
    assert zlib.crc32(np.dstack(ours).tobytes()) == crc


@pytest.mark.parametrize("jfif", [False, True])
@pytest.mark.parametrize("transform", [None, 0, 1, 2])
@pytest.mark.parametrize("names", [b"\1\2\3", b"\0\1\2", b"RGB", b"rgb", b"YCc"])
def test_components_that_may_be_rgb_are_left_to_libjpeg(jfif, transform, names):
    data = bytearray(encoded(scene(), "444"))
    frame, scan = data.index(b"\xff\xc0") + 10, data.index(b"\xff\xda") + 5
    data[frame : frame + 9 : 3] = data[scan : scan + 6 : 2] = names
    adobe = b"" if transform is None else b"\xff\xee\0\x0eAdobe\0d\0\0\0\0" + bytes([transform])
    data = bytes(data[: JFIF_END if jfif else 2] + adobe + data[JFIF_END:])
    for channels in 1, 3:
        assert is_taken_and_right(data, channels) == (transform in (None, 1) and names != b"RGB")


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("restart", [0, 1, 7])
def test_a_window_has_the_pixels_of_the_whole_picture(sampling, restart):
    generator = np.random.default_rng(restart)
    for size, channels in itertools.product([(1, 5), (33, 34), (64, 48), (99, 301)], (1, 3)):
        data = encoded(noise(generator, *size), sampling, restart_marker_blocks=restart)
        assert_windows_match_the_whole(generator, data, by_libjpeg(data, channels), 40)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_a_crop_can_start_at_any_pixel(sampling):
    data = encoded(noise(np.random.default_rng(0), 50, 51), sampling)
    corners, whole = list(itertools.product(range(48), range(49))), by_libjpeg(data, 3)
    windows = [((x, y, x + 3, y + 3), (0, 0, 3, 3), False) for y, x in corners]
    crops = decoded([data] * len(corners), (3, 3, 3), windows)
    assert np.array_equal(crops, [whole[y : y + 3, x : x + 3] for y, x in corners])


def test_damage_outside_the_window_is_noticed():
    data = encoded(scene(200, 200), "420")
    window = (0, 0, 8, 8), (0, 0, 8, 8), False
    files = [data[:-2], data[:-30] + data[-2:], data[:-2] + bytes(9) + data[-2:]]
    assert decoded(files, (8, 8, 3), [window] * 3) == [None] * 3


@pytest.mark.parametrize(("folder", "least"), [("formats", 15), ("photos/flowers/roses", 40)])
def test_files_of_other_encoders(data, folder, least):
    files = [path.read_bytes() for path in sorted((data / folder).rglob("*.jpg"))]
    for channels in 1, 3:
        assert sum(is_taken_and_right(each, channels) for each in files) >= least


def test_libjpeg_makes_the_same_of_any_damaged_file_that_is_taken():
    """The CRC is that of libjpeg-turbo's pixels on x86-64, for the first 5,000 files taken."""
    generator, taken, crc = np.random.default_rng(0), 0, 0
    files = assorted(generator, 19, 21)
    for _ in range(3 * ROUNDS):
        data = bytearray(files[generator.integers(len(files))])
        # libjpeg's warnings about JFIF's segment do no harm.
        for at in generator.integers(JFIF_END, len(data), generator.integers(1, 3)):
            data[at] ^= generator.choice([1 << generator.integers(8), generator.integers(1, 256)])
        channels = generator.choice([1, 3])
        if (ours := our_pixels(data := bytes(data), channels)) is None:
            continue
        theirs = by_libjpeg(data, channels)
        assert np.array_equal(ours, theirs) or not X86
        taken += 1
        if taken <= 5000:
            crc = zlib.crc32(ours.tobytes(), crc)
        if taken % 10 == 0:
            assert_windows_match_the_whole(generator, data, ours, 1)
    assert taken > ROUNDS / 5
    assert crc == 0xC41F9526
