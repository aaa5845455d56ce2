"""A sketch of a picture: the 200 bytes that tell which others it may be a copy of.

A colour profile is ignored, since most programs that resize a picture drop or keep it unread.
For the same reason, a picture that a build has converted to sRGB gets its former colours back.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from recordsmith import _native
from recordsmith._errors import BadPicture
from recordsmith._imaging.alpha import MayHaveAlpha, is_transparent
from recordsmith._imaging.arrays import ArrayPicture
from recordsmith._imaging.exif import mirrors, swaps_axes
from recordsmith._imaging.geometry import Geometry
from recordsmith._imaging.limits import room_for
from recordsmith._imaging.picture import Picture, open_picture
from recordsmith._imaging.pixels import STRIP_PIXELS, Pixels, Values, as_pixels, by_strips, strips
from recordsmith._imaging.png import Png
from recordsmith._imaging.profiles import restored, table_in
from recordsmith._imaging.resize import resize_values

_DEEP_SIDE = 1536
"""A larger deep picture is reduced to this, so that it is never held twice."""
_NEAR_WHITE = 200

Content = bytes | Pixels
"""A picture is given as a file, or as pixels."""
Sketches = NDArray[np.void]

SIDE, _COLOUR_SIDE = 12, 4
GREYS = SIDE * SIDE
MANY_COLOURS = 33
SKETCH = np.dtype(
    [
        ("content", "<i8"),  # a hash of the file, or of a deep picture's values, over 0
        ("bytes", "<i8"),
        ("size", "<i4", 2),  # the height and the width as they are stored
        ("orientation", "u1"),
        ("lossy", "?"),
        ("colours", "u1"),  # up to MANY_COLOURS, and 0 if the picture cannot be decoded
        ("thumbnail", "u1", GREYS + 2 * _COLOUR_SIDE**2),  # upright: the greys, then Cb and Cr
    ]
)
_SAMPLES_A_CELL = 3
_BYTES_AT_ONCE = 512 << 10
"""Files of this total size stay in the processor's cache, and the next ones reuse their memory."""
_Facts = tuple[int, int, tuple[int, ...], int, bool]
"""The first fields of a sketch."""


class Depth(NamedTuple):
    """What 8 bits do not tell of a picture that has more."""

    window: tuple[float, int] | None
    """Black stands for this value, and white for 2 to this power more.

    Without a window, 8 bits show too little, and only a picture of equal values is a copy.
    """
    digest: int
    """A hash of the true values."""
    flat: bool


class Appearance(NamedTuple):
    pixels: Pixels
    """The pixels lie as the file stores them, whatever its EXIF tag says."""
    depth: Depth | None = None
    rough: bool = False
    """The colours from before a conversion are restored, but for those that sRGB lacks."""


def is_plain(data: bytes, picture: Picture) -> bool:
    """Tell whether a file looks as it decodes: a JPEG, or an opaque PNG of 8 bits."""
    if table_in(data):
        return False
    if isinstance(picture, Png):
        return not picture.deep and not is_transparent(picture)
    return picture.format == "jpeg"


