"""Recipes written by hand with OpenCV, on SPDL's threads.

Each thread fills a whole batch, and the last step writes straight into it. Resizing is bilinear
without antialiasing, which is less work than ours.
"""

import json
import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from spdl.pipeline import PipelineBuilder

from benchmarks.contenders import CORES, data, start_clock

cv2.setNumThreads(1)

_LEVELS = np.arange(256, dtype=np.uint8)
_GREY = np.array([0.299, 0.587, 0.114])
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_SAME = np.pad(np.ones((1, 1), np.float32), 1)
_STRENGTH = 9 / 30


def decoded(path: str) -> np.ndarray:
    return simplejpeg.decode_jpeg(Path(path).read_bytes(), "RGB", fastdct=True, fastupsample=True)


def on_threads(fill: Callable[[list], tuple], batches: list[list], form: data.Form) -> int:
    """Times the batches, after a few pictures to warm up."""

    def filled(batches: list[list]) -> Iterator[np.ndarray]:
        builder = PipelineBuilder().add_source(batches).pipe(fill, concurrency=CORES).add_sink(2)
        pipeline = builder.build(num_threads=CORES, max_failures=0)
        with pipeline.auto_stop():
            yield from (batch[0] for batch in pipeline)

    data.counted(filled([batch[:32] for batch in batches[:CORES]]), form)
    start_clock()
    return data.counted(filled(batches), form)


def _box(
    height: int, width: int, areas: tuple[float, float], ratio: float
) -> tuple[slice, slice] | None:
    """A random part of a picture, if one of ten tries fits."""
    for _ in range(10):
        area, aspect = height * width * random.uniform(*areas), ratio ** random.uniform(-1, 1)
        down, across = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < down <= height and 0 < across <= width:
            top, left = random.randint(0, height - down), random.randint(0, width - across)
            return slice(top, top + down), slice(left, left + across)
    return None


def _crop_and_flip(path: str, out: np.ndarray | None = None) -> np.ndarray:
    pixels = decoded(path)
    crop = pixels[_box(*pixels.shape[:2], (0.08, 1), 4 / 3) or ...]
    out = cv2.resize(crop, (224, 224), out)
    return cv2.flip(out, 1, out) if random.random() < 0.5 else out


def _warp(pixels: np.ndarray, matrix: object) -> np.ndarray:
    return cv2.warpAffine(pixels, np.array(matrix, float), (224, 224), flags=cv2.INTER_NEAREST)


def _shift(pixels: np.ndarray, down: int, across: int) -> np.ndarray:
    top, bottom, left, right = (max(n, 0) for n in (down, -down, across, -across))
    kept = pixels[bottom : 224 - top, right : 224 - left]
    return cv2.copyMakeBorder(kept, top, bottom, left, right, cv2.BORDER_CONSTANT)


def _brightness(pixels: np.ndarray, factor: float) -> np.ndarray:
    return cv2.convertScaleAbs(pixels, pixels, factor)


def _contrast(pixels: np.ndarray, factor: float) -> np.ndarray:
    mean = _GREY @ cv2.mean(pixels)[:3]
    return cv2.addWeighted(pixels, factor, pixels, 0, (1 - factor) * mean, pixels)


def _saturation(pixels: np.ndarray, factor: float) -> np.ndarray:
    return cv2.transform(pixels, factor * np.eye(3) + (1 - factor) * _GREY, pixels)


def _hue(pixels: np.ndarray, turn: float) -> np.ndarray:
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)
    hsv.reshape(len(hsv), -1)[:] += np.tile(np.uint8([round(turn * 256) % 256, 0, 0]), hsv.shape[1])
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL, pixels)


def _each_channel(pixels: np.ndarray, change: Callable) -> np.ndarray:
    return cv2.merge([change(plane) for plane in cv2.split(pixels)], pixels)


def _stretch(plane: np.ndarray) -> np.ndarray:
    return cv2.normalize(plane, plane, 0, 255, cv2.NORM_MINMAX)


