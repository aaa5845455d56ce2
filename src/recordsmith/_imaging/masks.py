"""Reading and writing masks as picture files, whose values are classes, ids or colours."""

import struct
from collections.abc import Mapping, Sequence, Set
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from recordsmith._arrays import Ints
from recordsmith._errors import BadPicture
from recordsmith._imaging.encode import PNG_SIGNATURE, png_chunk
from recordsmith._imaging.exif import turned_upright
from recordsmith._imaging.geometry import Size
from recordsmith._imaging.limits import MAX_PIXELS, room_for
from recordsmith._imaging.picture import Picture, decode, open_picture, probe, refuse_bands
from recordsmith._imaging.pillow import PillowPicture
from recordsmith._imaging.pixels import Pixels, as_pixels

GREY = 0x010101
"""A grey level times this is its colour."""
MAX_VALUES = 4096
"""A picture with more different values is a photograph."""
_DARKEST_COLOUR = 16
"""A mask of 16 bits whose top 8 all stay under this holds numbers, and no colours to look at."""
_PLAIN_PNG = (b"\x08\x00", b"\x08\x02", b"\x08\x04", b"\x08\x06")
"""The depth and colour type of PNGs whose pixels are their values."""
Shade = tuple[int, ...]
"""The red, green and blue of a colour of 16 bits."""


