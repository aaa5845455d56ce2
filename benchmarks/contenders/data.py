"""The sources, as the peers read them."""

import gzip
import hashlib
import random
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

RECORDS_TO_READ = 1 << 20
"""At least, for a steady rate: a smaller data set is read again and again."""
BATCH = 256
"""The size of a decoded batch."""
DETECTION_BATCH = 32
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ERASING = 0.25
"""The chance that a part of a picture is erased."""
JITTER = 0.4, 0.4, 0.4, 0.1
"""Of brightness, contrast, saturation and hue."""

Form = tuple[tuple[int, int, int], type]
"""The shape and the type of each picture in a batch."""
DEEP_CROPS, DEEP_BATCH = ((512, 512, 1), np.uint16), 32
CROPS: Form = (224, 224, 3), np.uint8
NORMALIZED: Form = (3, 224, 224), np.float32
TINY: Form = (32, 32, 3), np.uint8
PADDED: Form = (640, 640, 3), np.uint8

_T = TypeVar("_T")


def digits(folder: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    prefix = {"train": "train", "test": "t10k"}[split]
    pixels = gzip.decompress(Path(folder, f"{prefix}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress(Path(folder, f"{prefix}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 28, 28),
        np.frombuffer(labels, np.uint8, offset=8).astype(np.int64),
    )


def tfds_order(count: int) -> list[int]:
    return sorted(range(count), key=lambda n: hashlib.md5(b"train%d" % n).digest())


def partners(by_class: list[np.ndarray], own: int, generator: np.random.Generator) -> np.ndarray:
    """MultiMNIST's thousand partners of one digit."""
    others = [rows for label, rows in enumerate(by_class) if label != own]
    drawn = [generator.choice(rows, 111, replace=False) for rows in others]
    return np.concatenate([*drawn, generator.choice(others[generator.integers(9)], 1)])


def photographs(folder: str, shuffled: bool = False) -> list[tuple[str, int]]:
    """Each with its class, from 0."""
    paths = sorted(str(path) for path in Path(folder).rglob("*.jpg"))
    classes = sorted({Path(path).parent.name for path in paths})
    if shuffled:
        random.Random(0).shuffle(paths)
    return [(path, classes.index(Path(path).parent.name)) for path in paths]


def small_records(count: int) -> dict[str, list]:
    return {
        "id": list(range(count)),
        "name": [b"item%d" % n for n in range(count)],
        "box": [[n % 7 / 8, 0.5] for n in range(count)],
    }


def shuffled_batches(items: Sequence[_T], count: int, size: int = BATCH) -> list[list[_T]]:
    drawn = cycle(random.sample(items, len(items)))
    return [list(islice(drawn, size)) for _ in range(count)]


def counted(pictures: Iterable[np.ndarray], form: Form) -> int:
    """Counts the pictures of batches, which must be of the form that every contender gives."""
    count = 0
    for batch in pictures:
        assert (batch.shape[1:], batch.dtype) == form, (batch.shape, batch.dtype)
        assert batch.flags.c_contiguous
        count += len(batch)
    return count
