"""Randomly damaged files, with TensorFlow as the judge of what we let through."""

import os
import random
import struct
import zlib

import numpy as np
import pytest
from imaging.samples import PNG_SIGNATURE, chunk, saved, scene, store
from PIL import Image

from recordsmith._imaging import BadPicture, decode, probe

ROUNDS = int(os.environ.get("RECORDSMITH_FUZZ_ROUNDS", 4000))
ANCILLARY = b"tRNS gAMA iCCP sRGB sBIT bKGD hIST pHYs zTXt iTXt eXIf acTL fcTL cICP sPLT".split()


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 3])):
        at, count = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 5, 40, 300])
        match rng.randrange(7):
            case 0 if at < len(data):
                data[at] ^= 1 << rng.randrange(8)
            case 1:
                data[at : at + count] = rng.randbytes(count)
            case 2:
                data[at : at + count] = bytes(count)
            case 3:
                del data[at : at + count]
            case 4:
                data[at:at] = rng.randbytes(count)
            case 5:
                data[at:at] = bytes([0xFF, rng.randrange(0xC0, 0x100), 0, rng.randrange(6)])
            case _:  # before a JPEG marker
                at = data.find(b"\xff", at)
                data[at:at] = rng.randbytes(count)
    return bytes(data)


def damaged_under_good_crcs(data, rng):
    chunks, at = [], 8
    while at < len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        chunks.append((name, data[at + 8 : at + 8 + length]))
        at += length + 12
    at = rng.randrange(len(chunks))
    name, content = chunks[at]
    match rng.randrange(7):
        case 0:
            chunks[at] = name, damaged(content, rng)
        case 1:
            chunks[at] = damaged(name, rng).ljust(4)[:4], content
        case 2:
            del chunks[at]
        case 3:
            chunks.insert(rng.randrange(len(chunks)), chunks[at])
        case 4:
            chunks.insert(at, (rng.choice(ANCILLARY), rng.randbytes(rng.randrange(30))))
        case 5:
            chunks.insert(rng.randrange(len(chunks)), chunks.pop(at))
        case _:
            rows = zlib.decompress(b"".join(each for name, each in chunks if name == b"IDAT"))
            first = [name for name, _ in chunks].index(b"IDAT")
            chunks = [each for each in chunks if each[0] != b"IDAT"]
            chunks.insert(first, (b"IDAT", zlib.compress(damaged(rows, rng))))
    return PNG_SIGNATURE + b"".join(chunk(*each) for each in chunks)


def hold_against_tensorflow(tf, originals, harm):
    rng, unchanged, refused = random.Random(0), 0, 0
    for _ in range(ROUNDS):
        data = harm(rng.choice(originals), rng)
        probe(data)
        try:
            stored = store(data, max_pixels=1_000_000)
        except BadPicture:
            refused += 1
            continue
        pixels = tf.io.decode_image(stored.data, channels=3).numpy()
        assert pixels.shape == (stored.height, stored.width, 3)
        assert decode(stored.data).shape == pixels.shape
        if stored.format == "png":
            assert np.array_equal(decode(stored.data), pixels)
        unchanged += stored.data == data
    assert min(unchanged, refused) > ROUNDS / 100


def test_no_damaged_jpeg_is_stored_that_tensorflow_rejects(tf, data):
    originals = [path.read_bytes() for path in sorted(data.glob("formats/jpeg/*/32x32x8*.jpg"))]
    originals += [saved(scene(), "JPEG", progressive=each) for each in (False, True)] * 4
    hold_against_tensorflow(tf, originals, damaged)


def test_no_damaged_png_is_stored_that_tensorflow_rejects(tf, data):
    def harm(png, rng):
        return (damaged if rng.random() < 0.25 else damaged_under_good_crcs)(png, rng)

    originals = [path.read_bytes() for path in sorted(data.glob("formats/pngsuite/[a-w]*.png"))]
    hold_against_tensorflow(tf, originals, harm)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", ["JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "PPM"])
def test_damage_raises_nothing_but_bad_picture(format):
    rng, refused = random.Random(0), 0
    original = saved(Image.fromarray(scene(16, 24)), format, progressive=True)
    for _ in range(ROUNDS // 20):
        try:
            stored = store(damaged(original, rng), resize=2, max_pixels=1_000_000)
        except BadPicture:
            refused += 1
        else:
            assert min(stored.height, stored.width) <= 2
    assert refused
