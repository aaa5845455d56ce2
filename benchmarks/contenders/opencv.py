"""OpenCV in a pool of processes or threads, one for each core."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from benchmarks.contenders import CORES, data, pools, start_clock

AS_OURS = [
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


def resize(source: str, out: str) -> int:
    cv2.setNumThreads(1)

    def record(path: str, label: int) -> bytes:
        pixels = cv2.imread(path)
        height, width, _ = pixels.shape
        side = min(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        square = pixels[top : top + side, left : left + side]
        small = cv2.resize(square, (224, 224), interpolation=cv2.INTER_AREA)
        return pools.picture_record(cv2.imencode(".jpg", small, AS_OURS)[1].tobytes(), label)

    start_clock()
    photos = data.photographs(source, shuffled=True)
    with open(f"{out}/train.tfr", "wb") as file:
        pools.in_pool(
            lambda at: b"".join(record(*photo) for photo in photos[at : at + 32]),
            range(0, len(photos), 32),
            file.write,
        )
    return len(photos)


def deep_crops(source: str) -> int:
    """On a thread for each core, each of which fills a whole batch."""
    cv2.setNumThreads(1)

    def batch(paths: list[Path]) -> np.ndarray:
        crops = np.empty((len(paths), *data.DEEP_CROPS[0]), np.uint16)
        for out, path in zip(crops, paths, strict=True):
            values = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
            top, left = (random.randint(0, side - len(out)) for side in values.shape)
            out[..., 0] = values[top : top + len(out), left : left + len(out)]
        return crops

    paths = sorted(Path(source).rglob("*.png"))
    batch(paths[:2])
    start_clock()
    with ThreadPoolExecutor(CORES) as pool:
        drawn = data.shuffled_batches(paths, len(paths) // data.DEEP_BATCH, data.DEEP_BATCH)
        return data.counted(pool.map(batch, drawn), data.DEEP_CROPS)
