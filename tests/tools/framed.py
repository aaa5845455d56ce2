"""Record files made without the product, and small data sets made with it."""

import io
import struct
from itertools import accumulate

import google_crc32c
import numpy as np
from PIL import Image

import recordsmith as rs


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + masked_crc(packed)


def framed(payloads):
    return b"".join(header(len(each)) + each + masked_crc(each) for each in payloads)


def offsets(payloads):
    """Of each record, and of the end."""
    return [0, *accumulate(len(each) + 16 for each in payloads)]


def sized(field, content):
    length, varint = len(content), b""
    while length > 127:
        length, varint = length >> 7, varint + bytes([length & 127 | 128])
    return bytes([field << 3 | 2]) + varint + bytes([length]) + content


def example(**features):
    """With its keys in the order given. A value is a list of bytes, floats or integers to 127."""
    entries = b""
    for key, values in features.items():
        if isinstance(values[0], bytes):
            feature = sized(1, b"".join(sized(1, each) for each in values))
        elif isinstance(values[0], float):
            feature = sized(2, sized(1, struct.pack(f"<{len(values)}f", *values)))
        else:
            feature = sized(3, sized(1, bytes(values)))
        entries += sized(1, sized(1, key.encode()) + sized(2, feature))
    return sized(1, entries)


def write(path, payloads):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(framed(payloads))
    return path


def flip(path, offset, bit=0):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1 << bit
    path.write_bytes(content)


def encoded(pixels, format="png"):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file, format)
    return file.getvalue()


def numbered(out, count=60, shards=3, splits=("train",), **options):
    """A data set whose records are all of one size. Returns its files."""
    source = dict.fromkeys(splits, range(count))
    recipe = rs.recipes.Custom(source, lambda n: {"id": f"{n:06}", "label": n % 3})
    report = rs.build(recipe, out, shards=shards, quiet=True, **options)
    return [out / name for name in report.files]
