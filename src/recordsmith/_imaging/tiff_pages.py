"""Reading a TIFF's directories, to tell a photograph from bands, and channels from other pages.

Every TIFF passes through here, so this needs no extra and takes a few microseconds.
"""

import re
import struct
from contextlib import suppress
from typing import NamedTuple

import msgspec

from recordsmith._errors import BadPicture
from recordsmith._imaging.damage import ends_early
from recordsmith._imaging.limits import MAX_BANDS

_SUBFILE_TYPE, _WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC = 254, 256, 257, 258, 259, 262
_DESCRIPTION, _SAMPLES, EXTRA_SAMPLES, _SAMPLE_FORMAT = 270, 277, 338, 339
STRIPS, TILES = (273, 279), (324, 325)  # the tags of their offsets and their lengths
_NO_DATA = 42113
_OVERVIEW_OR_MASK = 0b101
_ALPHAS = (1, 2)
_CODES = {1: "B", 2: "B", 3: "H", 4: "I", 7: "B", 8: "h", 9: "i", 16: "Q"}
_SINGLES = {
    order: {kind: struct.Struct(order + _CODES[kind]).unpack_from for kind in (3, 4)}
    for order in "<>"
}
"""Most tags hold one short or long number, which these read from the entry itself."""
_COLOURS = {0: 1, 1: 1, 2: 3}
"""The samples that a grey or RGB page has, by its photometric interpretation."""
_MOST_ENTRIES, _MOST_PAGES = 4096, 2 * MAX_BANDS


class Page:
    """One directory. Reading beyond the file's end raises `struct.error`."""

    def __init__(self, data: bytes, at: int, index: int) -> None:
        self._data, self.index, self.order = data, index, "<" if data[:2] == b"II" else ">"
        self.is_big, self._singles = b"+" in data[2:4], _SINGLES[self.order]
        count_code, self._word, size = ("Q", "Q", 8) if self.is_big else ("H", "I", 4)
        (count,) = struct.unpack_from(self.order + count_code, data, at)
        if count > _MOST_ENTRIES:
            raise struct.error
        start = at + struct.calcsize(count_code)
        stop = start + count * (4 + 2 * size)
        entries = struct.iter_unpack(f"{self.order}HH{self._word}{size}s", data[start:stop])
        self._entries = {entry[0]: entry for entry in entries}
        self.following: int = 0
        with suppress(struct.error):
            (self.following,) = struct.unpack_from(self.order + self._word, data, stop)
        self.width, self.height = self.number(_WIDTH), self.number(_HEIGHT)
        self.samples, self.bits = self.number(_SAMPLES, 1), self.number(_BITS, 1)
        self.sample_format = self.number(_SAMPLE_FORMAT, 1)
        self.compression = self.number(_COMPRESSION, 1)
        self.photometric = self.number(_PHOTOMETRIC, 1)
        self._is_cut = stop > len(data)

    def has_lost(self, *tags: int) -> bool:
        return self._is_cut or any(tag in self._entries and not self.content(tag) for tag in tags)

    def content(self, tag: int) -> bytes:
        if not (entry := self._entries.get(tag)) or entry[1] not in _CODES:
            return b""
        _, kind, count, field = entry
        if (size := count * struct.calcsize(_CODES[kind])) <= len(field):
            return bytes(field[:size])
        (at,) = struct.unpack(self.order + self._word, field)
        return self._data[at : at + size] if at + size <= len(self._data) else b""

    def numbers(self, tag: int) -> tuple[int, ...]:
        if tag not in self._entries or not (content := self.content(tag)):
            return ()
        _, kind, count, _ = self._entries[tag]
        return struct.unpack(f"{self.order}{count}{_CODES[kind]}", content)

    def number(self, tag: int, default: int = 0) -> int:
        if not (entry := self._entries.get(tag)):
            return default
        if entry[2] == 1 and (single := self._singles.get(entry[1])):
            return int(single(entry[3])[0])
        return (self.numbers(tag) or (default,))[0]

    @property
    def no_data(self) -> float | None:
        """Read GDAL's mark of samples that were not measured."""
        if _NO_DATA in self._entries:
            with suppress(ValueError):
                return float(self.content(_NO_DATA).rstrip(b"\0"))
        return None

    @property
    def form(self) -> tuple[int, ...]:
        return self.width, self.height, self.samples, self.bits, self.sample_format

    @property
    def has_one_type(self) -> bool:
        return len(set(self.numbers(_BITS))) <= 1 and len(set(self.numbers(_SAMPLE_FORMAT))) <= 1

    @property
    def declares_alpha(self) -> bool:
        """Tell whether the page is grey or RGB with one more sample, which it calls alpha."""
        colours = _COLOURS.get(self.photometric)
        return self.samples - 1 == colours and self.number(EXTRA_SAMPLES) in _ALPHAS

    @property
    def is_photograph(self) -> bool:
        """Tell whether it is grey or RGB of at most 8 bits, or has a palette, CMYK or such."""
        if self.photometric not in _COLOURS or not self.width or not self.height:
            return True
        is_colour = self.samples == _COLOURS[self.photometric] or self.declares_alpha
        return self.bits < 8 or (self.bits == 8 and self.sample_format == 1 and is_colour)


class _Shaped(msgspec.Struct):
    """What tifffile writes about an array."""

    shape: list[int]
    axes: str = ""


