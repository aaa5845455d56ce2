"""Where a picture's tiles lie, and cutting them out of the decoded picture, which is a *scene*."""

import math
import tempfile
import weakref
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._errors import BadPicture, Error
from recordsmith._imaging.arrays import ArrayPicture
from recordsmith._imaging.depth import narrowed
from recordsmith._imaging.exif import upright_view
from recordsmith._imaging.geometry import UPRIGHT, Fit, Geometry, Size, shorter_side_to, turned_size
from recordsmith._imaging.kind import Kind
from recordsmith._imaging.limits import room_for
from recordsmith._imaging.pairs import Exact, exact_pixels, inherited_orientation
from recordsmith._imaging.picture import Picture, open_picture
from recordsmith._imaging.pixels import Values
from recordsmith._imaging.resize import gaps_in, resize_values
from recordsmith._imaging.store import (
    Stored,
    StoreOptions,
    is_deep_second,
    source_values,
    store_values,
)
from recordsmith._storage.system import read_at

SCENES_BYTES = 256 << 20
"""Scenes are held side by side up to this total. A larger one is held alone."""
_STRIP_BYTES = 16 << 20
_JPEG_SHARE, _LOSSLESS_SHARE = 0.15, 0.7
"""About this much is left of the pixels' bytes when they are encoded."""


@dataclass(frozen=True)
class Grid:
    """Tiles of one size. The last in a row or column moves back, to end at the picture's edge."""

    size: Size
    overlap: int
    scaling: Geometry
    """Leads from a whole tile to the picture that is stored of it."""

    @classmethod
    def of(cls, size: Size, overlap: int, options: StoreOptions) -> Self:
        """Resize the tiles as the options ask, but never crop them."""
        resize = options.resize or size
        if isinstance(resize, int):
            return cls(
                size, overlap, Geometry.fitting(size, shorter_side_to(resize, *size), "squash")
            )
        fit: Fit = "pad" if options.fit == "pad" else "squash"
        return cls(size, overlap, Geometry.fitting(size, resize, fit))

    def corners(self, picture: Size) -> Ints:
        """List the left and top edge of each tile, row by row."""
        lefts, tops = (
            np.append(np.arange(0, length - side, side - self.overlap), max(length - side, 0))
            for length, side in zip(picture, self.size, strict=True)
        )
        return np.stack(np.meshgrid(lefts, tops), axis=-1, dtype=np.int64).reshape(-1, 2)

    def window(self, picture: Size, left: int, top: int) -> Geometry:
        """Give the move to one tile. A picture that is smaller is padded on the right and below."""
        width, height = map(min, picture, self.size)
        box = left, top, left + width, top + height
        across, down = self.scaling.scale
        inner = max(round(width * across), 1), max(round(height * down), 1)
        return Geometry(box, inner, self.scaling.size, corner=(0, 0))

    def stored_bytes(self, measures: Ints) -> Ints:
        """Guess the size of one stored tile for each row of `Measures`."""
        shares = np.where(measures[:, 3], _JPEG_SHARE, _LOSSLESS_SHARE)
        return np.asarray(math.prod(self.scaling.size) * measures[:, 2] * shares, np.int64)


class Measures(NamedTuple):
    """What a picture's header tells. The size is the one that is tiled, after any turn."""

    width: int
    height: int
    pixel_bytes: int
    is_jpeg: bool
    """Its tiles are stored as JPEGs."""
    orientation: int

    def whole(self) -> Stored:
        """Describe the picture as if it were stored whole, but with no bytes."""
        source = turned_size((self.width, self.height), self.orientation)
        geometry = Geometry.whole(source, self.orientation)
        return Stored(b"", "", self.height, self.width, source, geometry)


def measure(data: bytes, options: StoreOptions) -> Measures:
    picture = open_picture(data, options.max_pixels)
    orientation = _orientation(picture, options)
    size = turned_size((picture.width, picture.height), orientation)
    is_jpeg = options.image_format == "jpeg" if options.image_format else picture.lossy
    return Measures(*size, _pixel_bytes(picture), is_jpeg, orientation)


def cut_and_scaling(window: Geometry) -> tuple[Geometry, Geometry]:
    """Split the move to a tile in two: the one cuts, and the other scales and pads."""
    left, top, right, bottom = map(int, window.box)
    size = right - left, bottom - top
    return Geometry(window.box, size, size), replace(window, box=(0, 0, *size))


def cut_out(values: Values, window: Geometry, fill: int) -> Values:
    """Give one tile of a class map."""
    return cut_and_scaling(window)[1].mask(_within(values, window), fill)


def _within(values: "Values | _Spooled", window: Geometry) -> Values:
    left, top, right, bottom = map(int, window.box)
    return np.asarray(values[top:bottom, left:right])


