"""The plain TensorFlow and NumPy loops that people run today. The slow ones stop early."""

import numpy as np
import tensorflow as tf

from benchmarks.contenders import data, start_clock


def example(features: dict[str, bytes | list]) -> bytes:
    def feature(value: bytes | list) -> tf.train.Feature:
        if isinstance(value, bytes):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        if isinstance(value[0], float):
            return tf.train.Feature(float_list=tf.train.FloatList(value=value))
        return tf.train.Feature(int64_list=tf.train.Int64List(value=value))

    message = tf.train.Features(feature={key: feature(value) for key, value in features.items()})
    return tf.train.Example(features=message).SerializeToString()


def multimnist(source: str, out: str) -> int:
    pixels, labels = data.digits(source, "test")
    by_class = [np.flatnonzero(labels == label) for label in range(10)]
    generator = np.random.default_rng(0)

    def shift(digit: np.ndarray) -> np.ndarray:
        h, w = generator.integers(9, size=2)
        return np.pad(digit, 8)[h : h + 36, w : w + 36]

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        image = tf.compat.v1.placeholder(tf.uint8, (36, 36, 1))
        encoded = tf.io.encode_png(image)
        session.run(encoded, {image: np.zeros((36, 36, 1))})
        start_clock()
        with tf.io.TFRecordWriter(f"{out}/a.tfr") as writer:
            for base in (rows[0] for rows in by_class):  # one of each class, for a true mean size
                under = shift(pixels[base])
                for partner in data.partners(by_class, labels[base], generator):
                    merged = np.maximum(under, shift(pixels[partner]))
                    png = session.run(encoded, {image: merged[..., None]})
                    writer.write(example({"image": png, "label": [labels[base], labels[partner]]}))
    return 10_000


def nosaic(source: str, out: str) -> int:
    pixels, labels = data.digits(source, "train")
    rows, generator = data.tfds_order(len(labels))[:8000], np.random.RandomState(7)
    start_clock()
    with tf.io.TFRecordWriter(f"{out}/a.tfr") as writer:
        for row in rows:
            turns, frames = generator.permutation(784), []
            for frame in range(20):
                shown = np.zeros(784, bool)
                shown[turns[: 40 * (frame + 1)]] = True
                frames.append(np.where(shown.reshape(28, 28), pixels[row], np.uint8(255)))
            writer.write(example({"video": np.stack(frames).tobytes(), "label": [labels[row]]}))
    return len(rows)


def classwise(source: str, out: str, compression: str = "") -> int:
    for split in ("train", "test"):
        pixels, labels = data.digits(source, split)
        name = {"train": "train", "test": "val"}[split]
        with tf.io.TFRecordWriter(f"{out}/{name}.tfr", compression) as writer:
            for row in np.argsort(labels, kind="stable"):
                image, one_hot = pixels[row].astype("f4") / 255, np.zeros(10, "f4")
                one_hot[labels[row]] = 1
                sides = {"height": [28], "width": [28], "depth": [1]}
                writer.write(example({"img": image.tobytes(), "label": one_hot.tobytes(), **sides}))
    return 70_000


def index(source: str, out: str) -> int:
    labels = data.digits(source, "test")[1]
    others = [np.flatnonzero(labels != label).tolist() for label in range(10)]
    start_clock()
    with open(f"{out}/a.npf", "wb") as file:
        for label in labels:
            partners = np.random.choice(others[label], 1000, replace=False)
            file.write(np.column_stack([partners, np.random.randint(9, size=(1000, 2))]).tobytes())
    return len(labels)


def levels(path: tf.Tensor | str) -> dict[str, tf.Tensor]:
    image = tf.io.decode_jpeg(tf.io.read_file(path), 3, dct_method="INTEGER_FAST")
    image = tf.image.convert_image_dtype(image, tf.float32)
    return {
        f"image_{size}": tf.io.serialize_tensor(tf.transpose(tf.image.resize(image, (size, size))))
        for size in (4, 8, 16, 32, 64, 128, 256)
    }


def pyramid(source: str, out: str) -> int:
    photos = data.photographs(source)[:300]
    levels(photos[0][0])
    start_clock()
    with tf.io.TFRecordWriter(f"{out}/a.tfr") as writer:
        for path, _ in photos:
            writer.write(example({key: level.numpy() for key, level in levels(path).items()}))
    return len(photos)


def imagenet(source: str, out: str) -> int:
    photos = data.photographs(source, shuffled=True)[:1000]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        stored = tf.compat.v1.placeholder(tf.string)
        decoded = tf.io.decode_jpeg(stored, 3)
        start_clock()
        for shard in range(0, len(photos), 5):
            with tf.io.TFRecordWriter(f"{out}/train-{shard:05}") as writer:
                for path, label in photos[shard : shard + 5]:
                    with tf.io.gfile.GFile(path, "rb") as file:
                        jpeg = file.read()
                    session.run(decoded, {stored: jpeg})
                    writer.write(example({"image/encoded": jpeg, "image/class/label": [label + 1]}))
    return len(photos)


def write(out: str) -> int:
    columns = data.small_records(200_000)
    start_clock()
    with tf.io.TFRecordWriter(f"{out}/a.tfr") as writer:
        for number, name, box in zip(*columns.values(), strict=True):
            writer.write(example({"id": [number], "name": name, "box": box}))
    return 200_000
