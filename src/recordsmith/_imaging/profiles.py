"""Converting a picture from its ICC colour profile to sRGB, which every reader assumes.

Copies of a photograph often lose its profile, so a build converts the photograph and not them. A
converted picture therefore holds a table of its former colours, by which `repack` and `inspect`
still see that they are copies. Decoders pass over it.
"""

import io
import struct
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recordsmith import _native
from recordsmith._imaging.encode import png_chunk
from recordsmith._imaging.heic import Heic
from recordsmith._imaging.jpeg import Jpeg
from recordsmith._imaging.pillow import PillowPicture
from recordsmith._imaging.pixels import Photograph, Pixels, as_image, by_strips
from recordsmith._imaging.png import Png

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageCms import ImageCmsTransform

PictureFile = Jpeg | Png | PillowPicture | Heic
_MODES = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}
"""Pillow's mode for each colour space that a profile's header can name."""
_MOST_CHANGE = 10
"""A profile that moves no colour further is sRGB. Those with a plain gamma of 2.2 move one by 9."""
_MOST_ROUNDING = 2

_FROM_XYZ = np.array(
    [
        [3.1341864, -1.6172089, -0.4906941],
        [-0.9787485, 1.9161301, 0.0334334],
        [0.0719639, -0.2289939, 1.4057537],
    ]
)
"""The matrix from the colours of a profile, whose white is D50, to linear sRGB."""
_WHITE = 1 << 14
_FIELDS = 1 << 17 * np.arange(3)
"""The kernel adds up red, green and blue in one number, with 17 bits for each."""
_BLACK = 4 * _WHITE
"""A field holds this for no light, since a colour outside sRGB can have less."""
_LEVELS = np.arange(256) / 255
_PARAMETERS = (1, 3, 4, 5, 7)
"""The number of parameters for each of ICC's kinds of parametric curve."""

_TAG = b"recordsmith colours\0"
_TABLE_STEP, _TABLE_LEVELS = 32, 9
_TABLE_COLOURS = (
    (_TABLE_STEP * np.indices((_TABLE_LEVELS,) * 3))
    .clip(0, 255)
    .astype(np.uint8)
    .reshape(3, 1, -1)
    .T
)
"""A table holds the former colour of each of these pixels."""
_PNG_HEADER_END, _TAG_END = 33, 64


class Conversion(NamedTuple):
    """What one profile does to strips of pixels."""

    channels: int
    """The number of channels that the profile is for, or 0 if it is broken."""
    apply: Callable[[Pixels], Pixels] = np.asarray
    way_back: bytes = b""
    """The table of former colours, if the profile can be reversed."""


@lru_cache(128)
def conversion_of(profile: bytes) -> Conversion | None:
    """Return the way to sRGB, or None if the profile does what sRGB does."""
    from PIL import ImageCms

    if not (mode := _MODES.get(profile[16:20])):
        return Conversion(0)
    try:
        transform = ImageCms.buildTransform(
            ImageCms.getOpenProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOCACHE,
        )
    except (ImageCms.PyCMSError, ValueError):
        return Conversion(0)
    apply: Callable[[Pixels], Pixels] = partial(_transformed, transform, mode)
    if mode == "CMYK":
        return Conversion(4, apply)
    if mode == "L":
        probe = np.arange(256, dtype=np.uint8).reshape(1, -1, 1)
        apply = apply(probe)[0, :, 1].take
    else:
        probe = (17 * np.indices((16, 16, 16), np.uint8)).T.reshape(1, -1, 3)
    wanted = apply(probe).astype(int)
    if abs(wanted - probe).max() <= _MOST_CHANGE:
        return None
    if mode == "RGB" and (quick := by_matrix(profile)):
        # Such a profile may hold tables as well, or have a black point to compensate.
        apply = quick if abs(wanted - quick(probe)).max() <= _MOST_ROUNDING else apply
    return Conversion(len(mode), apply, _way_back(profile, mode))


