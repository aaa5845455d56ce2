"""Choosing a record's picture bytes: the file itself if possible, or a conversion."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from recordsmith._imaging.bands import as_pixels
from recordsmith._imaging.encode import encode_jpeg, encode_jpeg_as_tensorflow, encode_png
from recordsmith._imaging.exif import turned_upright
from recordsmith._imaging.geometry import UPRIGHT, Fit, Geometry, Size, shorter_side_to, turned_size
from recordsmith._imaging.limits import check_storable
from recordsmith._imaging.memory import room_for
from recordsmith._imaging.picture import Picture, open_picture
from recordsmith._imaging.resize import resized, room_to_resize


@dataclass(frozen=True)
class Stored:
    data: bytes
    format: str
    height: int
    width: int
    source_size: Size
    """The file that was given holds pixels of this width and height, whatever its EXIF tag says."""
    geometry: Geometry | None = None
    """It is None if the pixels stayed where they were."""
    converted: bool = False
    """The picture was encoded anew."""

    @property
    def turned(self) -> bool:
        return self.geometry is not None and self.geometry.orientation != UPRIGHT


def store_any(
    data: bytes,
    *,
    full_check: bool,
    resize: int | tuple[int, int] | None,
    fit: Fit,
    image_format: Literal["jpeg", "png"] | None,
    quality: int,
    upright: bool,
    max_pixels: int,
) -> Stored:
    """Store as JPEG or PNG. `resize` is the shorter side, or the upright width and height."""
    picture = open_picture(data, max_pixels)
    orientation = picture.orientation if upright else 1
    own_size = picture.width, picture.height
    size = upright_size = turned_size(own_size, orientation)
    if isinstance(resize, int):
        size, fit = shorter_side_to(resize, *upright_size), "squash"
    elif resize:
        size = resize
    # A JPEG is encoded again when JPEG is asked for, since its quality may differ.
    as_asked = image_format is None or image_format == picture.format == "png"
    if picture.storable and as_asked and orientation == UPRIGHT and size == own_size:
        return _unchanged(data, picture, full_check)

    format = image_format or ("jpeg" if picture.lossy else "png")
    check_storable(format, size[1], size[0], min(picture.channels, 3))
    encode = partial(encode_jpeg, quality=quality) if format == "jpeg" else encode_png
    if size == upright_size:
        geometry = Geometry.whole(own_size, orientation)
        with room_for(picture, 4 * picture.height * picture.width):
            encoded = encode(turned_upright(as_pixels(picture.decoded()), orientation))
    else:
        geometry = Geometry.fitting(own_size, size, fit, orientation)
        with room_to_resize(picture, geometry):
            encoded = encode(resized(data, picture, geometry))
    return Stored(encoded, format, size[1], size[0], own_size, geometry, converted=True)


def store_jpeg(data: bytes, *, full_check: bool, max_pixels: int) -> Stored:
    """Keep a grey or colour JPEG, and convert all else to an RGB JPEG, as ImageNet's tool does."""
    picture = open_picture(data, max_pixels)
    if picture.storable and picture.format == "jpeg":
        return _unchanged(data, picture, full_check)
    check_storable("jpeg", picture.height, picture.width, 3)
    with room_for(picture, 4 * picture.height * picture.width):
        encoded = encode_jpeg_as_tensorflow(as_pixels(picture.decoded()))
    return Stored(
        encoded,
        "jpeg",
        picture.height,
        picture.width,
        (picture.width, picture.height),
        converted=True,
    )


def _unchanged(data: bytes, picture: Picture, full_check: bool) -> Stored:
    check_storable(picture.format, picture.height, picture.width, picture.channels)
    if full_check and picture.format == "png":
        picture.check()  # It holds only a few rows at a time.
    elif full_check:
        with room_for(picture, 0, shrink=8):
            picture.check()
    return Stored(
        data, picture.format, picture.height, picture.width, (picture.width, picture.height)
    )
