"""A short cut to sRGB for the usual RGB profile, which is three curves and a matrix.

Looking both up in tables takes a small part of the time that Pillow's ImageCms does.
"""

import struct
from collections.abc import Callable
from functools import cache

import numpy as np

from recordsmith import _native
from recordsmith._imaging.exif import Pixels

_FROM_XYZ = np.array(
    [
        [3.1341864, -1.6172089, -0.4906941],
        [-0.9787485, 1.9161301, 0.0334334],
        [0.0719639, -0.2289939, 1.4057537],
    ]
)
"""This leads from the colours of a profile, whose white is D50, to linear sRGB."""
_WHITE = 1 << 14
_FIELDS = 1 << 17 * np.arange(3)
"""The kernel adds up red, green and blue in one number, with 17 bits for each."""
_BLACK = 4 * _WHITE
"""A field holds this for no light, since a colour outside sRGB can have less."""
_LEVELS = np.arange(256) / 255
_PARAMETERS = (1, 3, 4, 5, 7)
"""Each of ICC's kinds of parametric curve has so many."""


def by_matrix(profile: bytes) -> Callable[[Pixels], Pixels] | None:
    """Return the conversion of bands, or None if the profile has no such tags."""
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            table = profile[132 : 132 + 12 * int.from_bytes(profile[128:132])]
            starts = {name: at for name, at, _ in struct.iter_unpack(">4sII", table)}
            linear = [
                np.outer(
                    _curve(profile, starts[colour + b"TRC"]),
                    (_FROM_XYZ * _numbers(profile, starts[colour + b"XYZ"] + 8, 3)).sum(axis=1),
                )
                for colour in (b"r", b"g", b"b")
            ]
            fields = np.rint(np.array(linear) * _WHITE).astype(np.int64)
    except (ArithmeticError, LookupError, ValueError, struct.error):
        return None
    fields[0] += _BLACK
    shares = (fields @ _FIELDS).view(np.uint64)
    return lambda band: _native.convert_colours(np.ascontiguousarray(band), shares, _srgb_curve())


def _numbers(profile: bytes, at: int, count: int) -> np.ndarray:
    return np.asarray(np.frombuffer(profile, ">i4", count, at) / 65536)


def _curve(profile: bytes, at: int) -> np.ndarray:
    """Give the linear light of each level, by sections 10.6 and 10.18 of ICC.1:2022."""
    if profile.startswith(b"curv", at):
        points = np.frombuffer(profile, ">u2", int.from_bytes(profile[at + 8 : at + 12]), at + 12)
        if len(points) < 2:
            return np.power(_LEVELS, points[0] / 256 if len(points) else 1)
        return np.asarray(np.interp(_LEVELS, np.linspace(0, 1, len(points)), points / 65535))
    kind = int.from_bytes(profile[at + 8 : at + 10])
    given: list[float] = _numbers(profile, at + 12, _PARAMETERS[kind]).tolist()
    gamma, a, b, c, d, e, f = given + [1.0, 1, 0, 0, 0, 0, 0][len(given) :]
    power = np.maximum(a * _LEVELS + b, 0) ** gamma
    return np.asarray(power + c if kind < 3 else np.where(d <= _LEVELS, power + e, c * _LEVELS + f))


@cache
def _srgb_curve() -> Pixels:
    linear = np.arange(_WHITE + 1) / _WHITE
    levels = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.pad(np.rint(255 * levels).astype(np.uint8), (_BLACK, _BLACK - _WHITE - 1), "edge")
