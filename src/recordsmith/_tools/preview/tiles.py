"""Sampled records as small pictures with captions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from recordsmith._dataset.file import ArrayFile
from recordsmith._text import printable
from recordsmith._tools.examples import stored_records
from recordsmith._tools.preview.captions import Captions
from recordsmith._tools.preview.find import Frames, pictures_in
from recordsmith._tools.sample import Sample

BACKGROUND = (255, 255, 255)

_SIDE = 128
_GAP = 2
_MOST_PICTURES = 11
"""One record shows at most this many, which is a whole pyramid."""
_STRIP = 8
_MOST_FRAMES = 64
_TILES, _STRIPS = 32, 6
"""So many records are shown by default, if they are narrow and if they are wide."""


@dataclass(frozen=True)
class Tile:
    """One record, with its pictures side by side."""

    frames: Sequence[Image.Image]
    caption: str
    number: str
    file_name: str


def tiles_of(sample: Sample, captions: Captions, count: int | None, moving: bool) -> list[Tile]:
    """Make a tile of each sampled record with pictures. Unless `moving`, a video is a strip."""
    if count is None:
        trial = list(_tiles(sample, captions, 2, moving))
        count = _STRIPS if any(tile.frames[0].width > 3 * _SIDE for tile in trial) else _TILES
    return list(_tiles(sample, captions, count, moving))


def _tiles(sample: Sample, captions: Captions, count: int, moving: bool) -> Iterator[Tile]:
    schema = sample.records.schema
    for rows, payloads in sample.take(count):
        for at, record in enumerate(stored_records(payloads, schema)):
            features = {"payload": record} if isinstance(record, bytes) else record
            if sample.is_array and isinstance(record, bytes):
                pictures, caption = [[_shifts(record)]], "shifts"
            else:
                pictures = list(pictures_in(features, schema or {}).values())[:_MOST_PICTURES]
                caption = captions.labels(features, schema or {})
            if pictures:
                number = "" if rows is None else f"#{rows[at]}"
                frames = _arranged(pictures, moving)
                yield Tile(frames, printable(caption), number, captions.file_name(features))


def _shifts(row: bytes) -> NDArray[np.uint8]:
    """Picture how often each shift occurs in a row of an index, with h downwards."""
    columns = ArrayFile.columns(row)
    h, w = (columns[axis].clip(0, 1000) for axis in "hw")
    counts = np.zeros((h.max() + 1, w.max() + 1, 1), np.int64)
    np.add.at(counts, (h, w), 1)
    pixels: NDArray[np.uint8] = (255 * counts // counts.max()).astype(np.uint8)
    return pixels


def _arranged(pictures: list[Frames], moving: bool) -> list[Image.Image]:
    shown = [_thinned(frames, _MOST_FRAMES if moving else _STRIP) for frames in pictures]
    videos = [[_thumbnail(frame) for frame in frames] for frames in shown]
    if not moving:
        return [_joined([frame for video in videos for frame in video])]
    steps = range(max(map(len, videos)))
    return [_joined([video[min(step, len(video) - 1)] for video in videos]) for step in steps]


def _thinned(frames: Frames, most: int) -> Frames:
    """Pick evenly spaced frames, from the first to the last."""
    return [frames[round(at)] for at in np.linspace(0, len(frames) - 1, min(most, len(frames)))]


def _thumbnail(pixels: NDArray[np.uint8]) -> Image.Image:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    longer = max(image.size)
    if longer <= _SIDE // 2:  # by a whole factor, so that all pixels stay alike
        factor = _SIDE // longer
        return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)
    width, height = (max(round(side * _SIDE / longer), 1) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS)


def _joined(images: list[Image.Image]) -> Image.Image:
    """Put pictures side by side, each in the middle of a square."""
    side = max(max(image.size) for image in images)
    canvas = Image.new("RGB", (len(images) * (side + _GAP) - _GAP, side), BACKGROUND)
    for place, image in enumerate(images):
        left, top = (side - image.width) // 2, (side - image.height) // 2
        canvas.paste(image, (place * (side + _GAP) + left, top))
    return canvas
