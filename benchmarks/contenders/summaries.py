"""What two equivalent outputs have in common. Contenders that stop early write the same start."""

import hashlib
from itertools import islice
from pathlib import Path

import numpy as np

import recordsmith as rs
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
