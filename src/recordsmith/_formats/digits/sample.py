"""Digits that the package draws itself. Integers only, so the bytes are the same everywhere."""

import hashlib
import math
from functools import partial

import numpy as np

from recordsmith._arrays import Bytes, Ints
from recordsmith._formats.digits.source import DigitSource, LazySplit

_COUNTS = {"train": 1000, "test": 200}
_SIDE = 28
_FINE = 8  # positions are in eighths of a pixel

# Each digit is one stroke of the pen through points "xy" of a grid, 0 to 8 with y downward.
# Corners get rounded, so a sharp one is given twice.
_STROKES = (
    "40 20 12 15 28 58 76 73 60 30",
    "32 41 50 50 42 44 46 48",
    "12 20 50 72 54 26 18 18 48 88",
    "11 30 60 72 44 34 74 77 48 17",
    "30 22 05 05 45 85 65 65 63 61 65 68",
    "70 50 20 20 22 14 14 43 74 77 48 17",
    "60 41 23 16 28 58 76 64 34 26",
    "10 40 70 70 62 54 46 38",
    "61 50 20 12 44 76 68 28 16 44 62 61",
    "62 50 20 12 24 54 71 71 64 66 58",
)


def open_sample() -> DigitSource:
    parts = {}
    for split, count in _COUNTS.items():
        labels = np.argsort(_noise(f"{split} order", (count,), 127), kind="stable") % len(_STROKES)
        parts[split] = LazySplit(labels, partial(_draw, split, labels))
    return DigitSource("sample", parts)


def _draw(split: str, labels: Ints, count: int) -> Bytes:
    pixels = np.empty((len(labels), _SIDE, _SIDE), np.uint8)
    for digit, stroke in enumerate(_STROKES):
        rows = np.flatnonzero(labels == digit)
        seed = f"{split} {digit}"
        x, y = _stroke_points(stroke, seed, len(rows))
        radius = 13 + _noise(f"{seed} pen", (len(rows), 1, 1), 3)
        pixels[rows] = np.clip((radius - _distance(x, y)) * 32, 0, 255)
    return pixels[:count]


def _stroke_points(stroke: str, seed: str, count: int) -> tuple[Ints, Ints]:
    """Return x and y, each [count, points], of `count` handwritten variants of a stroke."""
    grid = np.array([[int(digit) - 4 for digit in point] for point in stroke.split()])
    wobble = _noise(f"{seed} wobble", (2, count, 9, 9), 6)[:, :, grid[:, 0], grid[:, 1]]
    wide, tall, slant, right, down = _noise(f"{seed} hand", (5, count, 1), 8)
    y = grid[:, 1] * (72 + tall) // 4 + wobble[1]
    x = grid[:, 0] * (52 + wide) // 4 + wobble[0] - y * (slant + 2) // 28
    centre = (_SIDE - 1) * _FINE // 2
    return _rounded(x + centre + right), _rounded(y + centre + down)


def _rounded(points: Ints) -> Ints:
    """Round the corners by Chaikin's method, and keep the two ends."""
    for _ in range(3):
        a, b = points[:, :-1], points[:, 1:]
        cut = (np.stack([3 * a + b, a + 3 * b], axis=2).reshape(len(points), -1) + 2) // 4
        points = np.hstack([points[:, :1], cut, points[:, -1:]])
    return points


def _distance(x: Ints, y: Ints) -> Ints:
    """Measure from each pixel [count, row, column] to the nearest point, up to two pixels."""
    reach = 2 * _FINE
    pixel = np.arange(_SIDE) * _FINE
    across, down = (
        np.minimum((pixel - axis.T[..., None]) ** 2, reach**2).astype(np.int16) for axis in (x, y)
    )
    squares = np.full((len(x), _SIDE, _SIDE), reach**2, np.int16)
    for dx, dy in zip(across, down, strict=True):
        np.minimum(squares, dx[:, None, :] + dy[:, :, None], out=squares)
    roots: Ints = np.array([math.isqrt(square) for square in range(reach**2 + 1)])
    return roots[squares]


def _noise(seed: str, shape: tuple[int, ...], most: int) -> Ints:
    draws = np.frombuffer(hashlib.shake_128(seed.encode()).digest(math.prod(shape)), np.uint8)
    return draws.astype(np.int64).reshape(shape) % (2 * most + 1) - most
