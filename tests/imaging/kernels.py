"""Calling the native decoder and resize, each in both of its forms."""

import os

import numpy as np

from recordsmith import _native
from recordsmith._arrays import Spans

ROUNDS = int(os.environ.get("RECORDSMITH_FUZZ_ROUNDS", 4000))


def decoded(files, shape, windows=()):
    """The pixels of each file, from one call, or None where the kernel gives up."""
    spans, out = Spans.of_strings(files), np.full((2, len(files), *shape), 0x55, np.uint8)
    left, portable_left = (
        _native.decode_pictures(spans.buffer, spans.starts, spans.stops, each, windows, portable)
        for each, portable in zip(out, (False, True), strict=True)
    )
    assert left == portable_left
    assert np.array_equal(*np.delete(out, left, axis=1))
    return [None if number in left else pixels for number, pixels in enumerate(out[0])]


def resized(pixels, window, size):
    out = np.full((2, *size, pixels.shape[2]), 0x55, np.uint8)
    _native.resize(pixels, window, out[0])
    _native.resize(pixels, window, out[1], portable=True)
    assert np.array_equal(*out)
    return out[0]


def random_window(generator, source, size):
    """A box within `source` and a place within `size`, which are both heights and widths."""

    def edges(length):
        start, stop = sorted(generator.uniform(0, length, 2))
        choices = [(0, length), (start, stop), (int(start), int(stop) + 1)]
        choices += [(0, stop / 50), (length - stop / 50, length)]
        return choices[generator.choice(5, p=[0.25, 0.35, 0.3, 0.05, 0.05])]

    def place(length):
        inner = length if generator.random() < 0.7 else int(generator.integers(1, length + 1))
        return int(generator.integers(length - inner + 1)), inner

    (top, bottom), (left, right) = map(edges, source)
    (y, height), (x, width) = map(place, size)
    return (left, top, right, bottom), (x, y, width, height), bool(generator.integers(2))


def assert_windows_match_the_whole(generator, data, whole, count):
    size = generator.integers(1, 40, 2).tolist()
    windows = [random_window(generator, whole.shape[:2], size) for _ in range(count)]
    parts = decoded([data] * count, (*size, whole.shape[2]), windows)
    for window, part in zip(windows, parts, strict=True):
        assert np.array_equal(part, resized(whole, window, size)), window
