"""Loops over Hugging Face `datasets` that write our keys with TensorFlow's writer."""

import atexit
import os
import tempfile
import time

# These are read when `datasets` is imported.
os.environ["HF_DATASETS_OFFLINE"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"

import datasets
import tensorflow as tf

from benchmarks import inputs
from benchmarks.contenders import start_clock
from benchmarks.contenders.loops import example

datasets.disable_progress_bars()


def _convert(source: str, out: str, *, stream: bool, check: bool) -> int:
    def sides(jpeg: bytes) -> list[int]:
        stored = tf.constant(jpeg)
        if check:
            tf.io.decode_jpeg(stored, 1, ratio=8)
        return tf.io.extract_jpeg_shape(stored).numpy().tolist()[:2]

    sides(inputs.labelled_originals(1)[0][0].read_bytes())
    start_clock()
    files, count = f"{source}/data/train-*.parquet", 0
    with (
        tempfile.TemporaryDirectory(dir=out) as cache,
        tf.io.TFRecordWriter(f"{out}/train.tfr") as writer,
    ):
        rows = datasets.load_dataset(
            "parquet", data_files=files, split="train", cache_dir=cache, streaming=stream
        )
        names = [name.encode() for name in rows.features["label"].names]
        rows = rows.cast_column("image", datasets.Image(decode=False)).shuffle(seed=0)
        for batch in rows.iter(100):
            for image, label in zip(batch["image"], batch["label"], strict=True):
                height, width = sides(image["bytes"])
                features = {
                    "image/encoded": image["bytes"],
                    "image/format": b"jpeg",
                    "image/height": [height],
                    "image/width": [width],
                    "image/filename": image["path"].encode(),
                    "image/class/label": [label],
                    "image/class/text": names[label],
                }
                writer.write(example(features))
                count += 1
    return count


def cached(source: str, out: str) -> int:
    return _convert(source, out, stream=False, check=True)


def streaming(source: str, out: str) -> int:
    """Without two fixed costs that would swamp a short run.

    A first stream imports PyTorch if it is installed, and a shuffled one ends with a sleep of
    five seconds that lets Arrow's threads finish. Here the one comes before the clock starts, and
    the other after it stops.
    """
    datasets.Dataset.from_dict({"row": [0]}).to_iterable_dataset()
    atexit.register(time.sleep, datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN)
    datasets.config.SLEEP_TIME_ON_THREADS_SHUTDOWN = 0
    return _convert(source, out, stream=True, check=False)
