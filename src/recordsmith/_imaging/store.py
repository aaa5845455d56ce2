"""Choosing a record's picture bytes: the file itself if possible, or a conversion."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from recordsmith._imaging.encode import encode_jpeg, encode_jpeg_as_tensorflow, encode_png
from recordsmith._imaging.exif import Pixels, swaps_axes, turned_upright
from recordsmith._imaging.limits import check_storable
from recordsmith._imaging.memory import room_for
from recordsmith._imaging.picture import Picture, open_picture
from recordsmith._imaging.resize import Fit, Resizing, shorter_side_to


@dataclass(frozen=True)
class Stored:
    data: bytes
    format: str
    height: int
    width: int
    converted: bool = False
    """The picture was encoded anew."""
    turned: bool = False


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
    size = own_size = picture.width, picture.height
    if isinstance(resize, int):
        size, fit = shorter_side_to(resize, *own_size), "squash"
    elif resize:
        size = (resize[1], resize[0]) if swaps_axes(orientation) else (resize[0], resize[1])
    # A JPEG is encoded again when JPEG is asked for, since its quality may differ.
    as_asked = image_format is None or image_format == picture.format == "png"
    if picture.storable and as_asked and orientation == 1 and size == own_size:
        return _unchanged(data, picture, full_check)

    format = image_format or ("jpeg" if picture.lossy else "png")
    check_storable(format, size[1], size[0], min(picture.channels, 3))
    make: Callable[[], Pixels]
    if size == own_size:
        make, room = picture.pixels, room_for(picture, 4 * picture.height * picture.width)
    else:
        resizing = Resizing(picture, *size, fit)
        make, room = resizing.pixels, room_for(picture, resizing.memory, resizing.shrink)
    with room:
        pixels = turned_upright(make(), orientation)
        encoded = encode_jpeg(pixels, quality) if format == "jpeg" else encode_png(pixels)
    return Stored(encoded, format, pixels.shape[0], pixels.shape[1], True, orientation != 1)


def store_jpeg(data: bytes, *, full_check: bool, max_pixels: int) -> Stored:
    """Keep a grey or colour JPEG, and convert all else to an RGB JPEG, as ImageNet's tool does."""
    picture = open_picture(data, max_pixels)
    if picture.storable and picture.format == "jpeg":
        return _unchanged(data, picture, full_check)
    check_storable("jpeg", picture.height, picture.width, 3)
    with room_for(picture, 4 * picture.height * picture.width):
        encoded = encode_jpeg_as_tensorflow(picture.pixels())
    return Stored(encoded, "jpeg", picture.height, picture.width, converted=True)


def _unchanged(data: bytes, picture: Picture, full_check: bool) -> Stored:
    check_storable(picture.format, picture.height, picture.width, picture.channels)
    if full_check and picture.format == "png":
        picture.check()  # It holds only a few rows at a time.
    elif full_check:
        with room_for(picture, 0, shrink=8):
            picture.check()
    return Stored(data, picture.format, picture.height, picture.width)