def _way_back(profile: bytes, mode: str) -> bytes:
    from PIL import ImageCms

    try:
        transform = ImageCms.buildTransform(
            ImageCms.createProfile("sRGB"),
            ImageCms.getOpenProfile(io.BytesIO(profile)),
            "RGB",
            mode,
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except ImageCms.PyCMSError:
        return b""
    colours = np.atleast_3d(_transformed(transform, "RGB", _TABLE_COLOURS))
    return np.broadcast_to(colours, _TABLE_COLOURS.shape).tobytes()


def channels_in_file(picture: PictureFile) -> int:
    """Count a picture's colour channels before any conversion, so 4 for CMYK."""
    return 4 if isinstance(picture, PillowPicture) and picture.is_cmyk else picture.channels


class InSrgb(Photograph):
    """A `Picture` that shows another after the conversion of its profile."""

    storable = False

    def __init__(self, picture: PictureFile, conversion: Conversion) -> None:
        self._picture, self._conversion = picture, conversion
        self.format, self.lossy = picture.format, picture.lossy
        self.height, self.width = picture.height, picture.width
        self.channels, self.way_back = min(picture.channels, 3), conversion.way_back
        self.no_data = picture.no_data

    @property
    def orientation(self) -> int:
        return self._picture.orientation

    def memory(self, shrink: int = 1) -> int:
        return self._picture.memory(shrink) + 4 * self.height * self.width // shrink**2

    def check(self) -> None:
        self._picture.check()

    def decoded(self, shrink: int = 1) -> Pixels:
        picture, (channels, apply, _) = self._picture, self._conversion
        if channels == 4 and isinstance(picture, Jpeg):
            return by_strips(picture.inks(shrink), 3, apply)
        if channels == 4 and isinstance(picture, PillowPicture):
            return by_strips(picture.as_stored(), 3, apply)
        return by_strips(picture.decoded(shrink), channels, apply)

    def with_alpha(self) -> "Image":
        assert not isinstance(self._picture, Jpeg)

        def convert(strip: Pixels) -> Pixels:
            return np.dstack([self._conversion.apply(strip[..., :3]), strip[..., 3]])

        return as_image(by_strips(self._picture.with_alpha(), 4, convert))


def _transformed(transform: "ImageCmsTransform", mode: str, strip: Pixels) -> Pixels:
    from PIL.Image import frombytes

    return np.asarray(transform.apply(frombytes(mode, strip.shape[1::-1], strip.tobytes())))


def by_matrix(profile: bytes) -> Callable[[Pixels], Pixels] | None:
    """Return a quick conversion for the usual RGB profile, of three curves and a matrix.

    Looking both up in tables takes a small part of the time that Pillow's ImageCms does.
    """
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
    return lambda strip: _native.convert_colours(np.ascontiguousarray(strip), shares, _srgb_curve())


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


def with_table(file: bytes, table: bytes) -> bytes:
    """Put the note in an APP15 segment of a JPEG, or in a private chunk of a PNG."""
    note = _TAG + table
    if file.startswith(b"\xff"):
        at, part = 4 + int.from_bytes(file[4:6]), b"\xff\xef" + (len(note) + 2).to_bytes(2) + note
    else:
        at, part = _PNG_HEADER_END, png_chunk(b"rsCL", note)
    return file[:at] + part + file[at:]


def table_in(file: bytes) -> bytes:
    """Return the table, or nothing if the file has none."""
    if (at := file.find(_TAG, 0, _TAG_END)) < 0:
        return b""
    table = file[at + len(_TAG) : at + len(_TAG) + _TABLE_COLOURS.size]
    return table if len(table) == _TABLE_COLOURS.size else b""


def restored(pixels: Pixels, table: bytes) -> Pixels:
    """Interpolate in the table, with integers."""
    colours = np.frombuffer(table, np.uint8).reshape(-1, 3).astype(np.int32)
    strides = np.array([_TABLE_LEVELS**2, _TABLE_LEVELS, 1], np.int32)

    def restore(strip: Pixels) -> np.ndarray:
        cells, above = np.divmod(np.broadcast_to(strip, (*strip.shape[:2], 3)), _TABLE_STEP)
        shares = _TABLE_STEP - above.astype(np.int32), above.astype(np.int32)
        first, total = cells @ strides, np.full(cells.shape, _TABLE_STEP**3 // 2, np.int32)
        for red, green, blue in product((0, 1), repeat=3):
            share = shares[red][..., 0] * shares[green][..., 1] * shares[blue][..., 2]
            total += share[..., None] * colours.take(first + strides @ (red, green, blue), axis=0)
        return np.asarray(total // _TABLE_STEP**3)

    return by_strips(pixels, 3, restore)