_SOLARIZED = np.where(_LEVELS >= 255 * (1 - _STRENGTH), ~_LEVELS, _LEVELS)
_OPERATIONS: tuple[Callable[[np.ndarray, float], np.ndarray], ...] = (
    lambda pixels, _: pixels,
    lambda pixels, by: _warp(pixels, [[1, 0.3 * by, 0], [0, 1, 0]]),
    lambda pixels, by: _warp(pixels, [[1, 0, 0], [0.3 * by, 1, 0]]),
    lambda pixels, by: _shift(pixels, 0, int(224 * 150 / 331 * by)),
    lambda pixels, by: _shift(pixels, int(224 * 150 / 331 * by), 0),
    lambda pixels, by: _warp(pixels, cv2.getRotationMatrix2D((111.5, 111.5), 30 * by, 1)),
    lambda pixels, by: _brightness(pixels, 1 + 0.9 * by),
    lambda pixels, by: _saturation(pixels, 1 + 0.9 * by),
    lambda pixels, by: _contrast(pixels, 1 + 0.9 * by),
    lambda pixels, by: cv2.filter2D(pixels, -1, _SAME + 0.9 * by * (_SAME - _SMOOTH)),
    lambda pixels, _: np.bitwise_and(pixels, 0xFE, pixels),
    lambda pixels, _: cv2.LUT(pixels, _SOLARIZED, pixels),
    lambda pixels, _: _each_channel(pixels, _stretch),
    lambda pixels, _: _each_channel(pixels, cv2.equalizeHist),
)
"""Those of torchvision's RandAugment, in its order. `by` is the strength, with a random sign."""


def _cropped(photos: list[tuple[str, int]]) -> tuple[np.ndarray, ...]:
    batch = np.empty((len(photos), 224, 224, 3), np.uint8)
    for out, (path, _) in zip(batch, photos, strict=True):
        _crop_and_flip(path, out)
    return batch, np.array([label for _, label in photos])


def _randaugmented(photos: list[tuple[str, int]]) -> tuple[np.ndarray, ...]:
    batch = np.empty((len(photos), 3, 224, 224), np.float32)
    for out, (path, _) in zip(batch, photos, strict=True):
        pixels = _crop_and_flip(path)
        for operation in random.choices(_OPERATIONS, k=2):
            pixels = operation(pixels, random.choice((-_STRENGTH, _STRENGTH)))
        for plane, into, mean, std in zip(cv2.split(pixels), out, data.MEAN, data.STD, strict=True):
            cv2.addWeighted(plane, 1 / (255 * std), plane, 0, -mean / std, into, cv2.CV_32F)
        if random.random() < data.ERASING and (box := _box(224, 224, (0.02, 0.33), 3.3)):
            out[:, *box] = 0
    return batch, np.array([label for _, label in photos])


def _padded(pictures: list[tuple[str, np.ndarray]]) -> tuple[np.ndarray, ...]:
    """Each picture comes with a row for each object: the box's corners, and its class."""
    batch = np.empty((len(pictures), 640, 640, 3), np.uint8)
    moved = np.zeros((len(pictures), max(len(objects) for _, objects in pictures), 5), np.float32)
    for out, rows, (path, objects) in zip(batch, moved, pictures, strict=True):
        pixels = decoded(path)
        if (scale := 640 / max(pixels.shape)) != 1:
            pixels = cv2.resize(pixels, None, fx=scale, fy=scale)
        down, across = (640 - side for side in pixels.shape[:2])
        top, left = down // 2, across // 2
        cv2.copyMakeBorder(pixels, top, down - top, left, across - left, cv2.BORDER_CONSTANT, out)
        own = rows[: len(objects)]
        own[:] = objects * (scale, scale, scale, scale, 1) + (left, top, left, top, 0)
        if random.random() < 0.5:
            cv2.flip(out, 1, out)
            own[:, [0, 2]] = 640 - own[:, [2, 0]]
        changes = zip((_brightness, _contrast, _saturation, _hue), data.JITTER, strict=True)
        for change, most in random.sample(list(changes), 4):
            change(out, (change is not _hue) + random.uniform(-most, most))
    return batch, moved


def crops(source: str, batches: str) -> int:
    drawn = data.shuffled_batches(data.photographs(source), int(batches))
    return on_threads(_cropped, drawn, data.CROPS)


def randaugment(source: str, batches: str) -> int:
    drawn = data.shuffled_batches(data.photographs(source), int(batches))
    return on_threads(_randaugmented, drawn, data.NORMALIZED)


def boxes(source: str, batches: str) -> int:
    coco = json.loads(Path(source, "annotations/instances_train2017.json").read_text())
    objects: dict[int, list] = {each["id"]: [] for each in coco["images"]}
    for each in coco["annotations"]:
        x, y, width, height = each["bbox"]
        objects[each["image_id"]].append((x, y, x + width, y + height, each["category_id"]))
    pictures = [
        (f"{source}/train2017/{each['file_name']}", np.reshape(objects[each["id"]], (-1, 5)))
        for each in coco["images"]
    ]
    drawn = data.shuffled_batches(pictures, int(batches), data.DETECTION_BATCH)
    return on_threads(_padded, drawn, data.PADDED)