@dataclass(frozen=True)
class Scene:
    """A checked and decoded picture. Any threads may cut tiles from it."""

    values: "Values | _Spooled"
    """The values are upright."""
    size: Size
    options: StoreOptions
    lossy: bool
    orientation: int
    repairs: tuple[str, ...]
    no_data: float | None
    exact: bool = False
    """The picture is a mask or depth map, whose values are never blended."""

    def tile(self, window: Geometry, *, counted: bool = False) -> Stored:
        """Store one tile. The one that is `counted` tells what was done to the whole picture."""
        options, (_, scaling) = self.options, cut_and_scaling(window)
        measured = _within(self.values, window)
        values = narrowed(measured, options.bands, options.range)
        if self.exact or scaling.scale == (1, 1):
            values = scaling.mask(values)
        else:
            values = resize_values(values, scaling, gaps_in(measured, self.no_data, options.bands))
        tile = store_values(values, replace(options, bands=None, range=None), lossy=self.lossy)
        if not counted:
            return replace(tile, converted=False)
        turn = Geometry.whole(turned_size(self.size, self.orientation), self.orientation)
        return replace(tile, geometry=turn, repairs=self.repairs)


def open_scene(data: bytes, options: StoreOptions) -> Scene:
    picture = open_picture(data, options.max_pixels)
    return _scene(picture, _orientation(picture, options), options, *_values(picture, options))


def open_second_scene(
    data: bytes, first: Stored, options: StoreOptions, exact: Exact | None
) -> Scene:
    """Decode the second picture of a pair. An `exact` one keeps its values."""
    picture = open_picture(data, options.max_pixels)
    own_size, orientation = (picture.width, picture.height), _orientation(picture, options)
    if orientation == UPRIGHT and first.geometry:
        orientation = inherited_orientation(
            own_size,
            first.source_size,
            first.geometry.orientation,
            usually_upright=options.seconds_upright,
        )
    if (size := turned_size(own_size, orientation)) != (first.width, first.height):
        raise BadPicture(
            f"it is {size[0]}x{size[1]} and the first is {first.width}x{first.height}, so they "
            "cannot be tiled alike"
        )
    if exact:
        options = replace(options, background="none", image_format="png")
    if not exact or is_deep_second(picture, options, exact):
        scene = _scene(picture, orientation, options, *_values(picture, options))
        return replace(scene, exact=bool(exact))
    with room_for(picture, 16 * picture.height * picture.width):
        values = exact_pixels(data, picture, exact, options.max_pixels)
    return replace(_scene(picture, orientation, options, values, ()), exact=True)


def _orientation(picture: Picture, options: StoreOptions) -> int:
    return picture.orientation if options.upright else UPRIGHT


def _pixel_bytes(picture: Picture) -> int:
    return Kind(picture.dtype, picture.bands).pixel_bytes


def _scene(
    picture: Picture,
    orientation: int,
    options: StoreOptions,
    values: "Values | _Spooled",
    repairs: tuple[str, ...],
) -> Scene:
    if orientation != UPRIGHT:
        values = upright_view(values[:, :], orientation)
    size = turned_size((picture.width, picture.height), orientation)
    return Scene(values, size, options, picture.lossy, orientation, repairs, picture.no_data)


def _values(picture: Picture, options: StoreOptions) -> "tuple[Values | _Spooled, tuple[str, ...]]":
    """Decode a picture. A large array never lies in memory beside the file that it came from."""
    size = picture.height * picture.width * _pixel_bytes(picture)
    if isinstance(picture, ArrayPicture) and picture.deep and size > SCENES_BYTES:
        kind = Kind.of(picture.dtype, picture.bands).narrowed(options.bands, options.range)
        # Only a view of the file's own bytes cannot be written to.
        if kind == options.kind and picture.rows(0, 2).flags.writeable:
            return _Spooled(picture), ()
    with room_for(picture, size):
        return source_values(picture, options)


class _Spooled:
    """A picture's values in a temporary file, which take slices of rows and columns."""

    def __init__(self, picture: ArrayPicture) -> None:
        self._height, self._width, self._bands = picture.height, picture.width, picture.bands
        self._dtype, self._pixel = picture.dtype, _pixel_bytes(picture)
        step = max(_STRIP_BYTES // (self._width * self._pixel), 1)
        try:
            self._file = tempfile.TemporaryFile(prefix="recordsmith-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            for top in range(0, self._height, step):
                self._file.write(picture.rows(top, top + step).data)
            self._file.flush()
        except OSError as error:
            raise Error(
                f"cannot keep a decoded picture in {tempfile.gettempdir()}: {error.strerror}. Set "
                "TMPDIR to a folder with more room."
            ) from error

    def __getitem__(self, part: tuple[slice, slice]) -> Any:
        rows, columns = range(self._height)[part[0]], range(self._width)[part[1]]
        starts = ((row * self._width + columns.start) * self._pixel for row in rows)
        data = b"".join(
            read_at(self._file.fileno(), at, len(columns) * self._pixel) for at in starts
        )
        return np.frombuffer(data, self._dtype).reshape(len(rows), len(columns), self._bands)
