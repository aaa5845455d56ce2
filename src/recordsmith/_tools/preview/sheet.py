"""Contact sheets: tiles in rows, under a heading for each split."""

import io
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from recordsmith._tools.preview.tiles import BACKGROUND, Tile

_WIDTH, _MARGIN, _GAP = 1140, 20, 14
_MOST_COLUMNS = 8
_HEADING, _CAPTION, _LINE = 30, 18, 15
_MOST_LINES = 4
_INK, _FAINT, _EDGE = (32, 33, 36), (140, 144, 150), (222, 224, 228)
_FRAME_MS, _LAST_FRAME_MS = 120, 1200


@dataclass(frozen=True)
class Section:
    title: str
    remark: str
    tiles: Sequence[Tile]


def draw_sheet(sections: Sequence[Section]) -> list[Image.Image]:
    """Draw one sheet for each frame of the longest video."""
    tiles = [tile for section in sections for tile in section.tiles]
    width = max(tile.frames[0].width for tile in tiles)
    height = max(tile.frames[0].height for tile in tiles)
    columns = min(max(_WIDTH // (width + _GAP), 1), _MOST_COLUMNS)
    rows = [-(-len(section.tiles) // columns) for section in sections]
    large, small = ImageFont.load_default(18), ImageFont.load_default(13)
    captions = {tile.caption: _lines(_in_ascii(tile.caption), small, width) for tile in tiles}
    below = _CAPTION + _LINE * (max(map(len, captions.values())) - 1)
    across, down = width + _GAP, height + below + _GAP
    size = (2 * _MARGIN + columns * across - _GAP, _MARGIN + sum(_HEADING + n * down for n in rows))
    sheet = Image.new("RGB", size, BACKGROUND)
    pen = ImageDraw.Draw(sheet)
    corners, top = [], _MARGIN
    for section, count in zip(sections, rows, strict=True):
        pen.text((_MARGIN, top + 16), section.title, _INK, large, "ls")
        after = _MARGIN + large.getlength(section.title) + 12
        pen.text((after, top + 16), section.remark, _FAINT, small, "ls")
        for place, tile in enumerate(section.tiles):
            x, y = _MARGIN + place % columns * across, top + _HEADING + place // columns * down
            corners.append((x, y))
            right, bottom = x + tile.frames[0].width, y + tile.frames[0].height
            pen.rectangle((x - 1, y - 1, right, bottom), outline=_EDGE)
            lines = captions[tile.caption]
            for number, line in enumerate(lines, 1):
                pen.text((x, bottom + _LINE * number), line, _INK, small, "ls")
            # The label matters more than the number, which gives way to it.
            if small.getlength(f"{lines[0]}  {tile.number}") <= right - x:
                pen.text((right, bottom + _LINE), tile.number, _FAINT, small, "rs")
        top += _HEADING + count * down
    frames = [sheet.copy() for _ in range(max(len(tile.frames) for tile in tiles))]
    for step, frame in enumerate(frames):
        for tile, corner in zip(tiles, corners, strict=True):
            frame.paste(tile.frames[min(step, len(tile.frames) - 1)], corner)
    return frames


def encoded(frames: Sequence[Image.Image], format: str) -> bytes:
    """Encode as "png", or as a "gif" that rests on its last frame."""
    file = io.BytesIO()
    if format == "gif":
        times = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
        frames[0].save(
            file, format, save_all=True, append_images=frames[1:], duration=times, loop=0
        )
    else:
        frames[0].save(file, format)
    return file.getvalue()


def _in_ascii(text: str) -> str:
    """Keep to the letters of Pillow's own font. The label's number still tells classes apart."""
    parts = unicodedata.normalize("NFKD", text)
    bare = "".join(char for char in parts if not unicodedata.combining(char))
    return bare.encode("ascii", "replace").decode()


def _lines(
    caption: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int
) -> list[str]:
    """Give each label a line of its own, if they do not all fit in one."""
    lines = [caption] if font.getlength(caption) <= width else caption.split(" + ", _MOST_LINES - 1)
    return [_fitted(line, font, width) for line in lines]


def _fitted(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> str:
    cuts = (f"{text[:length]}..." for length in range(min(len(text), width // 2), 0, -1))
    return next((each for each in (text, *cuts) if font.getlength(each) <= width), "")
