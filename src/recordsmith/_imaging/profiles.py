"""Converting a picture from its ICC colour profile to sRGB, which every reader assumes."""

import io
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recordsmith._imaging.bands import as_image, by_bands
from recordsmith._imaging.exif import Pixels
from recordsmith._imaging.former_colours import SAMPLES
from recordsmith._imaging.heic import Heic
from recordsmith._imaging.jpeg import Jpeg
from recordsmith._imaging.matrix_profiles import by_matrix
from recordsmith._imaging.pillow import PillowPicture
from recordsmith._imaging.png import Png

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageCms import ImageCmsTransform

PictureFile = Jpeg | Png | PillowPicture | Heic
_MODES = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}
"""Each colour space that a profile's header can name has this mode in Pillow."""
_MOST_CHANGE = 10
"""A profile that moves no colour further is sRGB. Those with a plain gamma of 2.2 move one by 9."""
_MOST_ROUNDING = 2


class Conversion(NamedTuple):
    """What one profile does to bands of pixels."""

    channels: int
    """The profile is for pictures with so many. A broken one has 0."""
    apply: Callable[[Pixels], Pixels] = np.asarray
    way_back: bytes = b""
    """The table for `former_colours`, if the profile can be reversed."""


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
    colours = np.atleast_3d(_transformed(transform, "RGB", SAMPLES))
    return np.broadcast_to(colours, SAMPLES.shape).tobytes()


def channels_in_file(picture: PictureFile) -> int:
    """Count a picture's colour channels before any conversion, so 4 for CMYK."""
    return 4 if isinstance(picture, PillowPicture) and picture.is_cmyk else picture.channels


class InSrgb:
    """A `Picture` that shows another after the conversion of its profile."""

    storable = False

    def __init__(self, picture: PictureFile, conversion: Conversion) -> None:
        self._picture, self._conversion = picture, conversion
        self.format, self.lossy = picture.format, picture.lossy
        self.height, self.width = picture.height, picture.width
        self.channels, self.way_back = min(picture.channels, 3), conversion.way_back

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
            return by_bands(picture.inks(shrink), 3, apply)
        if channels == 4 and isinstance(picture, PillowPicture):
            return by_bands(picture.as_stored(), 3, apply)
        return by_bands(picture.decoded(shrink), channels, apply)

    def with_alpha(self) -> "Image":
        assert not isinstance(self._picture, Jpeg)

        def convert(band: Pixels) -> Pixels:
            return np.dstack([self._conversion.apply(band[..., :3]), band[..., 3]])

        return as_image(by_bands(self._picture.with_alpha(), 4, convert))


def _transformed(transform: "ImageCmsTransform", mode: str, band: Pixels) -> Pixels:
    from PIL.Image import frombytes

    return np.asarray(transform.apply(frombytes(mode, band.shape[1::-1], band.tobytes())))
