"""Opening and decoding a picture of any format, which its first bytes tell and never its name."""

import re
import zlib
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

from recordsmith._errors import BadPicture
from recordsmith._imaging.avif import open_avif
from recordsmith._imaging.exif import tiff_tags
from recordsmith._imaging.heic import Heic
from recordsmith._imaging.jpeg import Jpeg
from recordsmith._imaging.jpeg2000 import open_jpeg2000
from recordsmith._imaging.limits import MAX_PIXELS, check_size, room_for
from recordsmith._imaging.npy import NPY_START, Npy
from recordsmith._imaging.pillow import PillowPicture
from recordsmith._imaging.pixels import Pixels, Spare, Values, as_pixels, with_channels
from recordsmith._imaging.png import Png
from recordsmith._imaging.ppm import open_ppm
from recordsmith._imaging.tiff_bands import open_tiff

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURE_SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in (
        "jpg jpeg jpe jfif jif mpo png apng gif webp bmp dib tif tiff avif",
        "ppm pgm pbm pnm jp2 j2k heic heif hif",
        # These cannot be read. They count as pictures so that they are reported, not passed over.
        "jxl 3fr arw cr2 cr3 crw dng nef nrw orf pef raf rw2 srw x3f",
    )
    for suffix in suffixes.split()
)

# The first match counts. A group's name is the format's, as Pillow spells it if it reads it.
_READABLE = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)"
    rb"|(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<gif>GIF8[79]a)"
    rb"|(?P<webp>RIFF....WEBP)"
    rb"|(?P<bmp>BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<avif>....ftyp(?:avi[fs]|m[is]f1(?:....){1,6}avi[fs]))"
    rb"|(?P<heic>....ftyp(?:he[iv][cxms]|m[is]f1))"
    rb"|(?P<ppm>P[1-6]\s+[#\d])"
    rb"|(?P<jpeg2000>\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51)",
    re.DOTALL,
)
_RAW = "a camera RAW file"
_UNREADABLE = {
    _RAW: rb"....ftypcrx |II\x1a\0\0\0HEAPCCDR|FUJIFILMCCD-RAW|IIR[OS]|MMOR|IIU\0|FOVb",
    "a JPEG XL picture": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "an SVG drawing": rb"(?:<\?xml.*)?<svg",
}
_NOT_DECODED = {
    "a DICOM file": rb".{128}DICM|\x08\0[\0\x05\x08]\0(?:UL|CS|.\0\0\0)",  # Some lack a preamble.
    "a NIfTI file": rb".{344}n[i+]1\0|....n[i+]2\0\r\n",
    "a video": (
        rb"....ftyp(?:iso[m2-6]|mp4|qt  |M4V |avc1|3gp)|RIFF....AVI |\x1a\x45\xdf\xa3"
        rb"|\0...(?:wide|moov)|\0\0\x01\xba|FLV\x01|\x30\x26\xb2\x75"  # QuickTime, MPEG, Flash, WMV
    ),
}
_CUSTOM_EXAMPLE = "see the Custom example in docs/science.md"
_NOT_PICTURES = {
    "an empty file": rb"\Z",
    "a file that starts with nothing but zeros": rb"\0+\Z",
    "a Git LFS pointer (run git lfs pull)": rb"version https://git-lfs",
    "an HTML page": rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<.*)?<(?:!doctype html|html|head|body)\b",
    "an XML document": rb"<\?xml",
    "a PDF document": rb"%PDF-",
    "a zip archive": rb"PK\x03\x04",
    "text": rb"[\t\n\r -~]+\Z",
}
_SUBFILE_TYPE, _PHOTOMETRIC, _MAKE, _SUB_IMAGES, _DNG_VERSION = 254, 262, 271, 330, 50706
_SENSOR_MOSAIC = 32803


class Header(NamedTuple):
    format: str
    height: int
    width: int


class Picture(Protocol):
    """A picture file. Its constructor reads only the header."""

    format: str
    height: int
    width: int
    channels: int
    lossy: bool
    storable: bool
    """TensorFlow reads this kind of file, both as grey and as colour."""
    dtype: str
    """The type of `values`: uint8, uint16, int16 or float32."""
    bits: int
    """The bits of a sample in the file, if that is `lossy` or `deep`."""
    no_data: float | None
    """The value that marks samples which were not measured, if the file declares one."""

    @property
    def bands(self) -> int:
        """Count the bands of `values`. Alpha is none."""

    @property
    def deep(self) -> bool:
        """Tell whether the picture is anything but 8-bit grey or RGB."""

    @property
    def spare_sample(self) -> Spare | None:
        """Say what a sample after the colours looks like, unless it may be a measurement."""

    def values(self) -> Values:
        """Check and decode to the true numbers."""

    @property
    def orientation(self) -> int: ...

    def memory(self, shrink: int = 1) -> int:
        """Estimate the bytes that the decoder needs, with its own copy of the pixels."""

    def check(self) -> None:
        """Raise `BadPicture` unless the whole file decodes."""

    def decoded(self, shrink: int = 1) -> "Pixels | Image":
        """Check and decode to grey or RGB. A JPEG comes `shrink` (2, 4 or 8) times smaller.

        What Pillow has decoded stays an image of mode L or RGB, since an array would be a copy.
        """


