"""The loop of tifffile and TensorFlow's writer that people run on satellite pictures."""

from pathlib import Path

import tensorflow as tf
import tifffile

from benchmarks.contenders import start_clock
from benchmarks.contenders.loops import example


def patches(source: str, out: str) -> int:
    start_clock()
    paths = sorted(Path(source).rglob("*.tif"))
    classes = sorted({path.parent.name for path in paths})
    with tf.io.TFRecordWriter(f"{out}/a.tfr") as writer:
        for path in paths:
            values, label = tifffile.imread(path), classes.index(path.parent.name)
            writer.write(example({"image/encoded": values.tobytes(), "image/class/label": [label]}))
    return len(paths)
