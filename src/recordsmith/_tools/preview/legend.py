"""How a class is shown: by a colour that never changes, and in letters that Pillow's font has."""

import colorsys
import unicodedata
import zlib

from PIL import ImageFont

from recordsmith._sample.objects import ObjectClass

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Colour = tuple[int, int, int]
BLACK, WHITE = (0, 0, 0), (255, 255, 255)

_FIRST = bytes.fromhex(
    "9e9e9e e6194b 3cb44b ffe119 4363d8 f58231 911eb4 42d4f4 f032e6 bfef45 fabed4"
    "008080 dcbeff 9a6324 fffac8 aaffc3 800000 808000 ffd8b1 000075"
)
"""The colours of classes 0 to 19, after Sasha Trubetskoy's list of distinct colours."""
_GOLDEN = (5**0.5 - 1) / 2
"""Hues that step by this stay as far from each other as they can."""
_SHADES = ((0.9, 1.0), (0.5, 1.0), (0.95, 0.7))


def colour_of(each: ObjectClass) -> Colour:
    number = zlib.crc32(each.name.encode()) if each.label is None else each.label
    if 0 <= number < len(_FIRST) // 3:
        red, green, blue = _FIRST[3 * number : 3 * number + 3]
    else:
        shares = colorsys.hsv_to_rgb(number * _GOLDEN % 1, *_SHADES[number % len(_SHADES)])
        red, green, blue = (round(255 * share) for share in shares)
    return red, green, blue


def ink_on(colour: Colour) -> Colour:
    """Choose the colour of text that is legible on this one."""
    red, green, blue = colour
    return BLACK if 299 * red + 587 * green + 114 * blue > 130_000 else WHITE


def in_ascii(text: str) -> str:
    """Drop accents, and make other letters "?". The label's number still tells classes apart."""
    parts = unicodedata.normalize("NFKD", text)
    bare = "".join(char for char in parts if not unicodedata.combining(char))
    return bare.encode("ascii", "replace").decode()


def fitted(text: str, font: Font, width: int) -> str:
    """Cut a text to so many pixels."""
    cuts = (f"{text[:length]}..." for length in range(min(len(text), width // 2), 0, -1))
    return next((each for each in (text, *cuts) if font.getlength(each) <= width), "")
