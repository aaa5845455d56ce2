"""Reading the numbers of a TIFF that is no plain photograph.

Its pixels lie in *segments*: strips or tiles. Those that are not compressed are read where they
lie, and tifffile decodes all others.
"""

import io
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from recordsmith._errors import BadPicture
from recordsmith._imaging.arrays import ArrayPicture
from recordsmith._imaging.damage import blaming_the_file, damaged, ends_early, import_decoder
from recordsmith._imaging.exif import mirrors, swaps_axes, upright_view
from recordsmith._imaging.pillow import PillowPicture
from recordsmith._imaging.pixels import Values
from recordsmith._imaging.quiet import quietly
from recordsmith._imaging.tiff_pages import EXTRA_SAMPLES, STRIPS, TILES, Page, pages_of

if TYPE_CHECKING:
    from PIL.Image import Image

_FILL_ORDER, _ORIENTATION, _ROWS_PER_STRIP, _PLANAR, _PREDICTOR = 266, 274, 278, 284, 317
_TILE_WIDTH, _TILE_HEIGHT, _DEPTH, _PROFILE = 322, 323, 32997, 34675
_KINDS = {1: "u", 2: "i", 3: "f", 4: "u"}
_STRAIGHT_ALPHA = 2
_GREY, _RGB = 1, 2  # photometric interpretations
_JPEG, _ZSTANDARD = 7, 50000
_BEST_RATIO = {1: 1, 5: 4096, 8: 1040, 32946: 1040, 32773: 128, 34925: 8192, _ZSTANDARD: 1 << 16}
"""No compression, LZW, Deflate twice, PackBits, LZMA and Zstandard never shrink data further."""
_ANY_TILE = 1 << 22
"""A tile may have this many pixels, however small its picture is."""


def open_tiff(data: bytes, max_pixels: int) -> PillowPicture:
    """Leave a plain photograph to Pillow, and read any other TIFF as an array."""
    pages = pages_of(data)
    if not pages or (len(pages) == 1 and _is_for_pillow(pages[0])):
        picture = PillowPicture(data, "tiff", max_pixels)
        if picture.has_wide_samples and not pages:
            raise damaged("TIFF", "its directory is cut")
        picture.no_data = pages[0].no_data if pages else None
        if pages and _has_fourth_sample(page := pages[0]):
            with suppress(BadPicture):  # Pillow will name any damage.
                if page.number(EXTRA_SAMPLES) == _STRAIGHT_ALPHA:
                    array = Tiff(data, pages, max_pixels)
                    return array if array.deep else picture
        return picture
    return Tiff(data, pages, max_pixels)


def _has_fourth_sample(page: Page) -> bool:
    return (page.photometric, page.samples) == (_RGB, 4)


def _is_for_pillow(page: Page) -> bool:
    """Tell whether Pillow reads the page.

    It takes only the first, no big-endian BigTIFF, and in its wheel for Windows no Zstandard.
    """
    lacks_codec = page.compression == _ZSTANDARD and sys.platform == "win32"
    in_reach = not (page.index or (page.is_big and page.order == ">") or lacks_codec)
    return page.is_photograph and (
        in_reach or page.photometric not in (_GREY, _RGB) or page.bits != 8
    )


