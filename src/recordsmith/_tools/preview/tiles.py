"""Sampled records as small pictures with captions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from recordsmith._arrays import Spans
from recordsmith._dataset.file import ArrayFile
from recordsmith._sample.annotations import ANNOTATION_KINDS, Annotations, annotations_in
from recordsmith._sample.faults import faults_in
from recordsmith._sample.pictures import Frames, pictures_in
from recordsmith._sample.schema import Schema, has_sequences
from recordsmith._text import printable
from recordsmith._tools.examples import runs_of_examples, stored_records
from recordsmith._tools.preview.captions import Captions
from recordsmith._tools.preview.overlay import LegendEntry, draw_annotations
from recordsmith._tools.spread import RecordSpread

BACKGROUND = (255, 255, 255)

_SIDE = 128
_GAP = 2
_MOST_PICTURES = 11
"""One record shows at most this many, which is a whole pyramid."""
_STRIP = 8
_MOST_FRAMES = 64
_TILES, _STRIPS = 32, 6
"""So many records are shown by default, if they are narrow and if they are wide."""
_LARGE_SIDE, _LARGE_TILES = 512, 12
"""Annotated pictures have this size, and so many are shown by default."""
_MOST_LARGE_TILES = 120
"""Of more, each is half as wide, to save memory."""


@dataclass(frozen=True)
class Tile:
    """One record, with its pictures side by side or its annotations drawn."""

    frames: Sequence[Image.Image]
    caption: str
    legend: Sequence[LegendEntry] = ()
    """Only an annotated picture has one."""
    number: str = ""
    file_name: str = ""


def tiles_of(
    sample: RecordSpread, captions: Captions, count: int | None, moving: bool
) -> list[Tile]:
    """Make a tile of each sampled record with pictures. Unless `moving`, a video is a strip."""
    if count is None:
        trial = list(_tiles(sample, captions, 2, moving))
        if any(tile.legend for tile in trial):
            count = _LARGE_TILES
        else:
            count = _STRIPS if any(tile.frames[0].width > 3 * _SIDE for tile in trial) else _TILES
    return list(_tiles(sample, captions, count, moving))


def _tiles(sample: RecordSpread, captions: Captions, count: int, moving: bool) -> Iterator[Tile]:
    schema = sample.records.schema
    side = _LARGE_SIDE if count <= _MOST_LARGE_TILES else _LARGE_SIDE // 2
    for rows, payloads in sample.take(count):
        annotated = _annotations(payloads, schema)
        for at, record in enumerate(stored_records(payloads, schema)):
            features = {"payload": record} if isinstance(record, bytes) else record
            tile = None
            if sample.is_array and isinstance(record, bytes):
                tile = Tile(_arranged([[_shifts(record)]], moving), "shifts")
            elif at in annotated:
                tile = _annotated_tile(features, annotated[at], schema or {}, captions, side)
            elif pictures := list(pictures_in(features, schema or {}).values())[:_MOST_PICTURES]:
                tile = Tile(_arranged(pictures, moving), captions.labels(features, schema or {}))
            if tile:
                number = "" if rows is None else f"#{rows[at]}"
                caption, file_name = printable(tile.caption), captions.file_name(features)
                yield replace(tile, caption=caption, number=number, file_name=file_name)


def _annotations(payloads: Spans, schema: Schema | None) -> dict[int, Annotations]:
    found: dict[int, Annotations] = {}
    if schema:
        for rows, features in runs_of_examples(payloads, has_sequences(schema)):
            found.update(zip(rows, annotations_in(features or {}, len(rows), schema), strict=False))
    return found


def _annotated_tile(
    record: dict[str, Any], annotations: Annotations, schema: Schema, captions: Captions, side: int
) -> Tile | None:
    """Draw on the record's first picture. A mask is never taken for that."""
    drawn = {annotations.keys.get(name) for name in ANNOTATION_KINDS}
    rest = {key: value for key, value in record.items() if key not in drawn}
    if not (frames := next(iter(pictures_in(rest, schema).values()), None)):
        return None
    names = captions.class_names
    image, legend = draw_annotations(_scaled(frames[0], side), annotations, schema, names)
    caption = captions.labels(rest, {key: schema[key] for key in schema if key not in drawn})
    if causes := [fault.cause for fault in faults_in(annotations, schema, names)]:
        caption = " + ".join(filter(None, [f"FAULTY: {', '.join(causes)}", caption]))
    return Tile([image], caption, legend or [LegendEntry("no objects")])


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
    videos = [[_scaled(frame, _SIDE) for frame in frames] for frames in shown]
    if not moving:
        return [_joined([frame for video in videos for frame in video])]
    steps = range(max(map(len, videos)))
    return [_joined([video[min(step, len(video) - 1)] for video in videos]) for step in steps]


def _thinned(frames: Frames, most: int) -> Frames:
    """Pick evenly spaced frames, from the first to the last."""
    return [frames[round(at)] for at in np.linspace(0, len(frames) - 1, min(most, len(frames)))]


def _scaled(pixels: NDArray[np.uint8], side: int) -> Image.Image:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    longer = max(image.size)
    if longer <= side // 2:  # by a whole factor, so that all pixels stay alike
        factor = side // longer
        return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)
    width, height = (max(round(each * side / longer), 1) for each in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS)


def _joined(images: list[Image.Image]) -> Image.Image:
    """Put pictures side by side, each in the middle of a square."""
    side = max(max(image.size) for image in images)
    canvas = Image.new("RGB", (len(images) * (side + _GAP) - _GAP, side), BACKGROUND)
    for place, image in enumerate(images):
        left, top = (side - image.width) // 2, (side - image.height) // 2
        canvas.paste(image, (place * (side + _GAP) + left, top))
    return canvas
