"""The formats that are always converted, read by Pillow: GIF, WebP, BMP, TIFF, AVIF and others."""

import io
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from recordsmith._imaging.exif import Pixels, orientation_in
from recordsmith._imaging.limits import BadPicture
from recordsmith._imaging.quiet import quietly
from recordsmith._text import printable

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

T = TypeVar("T")

_TIFF_BITS = 258
_limit_lock = threading.Lock()


class PillowPicture:
    storable = False

    def __init__(self, data: bytes, format: str, max_pixels: int) -> None:
        self.format, self._data, self._max_pixels = format, data, max_pixels
        # Not Image.open, which would apply Pillow's own limit on pixels.
        plugin = {"jpeg2000": "Jpeg2K", "webp": "WebP"}.get(format, format.title())
        reader = getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile")
        with self._reading():
            self._image: ImageFile = self._within_our_limit(lambda: reader(io.BytesIO(data)), 0)
        self.width, self.height = self._image.size
        self.channels = 1 if self._image.mode.partition(";")[0] in ("1", "L", "LA", "I", "F") else 3
        self.lossy = (
            format == "avif"
            or "jpeg" in str(self._image.info.get("compression"))
            or (format == "webp" and _lossy_webp(data))
        )

    @property
    def orientation(self) -> int:
        # Pillow turns a TIFF upright as it reads, and gives it no such entry.
        return orientation_in(self._image.info.get("exif", b""))

    def check(self) -> None:
        with self._reading():
            load = self._load_tiff if self.format == "tiff" else self._image.load
            self._within_our_limit(load, self.height * self.width)

    def pixels(self, shrink: int = 1) -> Pixels:
        self.check()
        image = self._image
        if image.mode.startswith(("I", "F")):
            return self._eight_bits(np.asarray(image))[..., None]
        image.info.pop("transparency", None)
        with self._reading():
            return np.atleast_3d(np.array(image.convert("L" if self.channels == 1 else "RGB")))

    def _load_tiff(self) -> None:
        # This import is late because it loads Pillow and installs a handler in libtiff.
        from recordsmith._imaging.tiff import check_tiff, refuse_reported_damage

        try:
            self._image.load()
        except OSError:
            refuse_reported_damage()  # Pillow's own message is only a number.
            raise
        check_tiff(self._data, getattr(self._image, "tag_v2", {}), self._max_pixels)

    def _eight_bits(self, values: np.ndarray) -> Pixels:
        if self._image.mode.startswith("I;16") or (self._image.mode, self.format) == ("I", "ppm"):
            bits: int = getattr(self._image, "tag_v2", {}).get(_TIFF_BITS, [16])[0]
            return np.asarray(values >> bits - 8, np.uint8)
        # Floats and signed or 32-bit integers have no agreed white.
        values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
        black, white = min(values.min(), 0), values.max()
        if not black and white <= 255:
            white = 1 if white <= 1 and self._image.mode == "F" else 255
        scaled: Pixels = np.rint((values - black) * 255 / (white - black or 1)).astype(np.uint8)
        return scaled

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with quietly():
                yield
        except (BadPicture, MemoryError):
            raise
        except Exception as error:  # Pillow's plugins raise many kinds for a damaged file
            name = self.format.upper()
            raise BadPicture(
                f"{name} is damaged, or of a kind that Pillow cannot read: {printable(str(error))}"
            ) from error

    def _within_our_limit(self, step: Callable[[], T], pixels: int) -> T:
        """Pillow's limit belongs to the whole process: lift it only while one picture needs it."""
        from PIL import Image

        if pixels <= (Image.MAX_IMAGE_PIXELS or pixels):
            with suppress(Image.DecompressionBombError):
                return step()
        with _limit_lock:
            theirs = Image.MAX_IMAGE_PIXELS
            Image.MAX_IMAGE_PIXELS = theirs and max(theirs, self._max_pixels)
            try:
                return step()
            finally:
                Image.MAX_IMAGE_PIXELS = theirs


def _lossy_webp(data: bytes) -> bool:
    at = 12
    while at + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, at)
        if name in (b"VP8 ", b"VP8L"):
            return bool(name == b"VP8 ")
        # A frame of an animation holds its own chunks, after 16 bytes.
        at += 8 + (16 if name == b"ANMF" else length + length % 2)
    return False
