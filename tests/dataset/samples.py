"""Small files of pictures, and ways to compare batches."""

import io

import numpy as np
import simplejpeg
from PIL import Image

import recordsmith as rs

KEY = "image/encoded"


def encoded(pixels, format="PNG", mode=None, **options):
    picture, file = Image.fromarray(pixels), io.BytesIO()
    (picture.convert(mode) if mode else picture).save(file, format, **options)
    return file.getvalue()


def pillow(file, mode="RGB"):
    return Image.open(io.BytesIO(file)).convert(mode)


def decoded(file):
    """TensorFlow asks libjpeg for its fast transform, which Pillow cannot do."""
    if simplejpeg.is_jpeg(file):
        return simplejpeg.decode_jpeg(file, fastdct=True)
    return np.array(pillow(file))


def noise(number, width=40, height=32):
    return np.random.default_rng(number).integers(0, 256, (height, width, 3), np.uint8)


def scene(width, height, seed=0):
    """Smooth colours, on which good filters agree."""
    return np.asarray(Image.fromarray(noise(seed, 5, 4)).resize((width, height), Image.BICUBIC))


def write(path, columns, **options):
    """Each record also gets its number, as `id`."""
    with rs.Writer(path, **options) as writer:
        for number, row in enumerate(zip(*columns.values(), strict=True)):
            record = {k: v for k, v in zip(columns, row, strict=True) if v is not None}
            writer.write({"id": number, **record})
    return path


def opened(folder, files):
    return rs.open(write(folder / "pictures.tfrecord", {KEY: files}))


def plain(value):
    """Make batches comparable with `==`, down to types, shapes and bytes."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, bytes | int | float | None | np.generic):
        return value
    return [plain(each) for each in value]


def column(batches, key):
    return np.concatenate([batch[key] for batch in batches])


def ids(batches):
    return [number for batch in batches for number in batch["id"].tolist()]