class Tiff(ArrayPicture):
    """The samples of one page, or of a page for each channel. They come upright."""

    format = "tiff"

    def __init__(self, data: bytes, pages: list[Page], max_pixels: int) -> None:
        page = pages[0]
        self._data, self._pages, self._max_pixels = data, pages, max_pixels
        turn = page.number(_ORIENTATION)
        self._turn = turn if 1 <= turn <= 8 else 1
        sides = (page.width, page.height) if swaps_axes(self._turn) else (page.height, page.width)
        super().__init__(*sides, page.samples * len(pages), _type_of(page), page.bits)
        self.profile, self.lossy = page.content(_PROFILE), page.compression == _JPEG
        self.no_data = page.no_data
        is_grey_and_one = (page.photometric, page.samples) == (_GREY, 2)
        if len(pages) == 1 and (page.declares_alpha or is_grey_and_one or _has_fourth_sample(page)):
            self._note_extra_sample(is_called_alpha=page.declares_alpha)

    def _lacks_library(self) -> bool:
        is_installed = find_spec("tifffile") and find_spec("imagecodecs")
        return not is_installed and not all(each.is_bare for each in self._planes)

    def _loaded(self) -> "Image":
        # Masks and 16-bit photographs need no extra.
        if len(self._pages) == 1 and self.bands in (1, 3) and self._lacks_library():
            with suppress(BadPicture):
                return PillowPicture(self._data, "tiff", self._max_pixels).as_stored()
        return super()._loaded()

    @cached_property
    def _planes(self) -> list["_Segments"]:
        return [_Segments(self._data, page, self._file_type) for page in self._pages]

    @cached_property
    def _by_pillow(self) -> Values | None:
        """Decode four samples of 8 bits without the extra. Pillow keeps a fourth only as alpha."""
        page = self._pages[0]
        if len(self._pages) > 1 or page.bits != 8 or not _has_fourth_sample(page):
            return None
        if not self._lacks_library():
            return None
        entry = partial(struct.pack, f"{page.order}HHIH", EXTRA_SAMPLES, 3, 1)
        data = self._data.replace(entry(0), entry(_STRAIGHT_ALPHA), 1)
        image = PillowPicture(data, "tiff", self._max_pixels).as_stored()
        return np.asarray(image) if image.mode == "RGBA" else None

    def _samples(self, top: int, bottom: int) -> Values:
        if self.bits == 8 and self._by_pillow is not None:
            return self._by_pillow[top:bottom]
        if self._turn == 1:
            return self._unturned(top, bottom)
        if swaps_axes(self._turn):
            return upright_view(self._whole, self._turn)[top:bottom]
        if mirrors(self._turn)[1]:
            top, bottom = self.height - bottom, self.height - top
        return upright_view(self._unturned(top, bottom), self._turn)

    @cached_property
    def _whole(self) -> Values:
        return self._unturned(0, self._pages[0].height)

    def _unturned(self, top: int, bottom: int) -> Values:
        first, *others = self._planes
        rows = first.rows(top, bottom)
        if not others:
            return rows
        out = np.empty((*rows.shape[:2], len(self._planes), rows.shape[2]), rows.dtype)
        out[:, :, 0] = rows
        for channel, plane in enumerate(others, 1):
            out[:, :, channel] = plane.rows(top, bottom)
        return out.reshape(*rows.shape[:2], -1)


def _type_of(page: Page) -> np.dtype[Any]:
    kind = _KINDS.get(page.sample_format)
    size = next((size for size in (1, 2, 4, 8) if 0 < page.bits <= 8 * size), 0)
    if page.number(_DEPTH, 1) > 1:
        raise BadPicture("a TIFF of a volume; save each slice as a file")
    if not page.has_one_type:
        raise BadPicture("a TIFF whose bands are of different types")
    if not kind or not size or (kind, size) == ("f", 1) or page.samples < 0:
        name = "complex numbers" if page.sample_format in (5, 6) else f"{page.bits}-bit numbers"
        raise BadPicture(f"its values are {name} of a type that no picture can hold")
    return np.dtype(f"{page.order}{kind}{size}")


