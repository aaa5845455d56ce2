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


@pytest.mark.parametrize("method", ["STORED", "DEFLATED", "BZIP2", "LZMA"])
def test_a_damaged_npz_gives_an_error_or_the_right_digits(tmp_path, method):
    rng, path = random.Random(0), tmp_path / "a.npz"
    whole = zipped(MEMBERS, getattr(zipfile, f"ZIP_{method}"))
    for _ in range(1000):
        path.write_bytes(mutated(whole, rng))
        with suppress(Error):
            digits = opened(path).load("train")
            assert np.array_equal(digits.pixels, PIXELS["train"])
            assert np.array_equal(digits.labels, LABELS["train"])


@pytest.mark.parametrize("name", MEMBERS)
def test_a_damaged_array_under_a_right_crc_raises_only_our_error(tmp_path, name):
    rng, path = random.Random(0), tmp_path / "a.npz"
    for _ in range(1000):
        path.write_bytes(zipped(MEMBERS | {name: mutated(MEMBERS[name], rng)}))
        with suppress(Error):
            opened(path).load("train")


def test_a_header_that_claims_smaller_pictures_is_refused(tmp_path):
    path = write_npz(tmp_path / "a.npz", x_train=np.zeros((7, 88, 88), np.uint8))
    path.write_bytes(path.read_bytes().replace(b"(7, 88, 88)", b"(7, 88, 28)"))
    with pytest.raises(Error, match="x_train is longer than its header claims"):
        opened(path).load("train")


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, mtime=0)])
def test_a_damaged_idx_file_raises_only_our_error(tmp_path, pack):
    rng = random.Random(0)
    for path in sorted(write(tmp_path, USUAL, pack, ["train"]).iterdir()):
        whole = path.read_bytes()
        for _ in range(500):
            path.write_bytes(mutated(whole, rng))
            with suppress(Error):
                opened(tmp_path).load("train")
        path.write_bytes(whole)