class _Claim(NamedTuple):
    """What a description says: how many pages there are, and which are the channels, if all are."""

    pages: int = 1
    channels: tuple[int, ...] = ()


def pages_of(data: bytes) -> list[Page]:
    """Return the page of the picture, or that of each channel, or none if the first is broken."""
    pages, is_whole = _chain(data)
    if not pages:
        return []
    description = pages[0].content(_DESCRIPTION)
    if len(pages) > 1:
        pages = [p for p in pages if not p.number(_SUBFILE_TYPE) & _OVERVIEW_OR_MASK] or pages[:1]
        largest = max(pages, key=lambda page: page.width * page.height)
        pages = [page for page in pages if not _is_thumbnail(page, largest)]
    claim = _claim(description, pages)
    first = pages[0]
    if first.is_photograph:  # A stray pointer to a next page does a photograph no harm.
        is_part = first.number(_SUBFILE_TYPE) & _OVERVIEW_OR_MASK or first.has_lost(_DESCRIPTION)
        is_cut = not is_whole and (is_part or len(pages) < claim.pages)
    else:
        is_cut = not is_whole or first.has_lost(_SAMPLE_FORMAT)
    if is_cut:
        raise ends_early("TIFF", data)
    # ImageJ gives a huge stack one directory. A page taken from a stack may keep its description.
    size = first.width * first.height * first.samples * first.bits // 8
    has_room = first.compression == 1 and len(data) >= claim.pages * size
    if len(pages) == 1 and (claim.pages <= 1 or not has_room):
        return pages
    if sorted(claim.channels) == list(range(len(pages))) and len({p.form for p in pages}) == 1:
        return [pages[index] for index in claim.channels]
    if len(claim.channels) > len(pages):
        raise BadPicture(f"a TIFF that names {claim.pages:,} channels, and has {len(pages):,}")
    count = f"{max(len(pages), claim.pages):,}{' or more' * (len(pages) >= _MOST_PAGES)}"
    raise BadPicture(
        f"a TIFF of {count} pages that are not marked as channels; save each page as a file, "
        "or mark them as the channels of an ImageJ or OME file"
    )


def _chain(data: bytes) -> tuple[list[Page], bool]:
    """Return the directories, and whether the last of them ends the chain."""
    pages: dict[int, Page] = {}
    order = "<" if data[:2] == b"II" else ">"
    try:
        (at,) = struct.unpack_from(order + ("8xQ" if b"+" in data[2:4] else "4xI"), data)
        while at and at not in pages and len(pages) < _MOST_PAGES:
            page = Page(data, at, len(pages))
            if not (page.width > 0 < page.height):
                return list(pages.values()), False
            pages[at], at = page, page.following
    except (struct.error, OverflowError):
        return list(pages.values()), False
    return list(pages.values()), True


def _is_thumbnail(page: Page, whole: Page) -> bool:
    """Not every writer marks its overviews. They have the picture's shape, at half or less."""
    skew = abs(page.width * whole.height - page.height * whole.width)
    is_small = page.width < whole.width and 2 * page.width <= whole.width + 1
    return is_small and skew <= whole.width + whole.height


def _claim(description: bytes, pages: list[Page]) -> _Claim:
    in_order = tuple(range(len(pages)))
    if description.startswith(b"ImageJ="):
        stated = dict(re.findall(rb"(?m)^(images|channels)=(\d{1,9})$", description))
        images, channels = int(stated.get(b"images", 1)), int(stated.get(b"channels", 1))
        are_channels = images == channels <= _MOST_PAGES
        return _Claim(images, tuple(range(images)) if are_channels else ())
    if len(pages) == 1 and not pages[0].following:
        return _Claim()
    if b"OME" in description:
        return _ome_claim(description, pages[0].samples)
    with suppress(msgspec.DecodeError, UnicodeError):
        shaped = msgspec.json.decode(description.rstrip(b"\0"), type=_Shaped)
        axes = "".join(a for a, size in zip(shaped.axes, shaped.shape, strict=False) if size > 1)
        if re.fullmatch("CS?Y?X?S?", axes):
            return _Claim(shaped.shape[shaped.axes.index("C")], in_order)
    return _Claim()


def _ome_claim(xml: bytes, samples: int) -> _Claim:
    def elements(name: bytes) -> list[dict[bytes, int]]:
        found = re.findall(rb"<(?:\w+:)?%s\b([^<>]*)>" % name, xml)
        numbers = (re.findall(rb"""\b(\w+)=["'](\d{1,9})["']""", each) for each in found)
        return [{key: int(value) for key, value in each} for each in numbers]

    pictures = elements(b"Pixels")
    if len(pictures) != 1 or pictures[0].get(b"SizeZ", 1) * pictures[0].get(b"SizeT", 1) != 1:
        return _Claim()
    count = min(pictures[0].get(b"SizeC", 1) // max(samples, 1), _MOST_PAGES)
    places = {each.get(b"FirstC", 0): each.get(b"IFD", 0) for each in elements(b"TiffData")}
    if len(places) != count:
        return _Claim(count, tuple(range(count)))
    # Overviews may lie between the channels, so only the order of their directories counts.
    ranks = {place: rank for rank, place in enumerate(sorted(places.values()))}
    return _Claim(count, tuple(ranks[places[channel]] for channel in sorted(places)))
