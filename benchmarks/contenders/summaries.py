"""What two equivalent outputs have in common. Contenders that stop early write the same start."""

import hashlib
import io
import sys
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

import recordsmith as rs
from benchmarks import inputs
from benchmarks.contenders import data


def _records(out: str) -> rs.Dataset:
    files = [path for path in Path(out).rglob("[!.]*") if path.is_file() and path.suffix != ".json"]
    return rs.open(sorted(path for path in files if ".recordsmith" not in path.parts))


def _digest(records: rs.Dataset, count: int | None, keys: tuple[str, ...] | None) -> list[str]:
    return [
        hashlib.md5(repr([(k, list(b[k])) for k in keys or sorted(b)]).encode()).hexdigest()
        for b in islice(records.batches(1, decode=False), count)
    ]


def same_start(out: str, *keys: str) -> list[str]:
    return _digest(_records(out), 100, keys)


def same_set(out: str, *keys: str) -> list[str]:
    return sorted(_digest(_records(out), None, keys))


def require_shuffled_photographs(out: str, count: str) -> None:
    """Exit unless each of so many photographs is there once, with its label, in a new order."""
    rows = inputs.labelled_originals(int(count))
    crcs = {path: zlib.crc32(path.read_bytes()) for path in {path for path, _ in rows}}
    expected = [(label, crcs[path]) for path, label in rows]
    found = [
        (int(label), zlib.crc32(jpeg))
        for batch in _records(out).batches(100, decode=False)
        for label, jpeg in zip(batch["image/class/label"], batch["image/encoded"], strict=True)
    ]
    if len(found) != len(expected):
        sys.exit(f"{len(found):,} records were written, not {len(expected):,}")
    if sorted(found) != sorted(expected):
        sys.exit("the pictures or their labels are not the source's")
    if found in (expected, sorted(expected, key=lambda row: row[0])):
        sys.exit("the records are not shuffled")


def jpeg_forms(out: str) -> list:
    """The filters differ, so compare the labels, and each JPEG's size, quality and sampling."""
    forms = Counter()
    for batch in _records(out).batches(100, decode=False):
        for label, jpeg in zip(batch["image/class/label"], batch["image/encoded"], strict=True):
            image = Image.open(io.BytesIO(jpeg))
            forms[repr((int(label), image.size, image.quantization, image.layer))] += 1
    return sorted(forms.items())


def overlays(out: str) -> list:
    """Random, so only the rule can be compared."""
    batch = next(_records(out).batches(999))
    return [batch["label"].tolist(), batch["image"].shape, bool(20 < batch["image"].mean() < 70)]


def pairs(out: str, source: str) -> list[bool]:
    labels = data.digits(source, "test")[1]
    index = np.fromfile(next(Path(out).glob("*.npf")), "<i8").reshape(len(labels), 1000, 3)
    return [
        bool((labels[index[..., 0]] != labels[:, None]).all()),
        bool(np.diff(np.sort(index[..., 0])).min() > 0),
        np.unique(index[:100, :, 1:]).tolist() == list(range(9)),
    ]