def open_picture(data: bytes, max_pixels: int) -> Picture:
    picture = _header(data, max_pixels)
    check_size(picture, max_pixels)
    return picture


def probe(data: bytes) -> Header | None:
    """Read only the header, or return None if the file is no picture."""
    if not format_of(data):
        return None
    try:
        picture = _header(data, MAX_PIXELS)
    except BadPicture:
        return None
    return Header(picture.format, picture.height, picture.width)


def decode(data: bytes, channels: int = 3, max_pixels: int = MAX_PIXELS) -> Pixels:
    """Decode to TensorFlow's pixels, with 1 or 3 channels. An EXIF rotation is ignored."""
    picture = open_picture(data, max_pixels)
    with room_for(picture, 3 * picture.height * picture.width):
        return pixels_of(picture, channels)


def refuse_bands(picture: Picture) -> None:
    """Raise unless the picture is grey or has colours of an agreed range, so nothing is dropped."""
    is_colour = picture.dtype.startswith("uint") and (picture.bands == 3 or picture.spare_sample)
    if picture.bands != 1 and not is_colour:
        raise BadPicture(f"{picture.bands} bands of {picture.dtype}, and not grey or colour")


def pixels_of(picture: Picture, channels: int) -> Pixels:
    if channels == 1 and isinstance(picture, Jpeg) and picture.storable:
        return picture.luma()
    return with_channels(as_pixels(picture.decoded()), channels)


def _header(data: bytes, max_pixels: int) -> Picture:
    match format_of(data):
        case "jpeg":
            return Jpeg(data)
        case "png":
            return Png(data)
        case "heic":
            return Heic(data)
        case "tiff":
            return open_tiff(data, max_pixels)
        case "ppm":
            return open_ppm(data, max_pixels)
        case "jpeg2000":
            return open_jpeg2000(data, max_pixels)
        case "avif":
            return open_avif(data, max_pixels)
        case None if data.startswith(NPY_START):
            return Npy(data)
        case None:
            raise BadPicture(why_unreadable(data))
        case format:
            return PillowPicture(data, format, max_pixels)


def format_of(data: bytes) -> str | None:
    """Name the format, such as "jpeg", or return None if it cannot be read."""
    match = _READABLE.match(data)
    if not match or (match.lastgroup == "tiff" and _is_raw_tiff(data)):
        return None
    return match.lastgroup


def describe(data: bytes) -> str:
    """Say what an unexpected file is, such as "an HTML page"."""
    kind = _first_match(_UNREADABLE | _NOT_DECODED | _NOT_PICTURES, data)
    return kind or f"data that starts {data[:8].hex(' ')}"


def why_unreadable(data: bytes) -> str:
    if picture := _RAW if _is_raw_tiff(data) else _first_match(_UNREADABLE, data):
        return f"{picture}, which must first be converted to JPEG or PNG"
    if reason := why_not_decoded(data):
        return reason
    if data[1:4] == b"PNG" or data[12:16] == b"IHDR":
        return "PNG is damaged: its signature is altered, as by a transfer in text mode"
    return f"{describe(data)}, not an image"


def why_not_decoded(start: bytes) -> str | None:
    """Explain a file of a kind that needs the user's own decoder."""
    kind = _first_match(_NOT_DECODED, _unzipped_start(start))
    return kind and f"{kind}, which recordsmith does not decode; {_CUSTOM_EXAMPLE}"


def _unzipped_start(data: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj(31).decompress(data[:4096], 512)
    return data


def _is_raw_tiff(data: bytes) -> bool:
    """Most RAW files are TIFFs, of which Pillow would read only the thumbnail."""
    if not data.startswith((b"II*\0", b"MM\0*")):
        return False
    tags = tiff_tags(data)
    thumbnail_first = tags.get(_SUBFILE_TYPE) == 1 and _MAKE in tags and _SUB_IMAGES in tags
    return (
        data.startswith(b"CR\2", 8)
        or thumbnail_first
        or _DNG_VERSION in tags
        or tags.get(_PHOTOMETRIC) == _SENSOR_MOSAIC
    )


def _first_match(kinds: dict[str, bytes], data: bytes) -> str | None:
    start = data[:512]
    return next((kind for kind, sign in kinds.items() if re.match(sign, start, re.DOTALL)), None)