class Mask(NamedTuple):
    values: NDArray[Any]
    """The shape is [height, width]. A colour is the number 0xRRGGBB."""
    kind: Literal["grey", "palette", "colour", "binary"]
    """A `binary` mask can hold nothing but 0 and 1: it has one bit, or is a JPEG."""
    palette: bytes = b""
    deep: NDArray[Any] | None = None
    """The red, green and blue of each pixel, if the colours were taken from 16 bits."""

    def distinct(self) -> list[int]:
        values = np.unique(_runs(self.values)[0])
        if len(values) > MAX_VALUES:
            raise BadPicture(f"it has {len(values):,} different values, as a photograph does")
        return list(map(int, values))

    def colours(self, values: Sequence[int]) -> list[int]:
        """Give the colours in which a viewer shows some of the values."""
        if self.kind == "palette":
            return [int.from_bytes(self.palette[3 * n : 3 * n + 3]) for n in values]
        return [n * {"colour": 1, "grey": GREY, "binary": 255 * GREY}[self.kind] for n in values]

    def areas(self, values: Sequence[int]) -> Ints:
        """Count the pixels of each `distinct` value, and in a second row those inside a patch.

        A pixel is inside if it equals its neighbours to the right and below.
        """
        runs, lengths = _runs(self.values)
        total = np.bincount(np.searchsorted(values, runs), lengths, len(values))
        borders = np.zeros(self.values.shape, bool)
        borders[:, :-1] = self.values[:, :-1] != self.values[:, 1:]
        borders[:-1] |= self.values[:-1] != self.values[1:]
        outer = np.bincount(np.searchsorted(values, self.values[borders]), None, len(values))
        return np.array([total, total - outer], np.int64)

    def shades(self, *, only_patches: bool) -> frozenset[tuple[int, Shade]]:
        """Pair each colour with the `deep` colours that became it."""
        if self.deep is None:
            return frozenset()
        packed, colours = _packed(self.deep), self.values
        if only_patches:
            inside = _in_patches(packed)
            packed, colours = packed[1:, 1:][inside], colours[1:, 1:][inside]
        runs, lengths = _runs(packed) if packed.size else (packed, packed)
        distinct, firsts = np.unique(runs, return_index=True)
        # The limit keeps a noisy mask from filling the memory.
        at = (lengths.cumsum() - lengths)[firsts[: MAX_VALUES + 1]]
        shades = distinct[: len(at), None] >> np.array([32, 16, 0]) & 0xFFFF
        # Some programs widen 8 bits by a shift, and others by repeating them.
        shades = np.where((shades % 256).any(axis=1, keepdims=True), shades, shades // 256 * 257)
        return frozenset(zip(colours.flat[at].tolist(), map(tuple, shades.tolist()), strict=True))

    def mapped(self, numbers: Mapping[int, int]) -> Pixels:
        """Replace each value by its number."""
        old, new = np.array(sorted(numbers.items())).T
        values, lengths = _runs(self.values)
        at = np.searchsorted(old, values).clip(max=len(old) - 1)
        if (old[at] != values).any():
            raise BadPicture("it has changed since it was first read")
        return np.repeat(new[at].astype(np.uint8), lengths).reshape(self.values.shape)


def read_mask(data: bytes, max_pixels: int) -> Mask:
    """Read a mask, upright by its own EXIF tag. Alpha counts only if nothing else varies."""
    picture = open_picture(data, max_pixels)
    with room_for(picture, 12 * picture.height * picture.width):
        mask = stored_values(data, picture, max_pixels)
        turn = partial(turned_upright, orientation=picture.orientation)
        deep = None if mask.deep is None else turn(mask.deep)
        return mask._replace(values=turn(mask.values), deep=deep)


def mask_numbers(mask: Any, size: Size) -> Pixels:
    """Give a record's mask or class map, a file or an array, as [height, width] of this size."""
    if (own := size_of(mask)) and own != size:
        raise BadPicture(f"it has {own[0]}×{own[1]} pixels, and its picture {size[0]}×{size[1]}")
    if isinstance(mask, bytes):
        mask, kind, *_ = read_mask(mask, MAX_PIXELS)
        if kind == "colour":
            mask, tint = np.divmod(mask, GREY)
            if tint.any():
                raise BadPicture("it holds colours, not numbers")
    if np.shape(mask) not in (size[::-1], (*size[::-1], 1)) or mask.dtype.kind not in "biu":
        raise BadPicture(f"expected a picture or whole numbers, {size[0]}×{size[1]} of them")
    if mask.dtype != np.uint8 and not 0 <= mask.min() <= mask.max() <= 255:
        raise BadPicture(f"its numbers, {mask.min()} to {mask.max()}, do not fit in 8 bits")
    return np.asarray(mask, np.uint8).reshape(size[::-1])


def size_of(picture: Any) -> Size | None:
    """Give the size of a picture file or of an array of pixels, and None for any other value."""
    if isinstance(picture, np.ndarray) and picture.ndim > 1 and picture.size:
        return picture.shape[1], picture.shape[0]
    header = probe(picture) if isinstance(picture, bytes) else None
    return (header.width, header.height) if header and header.width and header.height else None


def grey_values(file: bytes) -> Pixels:
    """Decode a mask or a class map to the [height, width] values that TensorFlow gives."""
    return decode(file, channels=1)[..., 0]


def pixel_counts(values: Pixels) -> dict[int, int]:
    """Count the pixels of each value."""
    counts = np.bincount(*_runs(values))
    return {value: int(counts[value]) for value in np.flatnonzero(counts).tolist()}


def encode_mask(values: Pixels) -> bytes:
    """Write an 8-bit grey PNG. For flat regions, bare runs are both fastest and smallest."""
    height, width = values.shape
    rows = np.zeros((height, 1 + width), np.uint8)
    rows[:, 1:] = values
    deflater = zlib_ng.compressobj(1, strategy=zlib_ng.Z_RLE)
    header = png_chunk(b"IHDR", struct.pack(">IIB4x", width, height, 8))
    pixels = png_chunk(b"IDAT", deflater.compress(rows) + deflater.flush())
    return b"".join([PNG_SIGNATURE, header, pixels, png_chunk(b"IEND", b"")])


def palettes_differ(pairs: Set[tuple[int, int]]) -> bool:
    """Tell whether some files' pairs of an index and its colour contradict each other.

    An optimiser gives each file a palette of its own, whose indices mean nothing.
    """
    return len(pairs) > max(len(dict(pairs)), len({colour for _, colour in pairs}))


def stored_values(data: bytes, picture: Picture, max_pixels: int) -> Mask:
    """Read a mask as its pixels lie. The caller reserves the memory."""
    refuse_bands(picture)
    deep = picture if picture.dtype == "uint16" else None
    if picture.lossy:
        # Rounding up keeps the small class numbers of a deep file from passing for black.
        levels = np.ceil(deep.values() / 2 ** (deep.bits - 8)) if deep else picture.decoded()
        return Mask(_two_classes(as_pixels(levels)[..., :3], picture.format), "binary")
    if picture.format == "png" and data[24:26] not in _PLAIN_PNG:
        picture.check()
        picture = PillowPicture(data, "png", max_pixels)
    if isinstance(picture, PillowPicture):
        image = picture.as_stored()
        if image.mode in ("P", "PA"):
            palette = bytes(image.getpalette() or ()).ljust(768, b"\0")
            return Mask(np.atleast_3d(np.asarray(image))[..., 0], "palette", palette)
        if image.mode == "1":
            return Mask(np.asarray(image.convert("L")) >> 7, "binary")
        if image.mode.startswith(("I", "F")):
            return Mask(_whole_numbers(np.asarray(image)), "grey")
        pixels = as_pixels(image.convert("L" if picture.channels == 1 else "RGB"))
        if picture.format == "png" and data[24] < 8:  # Pillow stretches 2 and 4 bits to 8.
            pixels = pixels // (255 // (2 ** data[24] - 1))
    else:
        pixels = as_pixels(picture.decoded())
    samples = deep.values()[..., : deep.channels] if deep else None
    if samples is not None:
        pixels = _deep_colours(samples, pixels)
    if picture.format == "png" and data[25] in (4, 6) and (pixels == pixels[0, 0]).all():
        alpha = np.asarray(PillowPicture(data, "png", max_pixels).as_stored().getchannel("A"))
        if alpha.min() < 255:
            return Mask(alpha, "grey")
    if pixels.shape[2] == 1:
        return Mask(pixels[..., 0], "grey")
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
    return Mask(red << 16 | green << 8 | blue, "colour", deep=samples)


def _deep_colours(values: NDArray[Any], top_bits: Pixels) -> NDArray[Any]:
    """Give the colours of a mask of 16 bits, or its numbers if the top 8 would lose those."""
    if not (values % 257).any():  # It was made from 8 bits.
        return top_bits
    if (values == values[..., :1]).all():
        return values[..., :1].astype(np.int32)
    if values.max() < 256:
        return values
    inside = _in_patches(_packed(values))
    before, after = (len(np.unique(_packed(each[1:, 1:][inside]))) for each in (values, top_bits))
    if after < before or top_bits.max() < _DARKEST_COLOUR:
        raise BadPicture(
            "its colours of 16 bits are too dark or too alike to be told apart in 8; save the "
            "masks with 8 bits, or as grey class numbers"
        )
    return top_bits


def _packed(pixels: NDArray[Any]) -> Ints:
    """Make one number of each pixel's three samples of up to 16 bits."""
    return np.asarray(pixels @ np.array([1 << 32, 1 << 16, 1], np.int64))


def _in_patches(values: Ints) -> NDArray[np.bool_]:
    """Find in `values[1:, 1:]` what is no soft edge, whose pixels may come close to any colour."""
    return np.asarray((values[1:, 1:] == values[:-1, 1:]) & (values[1:, 1:] == values[1:, :-1]))


def _whole_numbers(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "f" and not (np.abs(values) < 2**31).all():
        raise BadPicture("it holds floating-point values that are no whole numbers")
    if ((numbers := values.astype(np.int32)) != values).any():
        raise BadPicture("it holds fractions, and not whole numbers")
    return numbers


def _two_classes(pixels: Pixels, format: str) -> Pixels:
    """Cut a lossy mask at 128. Compression only blurs edges, so flat grey is a third class."""
    low, high = pixels.min(axis=2), pixels.max(axis=2)
    between = (high >= 32) & (low < 224)
    for _ in range(3):
        between = between[1:] & between[:-1]
        between = between[:, 1:] & between[:, :-1]
    if np.count_nonzero(between) > 0.002 * low.size or 0 < high.max() < 128:
        raise BadPicture(
            f"a {format.upper()} that is not plain black and white, so its classes cannot be told "
            "apart exactly; save the masks as PNG"
        )
    return np.asarray(high >= 128, np.uint8)


def _runs(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the value and the length of each run, of which a mask has few."""
    flat = values.reshape(-1)
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return flat[starts], np.diff(starts, append=len(flat))
