"""tf.data with parallel calls, feeding TFRecordWriter; and TensorFlow's reader and gzip writer."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.contenders import data, start_clock
from benchmarks.contenders.loops import example, levels

AUTO = tf.data.AUTOTUNE
_kept = []


def kept(iterator: Iterator) -> Iterator:
    """Deleting an iterator waits for its tuning thread to wake, for seconds. That is not timed."""
    _kept.append(iterator)
    return iterator


def _write(path: str, records: Iterable[bytes], compression: str = "") -> int:
    count = 0
    with tf.io.TFRecordWriter(path, compression) as writer:
        for count, record in enumerate(records, 1):  # noqa: B007
            writer.write(record)
    return count


def multimnist(source: str, out: str) -> int:
    """Overlays and encodes a thousand pictures a call."""
    pixels, labels = data.digits(source, "test")
    by_class = [np.flatnonzero(labels == label) for label in range(10)]
    padded, generator = (
        tf.constant(np.pad(pixels, ((0, 0), (8, 8), (8, 8)))),
        np.random.default_rng(0),
    )
    start_clock()
    bases = np.concatenate([rows[:10] for rows in by_class])
    partners = np.stack([data.partners(by_class, labels[base], generator) for base in bases])

    def shift(rows: tf.Tensor) -> tf.Tensor:
        h, w = tf.unstack(tf.random.uniform((2, tf.size(rows), 1), 0, 9, tf.int32) + tf.range(36))
        return tf.gather(
            tf.gather(tf.gather(padded, rows), h, batch_dims=1), w, axis=2, batch_dims=1
        )

    def overlay(base: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, ...]:
        merged = tf.maximum(shift(base[None]), shift(rows))
        return tf.io.encode_png(merged[..., None], compression=1), base, rows

    batches = (
        tf.data.Dataset.from_tensor_slices((bases, partners)).map(overlay, AUTO).prefetch(AUTO)
    )
    records = (
        example({"image": png, "label": [labels[base], label]})
        for pngs, base, rows in kept(batches.as_numpy_iterator())
        for png, label in zip(pngs, labels[rows].tolist(), strict=True)
    )
    return _write(f"{out}/a.tfr", records)


def pyramid(source: str, out: str) -> int:
    paths = tf.data.Dataset.from_tensor_slices([path for path, _ in data.photographs(source)])
    made = kept(paths.map(levels, AUTO).prefetch(AUTO).as_numpy_iterator())
    return _write(f"{out}/a.tfr", map(example, made))


def checked_jpegs(source: str, out: str, first_label: str) -> int:
    """With our own trick: decoding to grey at one-eighth scale."""

    def check(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, ...]:
        jpeg = tf.io.read_file(path)
        return jpeg, label, tf.reduce_max(tf.io.decode_jpeg(jpeg, 1, ratio=8))

    paths, labels = map(list, zip(*data.photographs(source, shuffled=True), strict=True))
    checked = tf.data.Dataset.from_tensor_slices((paths, labels)).map(check, AUTO)
    records = (
        example({"image/encoded": jpeg, "image/class/label": [label + int(first_label)]})
        for jpegs, labels, _ in kept(checked.batch(32).prefetch(AUTO).as_numpy_iterator())
        for jpeg, label in zip(jpegs, labels.tolist(), strict=True)
    )
    return _write(f"{out}/train.tfr", records)


def gzip(source: str, out: str) -> int:
    """The writer alone: its records are in memory before the clock starts."""
    files = sorted(map(str, Path(source).glob("*.tfr*")))
    records = np.concatenate(list(tf.data.TFRecordDataset(files).batch(4096).as_numpy_iterator()))
    start_clock()
    return _write(f"{out}/train.tfr", records, "GZIP")


def read(source: str) -> int:
    files = sorted(map(str, Path(source).glob("*.tfr*")))
    text, number = (tf.io.FixedLenFeature([], kind) for kind in (tf.string, tf.int64))
    spec = {"img": text, "label": text, "height": number, "width": number, "depth": number}
    if "MultiMNIST" in files[0]:
        spec = {"image": text, "label": tf.io.FixedLenFeature([2], tf.int64)}
    stored = tf.data.TFRecordDataset(files, buffer_size=1 << 20).repeat().batch(4096)
    parsed = stored.map(lambda batch: tf.io.parse_example(batch, spec), AUTO).prefetch(AUTO)
    next(iter(parsed))
    start_clock()
    batches = kept(iter(parsed.take(data.RECORDS_TO_READ // 4096)))
    return sum(len(batch["label"]) for batch in batches)
