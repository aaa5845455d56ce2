"""Pictures for tests, made without the product."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from recordsmith._imaging import StoreOptions, store_any

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


def scene(height=48, width=64, noise=6):
    """RGB pixels that no flip, turn or swap of channels maps onto themselves."""
    y, x = np.mgrid[:height, :width]
    across, down = x / width, y / height
    smooth = np.dstack([20 + 210 * across, 20 + 210 * down, 220 - 200 * across * down])
    grain = np.random.default_rng(0).integers(-noise, noise + 1, smooth.shape)
    return (smooth + grain).clip(0, 255).astype(np.uint8)


def saved(picture, format, **options):
    file = io.BytesIO()
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image.save(file, format, **options)
    return file.getvalue()


def seen(data):
    """RGB pixels as Pillow reads them."""
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def distance(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b).mean()


def chunk(name, content=b""):
    crc = zlib.crc32(name + content)
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", crc)


def png(width, height, *chunks, bits=8, colour=0):
    header = struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, 0)
    return PNG_SIGNATURE + chunk(b"IHDR", header) + b"".join(chunks) + chunk(b"IEND")


def claiming(jpeg, height, width):
    """A baseline JPEG with another size in its header."""
    at = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:at] + struct.pack(">HH", height, width) + jpeg[at + 4 :]


def store(data, **options):
    """As the images recipe does by default."""
    return store_any(data, StoreOptions(**options))