@contextmanager
def appearance(data: bytes, picture: Picture, step: int = 1) -> Iterator[Appearance]:
    """Decode a picture within the budget of memory. Only a JPEG can come `step` times smaller."""
    # RGBX is compared as the photograph that it shows.
    deep = picture.deep and not (picture.dtype == "uint8" and picture.spare_sample)
    transparent = picture if not deep and is_transparent(picture) else None
    with room_for(picture, 12 * picture.height * picture.width // step**2, step):
        if transparent:
            yield Appearance(_blended(transparent))
        elif deep:
            yield _deep(picture)
        elif picture.storable and (table := table_in(data)):
            yield Appearance(restored(as_pixels(picture.decoded(step)), table), rough=True)
        else:
            yield Appearance(as_pixels(picture.decoded(step)))


def _blended(picture: MayHaveAlpha) -> Pixels:
    """Put a picture in front of white, or of black if what is visible is near white."""
    from PIL.Image import new

    front = picture.with_alpha()
    counts = front.convert("L").histogram(front.getchannel("A"))
    light = sum(level * count for level, count in enumerate(counts)) > _NEAR_WHITE * sum(counts)
    canvas = new("RGB", front.size, "black" if light else "white")
    canvas.paste(front, mask=front)
    return as_pixels(canvas)


def _strips_of(picture: Picture) -> Iterator[Values]:
    """Give the values from the top down. An array's are never all in memory beside its file."""
    if not isinstance(picture, ArrayPicture):
        return strips(picture.values())
    rows = max(STRIP_PIXELS // picture.width, 1)
    return (picture.rows(top, top + rows) for top in range(0, picture.height, rows))


def _squashed(values: Values, width: int, height: int) -> Values:
    if (own := (values.shape[1], len(values))) == (width, height):
        return values
    return resize_values(values, Geometry.fitting(own, (width, height), "squash"))


def _deep(picture: Picture) -> Appearance:
    """Spread the values in use over 8 bits. Scaling by a power of two is exact, also for floats."""
    height, width, bands = picture.height, picture.width, picture.bands
    longer = max(width, height, _DEEP_SIDE)
    across, down = (max(side * _DEEP_SIDE // longer, 1) for side in (width, height))
    digest = xxhash.xxh3_64(seed=width << 16 | bands)
    narrow, top = np.empty((height, across, bands), picture.dtype), 0
    low, high = math.inf, -math.inf
    first, flat = None, True
    for values in _strips_of(picture):
        narrow[top : top + len(values)] = _squashed(values, across, len(values))
        top += len(values)
        strip = _canonical(values)
        first = strip[:1, :1].view(np.uint32) if first is None else first
        digest.update(strip.data)
        flat = flat and bool((strip.view(np.uint32) == first).all())
        known = strip[np.isfinite(strip)] if values.dtype.kind == "f" else strip
        if known.size:
            low, high = min(low, float(known.min())), max(high, float(known.max()))
    low, high = (low, high) if low <= high else (0, 0)
    power = math.frexp(high - low)[1]
    while (black := low - low % 2.0 ** (power - 1)) + 2.0**power <= high and high > low:
        power += 1

    def levels(strip: Values) -> Values:
        thirds = np.array_split(strip, 3 if bands > 2 else 1, axis=2)
        with np.errstate(invalid="ignore"):
            means = np.dstack([part.mean(axis=2, dtype=np.float64) for part in thirds])
        return np.asarray(np.fmin(np.fmax(np.ldexp(means - black, 8 - power), 0), 255))

    pixels = by_strips(_squashed(narrow, across, down), 3 if bands > 2 else 1, levels)
    # A hot pixel, or a value that stands for none, can leave all else a single level.
    is_clear = _native.count_colours(pixels) >= MANY_COLOURS
    window = (black, power) if is_clear else None
    return Appearance(pixels, Depth(window, digest.intdigest(), flat))


def _canonical(values: Values) -> Values:
    """Give equal numbers equal bytes, whatever their type, their sign of 0 or their kind of NaN."""
    numbers = values.astype("<f4", order="C")
    if values.dtype.kind == "f":
        numbers[np.isnan(numbers)] = np.nan
        numbers += 0
    return numbers


def sketches_of(contents: Iterable[Content], max_pixels: int) -> tuple[Sketches, NDArray[np.bool_]]:
    """Sketch one or more pictures. Also tell which files were read to their ends and are sound."""
    parts = [_look_at(part, max_pixels) for part in _in_parts(contents)]
    facts, small, colours, sound = zip(*parts, strict=True)
    columns = zip(*(each for part in facts for each in part), strict=True)
    sketches = np.zeros(sum(map(len, facts)), SKETCH)
    for name, column in zip(SKETCH.names or (), columns, strict=False):
        sketches[name] = column
    sketches["colours"] = np.concatenate(colours)
    sketches["thumbnail"] = turned(_packed(np.concatenate(small)), sketches["orientation"])
    return sketches, np.concatenate(sound)


def are_drawn(sketches: Sketches) -> NDArray[np.bool_]:
    """Tell which pictures have only a few flat colours, as a mask has."""
    return (sketches["colours"] > 0) & (sketches["colours"] < MANY_COLOURS)


def turned(thumbnails: Pixels, orientations: NDArray[np.uint8]) -> Pixels:
    """Turn each thumbnail as its EXIF orientation asks, in place."""
    for orientation in set(orientations.tolist()) - {1}:
        rows, places = orientations == orientation, np.arange(thumbnails.shape[1])
        across, down = (-1 if mirrored else 1 for mirrored in mirrors(orientation))
        order = []
        for grid in places[:GREYS].reshape(SIDE, SIDE), places[GREYS:].reshape(_COLOUR_SIDE, -1, 2):
            grid = grid.swapaxes(0, 1) if swaps_axes(orientation) else grid
            order.append(grid[::down, ::across].ravel())
        thumbnails[rows] = thumbnails[rows][:, np.concatenate(order)]
    return thumbnails


def decoding_step(picture: Picture, height: int, width: int) -> int:
    """Tell how many times smaller a picture can be decoded for a grid of this size."""
    if picture.format != "jpeg":
        return 1
    cell = min(picture.height // height, picture.width // width)
    return next((step for step in (8, 4, 2) if _SAMPLES_A_CELL * step <= cell), 1)


def _in_parts(contents: Iterable[Content]) -> Iterator[list[Content]]:
    part, size = [], 0
    for content in contents:
        part.append(content)
        if (size := size + len(content)) >= _BYTES_AT_ONCE:
            yield part
            part, size = [], 0
    if part:
        yield part


def _look_at(
    contents: Sequence[Content], max_pixels: int
) -> tuple[list[_Facts], Pixels, list[int], list[bool]]:
    """Return the pictures' facts, thumbnails and numbers of colours, and which are sound."""
    facts: list[_Facts] = [(0, 0, (0, 0), 1, False)] * len(contents)
    opened: dict[int, tuple[bytes, Picture]] = {}
    offered = [b""] * len(contents)
    for row, data in enumerate(contents):
        if isinstance(data, np.ndarray):
            digest = xxhash.xxh3_64_intdigest(data.tobytes(), seed=data.shape[1])
            facts[row] = digest >> 1 | 1, data.size, data.shape[:2], 1, False
            continue
        with suppress(BadPicture):
            picture, digest = open_picture(data, max_pixels), xxhash.xxh3_64_intdigest(data)
            size = picture.height, picture.width
            facts[row] = digest >> 1 | 1, len(data), size, picture.orientation, picture.lossy
            offered[row] = data if is_plain(data, picture) else b""
            opened[row] = data, picture
    small = np.zeros((len(contents), SIDE, SIDE, 3), np.uint8)
    colours = _native.thumbnail_files(offered, small)
    sound = list(map(bool, colours))
    for row, data in enumerate(contents):
        if isinstance(data, np.ndarray):
            colours[row] = _shrink_pixels(data, small[row])
        elif not sound[row] and row in opened:
            with suppress(BadPicture):
                colours[row], depth = _shrink_file(*opened.pop(row), small[row])
                if depth:  # Equal values are copies at once, however many thumbnails are alike.
                    facts[row] = depth.digest >> 1 | 1, *facts[row][1:]
    return facts, small, colours, sound


def _shrink_pixels(pixels: Pixels, out: Pixels) -> int:
    pixels = np.ascontiguousarray(pixels)
    _native.shrink(pixels, pixels.shape[1], pixels.shape[0], 1, out)
    return _native.count_colours(pixels)


def _shrink_file(data: bytes, picture: Picture, out: Pixels) -> tuple[int, Depth | None]:
    for step in decoding_step(picture, SIDE, SIDE), 1:
        with appearance(data, picture, step) as (pixels, depth, _):
            width, height = pixels.shape[1::-1] if depth else (picture.width, picture.height)
            _native.shrink(pixels, width, height, step, out)
            colours = _native.count_colours(pixels)
        if depth:
            return 1 if depth.flat else max(colours, 2), depth
        if colours > 1 or step == 1:  # Only all its pixels tell that a picture is flat.
            break
    return colours, None


def _packed(small: Pixels) -> Pixels:
    each = SIDE // _COLOUR_SIDE
    patches = small[..., 1:].reshape(len(small), _COLOUR_SIDE, each, SIDE, 2).sum(2, np.uint16)
    chroma = (sum(patches[:, :, at::each] for at in range(each)) + each**2 // 2) // each**2
    parts = small[..., 0], np.asarray(chroma, np.uint8)
    return np.hstack([part.reshape(len(small), -1) for part in parts])
