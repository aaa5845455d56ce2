"""tf.data's decoded batches, each in the fastest of the forms that were tried.

It may give records in any order, and uses its fastest DCT.
"""

from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from benchmarks.contenders import CORES, start_clock
from benchmarks.contenders.data import BATCH
from benchmarks.contenders.tfdata import AUTO, kept

KEYS = "image/encoded", "image/class/label"


def _parsed(source: str, keys: tuple[str, str], labels: list[int]) -> tf.data.Dataset:
    """Parsing a batch at a time is faster than parsing each record."""
    files = sorted(map(str, Path(source).glob("*.tfr*")))
    kinds = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature(labels, tf.int64)

    def parse(records: tf.Tensor) -> tuple[tf.Tensor, ...]:
        features = tf.io.parse_example(records, dict(zip(keys, kinds, strict=True)))
        return tuple(features[key] for key in keys)

    records = tf.data.TFRecordDataset(files, buffer_size=1 << 20).repeat()
    return records.batch(BATCH).map(parse, AUTO)


def _count(batches: tf.data.Dataset, count: int) -> int:
    options = tf.data.Options()
    options.deterministic = False
    batches = batches.take(count).prefetch(2).with_options(options)
    next(iter(batches))
    start_clock()
    return sum(len(labels) for _, labels in kept(iter(batches)))


def _decoded(parsed: tf.data.Dataset, decode: Callable, form: str) -> tf.data.Dataset:
    """The usual form maps each record. The other has an op for each record of a batch."""
    if form == "unrolled":
        return parsed.map(
            lambda files, labels: (tf.stack(list(map(decode, tf.unstack(files, BATCH)))), labels),
            CORES,
        )
    return parsed.unbatch().map(lambda file, label: (decode(file), label), 64).batch(BATCH)


def photographs(source: str, form: str) -> int:
    def decode(jpeg: tf.Tensor) -> tf.Tensor:
        return tf.io.decode_jpeg(jpeg, 3, dct_method="INTEGER_FAST")

    return _count(_decoded(_parsed(source, KEYS, []), decode, form), 60)


def overlays(source: str, form: str) -> int:
    parsed = _parsed(source, ("image", "label"), [2])
    return _count(_decoded(parsed, lambda png: tf.io.decode_png(png, 1), form), 1500)


def augmented(source: str) -> int:
    """It decodes only the crop, and resizes without antialiasing, which is less work than ours."""

    def augment(jpeg: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, ...]:
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(jpeg),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        window = tf.concat([start[:2], size[:2]], 0)
        crop = tf.io.decode_and_crop_jpeg(jpeg, window, 3, dct_method="INTEGER_FAST")
        resized = tf.image.resize(tf.image.random_flip_left_right(crop), (224, 224))
        return tf.cast(resized, tf.uint8), label

    records = _parsed(source, KEYS, []).unbatch().shuffle(600)
    return _count(records.map(augment, AUTO).batch(BATCH), 30)
