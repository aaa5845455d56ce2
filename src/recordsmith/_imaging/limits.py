"""The error for a bad picture, and the limits on a picture's size."""

from recordsmith._errors import Error
from recordsmith._text import counted

MAX_PIXELS = 500_000_000

# TensorFlow refuses a JPEG with this many samples, and a PNG with this many pixels.
_TENSORFLOW_VALUES = 1 << 29
# libjpeg's and libpng's.
_LONGEST_SIDE = {"jpeg": 65_500, "png": 1_000_000}


class BadPicture(Error):
    """A file cannot become a record. The message is shown after the file's name."""


def ends_early(format: str, data: bytes) -> BadPicture:
    size, rest = len(data), ""
    if data.endswith(bytes(32)):
        size, rest = len(data.rstrip(b"\0")), "; only zeros follow"
    return BadPicture(f"{format} ends early, after {counted(size, 'byte')}{rest}")


def check_pixels(height: int, width: int, max_pixels: int) -> None:
    if height * width > max_pixels:
        raise BadPicture(
            f"{width:,}×{height:,} pixels, more than the limit of {max_pixels:,} (--max-pixels)"
        )


def check_storable(format: str, height: int, width: int, channels: int) -> None:
    values = height * width * (channels if format == "jpeg" else 1)
    if values >= _TENSORFLOW_VALUES or max(height, width) > _LONGEST_SIDE[format]:
        raise BadPicture(
            f"{width:,}×{height:,} pixels, more than TensorFlow decodes as {format.upper()}; "
            "it must be made smaller"
        )
