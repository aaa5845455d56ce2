"""Decoding a PNG whose samples are numbers, such as classes, and not shades or colours."""

import io

import numpy as np
from numpy.typing import NDArray

from recordsmith._imaging.geometry import Size
from recordsmith._imaging.limits import MAX_PIXELS, BadPicture
from recordsmith._imaging.picture import decode, open_picture

_GREY, _PALETTE = 0, 3


def decode_numbers(data: bytes, size: Size) -> NDArray[np.uint8]:
    """Give [height, width] of a PNG that must have this size. A palette gives its indices."""
    picture = open_picture(data, MAX_PIXELS)
    if picture.format != "png":
        raise BadPicture(f"expected a PNG, found {picture.format.upper()}")
    if (picture.width, picture.height) != size:
        raise BadPicture(
            f"it has {picture.width}×{picture.height} pixels, and its picture {size[0]}×{size[1]}"
        )
    bits, colour = data[24:26]
    if colour == _PALETTE or (colour, bits) == (_GREY, 16):
        from PIL.PngImagePlugin import PngImageFile

        picture.check()
        try:
            numbers = np.asarray(PngImageFile(io.BytesIO(data)))
        except (OSError, SyntaxError, ValueError) as error:
            raise BadPicture(f"PNG is damaged: {error}") from None
        if numbers.max() > 255:
            raise BadPicture(f"its number {numbers.max():,} does not fit in 8 bits")
        return numbers.astype(np.uint8, copy=False)
    pixels = decode(data, picture.channels)
    if picture.channels > 1 and (pixels != pixels[..., :1]).any():
        raise BadPicture("it holds colours, not numbers")
    # A decoder spreads samples of fewer bits over 0 to 255.
    return pixels[..., 0] // np.uint8(255 // (2**bits - 1)) if bits < 8 else pixels[..., 0]
