"""Vectorised NumPy in a process pool, with protobuf assembled by hand and zlib at level 1.

Records of one size are written by the workers themselves, each at its own offset.
"""

import os
import struct
import zlib
from collections.abc import Callable, Sequence
from multiprocessing import get_context

import google_crc32c
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks.contenders import CORES, data, start_clock

_inherited: list[Callable] = []


def _call(item: object) -> object:
    return _inherited[-1](item)


def in_pool(function: Callable, items: Sequence, consume: Callable = lambda _: None) -> None:
    _inherited.append(function)
    with get_context("fork").Pool(CORES) as pool:
        for result in pool.imap(_call, items):
            consume(result)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _sized(field: int, content: bytes) -> bytes:
    return bytes([field << 3 | 2]) + _varint(len(content)) + content


def _entry(key: bytes, kind: int, content: bytes) -> bytes:
    return _sized(1, _sized(1, key) + _sized(2, _sized(kind, _sized(1, content))))


def _masked(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _framed(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return b"".join((length, _masked(length), payload, _masked(payload)))


def picture_record(jpeg: bytes, label: int) -> bytes:
    entries = _entry(b"image/encoded", 1, jpeg) + _entry(b"image/class/label", 3, _varint(label))
    return _framed(_sized(1, entries))


def _template(key: bytes, size: int, rest: bytes) -> bytes:
    """What precedes a value of this size, when `rest` follows it."""
    return _sized(1, _entry(key, 1, bytes(size)) + rest)[: -size - len(rest)]


def _write_blocks(path: str, count: int, step: int, make: Callable[[slice], bytes]) -> None:
    file, size = os.open(path, os.O_CREAT | os.O_WRONLY), len(make(slice(0, 1)))
    in_pool(
        lambda at: os.pwrite(file, make(slice(at, at + step)), at * size), range(0, count, step)
    )
    os.close(file)


def multimnist(source: str, out: str) -> int:
    pixels, labels = data.digits(source, "test")
    by_class = [np.flatnonzero(labels == label) for label in range(10)]
    windows = sliding_window_view(np.pad(pixels, ((0, 0), (8, 8), (8, 8))), (36, 36), (1, 2))
    label_entries = [[_entry(b"label", 3, bytes([a, b])) for b in range(10)] for a in range(10)]

    def chunk(content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    head = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + struct.pack(">IIB4x", 36, 36, 8))
    tail = chunk(b"IEND")

    def make(base: int) -> bytes:
        generator = np.random.default_rng(base)
        rows, (h, w) = (
            data.partners(by_class, labels[base], generator),
            generator.integers(9, size=(2, 1001)),
        )
        lines = np.zeros((1000, 36, 37), np.uint8)
        lines[..., 1:] = np.maximum(windows[rows, h[1:], w[1:]], windows[base, h[0], w[0]])
        pngs = (head + chunk(b"IDAT" + zlib.compress(each, 1)) + tail for each in lines)
        entries = (label_entries[labels[base]][label] for label in labels[rows].tolist())
        pairs = zip(pngs, entries, strict=True)
        return b"".join(
            _framed(_sized(1, _entry(b"image", 1, png) + label)) for png, label in pairs
        )

    start_clock()
    with open(f"{out}/a.tfr", "wb") as file:
        in_pool(make, np.concatenate([rows[:20] for rows in by_class]), file.write)
    return 200_000


def nosaic(source: str, out: str) -> int:
    pixels, labels = data.digits(source, "train")
    order, generator = np.array(data.tfds_order(len(labels))), np.random.RandomState(7)
    first, by_turn = np.empty((len(labels), 784), np.uint8), (np.arange(784) // 40).astype(np.uint8)
    for video in first:
        video[generator.permutation(784)] = by_turn
    tails = [_entry(b"label", 3, bytes([label])) for label in range(10)]
    head = _template(b"video", 20 * 784, tails[0])

    def make(slots: slice) -> bytes:
        rows = order[slots]
        hidden = first[slots, None] > np.arange(20, dtype=np.uint8)[:, None]
        videos = pixels[rows].reshape(-1, 1, 784) | -hidden.view(np.uint8)
        pairs = zip(videos, labels[rows].tolist(), strict=True)
        return b"".join(_framed(b"".join((head, video, tails[label]))) for video, label in pairs)

    _write_blocks(f"{out}/a.tfr", len(labels), 100, make)
    return len(labels)


def classwise(source: str, out: str) -> int:
    sides = b"".join(
        _entry(k, 3, bytes([n])) for k, n in ((b"height", 28), (b"width", 28), (b"depth", 1))
    )
    tails = [_entry(b"label", 1, one_hot.tobytes()) + sides for one_hot in np.eye(10, dtype="f4")]
    head = _template(b"img", 4 * 784, tails[0])

    def write(split: str, name: str) -> None:
        pixels, labels = data.digits(source, split)
        order = np.argsort(labels, kind="stable")

        def make(slots: slice) -> bytes:
            pairs = zip(
                pixels[order[slots]].astype("f4") / 255, labels[order[slots]].tolist(), strict=True
            )
            return b"".join(
                _framed(b"".join((head, image, tails[label]))) for image, label in pairs
            )

        _write_blocks(f"{out}/{name}.tfr", len(labels), 500, make)

    write("train", "train")
    write("test", "val")
    return 70_000


def index(source: str, out: str) -> int:
    labels = data.digits(source, "test")[1]
    others = [np.flatnonzero(labels != label) for label in range(10)]

    def make(rows: slice) -> bytes:
        generator = np.random.default_rng(rows.start)
        triples = generator.integers(9, size=(len(labels[rows]), 1000, 3))
        for row, label in zip(triples, labels[rows], strict=True):
            row[:, 0] = generator.choice(others[label], 1000, replace=False)
        return triples.tobytes()

    _write_blocks(f"{out}/a.npf", len(labels), 100, make)
    return len(labels)


def pillow_loop(source: str, out: str) -> int:
    """The usual open, resize and save, on one core. It stops early."""
    photos = sorted(data.photographs(source), key=lambda photo: os.path.basename(photo[0]))[:40]
    for number, (path, _) in enumerate(photos):
        with Image.open(path) as image:
            scale = 256 / min(image.size)
            image.resize([round(side * scale) for side in image.size]).save(
                f"{out}/{number}.jpg", quality=95
            )
    return len(photos)