class _Segments:
    """The strips or tiles of one page. The constructor proves that the file can hold them all."""

    def __init__(self, data: bytes, page: Page, file_type: np.dtype[Any]) -> None:
        self._data, self._page, self._file_type = data, page, file_type
        self._width, self._height = page.number(_TILE_WIDTH), page.number(_TILE_HEIGHT)
        self._is_tiled = bool(self._width)
        if not self._is_tiled:
            self._width = page.width
            self._height = min(page.number(_ROWS_PER_STRIP) or page.height, page.height)
        area = self._width * self._height
        if min(self._width, self._height) <= 0 or area > 4 * page.width * page.height + _ANY_TILE:
            raise damaged("TIFF", "its strips or tiles have an impossible size")
        self._layers = page.samples if page.number(_PLANAR) == 2 else 1
        self._samples = page.samples // self._layers
        self._down, self._across = -(-page.height // self._height), -(-page.width // self._width)
        self._offsets, self._lengths = map(page.numbers, TILES if self._is_tiled else STRIPS)
        self._row_bytes = (self._width * self._samples * page.bits + 7) // 8
        self.is_bare = (
            page.compression == page.number(_PREDICTOR, 1) == page.number(_FILL_ORDER, 1) == 1
            and page.bits == 8 * file_type.itemsize
        )
        self._unfinished: dict[int, Values] = {}
        self._check()

    def _check(self) -> None:
        count = self._layers * self._down * self._across
        if min(len(self._offsets), len(self._lengths)) < count or not any(self._lengths):
            raise damaged("TIFF", "it is cut, or has fewer strips or tiles than its size needs")
        ratio, end = _BEST_RATIO.get(self._page.compression), self._offsets[0]
        self._is_one_run = self.is_bare and not self._is_tiled
        for index, offset, length in zip(range(count), self._offsets, self._lengths, strict=False):
            size = self._rows_in(index) * self._row_bytes
            if offset + length > len(self._data):
                raise ends_early("TIFF", self._data)
            # GDAL leaves out a segment that holds no data, and gives it neither offset nor length.
            if (offset or length) and (min(offset, length) <= 0 or size > length * (ratio or size)):
                raise damaged("TIFF", f"strip or tile {index} is too short for its pixels")
            self._is_one_run &= offset == end and length > 0
            end = offset + size

    def _rows_in(self, index: int) -> int:
        if self._is_tiled:
            return self._height
        return min(self._height, self._page.height - index % self._down * self._height)

    def rows(self, top: int, bottom: int) -> Values:
        height, width, samples = self._page.height, self._page.width, self._page.samples
        if self._is_one_run:
            run = np.frombuffer(
                self._data, self._file_type, height * width * samples, self._offsets[0]
            )
            if self._layers == 1:
                return run.reshape(height, width, samples)[top:bottom]
            return run.reshape(samples, height, width).transpose(1, 2, 0)[top:bottom]
        out, earlier, self._unfinished = None, self._unfinished, {}
        for row in range(top // self._height, -(-bottom // self._height)):
            start = row * self._height
            low, high = max(top, start), min(bottom, start + self._height)
            for layer, column in np.ndindex(self._layers, self._across):
                index = (layer * self._down + row) * self._across + column
                part = earlier.pop(index) if index in earlier else self._segment(index)
                if high < min(start + self._height, height):
                    self._unfinished[index] = part  # The next rows will need it again.
                if out is None:  # A file that merely claims a large size has failed by now.
                    out = np.empty(
                        (bottom - top, width, samples), self._file_type.newbyteorder("=")
                    )
                left = column * self._width
                place = out[low - top : high - top, left : left + self._width]
                part = part[low - start : high - start, : place.shape[1]]
                if part.shape != (*place.shape[:2], self._samples):
                    raise damaged("TIFF", f"strip or tile {index} does not have its size")
                place[..., layer : layer + self._samples] = part
        return np.empty((0, width, samples), self._file_type) if out is None else out

    def _segment(self, index: int) -> Values:
        offset, length = self._offsets[index], self._lengths[index]
        shape = self._rows_in(index), self._width, self._samples
        if self.is_bare and length:
            return np.ndarray(shape, self._file_type, self._data, offset)
        with blaming_the_file("tiff", "tifffile"), quietly():
            if not length:
                no_data = self._page.no_data or 0.0
                return np.broadcast_to(np.array(no_data).astype(self._file_type), shape)
            return self._decode(self._data[offset : offset + length], index)

    @cached_property
    def _decode(self) -> Callable[[bytes, int], Values]:
        tifffile = import_decoder("tifffile", "tiff", "this TIFF")
        import_decoder("imagecodecs", "tiff", "this TIFF")
        # These two kinds would make tifffile go through all pages at once.
        file = tifffile.TiffFile(io.BytesIO(self._data), is_lsm=False, is_scanimage=False)
        page = file.pages[self._page.index]
        decode, tables = page.decode, page.jpegtables
        return lambda segment, index: decode(segment, index, jpegtables=tables)[0][0]
