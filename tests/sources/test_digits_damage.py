"""Damaged digit files give an error, and never a traceback."""

import gzip
import io
import random
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from sources.test_digits import LABELS, PIXELS, USUAL, opened, write, write_npz

from recordsmith._errors import Error

pytestmark = pytest.mark.filterwarnings("ignore")  # NumPy warns of some odd headers.


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2])):
        at, count = rng.randrange(len(data)), rng.choice([1, 1, 1, 2, 8])
        data[at : at + count] = rng.choice(
            [rng.randbytes(count), b"\xff" * count, bytes([data[at] ^ 1 << rng.randrange(8)]), b""]
        )
    return bytes(data)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


MEMBERS = {"x_train.npy": npy(PIXELS["train"]), "y_train.npy": npy(LABELS["train"])}


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return file.getvalue()


def loaded(path):
    """Return the pixels and labels of train as lists, or None if the reader refuses."""
    with suppress(Error):
        digits = opened(path).load("train")
        return digits.pixels.tolist(), digits.labels.tolist()
    return None


RIGHT = PIXELS["train"].tolist(), LABELS["train"].tolist()


@pytest.mark.parametrize("method", ["STORED", "DEFLATED", "BZIP2", "LZMA"])
def test_a_damaged_npz_gives_an_error_or_the_right_digits(tmp_path, method):
    rng, path = random.Random(0), tmp_path / "a.npz"
    whole = zipped(MEMBERS, getattr(zipfile, f"ZIP_{method}"))
    path.write_bytes(whole)
    assert loaded(path) == RIGHT
    results = []
    for _ in range(1000):
        path.write_bytes(mutated(whole, rng))
        results.append(loaded(path))
    # Damage to a date or a comment harms nothing, and a CRC shows any to the digits.
    assert 0 < results.count(RIGHT) == len(results) - results.count(None) < len(results)


@pytest.mark.parametrize("name", MEMBERS)
def test_a_damaged_array_under_a_right_crc_is_refused_or_read_as_numpy_reads_it(tmp_path, name):
    rng, path, read = random.Random(0), tmp_path / "a.npz", 0
    path.write_bytes(zipped(MEMBERS))
    assert loaded(path) == RIGHT
    for _ in range(1000):
        path.write_bytes(zipped(MEMBERS | {name: mutated(MEMBERS[name], rng)}))
        if digits := loaded(path):
            with np.load(path) as arrays:
                assert digits == (arrays["x_train"].tolist(), arrays["y_train"].tolist())
            read += 1
    assert 0 < read < 1000


def test_a_header_that_claims_smaller_pictures_is_refused(tmp_path):
    path = write_npz(tmp_path / "a.npz", x_train=np.zeros((7, 88, 88), np.uint8))
    path.write_bytes(path.read_bytes().replace(b"(7, 88, 88)", b"(7, 88, 28)"))
    with pytest.raises(Error, match="x_train is longer than its header claims"):
        opened(path).load("train")


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [(bytes, bytes), (lambda data: gzip.compress(data, mtime=0), gzip.decompress)],
)
def test_a_damaged_idx_file_is_refused_or_read_as_it_stands(tmp_path, pack, unpack):
    rng, read = random.Random(0), 0
    images, labels = sorted(write(tmp_path, USUAL, pack, ["train"]).iterdir())
    assert loaded(tmp_path) == RIGHT
    for path in images, labels:
        whole = path.read_bytes()
        for _ in range(500):
            path.write_bytes(mutated(whole, rng))
            if digits := loaded(tmp_path):
                assert np.ravel(digits[0]).tolist() == list(unpack(images.read_bytes())[16:])
                assert digits[1] == list(unpack(labels.read_bytes())[8:])
                read += 1
        path.write_bytes(whole)
    assert 0 < read < 1000
