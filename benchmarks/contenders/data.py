"""The sources, as the peers read them."""

import gzip
import hashlib
import random
from pathlib import Path

import numpy as np

RECORDS_TO_READ = 1 << 20
"""At least, for a steady rate: a smaller data set is read again and again."""
BATCH = 256
"""The size of a decoded batch."""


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
