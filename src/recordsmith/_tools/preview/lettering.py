"""Text for Pillow's own font, which has only ASCII letters."""

import unicodedata

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def in_ascii(text: str) -> str:
    """Drop accents, and make other letters "?". The label's number still tells classes apart."""
    parts = unicodedata.normalize("NFKD", text)
    bare = "".join(char for char in parts if not unicodedata.combining(char))
    return bare.encode("ascii", "replace").decode()


def fitted(text: str, font: Font, width: int) -> str:
    cuts = (f"{text[:length]}..." for length in range(min(len(text), width // 2), 0, -1))
    return next((each for each in (text, *cuts) if font.getlength(each) <= width), "")
