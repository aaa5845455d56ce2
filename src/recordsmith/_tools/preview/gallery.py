"""Tiles as HTML, with their pictures inside it."""

import base64
from collections.abc import Sequence

from recordsmith._tools.inspect.render import tag
from recordsmith._tools.preview.overlay import LegendEntry
from recordsmith._tools.preview.sheet import encoded
from recordsmith._tools.preview.tiles import Tile

_PATTERNS = {
    "clear": "none",
    "striped": "repeating-linear-gradient(135deg, #222 0 2px, #eee 2px 4px)",
}


def gallery(tiles: Sequence[Tile]) -> str:
    return f'<div class="gallery">{"".join(map(_figure, tiles))}</div>' if tiles else ""


def document(title: str, body: str) -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'{tag("title", title)}\n<body style="max-width: 1120px; margin: 32px auto; '
        f'padding: 0 16px; color: #202124; background: #fff">\n{body}\n</body>\n</html>\n'
    )


def image(content: bytes, format: str) -> str:
    return f'<img alt="" src="data:image/{format};base64,{base64.b64encode(content).decode()}">'


def _figure(tile: Tile) -> str:
    format = "gif" if len(tile.frames) > 1 else "png"
    caption = tag("b", tile.caption) + tag("span", tile.number)
    if tile.legend:
        caption += f'<ul class="legend">{"".join(map(_entry, tile.legend))}</ul>'
    if tile.file_name:
        caption += tag("small", tile.file_name)
    picture = image(encoded(tile.frames, format), format)
    return f"<figure>{picture}<figcaption>{caption}</figcaption></figure>"


def _entry(entry: LegendEntry) -> str:
    swatch = ""
    if entry.swatch:
        paint = _PATTERNS[entry.swatch] if isinstance(entry.swatch, str) else f"rgb{entry.swatch}"
        swatch = f'<i style="background: {paint}"></i>'
    return f"<li>{swatch}{tag('bdi', entry.text)}</li>"
